// Package relay speaks pi-messages, the API of the Radius gateway: a session's own messages go up, and its own events come back.
package relay

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

type messages struct{ adapter.Config }

// New returns a client for a gateway.
func New(config adapter.Config) llm.Client { return adapter.New(config, &messages{config}) }

func (d *messages) Open(w *jsonw.Writer, call *adapter.Call) {
	w.Object("")
	w.Object("context")
	w.Array("messages")
	w.Object("")
	w.String("role", "system")
	w.String("content", call.System)
	w.Array("toolsAdded")
	for _, tool := range call.Tools {
		w.Object("")
		adapter.WriteTool(w, tool, "parameters")
		w.End()
	}
	w.EndArray()
	w.Int("timestamp", 0)
	w.End()
}

func (d *messages) Turn(w *jsonw.Writer, _ *adapter.Call, turn *adapter.Turn) {
	write := func(m llm.Message) { w.Raw("", m.AppendJSON(nil)) }
	if len(turn.Reply) > 0 {
		reply := llm.Message{Role: llm.RoleAssistant, Content: turn.Reply, API: d.Model.API, Provider: d.Model.Provider, Model: d.Model.ID, StopReason: llm.StopDone}
		if len(turn.Results) > 0 {
			reply.StopReason = llm.StopToolUse
		}
		write(reply)
	}
	for _, r := range turn.Results {
		write(llm.Message{Role: llm.RoleToolResult, ToolCallID: r.CallID, ToolName: r.Name, IsError: r.IsError, Content: append([]llm.Block{llm.Text(r.Text)}, r.Images...)})
	}
	for _, content := range turn.User {
		write(llm.Message{Role: llm.RoleUser, Content: content})
	}
}

func (d *messages) Close(w *jsonw.Writer, call *adapter.Call) {
	w.EndArray()
	w.End()
	w.String("model", d.Model.ID)
	w.Object("options")
	w.Int("maxTokens", int64(call.OutputLimit()))
	if call.Thinks() {
		w.String("reasoning", string(call.Thinking))
	}
	if call.NoCache {
		w.String("cacheRetention", "none")
	} else if d.LongCache {
		w.String("cacheRetention", "long")
	}
	w.Optional("sessionId", call.CacheKey())
	w.End()
	w.End()
}

func (d *messages) Post(ctx context.Context, call *adapter.Call, body []byte) (*http.Response, error) {
	header := call.Header("Authorization", "Bearer "+call.Key, "Accept", "text/event-stream")
	req, err := adapter.NewRequest(ctx, strings.TrimRight(d.Model.BaseURL, "/")+"/messages", header, body)
	if err != nil {
		return nil, err
	}
	return d.HTTP.Do(req)
}

func (*messages) Decode(stream io.Reader, reply *adapter.Reply) error {
	return adapter.ReadEvents(stream, func(event gjson.Result) error {
		text := func(path string) string { return event.Get(path).Str }
		kept := func(path string) string { return reply.Keep(text(path)) }
		kind, step, _ := strings.Cut(text("type"), "_")
		i := int(event.Get("contentIndex").Int())
		switch {
		case kind == "done" || kind == "error":
			return finish(event, reply)
		case step == "start" && kind == "toolcall":
			reply.Open(llm.Block{Type: llm.BlockToolCall, ID: text("id"), Name: text("toolName")})
		case step == "start" && (kind == "text" || kind == "thinking"):
			reply.Open(llm.Block{Type: llm.BlockType(kind)})
		case step != "delta" && step != "end":
		case i < 0 || i >= len(reply.Content):
			return &llm.Error{Message: "the gateway sent an event for a block that it has not begun", Retryable: true}
		case step == "delta":
			reply.Append(i, text("delta"))
		case kind == "toolcall":
			// Some providers name a call, or finish its id, only at its end.
			call := &reply.Content[i]
			call.ID, call.Name = cmp.Or(kept("toolCall.id"), call.ID), cmp.Or(kept("toolCall.name"), call.Name)
			call.Signature = kept("toolCall.thoughtSignature")
			reply.Settle(i, event.Get("toolCall.arguments").Raw)
			reply.Close(i)
		default:
			reply.Content[i].Signature, reply.Content[i].Redacted = kept("contentSignature"), event.Get("redacted").Bool()
			reply.Settle(i, text("content"))
			reply.Close(i)
		}
		return nil
	})
}

func finish(event gjson.Result, reply *adapter.Reply) error {
	reply.SetUsage(adapter.GatewayUsage(event.Get("usage")))
	adapter.TakeCharge(&reply.Usage, reply.Provider, event.Get("usage"))
	reply.SetModel(event.Get("responseModel").Str)
	reply.ResponseID = strings.Clone(event.Get("responseId").Str)
	if event.Get("type").Str == "error" {
		return adapter.Failure(0, event.Get("errorMessage").Str)
	}
	if err := reply.Stop(strings.Replace(event.Get("reason").Str, "toolUse", "tool_use", 1)); err != nil {
		return err
	}
	return adapter.ErrDone
}
