package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"pier/agent"
	"pier/agent/extension"
	"pier/agent/tui/keys"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
)

// The bounds on the room that extensions get.
const (
	maxPlaces  = 50 // statuses, and widgets
	widgetRows = 12
)

// extensions is what the session's extensions show.
type extensions struct {
	screen atomic.Pointer[extension.Screen] // as they last could see it
	header *transcript.Drawn
	decor

	requests  []*request // the last is on screen
	screening context.CancelFunc
	commands  map[*context.CancelFunc]bool // those that are running
	// foreign says that an extension has had a hand in the draft, which then is not the user's word.
	foreign bool
}

// decor is lost with the host that drew it.
type decor struct {
	statuses, above, below, surfaces, labels map[string][]string

	greetings   []*transcript.Note // the first notices, which outlive the redrawing that follows a change of session
	windowTitle string
	editorText  string // what an extension's editor holds
}

// extensionUI is the interface as extensions' goroutines know it.
type extensionUI struct{ m *model }

func (u extensionUI) Screen() extension.Screen {
	return *cmp.Or(u.m.screen.Load(), &extension.Screen{Mode: "tui", Width: 78, Height: 20})
}

func (u extensionUI) Show(update extension.Update) { u.m.mail.post(func() { u.m.showUpdate(update) }) }

func (u extensionUI) Carry(run func() error) {
	m := u.m
	m.mail.post(func() {
		m.work("Working", func(ctx context.Context) (func(), error) {
			defer context.AfterFunc(ctx, func() { m.session.Abort() })()
			return nil, run()
		})
	})
}

func (m *model) extended() bool { return m.session != nil && m.session.Extensions().InUse() }

func (m *model) draws(what string) bool {
	return m.session != nil && slices.Contains(m.session.Extensions().Registered().Draws, what)
}

// awaitExtensions reports a failure to load them, without waiting for a prompt.
func (m *model) awaitExtensions() {
	if m.extended() {
		m.shareScreen()
		m.spawn(func(ctx context.Context) func() {
			err := m.session.Extensions().Ready(ctx)
			return func() { m.extensionsFailed(err) }
		})
	}
}

func (m *model) extensionsFailed(err error) {
	if errors.Is(err, agent.ErrExtensions) {
		m.failed(errors.New(err.Error() + "\nNo prompt runs until /reload has worked. `pier -ne` starts without them."))
	}
}

// shareScreen follows each update of the interface.
func (m *model) shareScreen() {
	if !m.extended() {
		return
	}
	x, old := m.session.Extensions(), m.screen.Load()
	now := extension.Screen{
		Mode: "tui", Width: max(cmp.Or(m.width, 80)-2, 10), Height: max(cmp.Or(m.height, 24)-4, 5), Light: m.light(), Themes: m.themes.Names(),
		Expanded: m.expanded, Draft: m.editor.Unfold(m.editor.Text()), Branch: m.branch,
		Era: fmt.Sprint(m.stats.TotalMessages, m.name, m.works, m.session.Model(), m.session.Thinking()), Keys: map[string][]string{},
	}
	for _, binding := range keys.Bindings() {
		now.Keys[string(binding.Action)] = m.keys.Keys(binding.Action)
	}
	m.screen.Store(&now)
	if m.surfaces["editor"] != nil && m.editor.Text() != m.editorText {
		m.editorText = m.editor.Text()
		x.SetDraft(now.Draft)
	}
	if m.foreign = m.foreign && m.editor.Text() != ""; old != nil {
		before := *old
		if before.Draft = now.Draft; reflect.DeepEqual(before, now) {
			return
		}
	}
	x.Resized()
}

func (m *model) light() bool {
	name := cmp.Or(m.config.Theme, m.prefs.Theme)
	return name == "light" || name != "dark" && theme.IsLight(m.background)
}

func place(places *map[string][]string, key string, lines []string) {
	switch {
	case lines == nil:
		delete(*places, key)
	case *places == nil:
		*places = map[string][]string{key: lines}
	case len(*places) < maxPlaces || (*places)[key] != nil:
		(*places)[key] = lines
	}
}

func (m *model) showUpdate(u extension.Update) {
	if m.session == nil {
		return
	}
	switch u.Kind {
	case extension.Notice:
		note := &transcript.Note{Role: cmp.Or(map[string]theme.Role{"warning": theme.Warning, "error": theme.Error}[u.Key], theme.Muted), Text: "Extension: " + u.Text}
		if m.transcript.Add(note); len(m.greetings) < maxPlaces {
			m.greetings = append(m.greetings, note)
		}
	case extension.Failure:
		m.note(theme.Error, agent.DescribeFailure(u))
	case extension.Alert:
		m.notify("An extension wants your attention")
	case extension.Status:
		place(&m.statuses, u.Key, u.Lines)
	case extension.Widget:
		delete(m.above, u.Key)
		if delete(m.below, u.Key); u.Text == "belowEditor" {
			place(&m.below, u.Key, u.Lines)
		} else {
			place(&m.above, u.Key, u.Lines)
		}
	case extension.Surface:
		if place(&m.surfaces, u.Key, u.Lines); u.Key == "header" && m.header != nil {
			m.header.Changed()
		} else if u.Key == extension.Custom && u.Lines == nil {
			// At once: keys that are typed after it has gone from the screen are for the editor.
			m.requests = slices.DeleteFunc(m.requests, func(r *request) bool { return r.Method == extension.Custom })
		}
	case extension.Label:
		if place(&m.labels, u.Key, u.Lines); u.Key == "thinking" {
			m.restyle()
		}
	case extension.Title:
		m.windowTitle = rows.Flat(u.Text)
	case extension.Theme:
		if slices.Contains(m.themes.Names(), u.Text) {
			m.config.Theme = u.Text
			m.restyle()
		}
	case extension.Expand:
		m.expanded = u.Text == "true"
		m.restyle()
	case extension.Redraw:
		if tool := m.tools[u.Key]; tool != nil {
			m.drawCall(u.Key, tool)
		}
	case extension.Quit:
		m.whenIdle(func() { m.quit(nil) })
	case extension.Cleared:
		m.decor = decor{}
		m.restyle()
	case extension.Loaded:
		m.listLoaded()
		m.restyle()
	case extension.Switched:
		if m.switched(nil, ""); u.Text != "" {
			m.editor.SetText(u.Text)
			m.foreign = true
		}
	case extension.Reload:
		m.whenIdle(func() { m.reload("") })
	default:
		m.editDraft(u)
	}
}

func (m *model) whenIdle(do func()) {
	if m.works == 0 {
		do()
	} else {
		m.after(20*time.Millisecond, func() { m.whenIdle(do) })
	}
}

// inset fits an extension's rows in. As in the conversation, the first column is not theirs, and nor is the mark of a form.
func (m *model) inset(lines []string, limit int) (out []string) {
	for _, line := range lines[:max(0, min(len(lines), limit))] {
		out = append(out, " "+rows.Trim(strings.ReplaceAll(line, "┃", "│"), max(m.width-2, 0)))
	}
	return out
}

func (m *model) widgets(widgets map[string][]string) (out []string) {
	for _, key := range slices.Sorted(maps.Keys(widgets)) {
		out = append(out, m.inset(widgets[key], widgetRows)...)
	}
	return out[:min(len(out), m.height/3)]
}

// decorate adds extensions' rows to the footer. The row that describes the sandbox always stays.
func (m *model) decorate(footer []string) []string {
	if own := m.surfaces["footer"]; own != nil && len(footer) > 0 {
		return append(footer[:1], m.inset(own, widgetRows)...)
	}
	var statuses []string
	for _, key := range slices.Sorted(maps.Keys(m.statuses)) {
		statuses = append(statuses, m.statuses[key]...)
	}
	if statuses == nil {
		return footer
	}
	return append(footer, m.inset([]string{strings.Join(statuses, "  ")}, 1)...)
}

// working returns the spinner's frame and its words, as extensions want them.
func (m *model) working(frame, doing string, tick int) string {
	if frames := m.labels["indicator"]; len(frames) > 0 {
		frame = frames[tick%len(frames)]
	} else if frames != nil {
		frame = ""
	}
	if words := m.labels["working"]; len(words) > 0 && doing == "Working" {
		doing = words[0]
	}
	return strings.TrimSpace(frame + " " + doing)
}

// replacing runs something that replaces the session or its resources, and then calls then. Extensions may ask the user meanwhile.
func (m *model) replacing(replace func() error, then func(error)) {
	if !m.extended() {
		then(replace())
		return
	}
	m.work("Switching", func(context.Context) (func(), error) {
		err := replace()
		return func() {
			if errors.Is(err, agent.ErrCancelled) {
				m.flash("An extension cancelled it")
			} else {
				then(err)
				for _, note := range m.greetings {
					m.transcript.Add(note)
				}
			}
		}, nil
	})
}

func (m *model) reloadExtensions() {
	start, err := m.session.Extensions().Reload()
	if m.failed(err) || start == nil {
		return
	}
	m.work("Reloading", func(ctx context.Context) (func(), error) {
		err := start(ctx)
		return func() { m.listLoaded() }, err
	})
}
