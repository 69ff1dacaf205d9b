package tui

import (
	"cmp"
	"fmt"
	"strings"

	"pier/agent/llm"
	"pier/agent/tui/keys"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
)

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
