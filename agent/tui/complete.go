package tui

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	tea "charm.land/bubbletea/v2"

	"pier/agent/resource"
	"pier/agent/tui/keys"
	"pier/agent/tui/picker"
)

const (
	maxOffered = 200
	// The user's own changes to the tree are not reported, so a list is trusted only this long.
	filesFresh = 10 * time.Second
)

// completion is the menu under the editor.
type completion struct {
	menu       *picker.List
	menuKind   menuKind
	menuPrefix string // what an extension's completions replace

	files      []picker.Item
	filesAt    time.Time
	filesStale bool
	listing    bool
}

type menuKind int

const (
	commandMenu menuKind = iota
	searchMenu           // after @
	pathMenu             // after Tab
	extensionMenu
)

// word returns the word that ends at the cursor.
func (m *model) word() string {
	before := m.editor.BeforeCursor()
	return before[strings.LastIndexFunc(before, func(r rune) bool { return r < 0x80 && unicode.IsSpace(r) })+1:]
}

func (m *model) showMenu(kind menuKind, items []picker.Item) {
	if m.menu, m.menuKind = nil, kind; len(items) > 0 {
		m.menu = &picker.List{Items: items[:min(len(items), maxOffered)]}
	}
}

// updateMenu follows the word at the cursor.
func (m *model) updateMenu() {
	word := m.word()
	mention, isMention := strings.CutPrefix(word, "@")
	switch {
	case m.editor.Browsing() || word == "":
		m.menu = nil
	case word == m.editor.Text() && strings.LastIndexByte(word, '/') == 0:
		m.showMenu(commandMenu, picker.Rank(m.commandItems(), word[1:]))
	case isMention && !leavesProject(mention):
		m.listFiles()
		m.showMenu(searchMenu, picker.Rank(m.files, mention))
	case m.menu != nil && m.menuKind == pathMenu:
		m.showMenu(pathMenu, m.pathItems(word))
	default:
		m.menu = nil
		m.completeByExtension()
	}
}

func leavesProject(name string) bool {
	return strings.HasPrefix(name, "/") || strings.HasPrefix(name, "~/") || strings.HasPrefix(name, "../")
}

func (m *model) listFiles() {
	if m.listing || !m.filesStale && time.Since(m.filesAt) < filesFresh {
		return
	}
	m.listing, m.filesStale = true, false
	m.spawn(func(ctx context.Context) func() {
		var items []picker.Item
		for _, name := range projectFiles(ctx, m.runner) {
			items = append(items, picker.Item{Value: name, Label: name})
		}
		return func() {
			first := m.files == nil
			m.files, m.filesAt, m.listing = items, time.Now(), false
			// A list that is on screen stays still under the user's hands.
			if strings.HasPrefix(m.word(), "@") && (first || m.menu == nil) {
				m.updateMenu()
			}
		}
	})
}

func (m *model) menuKey(key tea.KeyPressMsg) bool {
	if m.menu == nil || m.keys.Is(key, keys.Clear) {
		return false
	}
	return m.menu.Key(m.keys, key) || m.keys.Dispatch(key, keys.Handlers{
		keys.Cancel:   func() { m.menu = nil },
		keys.Complete: m.acceptMenu,
		keys.Confirm: func() {
			isCommand := m.menuKind == commandMenu
			if m.acceptMenu(); isCommand {
				m.submit(true)
			}
		},
	})
}

func (m *model) acceptMenu() {
	item, _ := m.menu.Current()
	text := item.Value
	switch isFolder := strings.HasSuffix(text, "/"); {
	case m.menuKind == extensionMenu:
		m.acceptCompletion(text)
		return
	case m.menuKind == commandMenu:
		text = "/" + text + " "
	case isFolder && m.menuKind == searchMenu && !strings.Contains(text, " "):
		text = "@" + text // the search goes on inside it
	case !isFolder || strings.Contains(text, " "):
		name := strings.TrimLeft(text, "!")
		text = text[:len(text)-len(name)] + quotePath(name) + " "
	}
	m.replaceWord(text)
	if m.menu = nil; m.menuKind == searchMenu {
		m.updateMenu()
	}
}

func (m *model) replaceWord(text string) {
	end := len(m.editor.BeforeCursor())
	m.editor.Replace(end-len(m.word()), end, "")
	m.editor.Insert(text)
}

func (m *model) completePath() {
	if m.showMenu(pathMenu, m.pathItems(m.word())); m.menu != nil && len(m.menu.Items) == 1 {
		m.acceptMenu()
	}
}

// pathItems lists what a word could go on to name: in the project as its policy shows it, or after @ on the host.
func (m *model) pathItems(word string) (items []picker.Item) {
	// In "!./script" the mark is no part of the path.
	name := strings.TrimLeft(word, "!@")
	dir, start := path.Split(name)
	project := m.runner.Project()
	full := resource.Abs(filepath.Join(project.Root, project.Sub), dir+".")
	var entries []os.DirEntry
	if rel, inside := (resource.Files{Root: project.Root}).InProject(full); inside {
		entries = visibleEntries(m.runner, m.runner.Policy(), rel)
	} else if strings.HasPrefix(word, "@") {
		entries, _ = os.ReadDir(full) // a folder that cannot be listed offers nothing
	}
	for _, entry := range entries {
		label := entry.Name()
		if entry.IsDir() {
			label += "/"
		}
		if strings.HasPrefix(strings.ToLower(label), strings.ToLower(start)) {
			items = append(items, picker.Item{Value: word[:len(word)-len(start)] + label, Label: label})
		}
	}
	slices.SortFunc(items, func(a, b picker.Item) int { return strings.Compare(a.Label, b.Label) })
	return items
}
