package agent

import (
	"encoding/json"

	"pier/agent/llm"
	"pier/agent/session"
)

// An Event is something that happened in a session. Type and the JSON members are those of Pi's JSON mode.
type Event interface{ Type() string }

type (
	// AgentStart opens an attempt at a prompt. A retry opens another.
	AgentStart struct{}
	// AgentEnd closes an attempt, with the messages that it added.
	AgentEnd struct {
		Messages  []*llm.Message `json:"messages"`
		WillRetry bool           `json:"willRetry"`
	}
	// AgentSettled says that the session is idle again.
	AgentSettled struct {
		Aborted bool `json:"aborted"`
	}

	// TurnStart opens one reply and its tool calls.
	TurnStart struct{}
	// TurnEnd closes a turn.
	TurnEnd struct {
		Message     *llm.Message   `json:"message"`
		ToolResults []*llm.Message `json:"toolResults"`
	}

	// MessageStart opens a message. A reply is still empty, and changes once the listener returns.
	MessageStart struct {
		Message *llm.Message `json:"message"`
	}
	// MessageUpdate is a piece of a reply.
	MessageUpdate struct{ Update llm.Event }
	// MessageEnd carries a whole message, once it is saved.
	MessageEnd struct {
		Message *llm.Message `json:"message"`
	}

	// ToolStart opens a tool call.
	ToolStart struct {
		CallID    string          `json:"toolCallId"`
		Name      string          `json:"toolName"`
		Arguments json.RawMessage `json:"args"`
	}
	// ToolUpdate carries a call's result so far.
	ToolUpdate struct {
		ToolStart
		Partial Result `json:"partialResult"`
	}
	// ToolEnd closes a tool call.
	ToolEnd struct {
		CallID     string `json:"toolCallId"`
		Name       string `json:"toolName"`
		Result     Result `json:"result"`
		IsError    bool   `json:"isError"`
		DurationMs *int64 `json:"durationMs,omitempty"` // nil if the tool did not run
	}

	// QueueUpdate lists the text of the messages that wait.
	QueueUpdate struct {
		Steering []string `json:"steering"`
		FollowUp []string `json:"followUp"`
	}
	// EntryAppended carries a session entry that no other event reports.
	EntryAppended struct {
		Entry *session.Entry `json:"entry"`
	}
	// NameChanged carries the session's new name.
	NameChanged struct {
		Name string `json:"name,omitempty"`
	}
	// ThinkingChanged carries the new thinking level.
	ThinkingChanged struct {
		Level llm.ThinkingLevel `json:"level"`
	}

	// CompactionStart opens a compaction.
	CompactionStart struct {
		Reason CompactionReason `json:"reason"`
	}
	// CompactionEnd closes a compaction. With no Result, the context is as it was.
	CompactionEnd struct {
		Reason    CompactionReason `json:"reason"`
		Result    *Compaction      `json:"result,omitempty"`
		Aborted   bool             `json:"aborted"`
		WillRetry bool             `json:"willRetry"`
		Error     string           `json:"errorMessage,omitempty"`
	}

	// RetryStart announces the wait before a failed request is sent again.
	RetryStart struct {
		Attempt     int    `json:"attempt"`
		MaxAttempts int    `json:"maxAttempts"` // 0 once a patient run has gone past the settings' number
		DelayMs     int64  `json:"delayMs"`
		Error       string `json:"errorMessage"`
	}
	// RetryEnd says how a series of retries ended.
	RetryEnd struct {
		Success bool   `json:"success"`
		Attempt int    `json:"attempt"`
		Error   string `json:"finalError,omitempty"`
	}

	// SummaryRetryScheduled is RetryStart for the request that writes a summary.
	SummaryRetryScheduled RetryStart
	// SummaryRetryStart says that the wait is over.
	SummaryRetryStart struct {
		Source string           `json:"source"` // compaction, branchSummary or goal
		Reason CompactionReason `json:"reason,omitempty"`
	}
	// SummaryRetryEnd closes a series of retries of a summary.
	SummaryRetryEnd struct{}
)

func (AgentStart) Type() string            { return "agent_start" }
func (AgentEnd) Type() string              { return "agent_end" }
func (AgentSettled) Type() string          { return "agent_settled" }
func (TurnStart) Type() string             { return "turn_start" }
func (TurnEnd) Type() string               { return "turn_end" }
func (MessageStart) Type() string          { return "message_start" }
func (MessageUpdate) Type() string         { return "message_update" }
func (MessageEnd) Type() string            { return "message_end" }
func (ToolStart) Type() string             { return "tool_execution_start" }
func (ToolUpdate) Type() string            { return "tool_execution_update" }
func (ToolEnd) Type() string               { return "tool_execution_end" }
func (QueueUpdate) Type() string           { return "queue_update" }
func (EntryAppended) Type() string         { return "entry_appended" }
func (NameChanged) Type() string           { return "session_info_changed" }
func (ThinkingChanged) Type() string       { return "thinking_level_changed" }
func (CompactionStart) Type() string       { return "compaction_start" }
func (CompactionEnd) Type() string         { return "compaction_end" }
func (RetryStart) Type() string            { return "auto_retry_start" }
func (RetryEnd) Type() string              { return "auto_retry_end" }
func (SummaryRetryScheduled) Type() string { return "summarization_retry_scheduled" }
func (SummaryRetryStart) Type() string     { return "summarization_retry_attempt_start" }
func (SummaryRetryEnd) Type() string       { return "summarization_retry_finished" }
