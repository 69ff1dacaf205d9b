package openai

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

type responses struct {
	Config
	sdk    *adapter.SDK
	compat struct {
		SupportsDeveloperRole           bool
		SupportsLongCacheRetention      bool
		SupportsExplicitPromptCacheMode bool
		SupportsMaxOutputTokens         bool
		SupportsStrictMode              bool
		SessionAffinityFormat           string
		PromptCacheKeyMode              string
	}
}

// Responses returns a client for the Responses API.
func Responses(config Config) (llm.Client, error) {
	d := &responses{Config: config, sdk: config.endpoint("responses")}
	c := &d.compat
	c.SupportsDeveloperRole, c.SupportsLongCacheRetention, c.SupportsMaxOutputTokens = true, true, true
	// This API makes a tool strict unless told otherwise, and a strict tool has no optional arguments.
	c.SupportsStrictMode = true
	if config.at("openrouter.ai") {
		c.SessionAffinityFormat = "openrouter"
	}
	return adapter.New(config.Config, d), config.Compat(c)
}

func (d *responses) Open(w *jsonw.Writer, call *adapter.Call) {
	w.Object("")
	if !call.SamplingHasTools() {
		d.writeTools(w, call)
	}
	w.Array("input")
	if !adapter.Blank(call.System) {
		w.Object("")
		w.String("role", systemRole(d.Model.Reasoning && d.compat.SupportsDeveloperRole))
		w.String("content", call.System)
		w.End()
	}
}

func systemRole(developer bool) string {
	if developer {
		return "developer"
	}
	return "system"
}

func (d *responses) writeTools(w *jsonw.Writer, call *adapter.Call) {
	if len(call.Tools) > 0 {
		w.Array("tools")
		for _, tool := range call.Tools {
			w.Object("")
			w.String("type", "function")
			writeFunction(w, tool, d.compat.SupportsStrictMode)
			w.End()
		}
		w.EndArray()
	}
}

func (d *responses) Turn(w *jsonw.Writer, _ *adapter.Call, turn *adapter.Turn) {
	// Nothing is stored at the provider, so reasoning that came with no content cannot go back.
	// The other items then go without their ids, by which the provider would look for it.
	lost := slices.ContainsFunc(turn.Reply, func(b llm.Block) bool { return b.Type == llm.BlockThinking && !holdsReasoning(b.Signature) })
	for _, b := range turn.Reply {
		if lost {
			b.Signature = ""
		}
		writeOutputItem(w, b)
	}
	for _, result := range turn.Results {
		w.Object("")
		w.String("type", "function_call_output")
		w.String("call_id", result.CallID)
		if len(result.Images) == 0 {
			w.String("output", result.Text)
		} else {
			writeInput(w, "output", append([]llm.Block{llm.Text(result.Text)}, result.Images...))
		}
		w.End()
	}
	for _, blocks := range turn.User {
		w.Object("")
		w.String("role", "user")
		writeInput(w, "content", blocks)
		w.End()
	}
}

// holdsReasoning looks at the signature of thinking, which is the whole item as it was received.
// An extension can write one too, and an item of another type could have the provider fetch an address for it.
func holdsReasoning(item string) bool {
	parsed := gjson.Parse(item)
	for name, value := range parsed.ForEach { // readers differ on which of two members counts
		if strings.EqualFold(name.Str, "type") && value.Str != "reasoning" {
			return false
		}
	}
	return parsed.Get("type").Exists() && llm.ValidJSON(item) && (gjson.Get(item, "encrypted_content").Str != "" || gjson.Get(item, "content.0").Exists())
}

func writeOutputItem(w *jsonw.Writer, b llm.Block) {
	if b.Type == llm.BlockThinking {
		w.Literal("", b.Signature)
		return
	}
	w.Object("")
	defer w.End()
	if b.Type == llm.BlockToolCall {
		w.String("type", "function_call")
		if strings.HasPrefix(b.Signature, "fc_") && len(b.Signature) <= 64 {
			// As it came: the provider drops the reasoning that follows an item which has changed.
			w.String("id", b.Signature)
			w.String("status", "completed")
		}
		w.String("call_id", b.ID)
		w.String("name", b.Name)
		w.String("arguments", string(b.Arguments))
		return
	}
	w.String("type", "message")
	w.String("role", "assistant")
	w.Optional("phase", gjson.Get(b.Signature, "phase").Str)
	id := gjson.Get(b.Signature, "id").Str
	if id == "" || len(id) > 64 {
		w.String("content", b.Text)
		return
	}
	w.String("id", id)
	w.String("status", "completed")
	w.Array("content")
	w.Object("")
	w.String("type", "output_text")
	w.String("text", b.Text)
	w.Literal("annotations", "[]")
	w.End()
	w.EndArray()
}

func writeInput(w *jsonw.Writer, name string, blocks []llm.Block) {
	w.Array(name)
	for _, b := range blocks {
		w.Object("")
		if b.Type == llm.BlockImage {
			w.String("type", "input_image")
			w.String("detail", "auto")
			writeDataURL(w, "image_url", b)
		} else {
			w.String("type", "input_text")
			w.String("text", b.Text)
		}
		w.End()
	}
	w.EndArray()
}

func (d *responses) Close(w *jsonw.Writer, call *adapter.Call) {
	w.EndArray()
	defer call.EndWithSampling(w, len(w.B))
	w.String("model", d.modelName())
	w.Bool("stream", true)
	w.Bool("store", false)
	if d.compat.PromptCacheKeyMode != "disabled" {
		w.Optional("prompt_cache_key", call.CacheKey())
	}
	// A ChatGPT plan sets these itself, and refuses a request that has them.
	if !call.Subscription {
		d.writeLimits(w, call)
	}
	if call.SamplingHasTools() {
		d.writeTools(w, call)
	}
	if d.Model.Reasoning {
		w.Object("reasoning")
		w.String("effort", effortOrNone(call))
		if call.Thinks() {
			w.String("summary", "auto")
		}
		w.End()
		w.Literal("include", `["reasoning.encrypted_content"]`)
	}
}

func (d *responses) writeLimits(w *jsonw.Writer, call *adapter.Call) {
	if d.compat.SupportsMaxOutputTokens {
		const least = 16
		w.Int("max_output_tokens", int64(max(call.OutputLimit(), least)))
	}
	switch {
	case !d.LongCache || call.NoCache || !d.compat.SupportsLongCacheRetention:
	case d.compat.SupportsExplicitPromptCacheMode:
		w.Literal("prompt_cache_options", `{"ttl":"30m"}`)
	default:
		w.String("prompt_cache_retention", "24h")
	}
}

func effortOrNone(call *adapter.Call) string {
	if effort := call.Effort(); effort != "" {
		return effort
	}
	return "none"
}

func (d *responses) Post(ctx context.Context, call *adapter.Call, body []byte) (*http.Response, error) {
	return d.sdk.Post(ctx, call, body, affinity(d.compat.SessionAffinityFormat, "Session-Id", call.CacheKey())...)
}
