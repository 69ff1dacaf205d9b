package mode

import (
	"bytes"
	"encoding/json"

	"pier/agent"
	"pier/agent/llm"
	"pier/internal/jsonw"
)

// writeEvent writes the events of every turn as encoding/json would, several times faster. It declines the others.
func writeEvent(w *jsonw.Writer, event agent.Event) bool {
	w.Object("")
	w.String("type", event.Type())
	switch e := event.(type) {
	case agent.TurnStart:
	case agent.MessageStart:
		writeMessage(w, "message", e.Message)
	case agent.MessageUpdate:
		w.B = e.Update.Partial.Usage.AppendJSON(w.Next("usage"))
		w.B = e.Update.AppendJSON(w.Next("assistantMessageEvent"))
	case agent.MessageEnd:
		writeMessage(w, "message", e.Message)
	case agent.ToolStart:
		writeCall(w, e)
	case agent.ToolUpdate:
		writeCall(w, e.ToolStart)
		writeResult(w, "partialResult", e.Partial)
	case agent.ToolEnd:
		w.String("toolCallId", e.CallID)
		w.String("toolName", e.Name)
		writeResult(w, "result", e.Result)
		if w.Bool("isError", e.IsError); e.DurationMs != nil {
			w.Int("durationMs", *e.DurationMs)
		}
	case agent.TurnEnd:
		writeMessage(w, "message", e.Message)
		writeMessages(w, "toolResults", e.ToolResults)
	case agent.AgentEnd:
		writeMessages(w, "messages", e.Messages)
		w.Bool("willRetry", e.WillRetry)
	default:
		return false
	}
	w.End()
	return true
}

func writeMessage(w *jsonw.Writer, name string, m *llm.Message) { w.B = m.AppendJSON(w.Next(name)) }

func writeMessages(w *jsonw.Writer, name string, messages []*llm.Message) {
	w.Array(name)
	for _, m := range messages {
		writeMessage(w, "", m)
	}
	w.EndArray()
}

func writeCall(w *jsonw.Writer, call agent.ToolStart) {
	w.String("toolCallId", call.CallID)
	w.String("toolName", call.Name)
	if writeRaw(w, "args", call.Arguments); len(call.Arguments) == 0 {
		w.Literal("args", "null")
	}
}

func writeResult(w *jsonw.Writer, name string, r agent.Result) {
	w.Object(name)
	w.Array("content")
	for i := range r.Content {
		w.B = r.Content[i].AppendJSON(w.Next(""))
	}
	w.EndArray()
	writeRaw(w, "details", r.Details)
	writeRaw(w, "structuredContent", r.Structured)
	if r.IsError {
		w.Bool("isError", true)
	}
	if r.Terminate {
		w.Bool("terminate", true)
	}
	w.End()
}

// writeRaw keeps a value to one line. In JSON, a line end can only be space between tokens.
func writeRaw(w *jsonw.Writer, name string, value json.RawMessage) {
	if bytes.IndexByte(value, '\n') >= 0 {
		value = bytes.Join(bytes.FieldsFunc(value, func(r rune) bool { return r == '\n' || r == '\r' }), nil)
	}
	w.Raw(name, value)
}
