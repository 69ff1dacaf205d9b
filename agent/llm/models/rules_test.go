package models

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"pier/agent/llm"
	"pier/internal/scripted"
)

func TestToolSchemasAsProvidersTakeThem(t *testing.T) {
	req := ask("go")
	req.Tools = []llm.Tool{{Name: "t", Parameters: []byte(`{"anyOf":[{"properties":{"do":{"const":"a","enum":["a"]},"const":{"const":true}}},{"properties":{"do":{"const":2}}}]}`)}}
	onEachAPI(t, func(t *testing.T, server *scripted.Server, client llm.Client) {
		must(client.Stream(t.Context(), req, nil))
		equal(t, "tools", server.Last().Tools, []string{"t"})
	})
	url, last := canned(t, geminiAnswer())
	must(modelAt(t, url, "p", string(llm.GoogleGemini), "m", "").Stream(t.Context(), req, nil))
	wantMembers(t, "Gemini", last(), `{"tools.0.functionDeclarations.0.parametersJsonSchema":
		{"properties":{"const":{"const":true},"do":{"anyOf":[{"enum":["a"]},{"enum":[2]}]}},"type":"object"}}`)
}

func TestServiceTierSetsThePrice(t *testing.T) {
	for _, c := range []struct {
		provider, model, tier string
		want                  float64
	}{
		{"openai", "m", "default", 3}, {"openai", "m", "flex", 1.5}, {"groq", "m", "flex", 3},
		{"openai", "m", "priority", 6}, {"openai", "gpt-5.5", "priority", 7.5}, {"openai", "m", "ultrafast", 18},
	} {
		for api, event := range map[string]string{
			scripted.Completions: `{"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":1000000,"completion_tokens":1000000},"service_tier":%q}`,
			scripted.Responses:   `{"type":"response.completed","response":{"usage":{"input_tokens":1000000,"output_tokens":1000000},"service_tier":%q}}`,
		} {
			url, _ := canned(t, sse(fmt.Sprintf(event, c.tier)).Raw)
			cost := must(modelAt(t, url, c.provider, api, c.model, `"cost":{"input":1,"output":2}`).Stream(t.Context(), ask("go"), nil)).Usage.Cost
			equal(t, fmt.Sprint(api, c), []float64{cost.Total, cost.Input + cost.Output}, []float64{c.want, c.want})
		}
	}
}

func TestReplyThatIsStoppedIsStillCounted(t *testing.T) {
	for api, answer := range map[llm.API]string{
		llm.BedrockConverse:   frames("messageStop", `{"stopReason":"content_filtered"}`, "metadata", `{"usage":{"inputTokens":40}}`),
		llm.OpenAICompletions: sse(`{"choices":[{"finish_reason":"content_filter"}]}`, `{"choices":[],"usage":{"prompt_tokens":40}}`).Raw,
		llm.GoogleGemini:      sse(`{"promptFeedback":{"blockReason":"OTHER","blockReasonMessage":"A content_filter."},"usageMetadata":{"promptTokenCount":40}}`).Raw,
	} {
		withEnv(t)
		url, _ := canned(t, answer)
		reply, failure := failureOf(t, modelAt(t, url, "p", string(api), "m", ""), ask("go"))
		wantError(t, failure, "content_filter")
		equal(t, string(api), reply.Usage.Input, 40)
	}
}

func TestHowStreamsFail(t *testing.T) {
	const half = `{"candidates":[{"content":{"parts":[{"text":"Half"}]},"finishReason":"FINISH_REASON_UNSPECIFIED"}],"promptFeedback":{"blockReason":"BLOCKED_REASON_UNSPECIFIED"}}`
	withEnv(t)
	for _, c := range []struct {
		api    llm.API
		answer string
		want   llm.Error
	}{
		{llm.GoogleGemini, sse(half).Raw + "{\n  \"error\": {\n    \"code\": 400,\n    \"message\": \"No.\"\n  }\n}\n", llm.Error{Message: "No."}},
		{
			llm.GoogleGemini, sse(half, `{"candidates":[{"finishReason":"UNEXPECTED_TOOL_CALL","finishMessage":"No such tool."}]}`).Raw,
			llm.Error{Message: "the provider broke off the reply (UNEXPECTED_TOOL_CALL): No such tool.", Retryable: true},
		},
		{llm.BedrockConverse, frames("validationException", `{"message":"Remove it and try again."}`), llm.Error{Status: 400, Message: "validationException: Remove it and try again."}},
		{llm.BedrockConverse, frames("throttlingException", `{"message":"Too many tokens"}`), llm.Error{Status: 429, Message: "throttlingException: Too many tokens", Retryable: true}},
		{llm.BedrockConverse, frames("modelStreamErrorException", `{"originalMessage":"Lost."}`), llm.Error{Status: 424, Message: "modelStreamErrorException: Lost.", Retryable: true}},
	} {
		url, _ := canned(t, c.answer)
		_, failure := failureOf(t, modelAt(t, url, "p", string(c.api), "m", ""), ask("go"))
		equal(t, "failure", fmt.Sprintf("%#v", *failure), fmt.Sprintf("%#v", c.want))
	}
}

func TestGeminisDailyQuotaIsAUsageLimit(t *testing.T) {
	for quota, daily := range map[string]bool{"GenerateRequestsPerDayPerProjectPerModel-FreeTier": true, "GenerateRequestsPerMinutePerProjectPerModel": false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusTooManyRequests)
			fmt.Fprintf(w, `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","details":[{"violations":[{"quotaId": %q}]},{"retryDelay":"7.5s"}]}}`, quota)
		}))
		_, failure := failureOf(t, modelAt(t, server.URL, "p", string(llm.GoogleGemini), "m", ""), ask("go"))
		equal(t, quota, fmt.Sprint(failure.UsageLimit, failure.Retryable, failure.RetryAfter), fmt.Sprint(daily, !daily, " 7.5s"))
		server.Close()
	}
}

func TestGeminisEmptyReplyIsTriedTwiceMore(t *testing.T) {
	url, last := canned(t, sse(`{"candidates":[{"content":{"parts":[{"text":"Hmm.","thought":true},{"text":""}]},"finishReason":"STOP"}]}`).Raw)
	client, req := modelAt(t, url, "p", string(llm.GoogleGemini), "gemini-2.5-pro", ""), ask("go")
	req.Thinking, req.MaxTokens = llm.ThinkingLow, 1000
	for range 2 {
		_, failure := failureOf(t, client, req)
		equal(t, "failure", *failure, llm.Error{Message: "the provider sent an empty reply", Retryable: true})
	}
	equal(t, "the third", must(client.Stream(t.Context(), req, nil)).StopReason, llm.StopDone)
	wantMembers(t, "with no room to think", last(), `{"generationConfig.thinkingConfig.thinkingBudget": 128}`)
}

func TestBedrockModelsDiffer(t *testing.T) {
	withEnv(t, "PIER_CACHE_RETENTION", "long")
	answer := frames("contentBlockStart", `{"start":{"toolUse":{"toolUseId":"c","name":"ls"}}}`,
		"contentBlockDelta", `{"delta":{"toolUse":{"input":"{\"\":1,\"a\":[{\"\":2,\"b\":1e400}]}"}}}`, "messageStop", `{"stopReason":"tool_use"}`)
	const bare = `{"toolResult":{"toolUseId":"c","content":[{"text":"failed"}]}}`
	for id, want := range map[string]string{
		"us.amazon.nova-pro-v1:0": `{"messages.1.content.0.toolUse.input": {"a":[{"b":1e400}]}, "messages.2.content.0.toolResult.status": "error"}`,
		"qwen.qwen3-vl":           `{"messages.2.content.0": ` + bare + `, "messages.#": 3}`,
		"us.meta.llama4":          `{"messages.2.content": [` + bare + `], "messages.3.role": "assistant", "messages.4.content.2": {"text":"on"}}`,

		"anthropic.claude-3-haiku-20240307-v1:0":     `{"messages.2.content.#.cachePoint": []}`,
		"us.anthropic.claude-opus-4-1-20250805-v1:0": `{"messages.2.content.#.cachePoint": [{"type":"default"}]}`,
		"us.anthropic.claude-opus-4-5-20251101-v1:0": `{"messages.2.content.#.cachePoint": [{"type":"default","ttl":"1h"}]}`,
	} {
		_, sent := replayed(t, llm.BedrockConverse, id, answer)
		wantMembers(t, id, sent, want)
	}

	url, last := canned(t, bedrockAnswer())
	withEnv(t, "AWS_BEARER_TOKEN_BEDROCK", "token", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", url+"/")
	r := open(t, `{"providers":{"amazon-bedrock":{"models":[{"id":"openai.gpt-6","input":["text","image"]}]}}}`)
	r.http.Transport = roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if "http://"+req.URL.Host != url {
			return nil, fmt.Errorf("the request is for %s", req.URL.Host)
		}
		return http.DefaultTransport.RoundTrip(req)
	})
	twoTurns(t, clientOf(r, "amazon-bedrock/openai.gpt-6"))
	wantMembers(t, "an image beside its result", last(), `{"messages.4.content.0.toolResult.content.#": 1, "messages.4.content.2.image.format": "png"}`)
}
