package adapter

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/internal/jsonw"
)

// A Call is a request on its way to a model. Thinking is a level that the model has.
type Call struct {
	llm.Request
	Credentials
	Model *llm.Model

	inputBytes int // roughly; known once the history is written
}

// Thinks reports whether the model is to reason.
func (c *Call) Thinks() bool { return c.Thinking != llm.ThinkingOff }

// Effort is the provider's word for the thinking level. For off it is "" unless the model's map has one.
func (c *Call) Effort() string {
	if word := c.Model.ThinkingLevelMap[c.Thinking]; word != nil {
		return *word
	}
	if !c.Thinks() {
		return ""
	}
	return string(c.Thinking)
}

// OutputLimit is the most tokens that the reply may have. It shrinks as the context fills,
// because some servers refuse a request whose input and limit together exceed the window.
func (c *Call) OutputLimit() int {
	limit := min(cmp.Or(c.MaxTokens, c.Model.MaxTokens), c.Model.MaxTokens)
	const bytesPerToken, reserve = 3, 16384
	room := c.Model.ContextWindow - c.inputBytes/bytesPerToken
	return max(1, min(limit, max(room, min(reserve, c.Model.ContextWindow/4))))
}

// ThinkingBudget is the tokens that reasoning may spend, leaving room for an answer.
func (c *Call) ThinkingBudget() int {
	level := c.Thinking
	if level == llm.ThinkingXHigh || level == llm.ThinkingMax {
		level = llm.ThinkingHigh
	}
	usual := map[llm.ThinkingLevel]int{llm.ThinkingMinimal: 1024, llm.ThinkingLow: 2048, llm.ThinkingMedium: 8192, llm.ThinkingHigh: 16384}
	const answer = 1024
	return max(0, min(cmp.Or(c.ThinkingBudgets[level], usual[level]), c.OutputLimit()-answer))
}

// CacheKey names the session to a provider that routes requests to their prompt cache.
func (c *Call) CacheKey() string {
	if c.NoCache {
		return ""
	}
	return c.SessionID[:min(len(c.SessionID), 64)]
}

// EndWithSampling ends the body, with the model's sampling parameters laid over the members that were written after start.
func (c *Call) EndWithSampling(w *jsonw.Writer, start int) {
	defer w.End()
	if len(c.Model.SamplingParams)+len(c.Model.SamplingParamsByThinkingLevel) == 0 {
		return
	}
	params := map[string]json.RawMessage{}
	maps.Copy(params, c.Model.SamplingParams)
	maps.Copy(params, c.Model.SamplingParamsByThinkingLevel[c.Thinking])
	own := gjson.Parse("{" + string(w.B[start+len(","):]) + "}")
	w.B = w.B[:start]
	for name, value := range own.ForEach {
		if params[name.Str] == nil {
			w.Literal(name.Str, value.Raw)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		w.Member(name, string(params[name]))
	}
}

// SamplingHasTools reports whether sampling parameters, at any level, take the place of the tools.
// The tools then belong among the members that [Call.EndWithSampling] can replace.
func (c *Call) SamplingHasTools() bool {
	for _, params := range c.Model.SamplingParamsByThinkingLevel {
		if params["tools"] != nil {
			return true
		}
	}
	return c.Model.SamplingParams["tools"] != nil
}

// WriteTool writes a tool's name and description, and its schema as the member that the API has for it.
func WriteTool(w *jsonw.Writer, tool llm.Tool, schemaMember string) {
	w.String("name", tool.Name)
	w.String("description", tool.Description)
	w.Raw(schemaMember, llm.ObjectSchema(tool.Parameters))
}
