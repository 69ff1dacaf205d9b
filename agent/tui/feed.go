package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"pier/agent"
	"pier/agent/llm"
	"pier/agent/tui/keys"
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

// showSession starts the transcript again, from the session's present branch.
func (m *model) showSession() {
	m.transcript.Clear()
	m.feed = feed{replies: map[int]*transcript.Reply{}, calls: map[int]*transcript.Tool{}, tools: map[string]*transcript.Tool{}}
	m.remedy = nil
	m.showHeader()
	entries, earlier := m.session.Tree().Recent(transcript.MaxBlocks)
	if earlier > 0 {
		m.transcript.Add(transcript.Earlier())
	}
	for _, entry := range entries {
		if message := entry.Message; message != nil {
			m.lastShown = message
			if m.showMessage(message); message.Role == llm.RoleUser {
				m.editor.Remember(message.Text())
			} else if message.StopReason == llm.StopError {
				m.note(theme.Error, message.ErrorMessage)
			}
		} else {
			m.showEntry(entry)
		}
	}
	if !m.arriving {
		m.abandonCalls()
	}
	for _, running := range m.shells {
		m.transcript.Add(running.block)
	}
	m.recount()
}

func (m *model) showHeader() {
	m.header = &transcript.Drawn{Draw: func(int, bool) (_, _ []string) { return nil, m.surfaces["header"] }}
	m.listLoaded()
	m.transcript.Add(m.header)
}

// listLoaded makes pier's own header.
func (m *model) listLoaded() {
	quiet := string(m.prefs.QuietStartup)
	if quiet == "true" {
		return
	}
	header := &transcript.Header{Version: m.config.Version, Hints: fmt.Sprintf("/ commands · ! shell · @ files · %s expand · %s stop · /hotkeys",
		m.keys.Name(keys.Expand), m.keys.Name(keys.Interrupt))}
	list := func(kind string, names []string) {
		if len(names) > 0 && quiet != `"header"` {
			header.Loaded = append(header.Loaded, [2]string{kind, strings.Join(names, ", ")})
		}
	}
	var context, skills, prompts []string
	for _, path := range m.session.ContextFiles() {
		context = append(context, shortPath(strings.TrimPrefix(path, m.runner.Dir()+"/")))
	}
	for _, skill := range m.session.Skills() {
		skills = append(skills, skill.Name)
	}
	for _, template := range m.session.Templates() {
		prompts = append(prompts, "/"+template.Name)
	}
	list("Context", context)
	list("Skills", skills)
	list("Prompts", prompts)
	list("Extensions", m.session.Extensions().Names())
	m.header.Fallback = header
	m.header.Changed()
}

func (m *model) showMessage(message *llm.Message) {
	switch message.Role {
	case llm.RoleUser:
		m.transcript.Add(&transcript.Prompt{Message: message})
	case llm.RoleAssistant:
		m.showReply(message)
	case llm.RoleToolResult:
		if tool := m.tools[message.ToolCallID]; tool != nil {
			tool.Output, tool.Details, tool.Images = message.Text(), string(message.Details), onlyImages(message.Content)
			finish(tool, message.IsError)
			delete(m.tools, message.ToolCallID)
		}
	case llm.RoleBashExecution:
		block := shellBlock(message.Command, message.ExcludeFromContext)
		finishShell(block, message)
		m.transcript.Add(block)
	case llm.RoleCompactionSummary:
		m.showCompaction(message.Summary, message.TokensBefore)
	case llm.RoleBranchSummary:
		m.transcript.Add(&transcript.Report{Title: "Summary of the branch that was left", Body: message.Summary, Format: transcript.Summary})
	case llm.RoleCustom:
		if message.Display {
			m.transcript.Add(m.drawnMessage(message, &transcript.Report{Title: cmp.Or(message.CustomType, "Note"), Body: message.Text(), Format: transcript.Markdown}))
		}
	}
}

func (m *model) showReply(message *llm.Message) {
	for i, block := range message.Content {
		switch block.Type {
		case llm.BlockText, llm.BlockThinking:
			m.reply(i, block.Type == llm.BlockThinking).Finish(block.Text)
		case llm.BlockToolCall:
			call := m.call(i)
			call.Name, call.Arguments, m.tools[block.ID] = block.Name, string(block.Arguments), call
			call.Changed()
			m.drawCall(block.ID, call)
			delete(m.calls, i)
		}
	}
	for _, call := range m.calls {
		finish(call, true) // the reply broke off before it was whole
	}
	clear(m.replies)
	clear(m.calls)
	if message.Failed() {
		m.abandonCalls()
	}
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
