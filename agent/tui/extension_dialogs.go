package tui

import (
	"context"
	"fmt"
	"image"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"pier/agent/extension"
	"pier/agent/tui/editor"
	"pier/agent/tui/keys"
	"pier/agent/tui/picker"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/internal/phrase"
)

// A request is an extension's dialog. pier's own questions and dialogs come before it, and it looks like none of them.
type request struct {
	extension.Dialog
	until  time.Time
	list   *picker.List
	field  *editor.Editor
	answer chan string // closed for no answer
}

// Ask implements [extension.UI].
func (u extensionUI) Ask(ctx context.Context, d extension.Dialog) (string, bool) {
	m, r := u.m, &request{Dialog: d, answer: make(chan string, 1)}
	r.until, _ = ctx.Deadline()
	m.mail.post(func() { m.openRequest(r) })
	select {
	case answer, answered := <-r.answer:
		return answer, answered
	case <-ctx.Done():
	case <-m.ctx.Done():
	}
	m.mail.post(func() { m.closeRequest(r) })
	return "", false
}

func (m *model) openRequest(r *request) {
	switch r.Method {
	case "confirm":
		r.Options = []string{extension.Yes, "No"}
		fallthrough
	case "select":
		r.list = &picker.List{}
		for _, option := range r.Options {
			r.list.Items = append(r.list.Items, picker.Item{Value: option, Label: option})
		}
	case "input", "editor":
		r.field = editor.New(m.keys)
		r.field.SetText(r.Prefill)
	}
	if m.requests = append(m.requests, r); r.Method != extension.Custom {
		m.notify("An extension needs an answer")
	}
	m.countDown(r)
}

func (m *model) countDown(r *request) {
	if !r.until.IsZero() && slices.Contains(m.requests, r) {
		m.after(time.Second, func() { m.countDown(r) })
	}
}

func (m *model) closeRequest(r *request) {
	m.requests = slices.DeleteFunc(m.requests, func(other *request) bool { return other == r })
}

// offerToRequest reports whether an extension's dialog is on screen.
func (m *model) offerToRequest(msg tea.Msg) bool {
	if len(m.requests) == 0 {
		return false
	}
	r := m.requests[len(m.requests)-1]
	key, isKey := msg.(tea.KeyPressMsg)
	switch {
	// A component may keep every key but this one, pressed twice.
	case r.Method == extension.Custom && (!m.keys.Is(key, keys.Clear) || !m.again(keys.Clear)):
		m.forward(msg)
	case !isKey:
		if r.field != nil {
			r.field.Insert(msg.(tea.PasteMsg).Content)
		}
	case r.Method == extension.Custom || m.keys.Is(key, keys.Cancel):
		m.closeRequest(r)
		close(r.answer)
	case m.keys.Is(key, keys.Confirm) && r.field != nil:
		m.closeRequest(r)
		r.answer <- r.field.Text()
	case m.keys.Is(key, keys.Confirm):
		if item, ok := r.list.Current(); ok {
			m.closeRequest(r)
			r.answer <- item.Value
		}
	case r.field != nil:
		r.field.Key(key)
	default:
		r.list.Key(m.keys, key)
	}
	return true
}

func (m *model) forward(msg tea.Msg) {
	if paste, isPaste := msg.(tea.PasteMsg); isPaste {
		m.session.Extensions().Key("\x1b[200~" + paste.Content + "\x1b[201~")
	} else if sequence := keys.Sequence(msg.(tea.KeyPressMsg)); sequence != "" {
		m.session.Extensions().Key(sequence)
	}
}

func (m *model) requestView(height int) (out []string, cursor *image.Point) {
	r, t := m.requests[len(m.requests)-1], m.theme
	label := "from an extension"
	if !r.until.IsZero() {
		label += fmt.Sprintf(" · closes in %v", max(time.Until(r.until), 0).Round(time.Second))
	}
	out = []string{t.Paint(theme.Border, rows.Trim("── "+label+" "+strings.Repeat("─", m.width), m.width))}
	if r.Method == extension.Custom {
		return append(out, m.inset(m.surfaces[extension.Custom], height-1)...), nil
	}
	text := rows.Wrap(rows.Clean(strings.TrimSpace(r.Title+"\n"+r.Message)), m.width-2)
	room := max(height-8, height/2, 1)
	if hidden := len(text) - room; hidden > 0 {
		text = append(text[:room-1], fmt.Sprintf("… %s not shown", phrase.Count(hidden+1, "row")))
	}
	text[0] = theme.Bold(text[0])
	out = append(out, m.inset(text, room)...)
	room = max(1, min(height-len(out)-1, 12))
	hint := " " + m.keys.Name(keys.Confirm) + " answers · " + m.keys.Name(keys.Cancel) + " closes"
	if r.list != nil {
		out = append(out, r.list.View(t, m.width, room)...)
	} else {
		frame := r.field.View(t, m.width-4, room)
		if cursor = new(image.Pt(frame.X+3, frame.Y+len(out))); r.field.Text() == "" && r.Placeholder != "" {
			frame.Rows = []string{t.Paint(theme.Dim, rows.Cut(r.Placeholder, m.width-4))}
		}
		out = append(out, rows.Indent(frame.Rows, " › ", "   ")...)
	}
	return append(out, t.Paint(theme.Dim, rows.Cut(hint, m.width))), cursor
}
