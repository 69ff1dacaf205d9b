package tui

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/colorprofile"

	"pier/agent/config"
	"pier/agent/packages"
	"pier/agent/resource"
	"pier/agent/tui/keys"
	"pier/agent/tui/picker"
	"pier/agent/tui/prefs"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
	"pier/internal/jsonc"
)

// warn shows a fault in one of the user's files, after whatever the present update draws. The interface works on without it.
func (m *model) warn(err error) {
	if err != nil {
		m.mail.post(func() { m.note(theme.Warning, err.Error()) })
	}
}

func (m *model) loadPrefs() {
	var err error
	m.prefs, err = prefs.Load(m.home.Path("settings.json"))
	m.warn(err)
	bound, err := keys.Load(m.home.Path("keybindings.json"))
	m.warn(err)
	*m.keys = *bound
}

// loadThemes reads the user's themes and, through its policy, a trusted project's.
func (m *model) loadThemes() {
	project := m.runner.Project()
	files := resource.Files{Root: project.Root, Project: m.runner}
	var places []string
	if m.session.Trusted() {
		places = append(places, filepath.Join(project.Root, project.Sub, ".pi", "themes"))
	}
	for _, place := range append([]string{"themes"}, m.prefs.Themes...) {
		places = append(places, resource.Abs(m.home.Path(), place))
	}
	for _, p := range m.session.Packages() {
		places = append(places, p.Enabled(packages.Themes)...)
	}
	m.themes = theme.Set{}
	for _, place := range places {
		paths := []string{place}
		entries, _ := files.List(place) // it may be one file, or nothing
		for _, entry := range entries {
			paths = append(paths, filepath.Join(place, entry.Name()))
		}
		for _, path := range paths {
			if strings.EqualFold(filepath.Ext(path), ".json") {
				data, err := files.Read(path, theme.MaxFile)
				if err == nil {
					err = m.themes.Add(path, data)
				}
				m.warn(err)
			}
		}
	}
	_, err := m.themes.Choose(cmp.Or(m.config.Theme, m.prefs.Theme), m.background)
	m.warn(err)
	m.restyle()
}

// restyle brings the theme and the transcript's look up to date.
func (m *model) restyle() {
	chosen, _ := m.themes.Choose(cmp.Or(m.config.Theme, m.prefs.Theme), m.background) // loadThemes reports one that is missing
	*m.theme = chosen.For(m.profile)
	look := transcript.Look{
		Theme: m.theme, Width: m.width, Expanded: m.expanded, FoldThinking: m.prefs.HideThinking,
		ThinkingLabel: strings.Join(m.labels["thinking"], ""), ExpandKey: m.keys.Name(keys.Expand), AllowKey: m.keys.Name(keys.Allow),
	}
	if m.prefs.Terminal.ShowImages && m.profile >= colorprofile.ANSI256 {
		term := os.Getenv("TERM")
		m.pictures.Kitty, m.pictures.Width = term == "xterm-kitty" || term == "xterm-ghostty", m.prefs.Terminal.ImageWidth
		m.pictures.Indexed = m.profile == colorprofile.ANSI256
		look.Images = &m.pictures
	}
	m.transcript.SetLook(look)
}

// save writes one of the user's settings, and reports whether it could.
func (m *model) save(value any, names ...string) bool {
	return !m.failed(jsonc.Save(m.home.Path("settings.json"), value, names...))
}

func (m *model) reload(string) {
	m.loadPrefs()
	err := m.session.Reload()
	m.loadThemes()
	if m.switched(err, "Reloaded"); err == nil {
		m.reloadExtensions()
	}
}

func (m *model) trust(string) {
	project := m.runner.Project()
	dir := filepath.Join(project.Root, project.Sub)
	m.choose("Use this project's settings, skills, prompts and themes?", []picker.Item{
		{Value: "false", Lead: tick(!m.session.Trusted()), Label: "No"},
		{Value: "true", Lead: tick(m.session.Trusted()), Label: "Yes", Detail: "the sandbox and its policy stay as they are"},
	}, func(answer string) {
		if !m.failed(jsonc.Save(m.home.Path("trust.json"), answer == "true", dir)) {
			m.reload("")
		}
	})
}

// A setting is one row of /settings. Choosing it moves to its next value, and saves that.
type setting struct {
	key, label string
	value      string
	values     []string
	apply      func(value string)
}

func (m *model) settings() []setting {
	p, options := &m.prefs, m.session.Options()
	onOff := func(key, label string, value *bool, then func()) setting {
		return setting{key, label, strconv.FormatBool(*value), []string{"true", "false"}, func(next string) { *value = next == "true"; then() }}
	}
	oneOf := func(key, label string, value *string, then func(), values ...string) setting {
		return setting{key, label, *value, values, func(next string) { *value = next; then() }}
	}
	toSession := func() { m.failed(m.session.SetOptions(options)) }
	retheme := func() { m.config.Theme = ""; m.restyle() }
	queueModes := []string{string(config.OneAtATime), string(config.All)}
	return []setting{
		oneOf("theme", "Theme", &p.Theme, retheme, m.themes.Names()...),
		onOff("hideThinkingBlock", "Fold thinking", &p.HideThinking, m.restyle),
		onOff("terminal.showImages", "Show images", &p.Terminal.ShowImages, m.restyle),
		onOff("compaction.enabled", "Compact when the context is full", &options.AutoCompaction, toSession),
		onOff("retry.enabled", "Retry failed requests", &options.AutoRetry, toSession),
		oneOf("steeringMode", "Deliver steering", (*string)(&options.SteeringMode), toSession, queueModes...),
		oneOf("followUpMode", "Deliver follow-ups", (*string)(&options.FollowUpMode), toSession, queueModes...),
		oneOf("doubleEscapeAction", "Escape twice opens", &p.DoubleEscape, m.restyle, "tree", "fork", "none"),
		oneOf("treeFilterMode", "The tree starts with", &p.TreeFilter, m.restyle, treeFilters()...),
		onOff("fullscreenCopyOnSelect", "Copy on select", &p.CopyOnSelect, m.restyle),
		oneOf("fullscreenExitOutput", "On exit, print", &p.ExitOutput, m.restyle, "transcript", "resume-hint"),
	}
}

func (m *model) showSettings(string) {
	m.pick(picker.Config{
		Title: "Settings", Stay: true, Ordered: true, Hint: "each change is saved",
		Items: func() (items []picker.Item) {
			for _, s := range m.settings() {
				items = append(items, picker.Item{Value: s.key, Label: s.label, Detail: s.value, Hidden: s.key})
			}
			return items
		},
		Pick: func(item picker.Item) {
			for _, s := range m.settings() {
				if s.key == item.Value {
					m.advance(s)
				}
			}
		},
	})
}

func (m *model) advance(s setting) {
	next := s.values[(slices.Index(s.values, s.value)+1)%len(s.values)]
	var stored any = next
	if s.values[0] == "true" {
		stored = next == "true"
	}
	s.apply(next)
	m.save(stored, strings.Split(s.key, ".")...)
}
