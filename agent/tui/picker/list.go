// Package picker has the lists from which the user chooses: the menu under the editor, and the dialog with a search.
package picker

import (
	"fmt"
	"slices"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"pier/agent/tui/keys"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
)

// An Item is one choice. Its text may be anybody's: it is cleaned when shown.
type Item struct {
	Value  string
	Lead   string // pier's own marks before the label, such as a tick or the lines of a tree
	Label  string
	Detail string
	Hidden string     // more text for Search
	Role   theme.Role // of the label

	searched string // all its text in lower case, from the first Search on
}

// A List is items with a cursor.
type List struct {
	Items []Item
	// Describe completes an item that has no label yet. It may be nil.
	Describe func(*Item)

	at   int
	page int
}

// Current returns the item at the cursor.
func (l *List) Current() (Item, bool) {
	if l.at >= len(l.Items) {
		return Item{}, false
	}
	return l.Items[l.at], true
}

// Select moves the cursor to the item with a value, or else to the first.
func (l *List) Select(value string) {
	l.at = max(0, slices.IndexFunc(l.Items, func(item Item) bool { return item.Value == value }))
}

// Key moves the cursor, and reports whether the key was for that.
func (l *List) Key(bound *keys.Map, key tea.KeyPressMsg) bool {
	n := max(len(l.Items), 1)
	return bound.Dispatch(key, keys.Handlers{
		keys.SelectUp:       func() { l.at = (l.at + n - 1) % n },
		keys.SelectDown:     func() { l.at = (l.at + 1) % n },
		keys.SelectPageUp:   func() { l.at = max(l.at-l.page, 0) },
		keys.SelectPageDown: func() { l.at = min(l.at+l.page, n-1) },
	})
}

// Position says where the cursor is, as "3/40".
func (l *List) Position() string {
	return fmt.Sprintf("%d/%d", min(l.at+1, len(l.Items)), len(l.Items))
}

// View returns up to height rows around the cursor.
func (l *List) View(t *theme.Theme, width, height int) (out []string) {
	l.page = max(height, 1)
	top := max(0, min(l.at-l.page/2, len(l.Items)-l.page))
	visible := l.Items[top:min(top+l.page, len(l.Items))]
	l.describe(visible)
	column := 0
	for _, item := range visible {
		if item.Detail != "" {
			column = min(max(column, ansi.StringWidth(item.Lead+rows.Flat(item.Label))), width*3/5)
		}
	}
	for i, item := range visible {
		pointer, label := "  ", t.Paint(item.Role, rows.Flat(item.Label))
		if top+i == l.at {
			pointer, label = t.Paint(theme.Accent, "› "), t.Paint(theme.Accent, theme.Bold(rows.Flat(item.Label)))
		}
		row := t.Paint(theme.Muted, item.Lead) + label
		if item.Detail != "" {
			row = rows.Pad(rows.Cut(row, column), column+2) + t.Paint(theme.Muted, rows.Flat(item.Detail))
		}
		if row = rows.Cut(" "+pointer+row, width); top+i == l.at {
			row = t.Fill(theme.SelectedBg, row, width)
		}
		out = append(out, row)
	}
	return out
}

func (l *List) describe(items []Item) {
	for i := range items {
		if l.Describe != nil && items[i].Label == "" {
			l.Describe(&items[i])
		}
	}
}
