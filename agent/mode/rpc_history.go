package mode

import (
	"pier/agent/session"
	"pier/internal/jsonw"
)

// streamed writes the members of a response's data that can be as large as the session. It calls spill between values.
type streamed func(w *jsonw.Writer, spill func())

func (l *lines) stream(c command, members streamed) {
	l.mu.Lock()
	l.encode(func(w *jsonw.Writer) bool {
		w.Object("")
		w.String("type", "response")
		writeRaw(w, "id", c.ID)
		w.String("command", c.Type)
		w.Bool("success", true)
		w.Object("data")
		members(w, l.spill)
		w.End()
		w.End()
		return true
	})
	l.mu.Unlock()
	_ = l.flush()
}

func contextOf(tree *session.Tree) streamed {
	return func(w *jsonw.Writer, _ func()) { writeMessages(w, "messages", tree.Context().Messages) }
}

func entriesOf(tree *session.Tree, skip uint) streamed {
	return func(w *jsonw.Writer, spill func()) {
		writeLeaf(w, tree)
		w.Array("entries")
		for e := range tree.All(skip) {
			w.B = e.AppendJSON(w.Next(""))
			spill()
		}
		w.EndArray()
	}
}

// treeOf nests each entry in its parent. A session is as deep as it is long, which is too deep for recursion.
func treeOf(tree *session.Tree) streamed {
	return func(w *jsonw.Writer, spill func()) {
		writeLeaf(w, tree)
		labels, children := tree.Labels(), tree.Children()
		w.Array("tree")
		// Each level holds the siblings that are still to be written.
		for levels := [][]string{children[""]}; len(levels) > 0; spill() {
			depth := len(levels) - 1
			if len(levels[depth]) == 0 {
				if w.EndArray(); depth > 0 {
					w.End()
				}
				levels = levels[:depth]
				continue
			}
			id := levels[depth][0]
			e, _ := tree.Entry(id) // no entry ever leaves a tree
			w.Object("")
			w.B = e.AppendJSON(w.Next("entry"))
			w.Optional("label", labels[id].Text)
			w.Optional("labelTimestamp", labels[id].Timestamp)
			w.Array("children")
			levels[depth] = levels[depth][1:]
			levels = append(levels, children[id])
		}
	}
}

// writeLeaf comes first, so that the leaf is among the entries even while a run adds to them.
func writeLeaf(w *jsonw.Writer, tree *session.Tree) {
	if leaf := tree.Leaf(); leaf == "" {
		w.Literal("leafId", "null")
	} else {
		w.String("leafId", leaf)
	}
}
