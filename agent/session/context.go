package session

import (
	"slices"

	"pier/agent/llm"
)

// A Context is the conversation as the model gets it: one branch, after compaction and edits.
type Context struct {
	Messages []*llm.Message
	Entries  []*Entry // where each message came from
	// Fresh is the index of the first message since the latest compaction. The usage that earlier replies
	// report describes a context that is gone.
	Fresh int

	// What the branch last used; empty if it does not say.
	Provider, Model string
	Thinking        llm.ThinkingLevel
}

// Context returns the context at the leaf. Its cost does not grow with the session.
func (t *Tree) Context() Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.context == nil {
		t.context = project(t.fetchContext(t.branch(t.leaf)))
	}
	c := *t.context
	c.Messages, c.Entries = slices.Clip(c.Messages), slices.Clip(c.Entries)
	return c
}

func (c *Context) add(e *Entry, m *llm.Message) {
	c.Messages, c.Entries = append(c.Messages, m), append(c.Entries, e)
}

// extend adds an entry at the end, unless it is one that changes what came before.
func (c *Context) extend(e *Entry) bool {
	if e.Kind == KindCompaction || e.Kind == KindContextEdit {
		return false
	}
	if c.noteModel(e); e.Message != nil {
		c.add(e, e.Message)
	}
	return true
}

func (c *Context) noteModel(e *Entry) {
	switch {
	case e.Kind == KindModel:
		c.Provider, c.Model = e.Get("provider").Str, e.Get("modelId").Str
	case e.Kind == KindThinking:
		c.Thinking = llm.ThinkingLevel(e.Get("thinkingLevel").Str)
	case e.Kind == KindMessage && e.Message.Role == llm.RoleAssistant:
		c.Provider, c.Model = e.Message.Provider, e.Message.Model
	}
}

func project(branch []*Entry) *Context {
	c := &Context{}
	compacted := -1
	edits := map[string]*Entry{}
	for i, e := range branch {
		switch c.noteModel(e); e.Kind {
		case KindCompaction:
			compacted = i
		case KindContextEdit:
			edits[e.Get("targetId").Str] = e
		}
	}
	add := func(e *Entry) {
		if m := edited(e.Message, edits[e.ID]); m != nil {
			c.add(e, m)
		}
	}
	if compacted >= 0 {
		compaction := branch[compacted]
		if system, err := llm.ParseMessage(compaction.Get("systemMessage").Raw); err == nil {
			c.add(compaction, system)
		}
		c.add(compaction, compaction.Message)
		firstKept, kept := compaction.Get("firstKeptEntryId").Str, false
		for _, e := range branch[:compacted] {
			if kept = kept || e.ID == firstKept; kept && e.Kind != KindCompaction && e.Message != nil && e.Message.Role != llm.RoleSystem {
				add(e)
			}
		}
		c.Fresh = len(c.Messages)
	}
	for _, e := range branch[compacted+1:] {
		add(e)
	}
	return c
}

func edited(m *llm.Message, edit *Entry) *llm.Message {
	if m == nil || edit == nil {
		return m
	}
	content := edit.Get("replacement.content")
	if !content.Exists() {
		return nil
	}
	replacement, err := llm.ParseMessage(`{"role":"user","content":` + content.Raw + "}")
	if err != nil {
		return nil
	}
	changed := *m
	changed.Content = replacement.Content
	changed.Plain = replacement.Plain && m.Role != llm.RoleAssistant && m.Role != llm.RoleToolResult
	return &changed
}

// OpenCalls returns the tool calls at the end of the context that have no result, as a killed run leaves them.
func (c Context) OpenCalls() []llm.Block {
	answered := map[string]bool{}
	for _, m := range slices.Backward(c.Messages) {
		switch {
		case m.Role == llm.RoleToolResult:
			answered[m.ToolCallID] = true
		case m.Role == llm.RoleAssistant && !m.Failed():
			return slices.DeleteFunc(m.ToolCalls(), func(call llm.Block) bool { return answered[call.ID] })
		default:
			return nil
		}
	}
	return nil
}
