package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"pier/agent"
	"pier/agent/llm"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
)

// previewBytes is how much of a call's arguments is shown while they stream.
const previewBytes = 16 << 10

// feed turns the session's events and messages into blocks.
type feed struct {
	replies map[int]*transcript.Reply   // of the message that is streaming, by their index in it
	calls   map[int]*transcript.Tool    // likewise
	tools   map[string]*transcript.Tool // those that have no result yet, by call id
	queue   agent.QueueUpdate
}

// listen runs on the session's goroutines.
func (m *model) listen(event agent.Event) {
	switch e := event.(type) {
	case agent.MessageStart:
	case agent.MessageUpdate:
		// The partial message changes once this returns.
		piece, name := e.Update, ""
		if piece.Partial != nil && piece.Index < len(piece.Partial.Content) {
			name = piece.Partial.Content[piece.Index].Name
		}
		m.mail.post(func() { m.streamed(piece.Type, piece.Index, piece.Delta, name) })
	default:
		m.mail.post(func() { m.happened(event) })
	}
}

func (m *model) happened(event agent.Event) {
	switch e := event.(type) {
	case agent.TurnStart:
		m.begin("Working")
	case agent.MessageEnd:
		if e.Message != m.lastShown {
			m.showMessage(e.Message)
		}
		m.recount()
	case agent.ToolUpdate:
		if tool := m.tools[e.CallID]; tool != nil {
			tool.Output = (&llm.Message{Content: e.Partial.Content}).Text()
			tool.Changed()
		}
	case agent.ToolEnd:
		if tool := m.tools[e.CallID]; tool != nil && e.DurationMs != nil {
			tool.Took = time.Duration(*e.DurationMs) * time.Millisecond
		}
		// The message itself comes only once the reply's other calls have ended.
		m.showMessage(&llm.Message{Role: llm.RoleToolResult, ToolCallID: e.CallID, Content: e.Result.Content, Details: e.Result.Details, IsError: e.IsError})
	case agent.EntryAppended:
		m.showEntry(e.Entry)
	case agent.QueueUpdate:
		m.queue = e
	case agent.RetryStart:
		m.retrying(e)
	case agent.SummaryRetryScheduled:
		m.retrying(agent.RetryStart(e))
	case agent.CompactionStart, agent.SummaryRetryStart:
		m.begin("Summarising")
	case agent.CompactionEnd:
		if e.Result != nil {
			m.showCompaction(e.Result.Text, e.Result.TokensBefore)
			m.recount()
		} else if e.Error != "" && e.Reason == agent.Threshold { // the others end the work with that error
			m.note(theme.Warning, e.Error)
		}
	case agent.GoalCheck:
		m.begin("Checking the goal")
	case agent.GoalChecked:
		if e.Met {
			m.note(theme.Success, "The goal is met: "+e.Goal.String())
		}
	case agent.NameChanged:
		m.recount()
	}
}

func (m *model) retrying(e agent.RetryStart) {
	m.note(theme.Warning, e.Error)
	of := ""
	if e.MaxAttempts > 0 {
		of = fmt.Sprint(" of ", e.MaxAttempts)
	}
	m.begin(fmt.Sprintf("Retry %d%s after a wait of %v", e.Attempt, of, time.Duration(e.DelayMs)*time.Millisecond))
}

func (m *model) streamed(kind llm.EventType, index int, delta, name string) {
	switch kind {
	case llm.EventTextDelta, llm.EventThinkingDelta:
		m.reply(index, kind == llm.EventThinkingDelta).Append(delta)
	case llm.EventToolCallStart, llm.EventToolCallDelta:
		if call := m.call(index); len(call.Arguments) < previewBytes {
			// The brace and quote close whichever string is still open.
			call.Name, call.Arguments = name, strings.TrimSuffix(call.Arguments, `"}`)+delta+`"}`
			call.Changed()
		}
	}
}

func (m *model) reply(index int, thinking bool) *transcript.Reply {
	if m.replies[index] == nil {
		m.replies[index] = &transcript.Reply{Thinking: thinking}
		m.transcript.Add(m.replies[index])
	}
	return m.replies[index]
}

func (m *model) call(index int) *transcript.Tool {
	if m.calls[index] == nil {
		m.calls[index] = &transcript.Tool{}
		m.transcript.Add(m.calls[index])
	}
	return m.calls[index]
}

func (m *model) abandonCalls() {
	for _, tool := range m.tools {
		tool.Output = cmp.Or(tool.Output, "No result.")
		finish(tool, true)
	}
	clear(m.tools)
}

func (m *model) showCompaction(summary string, before int) {
	m.transcript.Add(&transcript.Report{Title: "Compacted from " + figure(before) + " tokens", Body: summary, Format: transcript.Summary})
}

func finish(tool *transcript.Tool, failed bool) {
	if tool.State = transcript.Done; failed {
		tool.State = transcript.Failed
	}
	tool.Changed()
}

func onlyImages(content []llm.Block) []llm.Block {
	return slices.DeleteFunc(slices.Clone(content), func(b llm.Block) bool { return b.Type != llm.BlockImage })
}
