package gemini

import (
	"cmp"
	"io"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
)

// partStream gathers parts into blocks: a run of text or of thought is one.
type partStream struct {
	*adapter.Reply
	prose int // the open block
}

func (*generate) Decode(stream io.Reader, reply *adapter.Reply) error {
	s := &partStream{reply, adapter.None}
	return adapter.ReadEvents(stream, func(chunk gjson.Result) error {
		if chunk.Get("error").Exists() {
			return adapter.Failure(0, chunk.Raw)
		}
		if reply.ResponseID == "" {
			reply.ResponseID = chunk.Get("responseId").Str
			reply.SetModel(chunk.Get("modelVersion").Str)
		}
		if usage := chunk.Get("usageMetadata"); usage.Get("promptTokenCount").Exists() {
			count := func(name string) int { return int(usage.Get(name).Int()) }
			cached, thoughts := count("cachedContentTokenCount"), count("thoughtsTokenCount")
			reply.SetUsage(llm.Usage{
				Input: count("promptTokenCount") - cached, CacheRead: cached, Output: count("candidatesTokenCount") + thoughts, Reasoning: thoughts,
			})
		}
		candidate := chunk.Get("candidates.0")
		for part := range adapter.Elements(candidate.Get("content.parts")) {
			s.add(part)
		}
		if word := cmp.Or(candidate.Get("finishReason").Str, chunk.Get("promptFeedback.blockReason").Str); word != "" {
			return reply.Stop(word)
		}
		return nil
	})
}

func (s *partStream) add(part gjson.Result) {
	signature := part.Get("thoughtSignature").Str
	if call := part.Get("functionCall"); call.Exists() {
		s.Close(s.prose)
		s.prose = adapter.None
		i := s.Open(llm.Block{Type: llm.BlockToolCall, ID: call.Get("id").Str, Name: call.Get("name").Str, Signature: signature})
		s.Settle(i, call.Get("args").Raw)
		s.Close(i)
		return
	}
	// The signature of a text often comes in a last part with no text.
	text, kind := part.Get("text").Str, llm.BlockText
	if text == "" && signature == "" {
		return
	}
	if part.Get("thought").Bool() {
		kind = llm.BlockThinking
	}
	if s.prose == adapter.None || s.Content[s.prose].Type != kind {
		s.Close(s.prose)
		s.prose = s.Open(llm.Block{Type: kind})
	}
	s.Content[s.prose].Signature = cmp.Or(s.Keep(signature), s.Content[s.prose].Signature)
	s.Append(s.prose, text)
}
