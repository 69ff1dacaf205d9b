package session

import (
	"encoding/json"

	"pier/agent/llm"
)

// Stats counts what a session holds, over all of its branches.
type Stats struct {
	UserMessages      int       `json:"userMessages"`
	AssistantMessages int       `json:"assistantMessages"`
	ToolCalls         int       `json:"toolCalls"`
	ToolResults       int       `json:"toolResults"`
	TotalMessages     int       `json:"totalMessages"`
	Usage             llm.Usage `json:"-"` // of replies, summaries and tools that called a model
}

// Stats returns the session's counts.
func (t *Tree) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count()
	return t.stats
}

// count takes in the entries that it has not seen yet.
func (t *Tree) count() {
	s := &t.stats
	addUsage := func(text string) {
		var usage llm.Usage
		if json.Unmarshal([]byte(text), &usage) == nil {
			s.Usage.Add(usage)
		}
	}
	for ; int(t.counted) < len(t.nodes); t.counted++ {
		n := &t.nodes[t.counted]
		switch n.class {
		case notMessage:
			if kind := n.entry.Kind; kind == KindUsage || kind == KindCompaction || kind == KindBranchSummary {
				addUsage(n.entry.Get("usage").Raw)
			}
			continue
		case prompt:
			s.UserMessages++
		case reply:
			m := t.fetch(t.counted).Message
			n.silent = m.Text() == "" && !m.Failed()
			s.AssistantMessages++
			s.ToolCalls += len(m.ToolCalls())
			s.Usage.Add(m.Usage)
		case billedResult:
			addUsage(extra(t.fetch(t.counted).Message, "usage"))
			s.ToolResults++
		case result:
			s.ToolResults++
		}
		s.TotalMessages++
	}
}

// extra returns the JSON of a member for which a message has no field, or "".
func extra(m *llm.Message, name string) string {
	for _, field := range m.Extra {
		if field.Name == name {
			return field.JSON
		}
	}
	return ""
}
