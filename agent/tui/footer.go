package tui

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"pier/agent/compact"
	"pier/agent/llm"
	"pier/agent/session"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/policy"
)

// totals are the figures in the footer. They are worked out when they change, not for each frame.
type totals struct {
	stats         session.Stats
	contextTokens int
	name, title   string
	folder        string
}

func (m *model) recount() {
	tree := m.session.Tree()
	m.stats, m.name = tree.Stats(), rows.Flat(tree.Name())
	m.contextTokens, _ = compact.Tokens(tree.Context())
	project := m.runner.Project()
	m.folder = rows.Flat(shortPath(filepath.Join(project.Root, project.Sub)))
	m.title = "pier · " + filepath.Base(m.folder)
}

func shortPath(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == home || strings.HasPrefix(path, home+"/")) {
		return "~" + path[len(home):]
	}
	return path
}

func (m *model) footer() []string {
	if m.session == nil {
		return nil
	}
	t, model := m.theme, m.session.Model()
	dot := t.Paint(theme.Dim, " · ")
	join := func(parts ...string) string {
		return t.Paint(theme.Muted, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), dot))
	}
	place := m.folder
	if m.branch != "" {
		place += " (" + m.branch + ")"
	}
	thinking := ""
	if model.Reasoning {
		thinking = string(m.session.Thinking())
	}
	width, figures, name := m.width-1, append(usage(m.stats.Usage), m.contextUsed(model)), join(rows.Flat(model.ID), thinking)
	// The last figures matter most.
	for len(figures) > 1 && ansi.StringWidth(join(figures...)+name)+3 > width {
		figures = figures[1:]
	}
	return []string{
		rows.Spread(" "+join(place, m.name), join(m.sandboxFacts()...), width),
		rows.Spread(" "+join(figures...), name, width),
	}
}

func (m *model) sandboxFacts() []string {
	t, status := m.theme, m.runner.Status()
	var plan, held string
	if status.Planning {
		plan = t.Paint(theme.Accent, "plan")
	}
	if r := m.runner.Review(); r != nil {
		plan = strings.TrimSpace(plan + " " + t.Paint(theme.Accent, "review "+r.ID))
	}
	if len(m.held) > 0 {
		held = t.Paint(theme.Warning, fmt.Sprint(len(m.held), " held"))
	}
	engine := t.Paint(theme.Success, "● ") + status.Engine
	if m.startErr != nil {
		engine = t.Paint(theme.Error, "✗ no sandbox")
	} else if !m.started {
		engine = t.Paint(theme.Warning, "○ ") + status.Engine + " starting"
	}
	image := ""
	if m.width >= 70 {
		image = rows.Cut(rows.Flat(status.Image[strings.LastIndexByte(status.Image, '/')+1:]), m.width/4)
	}
	return []string{plan, held, engine, image, m.network()}
}

// network sums the policy's network section up, as in "net 2 allowed, asks".
func (m *model) network() string {
	if p := m.runner.Policy(); p != m.summed {
		allowed := 0
		for range p.Section("network.allow") {
			allowed++
		}
		switch asks := p.Network.Otherwise() == policy.Ask; {
		case allowed == 0 && asks:
			m.summary = "net asks"
		case allowed == 0:
			m.summary = "net off"
		case asks:
			m.summary = fmt.Sprintf("net %d allowed, asks", allowed)
		default:
			m.summary = fmt.Sprintf("net %d allowed", allowed)
		}
		m.summed = p
	}
	return m.summary
}

func usage(u llm.Usage) (parts []string) {
	if u.Input+u.Output > 0 {
		parts = append(parts, "↑"+figure(u.Input+u.CacheWrite)+" ↓"+figure(u.Output))
	}
	if u.CacheRead > 0 {
		parts = append(parts, fmt.Sprintf("cache %s %d%%", figure(u.CacheRead), 100*u.CacheRead/max(1, u.Input+u.CacheRead+u.CacheWrite)))
	}
	if u.Cost.Total > 0 {
		parts = append(parts, fmt.Sprintf("$%.3f", u.Cost.Total))
	}
	return parts
}

func (m *model) contextUsed(model llm.Model) string {
	if model.ContextWindow <= 0 {
		return "context " + figure(m.contextTokens)
	}
	share, role := 100*m.contextTokens/model.ContextWindow, theme.Muted
	if share >= 90 {
		role = theme.Error
	} else if share >= 70 {
		role = theme.Warning
	}
	return m.theme.Paint(role, fmt.Sprintf("%d%% of %s", share, figure(model.ContextWindow)))
}

func figure(n int) string {
	switch {
	case n < 1000:
		return fmt.Sprint(n)
	case n < 9950:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	case n < 999_500:
		return fmt.Sprintf("%.0fk", float64(n)/1e3)
	}
	return fmt.Sprintf("%.1fM", float64(n)/1e6)
}
