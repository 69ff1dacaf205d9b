package anthropic

import (
	"cmp"
	"io"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
)

// blockStream follows the content blocks of one message.
type blockStream struct {
	*adapter.Reply
	open map[int64]int // by the provider's index
	// Some servers give a call's whole input at its start, and may or may not send deltas as well.
	inputs map[int]string
}

func (*messages) Decode(stream io.Reader, reply *adapter.Reply) error {
	s := blockStream{reply, map[int64]int{}, map[int]string{}}
	err := adapter.ReadEvents(stream, s.handle)
	for _, i := range slices.Sorted(maps.Keys(s.inputs)) {
		s.settle(i)
	}
	return err
}

func (s blockStream) settle(i int) {
	if s.Streamed(i) == "" {
		s.Settle(i, s.inputs[i])
	}
}

func (s blockStream) handle(event gjson.Result) error {
	index := event.Get("index").Int()
	i, open := s.open[index]
	switch kind := event.Get("type").Str; {
	case kind == "content_block_delta" && open:
		s.delta(i, event.Get("delta"))
	case kind == "content_block_start":
		s.begin(index, event.Get("content_block"))
	case kind == "content_block_stop" && open:
		s.settle(i)
		s.Close(i)
		delete(s.open, index)
	case kind == "message_start":
		s.ResponseID = event.Get("message.id").Str
		s.SetModel(event.Get("message.model").Str)
		s.usage(event.Get("message.usage"))
	case kind == "message_delta":
		s.usage(event.Get("usage"))
		if word := event.Get("delta.stop_reason").Str; word != "" {
			return s.StopFor(word, event.Get("delta.stop_details.explanation").Str)
		}
	case kind == "message_stop":
		return adapter.ErrDone
	case kind == "error", kind == "" && event.Get("error").Exists():
		return adapter.Failure(0, event.Raw)
	}
	return nil
}

func (s blockStream) begin(index int64, block gjson.Result) {
	var b llm.Block
	var text string
	switch block.Get("type").Str {
	case "text":
		b, text = llm.Block{Type: llm.BlockText}, block.Get("text").Str
	case "thinking":
		b, text = llm.Block{Type: llm.BlockThinking, Signature: block.Get("signature").Str}, block.Get("thinking").Str
	case "redacted_thinking":
		b = llm.Block{Type: llm.BlockThinking, Redacted: true, Signature: block.Get("data").Str}
	case "tool_use":
		b = llm.Block{Type: llm.BlockToolCall, ID: block.Get("id").Str, Name: block.Get("name").Str}
	default:
		delete(s.open, index)
		return
	}
	s.open[index] = s.Open(b)
	s.Settle(s.open[index], text)
	if input := block.Get("input"); input.Get("*").Exists() {
		s.inputs[s.open[index]] = s.Keep(input.Raw)
	}
}

func (s blockStream) delta(i int, delta gjson.Result) {
	switch delta.Get("type").Str {
	case "text_delta":
		s.Append(i, delta.Get("text").Str)
	case "thinking_delta":
		s.Append(i, delta.Get("thinking").Str)
	case "input_json_delta":
		s.Append(i, delta.Get("partial_json").Str)
	case "signature_delta":
		s.Content[i].Signature = s.Keep(s.Content[i].Signature + delta.Get("signature").Str)
	}
}

// usage takes the counts that an event has. They are totals, and the last event may leave out those of the first.
func (s blockStream) usage(usage gjson.Result) {
	u := s.Usage
	for path, count := range map[string]*int{
		"input_tokens": &u.Input, "output_tokens": &u.Output, "output_tokens_details.thinking_tokens": &u.Reasoning,
		"cache_read_input_tokens": &u.CacheRead, "cache_creation_input_tokens": &u.CacheWrite,
		"cache_creation.ephemeral_1h_input_tokens": &u.CacheWrite1h,
	} {
		*count = cmp.Or(int(usage.Get(path).Int()), *count)
	}
	s.SetUsage(u)
	adapter.TakeCharge(&s.Usage, s.Provider, usage)
}
