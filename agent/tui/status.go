package tui

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"pier/agent/tui/keys"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/internal/phrase"
)

const (
	frameTime   = 125 * time.Millisecond
	queuedShown = 4
)

// activity is what the rows above the editor tell.
type activity struct {
	doing    string // "" when the agent is idle
	since    time.Time
	ticking  bool
	flashed  string
	expanded bool
	dockTop  int
}

func (m *model) begin(doing string) {
	if m.doing == "" {
		m.since = time.Now()
	}
	m.doing = doing
}

// keepTicking turns the spinner while there is one. Nothing wakes an idle interface.
func (m *model) keepTicking() {
	if m.doing != "" && m.asking == nil && !m.ticking {
		m.ticking = true
		m.after(frameTime, func() { m.ticking = false })
	}
}

// flash shows a short confirmation until the next key.
func (m *model) flash(text string) { m.flashed = text }

func (m *model) status() (out []string) {
	t := m.theme
	add := func(role theme.Role, text, hint string) {
		out = append(out, rows.Cut(" "+t.Paint(role, text)+t.Paint(theme.Dim, hint), m.width))
	}
	stop := " · " + m.keys.Name(keys.Interrupt) + " stops"
	if m.doing != "" {
		frames, elapsed := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), time.Since(m.since)
		doing, tick := m.doing, int(elapsed/frameTime)
		if !m.started && len(m.tools) > 0 {
			doing = "Waiting for the sandbox"
		}
		add(theme.Accent, m.working(string(frames[tick%len(frames)]), doing, tick), " "+elapsed.Truncate(time.Second).String()+stop)
	}
	if n := len(m.shells); n > 0 {
		if m.doing != "" {
			stop = ""
		}
		add(theme.Shell, "! "+rows.Cut(rows.Flat(m.shells[n-1].block.Arguments), m.width/2), " is running"+stop)
	}
	if port := m.offeredPort(); port != 0 {
		add(theme.Accent, fmt.Sprintf("Port %d is listening in the sandbox", port), " · "+m.keys.Name(keys.Publish)+" publishes it")
	}
	var queued []string
	for _, text := range m.queue.Steering {
		queued = append(queued, "Steering: "+rows.Flat(text))
	}
	for _, text := range m.queue.FollowUp {
		queued = append(queued, "Follow-up: "+rows.Flat(text))
	}
	for _, waiting := range m.unsent {
		queued = append(queued, "Waiting: "+rows.Flat(waiting.Text))
	}
	for _, text := range queued[:min(len(queued), queuedShown)] {
		add(theme.Muted, "↳ "+text, "")
	}
	if len(queued) > 0 {
		add(theme.Dim, "  "+m.keys.Name(keys.Dequeue)+" takes back "+phrase.Count(len(queued), "message"), "")
	}
	if m.flashed != "" {
		add(theme.Muted, rows.Flat(m.flashed), "")
	}
	return out
}

// notify calls the user back, unless the terminal has said that they are looking. The text must be pier's own.
func (m *model) notify(text string) {
	if m.focused {
		return
	}
	signal := "\a"
	// Elsewhere this sequence is unknown, or means something else.
	program := strings.ToLower(cmp.Or(os.Getenv("TERM_PROGRAM"), os.Getenv("TERM")))
	if slices.Contains([]string{"iterm.app", "wezterm", "ghostty", "xterm-ghostty", "xterm-kitty", "foot"}, program) {
		signal = "\x1b]9;" + text + "\x1b\\\a"
	}
	m.display.Send(signal)
}
