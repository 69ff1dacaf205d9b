package adapter

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
)

// A Reply builds a message from deltas, in time that is linear in its length, and emits the events.
// It is complete once StopReason is set.
type Reply struct {
	*llm.Message
	model  *llm.Model
	emit   func(llm.Event)
	blocks []*openBlock
	size   int   // of all that has been kept
	excess error // the limit that it broke, after which it takes no more
}

type openBlock struct {
	text   strings.Builder
	closed bool
}

// None is the index of no block. Reply's methods ignore it.
const None = -1

func newReply(model *llm.Model, emit func(llm.Event)) *Reply {
	if emit == nil {
		emit = func(llm.Event) {}
	}
	return &Reply{model: model, emit: emit, Message: &llm.Message{
		Role: llm.RoleAssistant, API: model.API, Provider: model.Provider, Model: model.ID,
		StopReason: llm.StopPending, Timestamp: time.Now().UnixMilli(),
	}}
}

func eventTypes(kind llm.BlockType) (start, delta, end llm.EventType) {
	switch kind {
	case llm.BlockThinking:
		return llm.EventThinkingStart, llm.EventThinkingDelta, llm.EventThinkingEnd
	case llm.BlockToolCall:
		return llm.EventToolCallStart, llm.EventToolCallDelta, llm.EventToolCallEnd
	default:
		return llm.EventTextStart, llm.EventTextDelta, llm.EventTextEnd
	}
}

// Open starts a block and returns its index. A call with no id is given one.
func (r *Reply) Open(b llm.Block) int {
	if len(r.blocks) == MaxBlocks {
		r.excess = &llm.Error{Message: fmt.Sprintf("the provider sent a reply of more than %d blocks", MaxBlocks)}
		return MaxBlocks - 1
	}
	b.ID, b.Name, b.Signature = r.Keep(b.ID), r.Keep(b.Name), r.Keep(b.Signature)
	if b.Type == llm.BlockToolCall {
		b.Arguments = []byte("{}")
		if b.ID == "" {
			b.ID = "call_" + rand.Text()
		}
	}
	r.Content, r.blocks = append(r.Content, b), append(r.blocks, &openBlock{})
	start, _, _ := eventTypes(b.Type)
	r.emit(llm.Event{Type: start, Index: len(r.blocks) - 1, Partial: r.Message})
	return len(r.blocks) - 1
}

// Append adds to a block's text, or to a call's arguments.
func (r *Reply) Append(i int, text string) {
	if i == None || r.blocks[i].closed || !r.admits(len(text)) {
		return
	}
	r.blocks[i].text.WriteString(text)
	b := &r.Content[i]
	if b.Type != llm.BlockToolCall {
		b.Text = r.blocks[i].text.String()
	}
	_, delta, _ := eventTypes(b.Type)
	r.emit(llm.Event{Type: delta, Index: i, Delta: text, Partial: r.Message})
}

// Streamed returns all that was appended to a block.
func (r *Reply) Streamed(i int) string { return r.blocks[i].text.String() }

// Settle takes a provider's final text for a block in place of its deltas, unless that is empty.
func (r *Reply) Settle(i int, whole string) {
	if i == None || whole == "" || whole == r.Streamed(i) || r.blocks[i].closed {
		return
	}
	if rest, ok := strings.CutPrefix(whole, r.Streamed(i)); ok {
		r.Append(i, rest)
		return
	}
	r.blocks[i].text.Reset()
	r.blocks[i].text.WriteString(r.Keep(whole))
	if r.Content[i].Type != llm.BlockToolCall {
		r.Content[i].Text = r.Streamed(i)
	}
}

// Close ends a block.
func (r *Reply) Close(i int) {
	if i == None || r.blocks[i].closed {
		return
	}
	r.blocks[i].closed = true
	b := &r.Content[i]
	if text := r.Streamed(i); b.Type == llm.BlockToolCall && !Blank(text) {
		if valid := strings.ToValidUTF8(text, "\uFFFD"); llm.ValidJSON(valid) && gjson.Parse(valid).IsObject() {
			b.Arguments = []byte(gjson.Get(valid, "@ugly").Raw)
		} else {
			b.BadArguments = text
		}
	}
	_, _, end := eventTypes(b.Type)
	r.emit(llm.Event{Type: end, Index: i, Partial: r.Message})
}

// SetUsage records the token counts so far, and prices them.
func (r *Reply) SetUsage(u llm.Usage) {
	// A count below zero, or one that overflows a sum, would give a budget back what was spent.
	for _, count := range []*int{&u.Input, &u.Output, &u.CacheRead, &u.CacheWrite, &u.CacheWrite1h, &u.Reasoning} {
		*count = min(max(*count, 0), 1e9)
	}
	u.CacheWrite1h = min(u.CacheWrite1h, u.CacheWrite)
	u.TotalTokens = u.Input + u.Output + u.CacheRead + u.CacheWrite
	u.Cost, u.Extra = r.model.Cost.Of(u), ""
	// Pi writes these even when they are zero.
	u.Cost.Extra = `"totalFromProvider":false`
	switch claude := r.API == llm.AnthropicMessages || r.API == llm.BedrockConverse; {
	case claude && u.CacheWrite1h == 0:
		u.Extra = `"cacheWrite1h":0`
	case !claude && u.Reasoning == 0:
		u.Extra = `"reasoning":0`
	}
	r.Usage = u
}

// SetModel records the model that answered, if it is not the one that was asked for.
func (r *Reply) SetModel(id string) {
	if r.ResponseModel == "" && id != r.Model {
		r.ResponseModel = strings.Clone(id)
	}
}

// Stop completes the reply with the provider's word for why it ended, or returns the failure that the word stands for.
func (r *Reply) Stop(word string) error {
	r.RawStopReason = word
	switch strings.ToLower(word) {
	case "stop", "end", "end_turn", "eos", "eos_token", "stop_sequence", "pause_turn", "completed", "tool_use", "tool_calls", "function_call":
		r.StopReason = llm.StopDone
	case "length", "max_tokens", "max_output_tokens", "model_length", "continuation":
		r.StopReason = llm.StopLength
	case "model_context_window_exceeded":
		if len(r.Content) == 0 {
			return Failure(0, word)
		}
		r.StopReason = llm.StopLength
	case "error", "network_error", "insufficient_system_resource",
		"malformed_function_call", "malformed_response", "malformed_tool_use", "malformed_model_output", "unexpected_tool_call":
		return &llm.Error{Message: fmt.Sprintf("the provider broke off the reply (%s)", word), Retryable: true}
	default:
		return &llm.Error{Message: fmt.Sprintf("the provider stopped the reply (%s)", word)}
	}
	return nil
}

// StopFor is Stop with the provider's explanation, which may be empty.
func (r *Reply) StopFor(word, why string) error {
	err := r.Stop(word)
	if failure, ok := errors.AsType[*llm.Error](err); ok && why != "" {
		failure.Message += ": " + clip(why)
	}
	return err
}

func (r *Reply) finish() error {
	if r.StopReason == llm.StopPending {
		return errCut()
	}
	for i := range r.blocks {
		r.Close(i)
	}
	last := len(r.blocks) - 1
	switch input := r.Usage.Input + r.Usage.CacheRead + r.Usage.CacheWrite; {
	case r.StopReason == llm.StopLength && last == None && input >= r.model.ContextWindow/100*99:
		// Some servers cut the input down to the window without a word, which leaves no room for a reply.
		return &llm.Error{Message: "the conversation fills the model's context", Overflow: true}
	case r.StopReason == llm.StopLength && last != None && r.Content[last].Type == llm.BlockToolCall && Blank(r.Streamed(last)):
		r.Content[last].BadArguments = "(cut off by the output limit)"
	case r.StopReason == llm.StopDone && slices.ContainsFunc(r.Content, func(b llm.Block) bool { return b.Type == llm.BlockToolCall }):
		r.StopReason = llm.StopToolUse
	}
	return nil
}

func errCut() error {
	return &llm.Error{Message: "the stream ended before the reply was complete", Retryable: true}
}
