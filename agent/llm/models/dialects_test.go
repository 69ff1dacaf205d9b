package models

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pier/agent/llm"
	"pier/internal/scripted"
)

func sse(events ...string) scripted.Step {
	return scripted.Step{Raw: "data: " + strings.Join(events, "\n\n: ping\n\ndata: ") + "\n\n"}
}

func callsOf(reply *llm.Message) (calls []string) {
	for _, b := range reply.ToolCalls() {
		calls = append(calls, b.Name+string(b.Arguments)+b.BadArguments)
	}
	return calls
}

func TestToolCallDeltas(t *testing.T) {
	const ls, cat = `"function":{"name":"ls","arguments":"{\"a\":"}`, `"function":{"name":"cat","arguments":"{\"b\":"}`
	const one, two = `"function":{"arguments":"1}"}`, `"function":{"arguments":"2}"}`
	server := scripted.Start(t)
	client := clientOf(open(t, server.ModelsJSON()), "scripted/completions")
	for name, deltas := range map[string][]string{
		"interleaved":       {`"index":0,"id":"a",` + ls, `"index":1,"id":"b",` + cat, `"index":0,` + one, `"index":1,` + two},
		"repeated index":    {`"index":0,"id":"a",` + ls, `"index":0,` + one, `"index":0,"id":"b",` + cat, `"index":0,` + two},
		"no index":          {`"id":"a",` + ls, one, `"id":"b",` + cat, two},
		"index comes late":  {`"id":"a",` + ls, `"index":3,` + one, `"id":"b",` + cat, `"index":4,` + two},
		"id in every delta": {`"id":"a",` + ls, `"id":"b",` + cat, `"id":"a",` + one, `"id":"b",` + two},
		"no ids":            {`"index":0,` + ls, `"index":1,` + cat, `"index":0,` + one, `"index":1,` + two},
		"neither":           {ls, one, cat, two},
		"one id for both":   {`"index":0,"id":"a",` + ls, `"index":0,` + one, `"index":1,"id":"a",` + cat, `"index":1,"id":"a",` + two},
		"objects":           {`"id":"a","function":{"name":"ls","arguments":{"a": 1}}`, `"id":"b","function":{"name":"cat","arguments":{"b":2}}`},
	} {
		var events []string
		for _, delta := range deltas {
			events = append(events, `{"choices":[{"delta":{"content":null,"tool_calls":[{`+delta+`}]}}]}`)
		}
		server.Add(sse(append(events, `{"choices":[{"finish_reason":"stop"}]}`, "[DONE]")...))
		reply := must(client.Stream(t.Context(), ask("go"), nil))
		equal(t, name, callsOf(reply), []string{`ls{"a":1}`, `cat{"b":2}`})
		equal(t, name+": stop", reply.StopReason, llm.StopToolUse)
	}
}

func TestResponsesWithOneIndex(t *testing.T) {
	item := func(event, id, arguments string) string {
		return fmt.Sprintf(`{"type":"response.output_item.%s","output_index":0,"item":{"type":"function_call","call_id":%q,"name":%[2]q,"arguments":%q}}`, event, id, arguments)
	}
	server := scripted.Start(t, sse(item("added", "ls", ""), item("added", "cat", ""), item("done", "ls", `{"a":1}`), item("done", "cat", `{"b":2}`),
		item("done", "pwd", ""), `{"type":"response.completed","response":{"status":"completed"}}`))
	reply := must(clientOf(open(t, server.ModelsJSON()), "scripted/responses").Stream(t.Context(), ask("go"), nil))
	equal(t, "calls", callsOf(reply), []string{`ls{"a":1}`, `cat{"b":2}`, `pwd{}`})
}

func TestReasoningWithoutContentStaysBehind(t *testing.T) {
	server := scripted.Start(t, sse(`{"type":"response.completed","response":{"output":[{"type":"reasoning","id":"rs_1","summary":[]},`+
		`{"type":"function_call","id":"fc_1","call_id":"c","name":"ls","arguments":"{}"}]}}`))
	client, req := clientOf(open(t, server.ModelsJSON()), "scripted/m"), ask("go")
	reply := must(client.Stream(t.Context(), req, nil))
	req.Messages = append(req.Messages, reply, llm.ToolResult(reply.ToolCalls()[0], false))
	must(client.Stream(t.Context(), req, nil))
	equal(t, "replayed", server.Last().Get("input.1").Raw, `{"type":"function_call","call_id":"c","name":"ls","arguments":"{}"}`)
}

// modelAt returns a client for one model on server, of which fields is the rest of its entry.
func modelAt(t *testing.T, url, provider, api, id, fields string) llm.Client {
	return clientOf(open(t, fmt.Sprintf(`{"providers":{%q:{"baseUrl":"%s/v1","apiKey":"k","api":%q,"models":[{"id":%q,"reasoning":true,%s}]}}}`,
		provider, url, api, id, fields)), provider+"/"+id)
}

func TestMissingFinishReason(t *testing.T) {
	text, cut := sse(`{"choices":[{"delta":{"content":"hi"}}]}`, "[DONE]"), sse(`{"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"ls","arguments":"{"}}]}}]}`)
	server := scripted.Start(t, text, text, cut)
	_, failure := failureOf(t, modelAt(t, server.URL, "p", scripted.Completions, "m", ""), ask("go"))
	wantError(t, failure, "ended before")
	lenient := modelAt(t, server.URL, "p", scripted.Completions, "m", `"compat":{"supportsFinishReason":false}`)
	equal(t, "text", must(lenient.Stream(t.Context(), ask("go"), nil)).Text(), "hi")
	_, failure = failureOf(t, lenient, ask("go"))
	wantError(t, failure, "ended before")
}

func TestReasoningDetailsGoBack(t *testing.T) {
	server := scripted.Start(t, sse(
		`{"choices":[{"delta":{"reasoning":"Let ","reasoning_details":[{"type":"reasoning.text","index":0,"text":"Let "}]}}]}`,
		`{"choices":[{"delta":{"reasoning":"me","reasoning_details":[{"type":"reasoning.text","index":0,"text":"me","signature":"s"}]}}]}`,
		`{"choices":[{"delta":{"content":"hi","reasoning_details":[{"type":"reasoning.encrypted","data":"e"}]},"finish_reason":"stop"}],"usage":{"cost":0.25}}`))
	client, req := modelAt(t, server.URL, "openrouter", scripted.Completions, "anthropic/claude", ""), ask("go")
	reply := must(client.Stream(t.Context(), req, nil))
	equal(t, "charged", reply.Usage.Cost.Total, 0.25)
	req.Messages = append(req.Messages, reply, llm.User(llm.Text("more")))
	must(client.Stream(t.Context(), req, nil))
	equal(t, "details", server.Last().Get("messages.1.reasoning_details").Raw,
		`[{"type":"reasoning.text","index":0,"text":"Let me","signature":"s"},{"type":"reasoning.encrypted","data":"e"}]`)
	equal(t, "breakpoint", server.Last().Get("messages.2.content.0.cache_control.type").Str, "ephemeral")
}

func TestRequestOptions(t *testing.T) {
	const chat, responses, messages = scripted.Completions, scripted.Responses, scripted.Messages
	server := scripted.Start(t)
	for _, c := range []struct{ provider, api, id, fields, level, want string }{
		{"p", chat, "m", "", "high", `{"reasoning_effort":"high","max_tokens":16384,"store":null,"messages.0.role":"system","stream_options":{"include_usage":true}}`},
		{"p", chat, "m", "", "off", `{"reasoning_effort":null}`},
		{"openai", chat, "m", "", "max", `{"reasoning_effort":"high","max_completion_tokens":16384,"store":false,"messages.0.role":"developer","prompt_cache_key":"s"}`},
		{"deepseek", chat, "m", `"thinkingLevelMap":{"xhigh":"max"}`, "xhigh", `{"thinking":{"type":"enabled"},"reasoning_effort":"max","messages.2.reasoning_content":""}`},
		{"zai", chat, "m", `"compat":{"zaiToolStream":true}`, "off", `{"thinking":{"type":"disabled"},"tool_stream":true}`},
		{"together", chat, "m", "", "low", `{"reasoning":{"enabled":true},"reasoning_effort":null}`},
		{"mistral", chat, "m", "", "low", `{"messages.3.name":"ls","messages.3.tool_call_id":"ZKLYCEWKD","messages.4.role":"assistant","stream_options":null}`},
		{"openrouter", chat, "m", `"compat":{"openRouterRouting":{"only":["x"]}}`, "off", `{"reasoning":{"effort":"none"},"provider":{"only":["x"]}}`},
		{"p", chat, "m", `"compat":{"thinkingFormat":"qwen","thinkingTokenBudgetField":"thinking_budget"}`, "low", `{"enable_thinking":true,"thinking_budget":2048}`},
		{"p", chat, "m", `"compat":{"thinkingFormat":"qwen-chat-template","vllmPriority":3}`, "off", `{"chat_template_kwargs":{"enable_thinking":false,"preserve_thinking":true},"priority":3}`},
		{
			"p", chat, "m", `"compat":{"thinkingFormat":"chat-template","chatTemplateKwargs":{"a":1,"e":{"$var":"thinking.effort"},"b":{"$var":"thinking.budget"}}}`,
			"medium", `{"chat_template_kwargs":{"a":1,"e":"medium","b":8192}}`,
		},
		{"p", chat, "m", `"compat":{"thinkingFormat":"string-thinking","requiresNonNullAssistantContent":true}`, "low", `{"thinking":"low","messages.2.content":""}`},
		{
			"p", chat, "m", `"samplingParams":{"top_k":20,"temperature":1,"max_tokens":7},"samplingParamsByThinkingLevel":{"low":{"temperature":0.5}}`,
			"low", `{"top_k":20,"temperature":0.5,"max_tokens":7}`,
		},
		{"p", chat, "m", `"samplingParams":{"tools":[]}`, "off", `{"tools":[]}`},
		{"p", chat, "m", `"samplingParamsByThinkingLevel":{"low":{"tools":[]}}`, "off", `{"tools.#":1}`},
		{"p", responses, "m", `"samplingParamsByThinkingLevel":{"low":{"tools":[]}}`, "low", `{"tools":[]}`},
		{"p", responses, "m", `"samplingParamsByThinkingLevel":{"low":{"tools":[]}}`, "off", `{"tools.#":1}`},
		{"p", chat, "m", `"contextWindow":4000`, "off", `{"max_tokens":3994}`},
		{"p", responses, "m", "", "low", `{"reasoning":{"effort":"low","summary":"auto"},"include":["reasoning.encrypted_content"],"store":false,"tools.0.strict":false}`},
		{
			"p", responses, "m", `"compat":{"supportsMaxOutputTokens":false,"supportsDeveloperRole":false,"promptCacheKeyMode":"disabled"}`,
			"off", `{"reasoning":{"effort":"none"},"max_output_tokens":null,"input.0.role":"system","prompt_cache_key":null}`,
		},
		{"p", messages, "claude-haiku-4-5", "", "high", `{"thinking":{"type":"enabled","budget_tokens":15360},"max_tokens":16384}`},
		{"p", messages, "claude-opus-4-20250514", `"maxTokens":1500`, "high", `{"thinking":{"type":"enabled","budget_tokens":1024}}`},
		{"p", messages, "claude-sonnet-4-6", "", "minimal", `{"thinking":{"type":"adaptive","display":"summarized"},"output_config":{"effort":"low"}}`},
		{"p", messages, "m", `"compat":{"forceAdaptiveThinking":true,"supportsCacheControlOnTools":false}`, "low", `{"thinking.type":"adaptive","tools.0.cache_control":null}`},
		{"anthropic", messages, "claude-opus-5", "", "high", `{"thinking.block_binding":{"prefix_mismatch_behavior":"drop_block"}}`},
		{"anthropic", messages, "claude-opus-5", "", "off", `{"thinking":{"type":"disabled"},"output_config":null}`},
	} {
		call, req := llm.Block{Type: llm.BlockToolCall, ID: "a", Name: "ls"}, ask("go")
		req.Messages = append(req.Messages, &llm.Message{Role: llm.RoleAssistant, Content: []llm.Block{call}}, llm.ToolResult(call, false, llm.Text("x")), llm.User(llm.Text("more")))
		req.System, req.SessionID, req.Thinking, req.Tools = "Be brief.", "s", llm.ThinkingLevel(c.level), []llm.Tool{{Name: "ls"}}
		must(modelAt(t, server.URL, c.provider, c.api, c.id, c.fields).Stream(t.Context(), req, nil))
		wantMembers(t, fmt.Sprint(c.provider, " ", c.id, " ", c.fields), server.Last(), c.want)
	}
}

// wantMembers compares the body's values at the paths in want. Null stands for absent.
func wantMembers(t *testing.T, name string, sent scripted.Request, want string) {
	t.Helper()
	var members map[string]json.RawMessage
	if err := json.Unmarshal([]byte(want), &members); err != nil {
		t.Fatal(err)
	}
	for path, value := range members {
		equal(t, name+": "+path, sent.Get(path).Raw, strings.TrimPrefix(string(value), "null"))
	}
}

func TestModelWithoutSight(t *testing.T) {
	server := scripted.Start(t)
	req := llm.Request{Messages: []*llm.Message{llm.User(llm.Image("image/png", pixel))}}
	must(modelAt(t, server.URL, "p", scripted.Responses, "m", "").Stream(t.Context(), req, nil))
	equal(t, "sent", server.Last().Messages, []scripted.Message{{Role: "user", Text: "(an image was left out: this model cannot see images)"}})
}
