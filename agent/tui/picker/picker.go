package picker

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"pier/agent/tui/editor"
	"pier/agent/tui/keys"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
)

const tallest = 14

// Config describes a dialog.
type Config struct {
	Title string
	Hint  string // the keys beyond the usual ones
	Query string
	Start string // the value of the first item to be at the cursor
	// Items is asked at the start, and again after each action and each pick that keeps the dialog open.
	Items func() []Item
	// Describe completes an item that has no label, once that is drawn or searched. It may be nil.
	Describe func(*Item)
	Ordered  bool // a search keeps the order, and wants whole words
	Stay     bool // a pick does not close it

	Pick    func(Item)
	Actions map[keys.Action]func(Item)
	Cancel  func()
}

// A Picker is a dialog with a list that typing narrows.
type Picker struct {
	Config
	keys  *keys.Map
	query *editor.Editor
	all   []Item
	list  List
}

// New returns a dialog.
func New(bound *keys.Map, c Config) *Picker {
	p := &Picker{Config: c, keys: bound, query: editor.New(bound), all: c.Items(), list: List{Describe: c.Describe}}
	p.query.SetText(c.Query)
	p.narrow(c.Start)
	return p
}

func (p *Picker) narrow(selected string) {
	if p.query.Text() != "" {
		p.list.describe(p.all)
	}
	if p.Ordered {
		p.list.Items = Search(p.all, p.query.Text())
	} else {
		p.list.Items = Rank(p.all, p.query.Text())
	}
	p.list.Select(selected)
}

// Update takes a key or a paste, and reports whether the dialog is over.
func (p *Picker) Update(msg tea.Msg) (done bool) {
	before := p.query.Text()
	switch msg := msg.(type) {
	case tea.PasteMsg:
		p.query.Insert(rows.Flat(msg.Content))
	case tea.KeyPressMsg:
		done = p.key(msg)
	}
	if p.query.Text() != before {
		p.narrow("")
	}
	return done
}

func (p *Picker) key(key tea.KeyPressMsg) (done bool) {
	item, found := p.list.Current()
	handlers := keys.Handlers{
		keys.Cancel: func() {
			if done = true; p.Cancel != nil {
				p.Cancel()
			}
		},
		keys.Confirm: func() {
			if found {
				done = !p.Stay
				p.Pick(item)
			}
		},
	}
	for action, act := range p.Actions {
		handlers[action] = func() { act(item) }
	}
	switch {
	case p.keys.Dispatch(key, handlers):
		if !done {
			p.all = p.Items()
			p.narrow(item.Value)
		}
	case !p.list.Key(p.keys, key) && !p.keys.Is(key, keys.NewLine):
		p.query.Key(key)
	}
	return done
}

// View returns at most height rows, where that is 5 or more.
func (p *Picker) View(t *theme.Theme, width, height int) []string {
	search := t.Paint(theme.Dim, "type to search")
	if p.query.Text() != "" {
		search = p.query.Text() + theme.Reverse(" ")
	}
	hint := p.keys.Name(keys.Confirm) + " choose · " + p.keys.Name(keys.Cancel) + " close"
	if p.Hint != "" {
		hint += " · " + p.Hint
	}
	hints := rows.Indent(t.PaintAll(theme.Dim, rows.Wrap(hint, width-2)), " ", " ")
	hints = hints[:min(len(hints), 2, max(height-4, 1))]
	room := max(1, min(height-3-len(hints), tallest, len(p.all)))
	body := p.list.View(t, width, room)
	if len(body) == 0 {
		body = []string{t.Paint(theme.Muted, "   nothing matches")}
	}
	rule := t.Paint(theme.Border, strings.Repeat("─", width))
	out := []string{rule, rows.Spread(" "+theme.Bold(rows.Flat(p.Title))+"  "+search, t.Paint(theme.Dim, p.list.Position()+" "), width)}
	out = append(append(out, body...), make([]string, room-len(body))...)
	return append(append(out, hints...), rule)
}
