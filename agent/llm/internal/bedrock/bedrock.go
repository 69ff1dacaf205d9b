// Package bedrock speaks Amazon Bedrock's ConverseStream API. AWS's libraries find the credentials, sign and frame.
package bedrock

import (
	"regexp"
	"slices"
	"strings"

	"pier/agent/auth"
	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

type converse struct {
	adapter.Config
	identity
	claude, caches bool
	richResults    bool // a tool's result may have a status and images
	resultsAlone   bool // a message with results may hold nothing else
	thinking       adapter.ClaudeThinking
	compat         struct{ SupportsReasoningReplay bool }
}

// New returns a client for Bedrock. Without an API key it signs requests with the AWS credentials that env points at.
func New(config adapter.Config, env auth.Resolver) (llm.Client, error) {
	d := &converse{Config: config, identity: identity{env: env}}
	// The id of an inference profile says nothing of its model, but its name can.
	named := config.Model
	named.ID += " " + strings.ReplaceAll(strings.ToLower(named.Name), " ", "-")
	d.claude, d.thinking = strings.Contains(named.ID, "claude"), adapter.ClaudeThinkingOf(named)
	if strings.HasPrefix(d.region(""), "us-gov-") || strings.HasPrefix(config.Model.ID, "us-gov.") {
		d.thinking.Bound, d.thinking.NoDisplay = false, true
	}
	is := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(named.ID) }
	d.caches = d.claude && !is(`claude-(3-(haiku|sonnet|opus|5-sonnet)|v2|instant)`) || env.Getenv("AWS_BEDROCK_FORCE_CACHE") == "1"
	d.LongCache = d.LongCache && !is(`claude-(3|[a-z]+-4-(1-)?20)`) // from 4.5 on
	d.richResults, d.resultsAlone = d.claude || is(`nova`), is(`llama|mistral`)
	d.compat.SupportsReasoningReplay = true
	return adapter.New(config, d), config.Compat(&d.compat)
}

func (d *converse) Open(w *jsonw.Writer, call *adapter.Call) {
	w.Object("")
	if !adapter.Blank(call.System) {
		w.Array("system")
		d.writeBlock(w, llm.Text(call.System))
		d.markCache(w, call)
		w.EndArray()
	}
	w.Array("messages")
}

func (d *converse) markCache(w *jsonw.Writer, call *adapter.Call) {
	switch {
	case !d.caches || call.NoCache:
	case d.LongCache:
		w.Literal("", `{"cachePoint":{"type":"default","ttl":"1h"}}`)
	default:
		w.Literal("", `{"cachePoint":{"type":"default"}}`)
	}
}

func (d *converse) Turn(w *jsonw.Writer, call *adapter.Call, turn *adapter.Turn) {
	if len(turn.Reply) > 0 {
		w.Object("")
		w.String("role", "assistant")
		d.writeContent(w, turn.Reply)
		w.End()
	}
	if len(turn.Results)+len(turn.User) == 0 {
		return
	}
	w.Object("")
	w.String("role", "user")
	w.Array("content")
	images := turn.TakeImages(d.richResults)
	for _, result := range turn.Results {
		w.Object("")
		w.Object("toolResult")
		w.String("toolUseId", result.CallID)
		if result.IsError && d.richResults {
			w.String("status", "error")
		}
		d.writeContent(w, append([]llm.Block{llm.Text(result.Text)}, result.Images...))
		w.End()
		w.End()
	}
	rest := append(images, slices.Concat(turn.User...)...)
	if d.resultsAlone && len(turn.Results) > 0 && len(rest) > 0 {
		// Roles must also alternate.
		w.B = append(w.B, `]},{"role":"assistant","content":[{"text":"I have the results."}]},{"role":"user","content":[`...)
	}
	for _, b := range rest {
		d.writeBlock(w, b)
	}
	if turn.Last {
		d.markCache(w, call)
	}
	w.EndArray()
	w.End()
}

func (d *converse) writeContent(w *jsonw.Writer, blocks []llm.Block) {
	w.Array("content")
	for _, b := range blocks {
		if b.Type != llm.BlockThinking || d.compat.SupportsReasoningReplay {
			d.writeBlock(w, b)
		}
	}
	w.EndArray()
}

func (d *converse) writeBlock(w *jsonw.Writer, b llm.Block) {
	w.Object("")
	switch {
	case b.Type == llm.BlockImage:
		w.Object("image")
		w.String("format", strings.TrimPrefix(b.MimeType, "image/"))
		w.Object("source")
		w.String("bytes", b.Data)
		w.End()
		w.End()
	case b.Type == llm.BlockToolCall:
		w.Object("toolUse")
		w.String("toolUseId", b.ID)
		w.String("name", b.Name)
		// Bedrock streams a call with an empty name among its arguments, but refuses to take it back.
		w.Raw("input", adapter.RewriteObjects(b.Arguments, `"":`, func(object map[string]any) { delete(object, "") }))
		w.End()
	case b.Redacted:
		w.Object("reasoningContent")
		w.String("redactedContent", b.Signature)
		w.End()
	case b.Type == llm.BlockThinking && (b.Signature != "" || !d.claude):
		w.Object("reasoningContent")
		w.Object("reasoningText")
		w.String("text", b.Text)
		if d.claude { // the others refuse the member
			w.String("signature", b.Signature)
		}
		w.End()
		w.End()
	default:
		w.String("text", b.Text)
	}
	w.End()
}

func (d *converse) Close(w *jsonw.Writer, call *adapter.Call) {
	w.EndArray()
	w.Object("inferenceConfig")
	w.Int("maxTokens", int64(call.OutputLimit()))
	w.End()
	writeTools(w, call)
	if d.Model.Reasoning {
		w.Object("additionalModelRequestFields")
		d.writeThinking(w, call)
		w.End()
	}
	w.End()
}

func (d *converse) writeThinking(w *jsonw.Writer, call *adapter.Call) {
	_, mapped := d.Model.ThinkingLevelMap[call.Thinking]
	effort := strings.Replace(call.Effort(), "minimal", "low", 1)
	switch gpt := strings.Contains(d.Model.ID, "gpt-"); {
	case d.claude:
		if d.thinking.Write(w, call); d.thinking.Beta(call) != "" {
			w.Array("anthropic_beta")
			w.String("", d.thinking.Beta(call))
			w.EndArray()
		}
	case strings.Contains(d.Model.ID, "gpt-oss"):
		w.Optional("reasoning_effort", effort)
	case gpt && call.Thinks():
		w.Object("reasoning")
		w.String("effort", effort)
		w.End()
	case !gpt && mapped:
		w.Optional("reasoning_effort", call.Effort())
	}
}

func writeTools(w *jsonw.Writer, call *adapter.Call) {
	tools := call.Tools
	if len(tools) == 0 {
		if !slices.ContainsFunc(call.Messages, func(m *llm.Message) bool { return len(m.ToolCalls()) > 0 }) {
			return
		}
		// Bedrock refuses a history with calls unless some tool is declared.
		tools = []llm.Tool{{Name: "none", Description: "No tool is available now. Do not call this."}}
	}
	w.Object("toolConfig")
	w.Array("tools")
	for _, tool := range tools {
		w.Object("")
		w.Object("toolSpec")
		w.String("name", tool.Name)
		w.Optional("description", tool.Description)
		w.Object("inputSchema")
		w.Raw("json", llm.ObjectSchema(tool.Parameters))
		w.End()
		w.End()
		w.End()
	}
	w.EndArray()
	w.End()
}
