package openai

import (
	"cmp"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

// itemStream follows the output items of one response.
type itemStream struct {
	*adapter.Reply
	open map[int64]int // block by output_index
}

func (*responses) Decode(stream io.Reader, reply *adapter.Reply) error {
	s := itemStream{reply, map[int64]int{}}
	return adapter.ReadEvents(stream, s.handle)
}

func (s itemStream) handle(event gjson.Result) error {
	var kind string
	var index int64
	var payload gjson.Result // each event has one
	for name, value := range event.ForEach {
		switch name.Str {
		case "type":
			kind = value.Str
		case "output_index":
			index = value.Int()
		case "delta", "arguments", "item", "response":
			payload = value
		}
	}
	switch kind {
	case "response.output_text.delta", "response.refusal.delta":
		s.Append(s.prose(index, llm.BlockText), payload.Str)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		s.Append(s.prose(index, llm.BlockThinking), payload.Str)
	case "response.reasoning_summary_part.added":
		if event.Get("summary_index").Int() > 0 {
			s.Append(s.prose(index, llm.BlockThinking), "\n\n")
		}
	case "response.function_call_arguments.delta":
		s.Append(s.block(index, llm.BlockToolCall), payload.Str)
	case "response.function_call_arguments.done":
		s.Settle(s.block(index, llm.BlockToolCall), payload.Str)
	case "response.output_item.added":
		delete(s.open, index)
		if b := blockFor(payload); b.Type != "" {
			s.open[index] = s.Open(b)
		}
	case "response.output_item.done":
		s.end(index, payload)
	case "response.created":
		s.ResponseID = s.Keep(payload.Get("id").Str)
	case "response.completed", "response.incomplete", "response.failed", "response.done":
		return s.complete(payload)
	case "error":
		return adapter.Failure(0, event.Raw)
	case "":
		if event.Get("error").Exists() {
			return adapter.Failure(0, event.Raw)
		}
	}
	return nil
}

func (s itemStream) block(index int64, kind llm.BlockType) int {
	if i, ok := s.open[index]; ok && s.Content[i].Type == kind {
		return i
	}
	return adapter.None
}

// prose also serves servers that send deltas for an item which they never announced.
func (s itemStream) prose(index int64, kind llm.BlockType) int {
	i := s.block(index, kind)
	if i == adapter.None {
		i = s.Open(llm.Block{Type: kind})
		s.open[index] = i
	}
	return i
}

func blockFor(item gjson.Result) llm.Block {
	switch item.Get("type").Str {
	case "message":
		return llm.Block{Type: llm.BlockText}
	case "reasoning":
		return llm.Block{Type: llm.BlockThinking}
	case "function_call":
		id := item.Get("call_id").Str
		if itemID := item.Get("id").Str; itemID != "" {
			id = cmp.Or(id, itemID) + "|" + itemID
		}
		return llm.Block{Type: llm.BlockToolCall, ID: id, Name: item.Get("name").Str}
	}
	return llm.Block{}
}

// find returns the block of a finished item. A call is known by its id, because some servers give every item one index.
func (s itemStream) find(index int64, b llm.Block) int {
	i := s.block(index, b.Type)
	callID := func(id string) string { id, _, _ = strings.Cut(id, "|"); return id }
	if b.ID == "" || i != adapter.None && callID(s.Content[i].ID) == callID(b.ID) {
		return i
	}
	for j := range s.Content {
		if s.Content[j].ID == b.ID {
			return j
		}
	}
	return adapter.None
}

func (s itemStream) end(index int64, item gjson.Result) {
	b := blockFor(item)
	if b.Type == "" {
		return
	}
	i := s.find(index, b)
	if i == adapter.None {
		i = s.Open(b)
	}
	if s.open[index] == i {
		delete(s.open, index)
	}
	switch b.Type {
	case llm.BlockToolCall:
		s.Settle(i, item.Get("arguments").Str)
	case llm.BlockThinking:
		s.Settle(i, cmp.Or(join(item.Get("summary"), "\n\n"), join(item.Get("content"), "\n\n")))
		s.Content[i].Signature = s.Keep(item.Raw)
	default:
		s.Settle(i, join(item.Get("content"), ""))
		w := jsonw.Writer{B: []byte(`{"v":1`)}
		w.String("id", item.Get("id").Str)
		w.Optional("phase", item.Get("phase").Str)
		w.End()
		s.Content[i].Signature = s.Keep(string(w.B))
	}
	s.Close(i)
}

func join(parts gjson.Result, separator string) string {
	var whole strings.Builder
	for part := range adapter.Elements(parts) {
		if whole.Len() > 0 {
			whole.WriteString(separator)
		}
		whole.WriteString(cmp.Or(part.Get("text").Str, part.Get("refusal").Str))
	}
	return whole.String()
}

func (s itemStream) complete(response gjson.Result) error {
	var failure, usage gjson.Result
	word, tier := "completed", ""
	for name, value := range response.ForEach {
		switch name.Str {
		case "id":
			s.ResponseID = cmp.Or(s.ResponseID, strings.Clone(value.Str))
		case "model":
			s.SetModel(value.Str)
		case "status":
			word = cmp.Or(value.Str, word)
		case "error":
			failure = value
		case "output":
			s.fillIn(value)
		case "usage":
			usage = value
		case "service_tier":
			tier = value.Str
		}
	}
	setUsage(s.Reply, usage, "input_tokens", "output_tokens", tier)
	switch {
	case failure.IsObject():
		return adapter.Failure(0, failure.Raw)
	case word == "incomplete":
		word = cmp.Or(response.Get("incomplete_details.reason").Str, "max_output_tokens")
	case word == "in_progress" || word == "queued": // a server that repeats its first event's status
		word = "completed"
	}
	// The event repeats the whole response, which a substring would keep in memory.
	return cmp.Or(s.Stop(strings.Clone(word)), adapter.ErrDone)
}

// fillIn takes from the final output what the stream left out: all of it, the end of a call, or on Azure the encrypted reasoning.
func (s itemStream) fillIn(output gjson.Result) {
	nothing := len(s.Content) == 0
	lost := map[string]int{}
	for i, b := range s.Content {
		if b.Type == llm.BlockThinking && b.Signature != "" && gjson.Get(b.Signature, "encrypted_content").Str == "" {
			lost[gjson.Get(b.Signature, "id").Str] = i
		}
	}
	if !nothing && len(lost)+len(s.open) == 0 {
		return
	}
	for item := range adapter.Elements(output) {
		b := blockFor(item)
		if i, isLost := lost[item.Get("id").Str]; isLost && b.Type == llm.BlockThinking && item.Get("encrypted_content").Str != "" {
			s.Content[i].Signature = s.Keep(item.Raw)
		} else if nothing || b.ID != "" && s.find(adapter.None, b) != adapter.None {
			s.end(adapter.None, item)
		}
	}
}
