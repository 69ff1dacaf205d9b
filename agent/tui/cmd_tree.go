package tui

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"pier/agent"
	"pier/agent/llm"
	"pier/agent/session"
	"pier/agent/tui/keys"
	"pier/agent/tui/picker"
	"pier/agent/tui/theme"
)

const (
	deepestLead    = 40  // columns of the lines that show the forks
	searchedOutput = 300 // characters of a tool's result; other messages are searched whole
)

func treeFilters() []string {
	return []string{"default", "no-tools", "user-only", "labeled-only", "all"}
}

func (m *model) showTree(string) {
	if m.stats.TotalMessages == 0 {
		m.flash("The session has no messages yet")
		return
	}
	m.openTree(m.prefs.TreeFilter, "")
}

// openTree starts at an entry, or at the present point if that is "".
func (m *model) openTree(filter, at string) {
	tree := m.session.Tree()
	labels := tree.Labels()
	items, present := treeItems(tree, labels, filter)
	toggle := func(to string) func(picker.Item) {
		return func(item picker.Item) {
			if to == filter {
				to = "default"
			}
			m.openTree(to, item.Value)
		}
	}
	filters := treeFilters()
	if !slices.ContainsFunc(items, func(item picker.Item) bool { return item.Value == at }) {
		at = present
	}
	m.pick(picker.Config{
		Title: "Tree (" + filter + ")", Start: at, Ordered: true,
		Hint:  m.keys.Name(keys.EditLabel) + " label · " + m.keys.Name(keys.NextFilter) + " filter",
		Items: func() []picker.Item { return items },
		Describe: func(item *picker.Item) {
			if entry, err := tree.Entry(item.Value); err == nil {
				item.Label, item.Role = describeEntry(entry)
			}
			if label := labels[item.Value].Text; label != "" {
				item.Label = "[" + label + "] " + item.Label
			}
		},
		Pick: func(item picker.Item) { m.leaveFor(item.Value) },
		Actions: map[keys.Action]func(picker.Item){
			keys.FilterDefault: toggle("default"), keys.FilterNoTools: toggle("no-tools"), keys.FilterUser: toggle("user-only"),
			keys.FilterLabeled: toggle("labeled-only"), keys.FilterAll: toggle("all"),
			keys.NextFilter: toggle(filters[(slices.Index(filters, filter)+1)%len(filters)]),
			keys.EditLabel: func(item picker.Item) {
				back := func() { m.openTree(filter, item.Value) }
				if item.Value != "" {
					m.askText("Label (empty removes it)", labels[item.Value].Text, func(label string) {
						m.failed(tree.SetLabel(item.Value, label))
						back()
					}, back)
				}
			},
		},
	})
}

// treeItems lists the entries that pass a filter, each branch whole and indented where it forks.
// It also returns the last of them on the present branch. The items have no text yet: most of that is in the file alone.
func treeItems(tree *session.Tree, labels map[string]session.Label, filter string) (items []picker.Item, present string) {
	leaf, sketches := tree.Leaf(), tree.Sketches()
	// An entry that is left out hands its children to the nearest one above it that is shown.
	top, shown := len(sketches), 0
	shownAs, children := make([]int, top), make([][]int, top+1)
	for i, s := range sketches {
		parent := top
		if s.Parent >= 0 {
			parent = shownAs[s.Parent]
		}
		if shownAs[i] = parent; passes(s, filter, labels[s.ID].Text != "") {
			shownAs[i], children[parent], shown = i, append(children[parent], i), shown+1
		}
		if s.ID == leaf && shownAs[i] != top {
			present = sketches[shownAs[i]].ID
		}
	}

	type visit struct {
		entry        int
		first, below string // the lines before it, and before what follows it
	}
	var stack []visit
	push := func(parent int, lines string) {
		if runes := utf8.RuneCountInString(lines); runes > deepestLead {
			lines = "…" + string([]rune(lines)[runes-deepestLead+1:])
		}
		for i, child := range slices.Backward(children[parent]) {
			switch last := len(children[parent]) - 1; {
			case last == 0:
				stack = append(stack, visit{child, lines, lines})
			case i == last:
				stack = append(stack, visit{child, lines + "└ ", lines + "  "})
			default:
				stack = append(stack, visit{child, lines + "├ ", lines + "│ "})
			}
		}
	}
	items = make([]picker.Item, 0, shown)
	for push(top, ""); len(stack) > 0; {
		next := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		item := picker.Item{Value: sketches[next.entry].ID, Lead: next.first}
		if item.Value == present {
			item.Lead += "● "
		}
		items = append(items, item)
		push(next.entry, next.below)
	}
	return items, present
}

func passes(entry session.Sketch, filter string, labelled bool) bool {
	switch {
	case filter == "all":
		return true
	case filter == "labeled-only":
		return labelled
	case entry.Role == "" || entry.Role == llm.RoleSystem:
		return false
	case filter == "user-only":
		return entry.Role == llm.RoleUser
	case entry.Role == llm.RoleToolResult:
		return filter != "no-tools"
	}
	return !entry.Silent
}

func describeEntry(entry *session.Entry) (string, theme.Role) {
	message := entry.Message
	if message == nil {
		return string(entry.Kind), theme.Muted
	}
	switch message.Role {
	case llm.RoleUser:
		return "you: " + message.Text(), theme.Link
	case llm.RoleAssistant:
		return "model: " + cmp.Or(message.Text(), message.ErrorMessage, "(calls tools)"), theme.Text
	case llm.RoleToolResult:
		return fmt.Sprintf("%s: %.*s", message.ToolName, searchedOutput, message.Text()), theme.Muted
	case llm.RoleBashExecution:
		return "! " + message.Command, theme.Muted
	case llm.RoleBranchSummary, llm.RoleCompactionSummary:
		return "summary: " + message.Summary, theme.Label
	}
	return fmt.Sprint(message.Role, ": ", message.Text()), theme.Muted
}

// leaveFor moves to an entry, once the user has said what to keep of the branch that they leave.
func (m *model) leaveFor(id string) {
	tree := m.session.Tree()
	left := tree.Beyond(tree.Leaf(), id)
	if m.prefs.BranchSummary.SkipPrompt || !slices.ContainsFunc(left, func(e *session.Entry) bool { return e.Message != nil }) {
		m.navigate(id, agent.Navigation{})
		return
	}
	m.choose("Keep a summary of the branch that you leave?", []picker.Item{
		{Value: "no", Label: "No"}, {Value: "yes", Label: "Yes"}, {Value: "focus", Label: "Yes, with a focus that I give"},
	}, func(answer string) {
		if answer == "focus" {
			m.askText("What should the summary attend to?", "", func(focus string) { m.navigate(id, agent.Navigation{Summarise: true, Focus: focus}) }, nil)
		} else {
			m.navigate(id, agent.Navigation{Summarise: answer == "yes"})
		}
	})
}

func (m *model) navigate(id string, n agent.Navigation) {
	m.work("Changing branch", func(ctx context.Context) (func(), error) {
		offer := m.offerFiles(id)
		text, err := m.session.Navigate(ctx, id, n)
		return func() {
			m.switched(nil, "Moved in the conversation; the project's files are as they were")
			m.prependDraft(text)
			offer()
		}, err
	})
}
