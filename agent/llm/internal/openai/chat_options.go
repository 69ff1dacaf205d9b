package openai

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

// chatCompat is the compat object of models.json for this API.
type chatCompat struct {
	SupportsStore                               bool
	SupportsDeveloperRole                       bool
	SupportsReasoningEffort                     bool
	SupportsUsageInStreaming                    bool
	SupportsFinishReason                        bool
	SupportsStrictMode                          bool
	SupportsLongCacheRetention                  bool
	SupportsThinkingTokenBudget                 bool
	RequiresToolResultName                      bool
	RequiresAssistantAfterToolResult            bool
	RequiresNonNullAssistantContent             bool
	RequiresToolsWithToolHistory                bool
	RequiresThinkingAsText                      bool
	RequiresReasoningContentOnAssistantMessages bool
	SendSessionAffinityHeaders                  bool
	ZaiToolStream                               bool
	MaxTokensField                              string
	ThinkingFormat                              string
	ThinkingTokenBudgetField                    string
	CacheControlFormat                          string
	SessionAffinityFormat                       string
	PromptCacheKeyMode                          string
	ChatTemplateKwargs                          json.RawMessage
	ChatTemplateArgs                            json.RawMessage
	OpenRouterRouting                           json.RawMessage
	VercelGatewayRouting                        json.RawMessage
	VLLMPriority                                json.RawMessage
}

// detectCompat knows a server by its provider's id, which survives a proxy, or by its address.
// An unknown server gets only the fields that nearly all of them take.
func detectCompat(config Config) chatCompat {
	is := func(provider string, domains ...string) bool {
		return strings.HasPrefix(config.Model.Provider+"-", provider+"-") || config.at(domains...)
	}
	c := chatCompat{
		SupportsReasoningEffort: true, SupportsUsageInStreaming: true, SupportsFinishReason: true,
		MaxTokensField: "max_tokens", ThinkingFormat: "openai",
	}
	hasEfforts := config.Model.ThinkingLevelMap[llm.ThinkingHigh] != nil
	switch {
	case config.Model.Provider == "openai" || config.at("api.openai.com"):
		c.SupportsStore, c.SupportsDeveloperRole, c.SupportsLongCacheRetention = true, true, true
		c.MaxTokensField, c.PromptCacheKeyMode = "max_completion_tokens", "enabled"
	case is("azure", "openai.azure.com"), is("groq", "groq.com"), is("cerebras", "cerebras.ai"), strings.HasPrefix(config.Model.ID, "gpt-5"):
		c.MaxTokensField = "max_completion_tokens"
	case is("openrouter", "openrouter.ai"), is("vercel-ai-gateway", "ai-gateway.vercel.sh"):
		c.ThinkingFormat, c.SupportsLongCacheRetention = "openrouter", true
		c.SendSessionAffinityHeaders, c.SessionAffinityFormat = true, "openrouter"
		if strings.HasPrefix(config.Model.ID, "anthropic/") {
			c.CacheControlFormat = "anthropic"
		}
	case is("deepseek", "deepseek.com"):
		c.ThinkingFormat, c.RequiresReasoningContentOnAssistantMessages = "deepseek", true
	case is("moonshotai", "moonshot.ai", "moonshot.cn"), is("kimi-coding"):
		c.RequiresReasoningContentOnAssistantMessages = true
		if !hasEfforts {
			c.ThinkingFormat, c.SupportsReasoningEffort = "deepseek", false
		}
	case is("xiaomi", "xiaomimimo.com"), is("ant-ling", "ant-ling.com"):
		c.ThinkingFormat, c.SupportsReasoningEffort, c.RequiresReasoningContentOnAssistantMessages = "deepseek", false, true
	case is("zai", "z.ai", "bigmodel.cn"):
		c.ThinkingFormat, c.SupportsReasoningEffort = "zai", hasEfforts
	case is("together", "together.ai", "together.xyz"):
		c.ThinkingFormat, c.SupportsReasoningEffort = "together", false
	case is("qwen-token-plan"):
		c.ThinkingFormat, c.SupportsReasoningEffort = "qwen", false
	case is("mistral", "mistral.ai"):
		c.SupportsUsageInStreaming, c.RequiresToolResultName, c.RequiresAssistantAfterToolResult = false, true, true
	case is("xai", "x.ai"), is("nvidia", "nvidia.com"), is("cloudflare-ai-gateway"):
		c.SupportsReasoningEffort = false
	}
	return c
}

func (c *chatCompat) check(model llm.Model) error {
	formats := []string{
		"openai", "openrouter", "deepseek", "ant-ling", "together", "baseten", "zai", "qwen", "chat-template", "qwen-chat-template", "string-thinking",
	}
	if !slices.Contains(formats, c.ThinkingFormat) {
		return fmt.Errorf("%s: compat.thinkingFormat is %q, which is not one of %s", model, c.ThinkingFormat, strings.Join(formats, ", "))
	}
	if c.MaxTokensField != "max_tokens" && c.MaxTokensField != "max_completion_tokens" {
		return fmt.Errorf("%s: compat.maxTokensField must be max_tokens or max_completion_tokens", model)
	}
	return nil
}

func (d *chat) Close(w *jsonw.Writer, call *adapter.Call) {
	w.EndArray()
	defer call.EndWithSampling(w, len(w.B))
	c := &d.compat
	w.String("model", d.modelName())
	w.Bool("stream", true)
	w.Int(c.MaxTokensField, int64(call.OutputLimit()))
	if c.SupportsUsageInStreaming {
		w.Literal("stream_options", `{"include_usage":true}`)
	}
	if c.SupportsStore {
		w.Bool("store", false)
	}
	long := d.LongCache && c.SupportsLongCacheRetention && c.CacheControlFormat == "" && !call.NoCache
	if c.PromptCacheKeyMode == "enabled" || long && c.PromptCacheKeyMode != "disabled" {
		w.Optional("prompt_cache_key", call.CacheKey())
	}
	if long {
		w.String("prompt_cache_retention", "24h")
	}
	isResult := func(m *llm.Message) bool { return m.Role == llm.RoleToolResult }
	if len(call.Tools) == 0 && c.RequiresToolsWithToolHistory && slices.ContainsFunc(call.Messages, isResult) {
		d.writeTools(w, nil)
	} else if len(call.Tools) > 0 && call.SamplingHasTools() {
		d.writeTools(w, call.Tools)
	}
	if d.Model.Reasoning {
		d.writeThinking(w, call)
	}
	w.Raw("priority", c.VLLMPriority)
	w.Raw("provider", c.OpenRouterRouting)
	if c.VercelGatewayRouting != nil {
		w.Object("providerOptions")
		w.Raw("gateway", c.VercelGatewayRouting)
		w.End()
	}
}

func (d *chat) writeTools(w *jsonw.Writer, tools []llm.Tool) {
	w.Array("tools")
	for _, tool := range tools {
		w.Object("")
		w.String("type", "function")
		w.Object("function")
		writeFunction(w, tool, d.compat.SupportsStrictMode)
		w.End()
		w.End()
	}
	w.EndArray()
	if d.compat.ZaiToolStream {
		w.Bool("tool_stream", true)
	}
}

func (d *chat) writeThinking(w *jsonw.Writer, call *adapter.Call) {
	c, on := &d.compat, call.Thinks()
	effortField := c.SupportsReasoningEffort && on
	switch c.ThinkingFormat {
	case "openai":
		effortField = c.SupportsReasoningEffort
	case "baseten":
		effortField = c.SupportsReasoningEffort
		writeTemplate(w, "chat_template_args", c.ChatTemplateArgs, call)
	case "openrouter":
		effortField = false
		w.Object("reasoning")
		w.String("effort", effortOrNone(call))
		w.End()
	case "deepseek", "ant-ling", "zai":
		w.Object("thinking")
		w.String("type", map[bool]string{true: "enabled", false: "disabled"}[on])
		if on && c.ThinkingFormat == "zai" {
			w.Bool("clear_thinking", false)
		}
		w.End()
	case "together":
		w.Object("reasoning")
		w.Bool("enabled", on)
		w.End()
	case "qwen":
		w.Bool("enable_thinking", on)
	case "qwen-chat-template":
		effortField = false
		writeTemplate(w, "chat_template_kwargs", []byte(`{"enable_thinking":{"$var":"thinking.enabled"},"preserve_thinking":true}`), call)
	case "chat-template":
		effortField = false
		writeTemplate(w, "chat_template_kwargs", c.ChatTemplateKwargs, call)
	case "string-thinking":
		effortField = false
		w.String("thinking", effortOrNone(call))
	}
	if effortField {
		w.Optional("reasoning_effort", call.Effort())
	}
	switch {
	case !on:
	case c.ThinkingTokenBudgetField != "":
		w.Int(c.ThinkingTokenBudgetField, int64(call.ThinkingBudget()))
	case c.SupportsThinkingTokenBudget:
		w.Int("thinking_token_budget", int64(call.ThinkingBudget()))
	}
}

// writeTemplate writes the arguments of a chat template, filling in each {"$var": …}.
func writeTemplate(w *jsonw.Writer, name string, template []byte, call *adapter.Call) {
	if len(template) == 0 {
		return
	}
	w.Object(name)
	gjson.ParseBytes(template).ForEach(func(key, value gjson.Result) bool {
		variable := value.Get("$var").Str
		switch {
		case variable == "":
			w.Member(key.Str, value.Raw)
		case !call.Thinks() && value.Get("omitWhenOff").Bool():
		case variable == "thinking.enabled":
			w.Bool(key.Str, call.Thinks())
		case variable == "thinking.effort":
			w.Optional(key.Str, call.Effort())
		case variable == "thinking.budget" && call.Thinks():
			w.Int(key.Str, int64(call.ThinkingBudget()))
		}
		return true
	})
	w.End()
}
