package session

import "pier/agent/llm"

// A Sketch is what it takes to draw an entry's place in the tree.
type Sketch struct {
	ID     string
	Parent int      // its index among the sketches, which is lower, or -1
	Role   llm.Role // of the entry's message, or "" if it has none
	Silent bool     // it is a reply with neither text nor a failure
}

// Sketches describes every entry, in the order that they were added. It reads no prompt or result again.
func (t *Tree) Sketches() []Sketch {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count()
	sketches := make([]Sketch, len(t.nodes))
	for place := range t.nodes {
		n, s := &t.nodes[place], &sketches[place]
		*s = Sketch{ID: n.id, Parent: int(n.parent), Silent: n.silent}
		switch n.class {
		case prompt:
			s.Role = llm.RoleUser
		case reply:
			s.Role = llm.RoleAssistant
		case result, billedResult:
			s.Role = llm.RoleToolResult
		default:
			if m := t.fetch(int32(place)).Message; m != nil {
				s.Role = m.Role
			}
		}
	}
	return sketches
}
