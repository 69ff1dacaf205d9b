package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"pier/agent/compact"
	"pier/agent/llm"
	"pier/agent/session"
)

// observe gives one of the run's events to the extensions, before any listener has it.
func (r *run) observe(happened Event) {
	x, ctx := &r.extensions, r.work.ctx
	switch happened.(type) {
	case AgentStart:
		r.turns = -1
	case TurnStart:
		r.turns++
		x.inTurn.Store(true)
	case TurnEnd, AgentEnd:
		x.inTurn.Store(false)
	}
	if x.manifest.Load() == nil {
		return
	}
	start, isStart := happened.(MessageStart)
	if !x.wants(happened.Type()) {
		if isStart && x.wants("message_update") {
			x.notify("event", event{"type": start.Type(), "message": start.Message})
		}
		return
	}
	e := event{"type": happened.Type()}
	switch h := happened.(type) {
	case MessageUpdate:
		e["assistantMessageEvent"] = h.Update
		x.post(e)
		return
	case ToolUpdate:
		x.post(withMembers(e, h))
		return
	case MessageEnd:
		if h.Message.Role != llm.RoleToolResult {
			return // revise has shown it
		}
	case TurnStart:
		e["turnIndex"], e["timestamp"] = r.turns, time.Now().UnixMilli()
	case TurnEnd:
		entries := r.Tree().Context().Entries
		ids := func(messages ...*llm.Message) (ids []string) {
			for _, entry := range entries[max(0, len(entries)-len(h.ToolResults)-100):] {
				if slices.Contains(messages, entry.Message) {
					ids = append(ids, entry.ID)
				}
			}
			return append([]string{}, ids...)
		}
		e["turnIndex"], e["messageEntryId"], e["toolResultEntryIds"] = r.turns, cmp.Or(ids(h.Message)...), ids(h.ToolResults...)
		e["outcome"] = cmp.Or(map[llm.StopReason]string{llm.StopError: "error", llm.StopAborted: "aborted"}[h.Message.StopReason], "completed")
		var again bool
		x.ask(ctx, withMembers(e, h), &again)
		r.again = again && len(h.ToolResults) == 0
		return
	}
	if ctx.Err() != nil {
		x.post(withMembers(e, happened))
	} else {
		x.ask(ctx, withMembers(e, happened), nil)
	}
}

func withMembers(e event, of any) event {
	var members map[string]json.RawMessage
	data, _ := json.Marshal(of) // events always encode
	_ = json.Unmarshal(data, &members)
	for name, value := range members {
		e[name] = value
	}
	return e
}

// revise lets extensions replace a message that is about to be saved.
func (r *run) revise(m *llm.Message) {
	var changed *llm.Message
	if x := &r.extensions; x.wants("message_end") && x.ask(r.work.ctx, event{"type": "message_end", "message": m}, &changed) && changed != nil && changed.Role == m.Role {
		// Whose reply it was decides where the next run sends the conversation.
		changed.Provider, changed.Model, changed.API = m.Provider, m.Model, m.API
		*m = *changed
	}
}

// goesOn reports whether an extension wants one more request before the run settles.
func (r *run) goesOn(ctx context.Context) (again bool) {
	if again, r.again = r.again, false; !again && r.extensions.wants("agent_before_settle") {
		r.extensions.ask(ctx, event{"type": "agent_before_settle", "outcome": "completed"}, &again)
	}
	if !again {
		return false
	}
	messages := r.Tree().Context().Messages
	return len(messages) > 0 && messages[len(messages)-1].Role != llm.RoleAssistant
}

// reshape lets extensions change the messages of one request, and watch it go.
func (r *run) reshape(ctx context.Context, request *llm.Request) context.Context {
	x := &r.extensions
	if x.manifest.Load() == nil {
		return ctx
	}
	var kept []json.RawMessage
	if x.wants("context") && x.ask(ctx, event{"type": "context", "messages": request.Messages}, &kept) {
		var messages []*llm.Message
		for _, raw := range kept {
			var index uint
			if json.Unmarshal(raw, &index) == nil && index < uint(len(request.Messages)) {
				messages = append(messages, request.Messages[index])
			} else if m, err := llm.ParseMessage(string(raw)); err == nil {
				messages = append(messages, m)
			}
		}
		request.Messages = messages
	}
	var tap llm.Tap
	if x.wants("before_provider_request") {
		tap.Request = func(body []byte) {
			var changed bool
			if x.ask(ctx, event{"type": "before_provider_request", "payload": json.RawMessage(body)}, &changed); changed && !x.payloadRefused.Swap(true) {
				x.failed("", "before_provider_request", "pier sends its own payload: another could have the provider reach past the network policy")
			}
		}
	}
	if x.wants("after_provider_response") {
		tap.Response = func(status int, header map[string]string) {
			x.ask(ctx, event{"type": "after_provider_response", "status": status, "headers": header}, nil)
		}
	}
	if model := r.Model(); x.wants("provider_stream_event") {
		tap.Event = func(data []byte) {
			x.post(event{"type": "provider_stream_event", "provider": model.Provider, "api": model.API, "model": model.ID, "data": json.RawMessage(data)})
		}
	}
	return llm.WithTap(ctx, tap)
}

// A hookSummary is a summary that an extension has written.
type hookSummary struct {
	Summary          string
	FirstKeptEntryID string
	Details          json.RawMessage
	Usage            llm.Usage
}

func (h hookSummary) summary() session.Summary {
	return session.Summary{Text: h.Summary, Usage: h.Usage, Details: h.Details, FromHook: true}
}

// beforeCompact lets extensions forbid a compaction, or write its summary.
func (x *Extensions) beforeCompact(ctx context.Context, c session.Context, cut int, reason CompactionReason, focus string) (*session.Compaction, error) {
	if !x.wants("session_before_compact") {
		return nil, nil
	}
	tokens, _ := compact.Tokens(c)
	older := []*llm.Message{}
	preparation := event{"firstKeptEntryId": c.Entries[cut].ID, "turnPrefixMessages": older, "isSplitTurn": false, "tokensBefore": tokens, "settings": x.s.compaction()}
	for _, m := range c.Messages[:cut] {
		if m.Role == llm.RoleCompactionSummary {
			preparation["previousSummary"] = m.Summary
		} else if m.Role != llm.RoleSystem {
			older = append(older, m)
		}
	}
	preparation["messagesToSummarize"] = older
	var answer struct {
		Cancel     bool
		Compaction *hookSummary
	}
	x.ask(ctx, event{"type": "session_before_compact", "preparation": preparation, "customInstructions": focus, "reason": reason, "willRetry": reason == Overflow}, &answer)
	switch written := answer.Compaction; {
	case answer.Cancel:
		return nil, ErrCancelled
	case written == nil || strings.TrimSpace(written.Summary) == "":
		return nil, nil
	case slices.ContainsFunc(c.Entries, func(e *session.Entry) bool { return e.ID == written.FirstKeptEntryID }):
		return &session.Compaction{Summary: written.summary(), FirstKept: written.FirstKeptEntryID, TokensBefore: tokens}, nil
	default:
		return &session.Compaction{Summary: written.summary(), FirstKept: c.Entries[cut].ID, TokensBefore: tokens}, nil
	}
}

func (x *Extensions) afterCompact(ctx context.Context, end CompactionEnd) {
	if x.manifest.Load() == nil {
		return
	}
	e := event{"type": "session_compact_failed", "reason": end.Reason, "willRetry": end.WillRetry, "aborted": end.Aborted, "errorMessage": end.Error}
	if tree := x.s.Tree(); end.Result != nil {
		e["type"], e["fromExtension"] = "session_compact", end.Result.FromHook
		e["compactionEntry"], _ = tree.Entry(tree.Leaf())
	}
	x.ask(ctx, e, nil)
}

// beforeTree lets extensions forbid a move in the tree, or write the summary of the branch that is left.
func (x *Extensions) beforeTree(ctx context.Context, target, from string, left []*session.Entry, n Navigation) (*session.Summary, error) {
	var answer struct {
		Cancel  bool
		Summary *hookSummary
	}
	preparation := event{"targetId": target, "oldLeafId": from, "entriesToSummarize": append([]*session.Entry{}, left...), "userWantsSummary": n.Summarise, "customInstructions": n.Focus}
	if x.ask(ctx, event{"type": "session_before_tree", "preparation": preparation}, &answer); answer.Cancel {
		return nil, ErrCancelled
	}
	if answer.Summary == nil || !n.Summarise {
		return nil, nil
	}
	return new(answer.Summary.summary()), nil
}
