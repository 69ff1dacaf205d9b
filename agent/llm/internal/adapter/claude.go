package adapter

import (
	"regexp"

	"pier/agent/llm"
	"pier/internal/jsonw"
)

// CacheControl is the marker that ends a prefix to be cached, on the APIs that serve Claude.
func CacheControl(long bool) string {
	if long {
		return `{"type":"ephemeral","ttl":"1h"}`
	}
	return `{"type":"ephemeral"}`
}

// ClaudeThinking says how a Claude model is told to think.
type ClaudeThinking struct {
	// Adaptive models take an effort in place of a budget.
	Adaptive bool
	// Bound models refuse thinking whose conversation has changed since, as it does in a compaction, unless told to drop it.
	Bound bool
	// NoDisplay is for GovCloud, which refuses the member that asks for a summary.
	NoDisplay bool
}

// ClaudeThinkingOf judges by the version in a model's id.
func ClaudeThinkingOf(model llm.Model) ClaudeThinking {
	if !model.Reasoning {
		return ClaudeThinking{}
	}
	return ClaudeThinking{
		Adaptive: regexp.MustCompile(`claude-[a-z]+-(4[-.][6-9]|[5-9])\b`).MatchString(model.ID),
		Bound:    regexp.MustCompile(`claude-(opus-5|[a-z]+-(5[-.][1-9]|[6-9]))\b`).MatchString(model.ID),
	}
}

// Beta returns the name of the beta feature that the call's thinking needs, or "".
func (t ClaudeThinking) Beta(c *Call) string {
	switch {
	case c.Thinks() && !t.Adaptive:
		return "interleaved-thinking-2025-05-14"
	case c.Thinks() && t.Bound:
		return "thinking-binding-controls-2026-08-01"
	}
	return ""
}

// Write writes the members of a request that set the thinking.
func (t ClaudeThinking) Write(w *jsonw.Writer, c *Call) {
	const leastBudget = 1024
	switch {
	case !c.Model.Reasoning:
	case c.Thinks() && t.Adaptive:
		w.Object("thinking")
		w.String("type", "adaptive")
		if !t.NoDisplay {
			w.String("display", "summarized")
		}
		if t.Bound {
			w.Literal("block_binding", `{"prefix_mismatch_behavior":"drop_block"}`)
		}
		w.End()
		effort := c.Effort()
		if effort == string(llm.ThinkingMinimal) {
			effort = string(llm.ThinkingLow)
		}
		w.Object("output_config")
		w.String("effort", effort)
		w.End()
	case c.Thinks() && c.OutputLimit() > leastBudget:
		w.Object("thinking")
		w.String("type", "enabled")
		w.Int("budget_tokens", int64(max(c.ThinkingBudget(), leastBudget)))
		w.End()
	default:
		w.Literal("thinking", `{"type":"disabled"}`)
	}
}
