// Package anthropic speaks Anthropic's Messages API.
package anthropic

import (
	"context"
	"net/http"
	"slices"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

type messages struct {
	adapter.Config
	sdk    adapter.SDK
	compat struct {
		SupportsEagerToolInputStreaming bool
		SupportsLongCacheRetention      bool
		SupportsCacheControlOnTools     bool
		SendSessionAffinityHeaders      bool
		SessionAffinityFormat           string
		ForceAdaptiveThinking           bool
		SupportsMidConvoEffort          bool // only as the sign that thinking is bound
		AllowEmptySignature             bool
	}
}

// New returns a client for the Messages API.
func New(config adapter.Config) (llm.Client, error) {
	d := &messages{Config: config}
	d.sdk.HTTP, d.sdk.Prepare = config.HTTP, d.prepare
	c := &d.compat
	c.SupportsLongCacheRetention, c.SupportsCacheControlOnTools = true, true
	c.SupportsEagerToolInputStreaming = config.Model.Provider == "anthropic"
	thinking := adapter.ClaudeThinkingOf(config.Model)
	c.ForceAdaptiveThinking, c.SupportsMidConvoEffort = thinking.Adaptive, thinking.Bound && config.Model.Provider == "anthropic"
	if strings.Contains(config.Model.BaseURL, "//openrouter.ai/") {
		c.SendSessionAffinityHeaders, c.SessionAffinityFormat = true, "openrouter"
	}
	return adapter.New(config, d), config.Compat(c)
}

func (d *messages) thinking() adapter.ClaudeThinking {
	return adapter.ClaudeThinking{Adaptive: d.compat.ForceAdaptiveThinking, Bound: d.compat.SupportsMidConvoEffort}
}

func (d *messages) Open(w *jsonw.Writer, call *adapter.Call) {
	w.Object("")
	if len(call.Tools) > 0 {
		w.Array("tools")
		for _, tool := range call.Tools {
			w.Object("")
			adapter.WriteTool(w, tool, "input_schema")
			if d.compat.SupportsEagerToolInputStreaming {
				w.Bool("eager_input_streaming", true)
			}
			w.End()
		}
		if d.compat.SupportsCacheControlOnTools {
			d.markCache(w, call)
		}
		w.EndArray()
	}
	if !adapter.Blank(call.System) {
		w.Array("system")
		d.writeBlock(w, llm.Text(call.System))
		d.markCache(w, call)
		w.EndArray()
	}
	w.Array("messages")
}

// markCache adds a cache breakpoint to the object that was written last.
func (d *messages) markCache(w *jsonw.Writer, call *adapter.Call) {
	if !call.NoCache {
		w.B = w.B[:len(w.B)-1]
		w.Literal("cache_control", adapter.CacheControl(d.LongCache && d.compat.SupportsLongCacheRetention))
		w.End()
	}
}

func (d *messages) Turn(w *jsonw.Writer, call *adapter.Call, turn *adapter.Turn) {
	if len(turn.Reply) > 0 {
		w.Object("")
		w.String("role", "assistant")
		w.Array("content")
		for _, b := range turn.Reply {
			d.writeBlock(w, b)
		}
		w.EndArray()
		w.End()
	}
	if len(turn.Results)+len(turn.User) == 0 {
		return
	}
	w.Object("")
	w.String("role", "user")
	w.Array("content")
	images := turn.TakeImages(true)
	for _, result := range turn.Results {
		d.writeResult(w, result)
	}
	for _, b := range append(images, slices.Concat(turn.User...)...) {
		d.writeBlock(w, b)
	}
	if turn.Last {
		d.markCache(w, call)
	}
	w.EndArray()
	w.End()
}

func (d *messages) writeResult(w *jsonw.Writer, result adapter.Result) {
	w.Object("")
	w.String("type", "tool_result")
	w.String("tool_use_id", result.CallID)
	if result.IsError {
		w.Bool("is_error", true)
	}
	w.Array("content")
	d.writeBlock(w, llm.Text(result.Text))
	for _, image := range result.Images {
		d.writeBlock(w, image)
	}
	w.EndArray()
	w.End()
}

func (d *messages) writeBlock(w *jsonw.Writer, b llm.Block) {
	w.Object("")
	switch {
	case b.Type == llm.BlockImage:
		w.String("type", "image")
		w.Object("source")
		w.String("type", "base64")
		w.String("media_type", b.MimeType)
		w.String("data", b.Data)
		w.End()
	case b.Type == llm.BlockToolCall:
		w.String("type", "tool_use")
		w.String("id", b.ID)
		w.String("name", b.Name)
		w.Raw("input", b.Arguments)
	case b.Redacted:
		w.String("type", "redacted_thinking")
		w.String("data", b.Signature)
	case b.Type == llm.BlockThinking && (b.Signature != "" || d.compat.AllowEmptySignature):
		w.String("type", "thinking")
		w.String("thinking", b.Text)
		w.String("signature", b.Signature)
	default:
		w.String("type", "text")
		w.String("text", b.Text)
	}
	w.End()
}

func (d *messages) Close(w *jsonw.Writer, call *adapter.Call) {
	w.EndArray()
	w.String("model", d.Model.ID)
	w.Bool("stream", true)
	w.Int("max_tokens", int64(call.OutputLimit()))
	d.thinking().Write(w, call)
	w.End()
}

func (d *messages) Post(ctx context.Context, call *adapter.Call, body []byte) (*http.Response, error) {
	var headers []string
	if d.compat.SendSessionAffinityHeaders {
		headers = []string{"X-Session-Affinity", call.CacheKey()}
		if d.compat.SessionAffinityFormat == "openrouter" {
			headers[0] = "X-Session-Id"
		}
	}
	headers = append(headers, "Anthropic-Beta", strings.Trim(d.thinking().Beta(call)+","+call.Beta, ","))
	return d.sdk.Post(ctx, call, body, headers...)
}

func (d *messages) prepare(ctx context.Context, key string, sink *adapter.Sink) error {
	// Not sdk.NewClient, which would add ANTHROPIC_API_KEY and its like to a request for another provider.
	client := sdk.Client{Options: []option.RequestOption{
		option.WithBaseURL(origin(d.Model.BaseURL)), option.WithHTTPClient(sink), option.WithMaxRetries(0), option.WithoutOpenTelemetry(),
	}}
	if key != "" {
		client.Options = append(client.Options, option.WithAPIKey(key))
	}
	return client.Post(ctx, "v1/messages", nil, nil)
}
