package models

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"pier/agent/llm"
	"pier/internal/scripted"
)

// replayed returns the request that follows a reply, whose calls all fail with a picture.
func replayed(t *testing.T, api llm.API, id, answer string) (*llm.Message, scripted.Request) {
	url, last := canned(t, answer)
	client, req := modelAt(t, url, "p", string(api), id, `"input":["text","image"]`), ask("go")
	req.Thinking = llm.ThinkingMinimal
	reply := must(client.Stream(t.Context(), req, nil))
	req.Messages = append(req.Messages, reply)
	for _, call := range reply.ToolCalls() {
		req.Messages = append(req.Messages, llm.ToolResult(call, true, llm.Text("failed"), llm.Image("image/png", "AAAA")))
	}
	req.Messages = append(req.Messages, llm.User(llm.Text("on")))
	must(client.Stream(t.Context(), req, nil))
	return reply, last()
}

func TestWhatGoesBack(t *testing.T) {
	const claudeCall = `{"type":"content_block_start","content_block":{"type":"tool_use","id":"c","name":"ls","input":{"a":1}}}`
	const claudeEnd, chatEnd = `{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`, `{"choices":[{"finish_reason":"stop"}]}`
	const call = `"type":"function_call","id":"fc_1","call_id":"c","name":"ls"`
	for _, c := range []struct {
		name             string
		api              llm.API
		id, answer, want string
	}{
		{"Claude takes no image in a failed result", llm.AnthropicMessages, "m", sse(claudeCall, claudeEnd).Raw, `{
			"messages.1.content.0.input": {"a":1},
			"messages.2.content.0.content": [{"type":"text","text":"failed"}],
			"messages.2.content.#.type": ["tool_result","text","image","text"]}`},
		{"nor on Bedrock", llm.BedrockConverse, "claude-m", bedrockAnswer(), `{
			"messages.2.content.0.toolResult.content": [{"text":"failed"}],
			"messages.2.content.2.image.format": "png"}`},
		{
			"input at the start and in deltas too", llm.AnthropicMessages, "m",
			sse(claudeCall, `{"type":"content_block_delta","delta":{"type":"input_json_delta","partial_json":"{\"a\":2}"}}`, `{"type":"content_block_stop"}`, claudeEnd).Raw,
			`{"messages.1.content.0.input": {"a":2}}`,
		},
		{"GPT on Bedrock", llm.BedrockConverse, "openai.gpt-6", bedrockAnswer(), `{
			"messages.1.content.0": {"reasoningContent":{"reasoningText":{"text":"Hmm."}}},
			"additionalModelRequestFields": {"reasoning":{"effort":"low"}}}`},
		{"gpt-oss on Bedrock", llm.BedrockConverse, "openai.gpt-oss-120b", bedrockAnswer(), `{"additionalModelRequestFields": {"reasoning_effort":"low"}}`},
		{"GovCloud", llm.BedrockConverse, "us-gov.anthropic.claude-opus-5", bedrockAnswer(), `{
			"additionalModelRequestFields": {"thinking":{"type":"adaptive"},"output_config":{"effort":"low"}}}`},
		{
			"redacted reasoning that is never closed", llm.BedrockConverse, "m",
			frames("contentBlockDelta", `{"delta":{"reasoningContent":{"redactedContent":"c2ln"}}}`,
				"contentBlockDelta", `{"contentBlockIndex":1,"delta":{"text":"Hi"}}`, "messageStop", `{"stopReason":"end_turn"}`),
			`{"messages.1.content.0": {"reasoningContent":{"redactedContent":"c2ln"}}}`,
		},
		{
			"Azure's reasoning, and a call's end, come only in the last event", llm.OpenAIResponses, "m",
			sse(`{"type":"response.output_item.done","item":{"type":"reasoning","id":"rs_1"}}`,
				`{"type":"response.output_item.added","output_index":1,"item":{`+call+`}}`,
				`{"type":"response.completed","response":{"status":"in_progress","output":[{"type":"reasoning","id":"rs_1","encrypted_content":"x"},{`+call+`,"arguments":"{\"a\":1}"}]}}`).Raw,
			`{"input.1.encrypted_content": "x", "input.2.id": "fc_1", "input.2.status": "completed", "input.2.arguments": "{\"a\":1}", "input.3.type": "function_call_output"}`,
		},
		{
			"Copilot's sealed reasoning", llm.OpenAICompletions, "m",
			sse(`{"choices":[{"delta":{"reasoning_text":"Hmm."}}]}`, `{"choices":[{"delta":{"content":"Hi","reasoning_opaque":"sealed"}}]}`, chatEnd).Raw,
			`{"messages.1.reasoning_opaque": "sealed", "messages.1.reasoning_text": "Hmm."}`,
		},
		{
			"Gemini's signature on an empty text", llm.GoogleGemini, "m",
			sse(`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"ls"}},{"text":"","thoughtSignature":"c2ln"}]},"finishReason":"STOP"}]}`).Raw,
			`{"contents.1.parts.1": {"text":"","thoughtSignature":"c2ln"}}`,
		},
	} {
		_, sent := replayed(t, c.api, c.id, c.answer)
		wantMembers(t, c.name, sent, c.want)
	}
}

func TestEndsThatAreNotWhatTheySay(t *testing.T) {
	for _, c := range []struct {
		api    llm.API
		answer string
		want   llm.Error
	}{
		{
			llm.OpenAICompletions, `{"choices":[{"delta":{"reasoning":"Hmm."},"native_finish_reason":"MALFORMED_RESPONSE","finish_reason":"stop"}]}`,
			llm.Error{Message: "the provider broke off the reply (MALFORMED_RESPONSE)", Retryable: true},
		},
		{
			llm.OpenAICompletions, `{"choices":[{"finish_reason":"length"}],"usage":{"prompt_tokens":127990}}`,
			llm.Error{Message: "the conversation fills the model's context", Overflow: true},
		},
		{
			llm.AnthropicMessages, `{"type":"message_delta","delta":{"stop_reason":"refusal","stop_details":{"explanation":"Not this."}}}`,
			llm.Error{Message: "the provider stopped the reply (refusal): Not this."},
		},
	} {
		url, _ := canned(t, sse(c.answer).Raw)
		_, failure := failureOf(t, modelAt(t, url, "p", string(c.api), "m", `"name":"m"`), ask("go"))
		equal(t, "failure", *failure, c.want)
	}
	reply, _ := replayed(t, llm.GoogleGemini, "m", sse(`{"candidates":[{"content":{"parts":[{"text":"Half"}]},"finishReason":"CONTINUATION"}]}`).Raw)
	equal(t, "Gemini's continuation", reply.StopReason, llm.StopLength)
}

func TestUsageAsServersCountIt(t *testing.T) {
	for counts, want := range map[string]string{
		`"completion_tokens":10,"total_tokens":110,"completion_tokens_details":{"reasoning_tokens":4}`: "100 10 0 0",
		`"completion_tokens":10,"total_tokens":114,"completion_tokens_details":{"reasoning_tokens":4}`: "100 14 0 0",
		`"prompt_cache_hit_tokens":60,"prompt_tokens_details":null`:                                    "40 0 60 0",
		`"cached_tokens":60`: "40 0 60 0",
		`"prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":30}`: "10 0 60 30",
	} {
		reply, _ := replayed(t, llm.OpenAICompletions, "m", sse(`{"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":100,`+counts+`}}`).Raw)
		equal(t, counts, fmt.Sprint(reply.Usage.Input, reply.Usage.Output, reply.Usage.CacheRead, reply.Usage.CacheWrite), want)
	}
}

func TestRefusalsWithNoBody(t *testing.T) {
	for _, c := range []struct {
		provider, shouldRetry string
		want                  llm.Error
	}{
		{"p", "true", llm.Error{Status: 400, Retryable: true}},
		{"p", "false", llm.Error{Status: 500}},
		{"p", "", llm.Error{Status: 400}},
		{"cerebras", "", llm.Error{Status: 400, Overflow: true}},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Should-Retry", c.shouldRetry)
			w.WriteHeader(c.want.Status)
		}))
		c.want.Message = http.StatusText(c.want.Status)
		_, failure := failureOf(t, modelAt(t, server.URL, c.provider, "openai-completions", "m", `"name":"m"`), ask("go"))
		equal(t, "failure", *failure, c.want)
		server.Close()
	}
}

func TestErrorLeavesOutTheQueryOfAnAddress(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	_, failure := failureOf(t, modelAt(t, server.URL+"/?key=canary&p=", "p", "openai-responses", "m", `"name":"m"`), ask("go"))
	if !strings.Contains(failure.Message, server.URL) || strings.Contains(failure.Message, "canary") {
		t.Error(failure)
	}
}
