package scripted

import (
	"cmp"
	"fmt"
	"slices"
)

// A stream is the events for one step.
type stream struct {
	Step
	request Request
	id      string
	events  []string
	cutAt   int // the number of events that a cut stream keeps
}

// Events returns a step's reply on the Responses API, for a server that must not stop to parse a request.
// Replies in one session need different numbers.
func Events(step Step, number int) []string {
	return render(Request{API: Responses, Model: "m"}, step, number)
}

func render(request Request, step Step, n int) []string {
	// The length of the history keeps ids apart when a new server continues a session.
	s := &stream{Step: step, request: request, id: fmt.Sprintf("%d_%d", n, len(request.Messages))}
	s.Input, s.Output, s.Cut = cmp.Or(s.Input, 100), cmp.Or(s.Output, 10), s.Cut || s.Stall
	s.Calls = slices.Clone(s.Calls)
	if s.Tool != "" {
		s.Calls = append(s.Calls, Call{Name: s.Tool, Args: s.Args})
	}
	for i := range s.Calls {
		call := &s.Calls[i]
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call_%s_%d", s.id, i))
		call.Args = []byte(cmp.Or(string(call.Args), "{}"))
		if s.Cut && i == len(s.Calls)-1 {
			call.Args = call.Args[:len(call.Args)/2]
		}
	}
	map[string]func(){Completions: s.completions, Responses: s.responses, Messages: s.messages}[request.API]()
	if s.Cut {
		s.events = s.events[:max(s.cutAt, 1)]
	}
	return s.events
}

func (s *stream) event(kind string, fields object) {
	name := ""
	if kind != "" {
		fields["type"], name = kind, "event: "+kind+"\n"
	}
	s.events = append(s.events, name+"data: "+encode(fields)+"\n\n")
}

func (s *stream) deltas(text string, send func(piece string)) {
	for piece := range slices.Chunk([]rune(text), cmp.Or(s.Chunk, len(text)+1)) {
		send(string(piece))
		s.cutAt = len(s.events)
	}
}

func (s *stream) stopWord(done, calls, length string) string {
	switch {
	case s.Length:
		return length
	case len(s.Calls) > 0:
		return calls
	}
	return done
}

func (s *stream) completions() {
	chunk := func(choices []object, usage object) {
		s.event("", object{"id": "chatcmpl_" + s.id, "object": "chat.completion.chunk", "created": 1, "model": s.request.Model, "choices": choices, "usage": usage})
	}
	delta := func(delta object) { chunk([]object{{"index": 0, "delta": delta, "finish_reason": nil}}, nil) }
	delta(object{"role": "assistant", "content": ""})
	s.deltas(s.Thinking, func(piece string) { delta(object{"reasoning_content": piece}) })
	s.deltas(s.Text, func(piece string) { delta(object{"content": piece}) })
	for i, call := range s.Calls {
		delta(object{"tool_calls": []object{{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": ""}}}})
		s.deltas(string(call.Args), func(piece string) {
			delta(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
		})
	}
	chunk([]object{{"index": 0, "delta": object{}, "finish_reason": s.stopWord("stop", "tool_calls", "length")}}, nil)
	chunk([]object{}, object{
		"prompt_tokens": s.Input + s.Cached, "completion_tokens": s.Output, "total_tokens": s.Input + s.Cached + s.Output,
		"prompt_tokens_details": object{"cached_tokens": s.Cached},
	})
	s.events = append(s.events, "data: [DONE]\n\n")
}

func (s *stream) responses() {
	output := []object{}
	item := func(item object, deltaEvent, text, field string, empty, whole any) {
		at := len(output)
		item[field] = empty
		s.event("response.output_item.added", object{"output_index": at, "item": item})
		if deltaEvent == "response.output_text.delta" {
			s.event("response.content_part.added", object{"output_index": at, "item_id": item["id"], "content_index": 0, "part": object{"type": "output_text", "text": ""}})
		}
		s.deltas(text, func(piece string) {
			s.event(deltaEvent, object{"output_index": at, "item_id": item["id"], "delta": piece})
		})
		item[field] = whole
		s.event("response.output_item.done", object{"output_index": at, "item": item})
		output = append(output, item)
	}
	response := object{"id": "resp_" + s.id, "model": s.request.Model, "status": "in_progress", "output": output}
	s.event("response.created", object{"response": response})
	if s.Thinking != "" {
		item(object{"type": "reasoning", "id": "rs_" + s.id, "encrypted_content": s.request.signature(s.Thinking)},
			"response.reasoning_summary_text.delta", s.Thinking, "summary", []object{}, []object{{"type": "summary_text", "text": s.Thinking}})
	}
	if s.Text != "" {
		item(object{"type": "message", "id": "msg_" + s.id, "role": "assistant"},
			"response.output_text.delta", s.Text, "content", []object{}, []object{{"type": "output_text", "text": s.Text, "annotations": []object{}}})
	}
	for i, call := range s.Calls {
		item(object{"type": "function_call", "id": fmt.Sprintf("fc_%s_%d", s.id, i), "call_id": call.ID, "name": call.Name},
			"response.function_call_arguments.delta", string(call.Args), "arguments", "", string(call.Args))
	}
	status := s.stopWord("completed", "completed", "incomplete")
	if s.Length {
		response["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	response["status"], response["output"], response["usage"] = status, output, object{
		"input_tokens": s.Input + s.Cached, "output_tokens": s.Output, "total_tokens": s.Input + s.Cached + s.Output,
		"input_tokens_details": object{"cached_tokens": s.Cached},
	}
	s.event("response."+status, object{"response": response})
}

func (s *stream) messages() {
	index := 0
	block := func(start object, deltaType, field, text string) {
		s.event("content_block_start", object{"index": index, "content_block": start})
		s.deltas(text, func(piece string) {
			s.event("content_block_delta", object{"index": index, "delta": object{"type": deltaType, field: piece}})
		})
		if field == "thinking" {
			s.event("content_block_delta", object{"index": index, "delta": object{"type": "signature_delta", "signature": s.request.signature(text)}})
		}
		s.event("content_block_stop", object{"index": index})
		index++
	}
	s.event("message_start", object{"message": object{
		"id": "msg_" + s.id, "type": "message", "role": "assistant", "model": s.request.Model, "content": []object{},
		"usage": object{"input_tokens": s.Input, "cache_read_input_tokens": s.Cached, "output_tokens": 1},
	}})
	if s.Thinking != "" {
		block(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", s.Thinking)
	}
	if s.Text != "" {
		block(object{"type": "text", "text": ""}, "text_delta", "text", s.Text)
	}
	for _, call := range s.Calls {
		block(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}}, "input_json_delta", "partial_json", string(call.Args))
	}
	s.event("message_delta", object{"delta": object{"stop_reason": s.stopWord("end_turn", "tool_use", "max_tokens")}, "usage": object{"output_tokens": s.Output}})
	s.event("message_stop", object{})
}
