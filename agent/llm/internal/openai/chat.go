package openai

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

type chat struct {
	Config
	sdk    *adapter.SDK
	compat chatCompat
}

// Chat returns a client for the Chat Completions API.
func Chat(config Config) (llm.Client, error) {
	d := &chat{Config: config, sdk: config.endpoint("chat/completions"), compat: detectCompat(config)}
	return adapter.New(config.Config, d), cmp.Or(config.Compat(&d.compat), d.compat.check(config.Model))
}

func (d *chat) Open(w *jsonw.Writer, call *adapter.Call) {
	w.Object("")
	if len(call.Tools) > 0 && !call.SamplingHasTools() {
		d.writeTools(w, call.Tools)
	}
	w.Array("messages")
	if !adapter.Blank(call.System) {
		w.Object("")
		w.String("role", systemRole(d.Model.Reasoning && d.compat.SupportsDeveloperRole))
		d.writeContent(w, call, []llm.Block{llm.Text(call.System)}, true)
		w.End()
	}
}

func (d *chat) Turn(w *jsonw.Writer, call *adapter.Call, turn *adapter.Turn) {
	if len(turn.Reply) > 0 {
		d.writeReply(w, turn.Reply)
	}
	users := turn.User
	if images := turn.TakeImages(false); len(images) > 0 {
		users = slices.Insert(users, 0, images)
	}
	for i, result := range turn.Results {
		w.Object("")
		w.String("role", "tool")
		w.String("tool_call_id", result.CallID)
		if d.compat.RequiresToolResultName {
			w.String("name", result.Name)
		}
		d.writeContent(w, call, []llm.Block{llm.Text(result.Text)}, turn.Last && len(users) == 0 && i == len(turn.Results)-1)
		w.End()
	}
	if d.compat.RequiresAssistantAfterToolResult && len(turn.Results) > 0 && len(users) > 0 {
		w.Literal("", `{"role":"assistant","content":"I have the results."}`)
	}
	for i, blocks := range users {
		w.Object("")
		w.String("role", "user")
		d.writeContent(w, call, blocks, turn.Last && i == len(users)-1)
		w.End()
	}
}

// writeContent writes a lone text as a string, which is all that some servers take.
func (d *chat) writeContent(w *jsonw.Writer, call *adapter.Call, blocks []llm.Block, endsPrefix bool) {
	marks := d.compat.CacheControlFormat == "anthropic" && !call.NoCache
	if len(blocks) == 1 && blocks[0].Type == llm.BlockText && !marks {
		w.String("content", blocks[0].Text)
		return
	}
	w.Array("content")
	for i, b := range blocks {
		w.Object("")
		if b.Type == llm.BlockImage {
			w.String("type", "image_url")
			w.Object("image_url")
			writeDataURL(w, "url", b)
			w.End()
		} else {
			w.String("type", "text")
			w.String("text", b.Text)
		}
		if marks && endsPrefix && i == len(blocks)-1 {
			w.Literal("cache_control", adapter.CacheControl(d.LongCache && d.compat.SupportsLongCacheRetention))
		}
		w.End()
	}
	w.EndArray()
}

func (d *chat) writeReply(w *jsonw.Writer, blocks []llm.Block) {
	var texts, thoughts []string
	var calls []llm.Block
	var signature string
	for _, b := range blocks {
		switch {
		case b.Type == llm.BlockToolCall:
			calls = append(calls, b)
		case b.Type == llm.BlockText:
			texts = append(texts, b.Text)
		case d.compat.RequiresThinkingAsText:
			texts = append(texts, "<thinking>\n"+b.Text+"\n</thinking>")
		default:
			thoughts, signature = append(thoughts, b.Text), cmp.Or(signature, b.Signature)
		}
	}
	w.Object("")
	w.String("role", "assistant")
	if len(texts) > 0 || d.compat.RequiresNonNullAssistantContent {
		w.String("content", strings.Join(texts, "\n\n"))
	} else {
		w.Literal("content", "null")
	}
	d.writeReasoning(w, strings.Join(thoughts, "\n"), signature)
	if len(calls) > 0 {
		w.Array("tool_calls")
		for _, b := range calls {
			writeToolCall(w, b)
		}
		w.EndArray()
	}
	w.End()
}

// writeReasoning returns reasoning the way that it came. The signature is the name of its field,
// or a list of reasoning_details, or an object with the field and an opaque value.
func (d *chat) writeReasoning(w *jsonw.Writer, text, signature string) {
	field := signature
	switch {
	case !llm.ValidJSON(signature):
	case signature[0] == '[':
		w.Literal("reasoning_details", signature)
	default:
		field = gjson.Get(signature, "field").Str
		w.Optional("reasoning_opaque", gjson.Get(signature, "reasoning_opaque").Str)
	}
	if isReasoningField(field) {
		w.String(field, text)
	}
	if field != "reasoning_content" && d.Model.Reasoning && d.compat.RequiresReasoningContentOnAssistantMessages {
		w.String("reasoning_content", "")
	}
}

func isReasoningField(name string) bool {
	return name == "reasoning_content" || name == "reasoning" || name == "reasoning_text"
}

func writeToolCall(w *jsonw.Writer, b llm.Block) {
	w.Object("")
	w.String("id", b.ID)
	w.String("type", "function")
	w.Object("function")
	w.String("name", b.Name)
	w.String("arguments", string(b.Arguments))
	w.End()
	if b.Signature != "" && b.Signature[0] != '{' {
		w.Object("extra_content")
		w.Object("google")
		w.String("thought_signature", b.Signature)
		w.End()
		w.End()
	}
	w.End()
}

func (d *chat) Post(ctx context.Context, call *adapter.Call, body []byte) (*http.Response, error) {
	var headers []string
	if d.compat.SendSessionAffinityHeaders {
		headers = affinity(d.compat.SessionAffinityFormat, "Session_id", call.CacheKey())
		if d.compat.SessionAffinityFormat != "openrouter" {
			headers = append(headers, "X-Session-Affinity", call.CacheKey())
		}
	}
	return d.sdk.Post(ctx, call, body, headers...)
}
