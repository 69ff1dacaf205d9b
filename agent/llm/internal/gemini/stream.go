package gemini

import (
	"cmp"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
)

// partStream gathers parts into blocks: a run of text or of thought is one.
type partStream struct {
	*adapter.Reply
	prose int // the open block
}

func (d *generate) Decode(stream io.Reader, reply *adapter.Reply) error {
	s := &partStream{reply, adapter.None}
	err := adapter.ReadEvents(stream, func(chunk gjson.Result) error {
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
		for _, word := range []string{candidate.Get("finishReason").Str, chunk.Get("promptFeedback.blockReason").Str} {
			if word != "" && !strings.HasSuffix(word, "_UNSPECIFIED") { // a zero value that has been written out
				return reply.StopFor(word, cmp.Or(candidate.Get("finishMessage").Str, chunk.Get("promptFeedback.blockReasonMessage").Str))
			}
		}
		return nil
	})
	// Gemini now and then stops in the middle of a task with nothing to show. If it insists, it has nothing to say.
	if err == nil && reply.StopReason == llm.StopDone {
		if adapter.Blank(reply.Text()) && len(reply.ToolCalls()) == 0 && d.emptyReplies.Add(1) <= maxEmptyReplies {
			return &llm.Error{Message: "the provider sent an empty reply", Retryable: true}
		}
		d.emptyReplies.Store(0)
	}
	return err
}

const maxEmptyReplies = 2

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
