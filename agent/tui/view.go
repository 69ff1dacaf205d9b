package tui

import (
	"cmp"
	"fmt"
	"image"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"pier/agent/tui/display"
	"pier/agent/tui/keys"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
)

// View implements [tea.Model]. It has only the terminal's modes: [model.draw] shows the content.
func (m *model) View() tea.View {
	return tea.View{AltScreen: true, MouseMode: tea.MouseModeCellMotion, ReportFocus: true, WindowTitle: cmp.Or(m.windowTitle, m.title)}
}

func (m *model) draw() {
	if m.width == 0 || m.height == 0 {
		return
	}
	footer := m.decorate(m.footer())
	above, dock, cursor := m.dock(m.height - len(footer))
	// In a window too small for everything, what takes the keys stays.
	footer = footer[:max(0, min(len(footer), m.height-len(dock)))]
	above = above[len(above)-max(0, min(len(above), m.height-len(dock)-len(footer))):]
	lost := max(0, len(dock)-m.height)
	if cursor != nil {
		lost = min(lost, cursor.Y)
	}
	dock = dock[lost:min(len(dock), lost+m.height)]

	conversation := m.transcript.View(m.height - len(above) - len(dock) - len(footer))
	if m.dockTop = len(conversation) + len(above); cursor != nil {
		cursor.Y += m.dockTop - lost
	}
	m.display.Send(m.pictures.Pending())
	wait, err := m.display.Show(display.Frame{Width: m.width, Rows: slices.Concat(conversation, above, dock, footer), Cursor: cursor})
	if err != nil {
		m.quit(err)
	} else if wait > 0 && !m.redrawing {
		m.redrawing = true
		m.after(wait, func() { m.redrawing = false })
	}
}

// dock returns the rows between the conversation and the footer: those that only inform, and those that take the keys.
func (m *model) dock(height int) (above, dock []string, cursor *image.Point) {
	switch {
	case m.asking != nil:
		if m.editor.Text() != "" {
			above = []string{m.theme.Paint(theme.Dim, rows.Cut(" Your draft: "+rows.Flat(m.editor.Text()), m.width))}
		}
		// In a short window the question takes the footer's rows too.
		dock = m.asking.View(m.theme, m.width, min(m.height, max(height*3/4, 16)-1))
		if len(dock) < height {
			dock = append(dock, "")
		}
		return above, dock, nil
	case m.dialog != nil:
		return nil, m.dialog.View(m.theme, m.width, height), nil
	case m.session == nil:
		return nil, nil, nil
	case len(m.requests) > 0:
		dock, cursor = m.requestView(height)
		return nil, dock, cursor
	}
	frame := m.editor.View(m.theme, m.width-2, max(3, height*3/10))
	top, bottom := "", ""
	if frame.Above > 0 {
		top = fmt.Sprintf("↑ %d more", frame.Above)
	}
	switch {
	case frame.Below > 0:
		bottom = fmt.Sprintf("↓ %d more", frame.Below)
	case strings.HasPrefix(m.editor.Text(), "!!"):
		bottom = "runs in the sandbox; the model does not see it"
	case strings.HasPrefix(m.editor.Text(), "!"):
		bottom = "runs in the sandbox"
	}
	if m.transcript.Scrolled() {
		top = "more below · " + m.keys.Name(keys.Bottom)
	}
	dock = slices.Concat([]string{m.border(top)}, rows.Indent(frame.Rows, " ", " "), []string{m.border(bottom)})
	cursor = new(image.Pt(frame.X+1, frame.Y+1))
	if own := m.surfaces["editor"]; own != nil {
		dock, cursor = m.inset(own, height/2), nil
	}
	if m.menu != nil {
		dock = append(dock, m.menu.View(m.theme, m.width, min(m.prefs.MenuHeight, height-len(dock)-1))...)
		dock = append(dock, m.theme.Paint(theme.Dim, "   "+m.menu.Position()))
	}
	return append(m.widgets(m.above), m.status()...), append(dock, m.widgets(m.below)...), cursor
}

// border is an edge of the editor. Its colour tells the thinking level, or that the draft is a command.
func (m *model) border(label string) string {
	role := theme.ThinkingLevel(string(m.session.Thinking()))
	if strings.HasPrefix(m.editor.Text(), "!") {
		role = theme.Shell
	}
	line := strings.Repeat("─", m.width)
	if label != "" {
		line = rows.Trim("── "+label+" "+line, m.width)
	}
	return m.theme.Paint(role, line)
}
