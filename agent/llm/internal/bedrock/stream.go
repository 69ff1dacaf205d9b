package bedrock

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"
	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
)

// blockStream follows the content blocks of one message.
type blockStream struct {
	*adapter.Reply
	open     map[int64]int  // by the provider's index
	redacted map[int][]byte // by block
}

func (*converse) Decode(stream io.Reader, reply *adapter.Reply) error {
	s := blockStream{reply, map[int64]int{}, map[int][]byte{}}
	frames, decoder := bufio.NewReaderSize(stream, 32<<10), eventstream.NewDecoder()
	var stopped error // the usage, which is billed, comes after it
	for {
		frame, err := decoder.Decode(io.LimitReader(frames, adapter.MaxEvent), nil)
		if errors.Is(err, io.EOF) {
			for i, data := range s.redacted {
				s.Content[i].Signature = base64.StdEncoding.EncodeToString(data)
			}
			return stopped
		}
		if err != nil && stopped != nil {
			return stopped
		} else if failure, ok := errors.AsType[*llm.Error](err); ok {
			return failure
		} else if err != nil {
			return &llm.Error{Message: "the event stream is broken: " + err.Error(), Retryable: true, Err: err}
		}
		header := func(name string) string {
			if value := frame.Headers.Get(name); value != nil {
				return value.String()
			}
			return ""
		}
		event := gjson.ParseBytes(frame.Payload)
		if kind := cmp.Or(header(":exception-type"), header(":error-code")); kind != "" {
			return exception(kind, cmp.Or(event.Get("message").Str, event.Get("originalMessage").Str, header(":error-message")))
		}
		stopped = cmp.Or(stopped, s.handle(header(":event-type"), event))
	}
}

// exception sorts one inside a stream by the status that it has outside. Its words mislead: a refusal often ends in "try again".
func exception(kind, message string) error {
	status := map[string]int{
		"validationException": http.StatusBadRequest, "modelStreamErrorException": http.StatusFailedDependency, "throttlingException": http.StatusTooManyRequests,
		"internalServerException": http.StatusInternalServerError, "serviceUnavailableException": http.StatusServiceUnavailable,
	}[kind]
	return adapter.Failure(status, kind+": "+message)
}

func (s blockStream) handle(kind string, event gjson.Result) error {
	index := event.Get("contentBlockIndex").Int()
	switch kind {
	case "contentBlockStart":
		if call := event.Get("start.toolUse"); call.Exists() {
			s.open[index] = s.Open(llm.Block{Type: llm.BlockToolCall, ID: call.Get("toolUseId").Str, Name: call.Get("name").Str})
		}
	case "contentBlockDelta":
		s.delta(index, event.Get("delta"))
	case "contentBlockStop":
		if i, open := s.open[index]; open {
			s.Close(i)
			delete(s.open, index)
		}
	case "messageStop":
		return s.Stop(event.Get("stopReason").Str)
	case "metadata":
		count := func(path string) int { return int(event.Get("usage." + path).Int()) }
		s.SetUsage(llm.Usage{
			Input: count("inputTokens"), Output: count("outputTokens"), CacheRead: count("cacheReadInputTokens"),
			CacheWrite: count("cacheWriteInputTokens"), CacheWrite1h: count(`cacheDetails.#(ttl=="1h").inputTokens`),
		})
	}
	return nil
}

func (s blockStream) delta(index int64, delta gjson.Result) {
	// Only calls are announced.
	block := func(kind llm.BlockType) int {
		if i, open := s.open[index]; !open || s.Content[i].Type != kind {
			s.open[index] = s.Open(llm.Block{Type: kind})
		}
		return s.open[index]
	}
	if text := delta.Get("text").Str; text != "" {
		s.Append(block(llm.BlockText), text)
	} else if reasoning := delta.Get("reasoningContent"); reasoning.Exists() {
		i := block(llm.BlockThinking)
		s.Append(i, reasoning.Get("text").Str)
		if piece := reasoning.Get("signature").Str; piece != "" {
			s.Content[i].Signature = s.Keep(s.Content[i].Signature + piece)
		}
		if data, _ := base64.StdEncoding.DecodeString(s.Keep(reasoning.Get("redactedContent").Str)); len(data) > 0 {
			s.Content[i].Redacted, s.redacted[i] = true, append(s.redacted[i], data...)
		}
	} else if i, open := s.open[index]; open {
		s.Append(i, delta.Get("toolUse.input").Str)
	}
}
