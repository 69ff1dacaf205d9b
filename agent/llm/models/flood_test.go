package models

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"pier/agent/llm"
	"pier/internal/scripted"
)

// endless answers with first, and then with again until the client leaves.
func endless(t *testing.T, first, again string) string {
	again = strings.Repeat(again, 1+64<<10/len(again))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, err := io.WriteString(w, first)
		for err == nil {
			_, err = io.WriteString(w, again)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestFloods(t *testing.T) {
	data := func(event string) string { return "data: " + event + "\n\n" }
	filler := strings.Repeat("x", 30_000)
	const content, blocks = "a reply larger than 32 MiB", "more than 2000 blocks"
	for _, c := range []struct {
		name               string
		api                llm.API
		first, again, want string
	}{
		{"text", llm.OpenAIResponses, "", data(`{"type":"response.output_text.delta","delta":"` + filler + `"}`), content},
		{"items", llm.OpenAIResponses, "", data(`{"type":"response.output_item.added","item":{"type":"message"}}`), blocks},
		{"one event", llm.OpenAIResponses, "", "data: " + filler + "\n", "an event larger than 64 MiB"},
		{"comments", llm.OpenAIResponses, "", ": " + filler + "\n", "a stream larger than 512 MiB"},
		{"nesting", llm.OpenAIResponses, data(strings.Repeat("[", 20<<20)), "\n", "nests too deeply"},
		{"arguments", llm.OpenAICompletions, "", data(`{"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"arguments":"` + filler + `"}}]}}]}`), content},
		{"calls", llm.OpenAICompletions, "", data(`{"choices":[{"delta":{"tool_calls":[{"function":{"name":"ls","arguments":"{}"}}]}}]}`), blocks},
		{"details", llm.OpenAICompletions, "", data(`{"choices":[{"delta":{"reasoning_details":[{"data":"` + filler + `"}]}}]}`), content},
		{
			"signature", llm.AnthropicMessages, data(`{"type":"content_block_start","content_block":{"type":"thinking"}}`),
			data(`{"type":"content_block_delta","delta":{"type":"signature_delta","signature":"x"}}`), content,
		},
		{"parts", llm.GoogleGemini, "", data(`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"ls"}}]}}]}`), blocks},
		{"blocks", llm.PiMessages, "", data(`{"type":"text_start"}`), blocks},
		{"frames", llm.BedrockConverse, "", frames("contentBlockDelta", `{"delta":{"text":"`+filler+`"}}`), content},
	} {
		t.Run(c.name, func(t *testing.T) {
			reply, failure := failureOf(t, modelAt(t, endless(t, c.first, c.again), "p", string(c.api), "m", `"name":"m"`), ask("go"))
			wantError(t, failure, c.want)
			equal(t, "what is stored is small", len(reply.AppendJSON(nil)) < 10_000, true)
		})
	}
}

func TestKeepAlivesAloneEnd(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for range time.Tick(time.Millisecond) {
			if _, _ = io.WriteString(w, ": ping\n\n"); http.NewResponseController(w).Flush() != nil {
				return
			}
		}
	}))
	defer server.Close()
	file := `{"providers":{"p":{"baseUrl":"` + server.URL + `","api":"openai-responses","models":[{"id":"m"}]}}}`
	r := must(Open(Config{Home: homeWith(t, "models.json", file), IdleTimeout: 50 * time.Millisecond}))
	_, failure := failureOf(t, clientOf(r, "p/m"), ask("go"))
	// On a busy machine a ping can be late, and the request then ends as a stall.
	if failure.Message != "p sent nothing for 50ms" {
		equal(t, "failure", *failure, llm.Error{Message: "p sent only keep-alives for 600ms", Retryable: true})
	}
}

func TestArgumentsThatNestTooDeeplyDoNotRun(t *testing.T) {
	onEachAPI(t, func(t *testing.T, server *scripted.Server, client llm.Client) {
		deep := `{"a":` + strings.Repeat("[", llm.MaxDepth) + strings.Repeat("]", llm.MaxDepth) + "}"
		quoted := `{"a":"\"` + strings.Repeat("[", 2*llm.MaxDepth) + `"}`
		server.Add(scripted.Step{Tool: "write", Args: []byte(deep)}, scripted.Step{Tool: "write", Args: []byte(quoted)})
		equal(t, "bad arguments", must(client.Stream(t.Context(), ask("go"), nil)).Content[0].BadArguments, deep)
		equal(t, "brackets in a string", string(must(client.Stream(t.Context(), ask("go"), nil)).Content[0].Arguments), quoted)
	})
}

func TestFalseCountsGiveNothingBack(t *testing.T) {
	server := scripted.Start(t, sse(`{"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":9e18,"completion_tokens":-5,"cost":1e999}}`))
	usage := must(modelAt(t, server.URL, "openrouter", "openai-completions", "m", `"name":"m"`).Stream(t.Context(), ask("go"), nil)).Usage
	equal(t, "usage", []float64{float64(usage.TotalTokens), float64(usage.Output), usage.Cost.Total}, []float64{1e9, 0, 1e6})
}

func TestEachRequestHasItsOwnCredentials(t *testing.T) {
	for _, name := range modelNames() {
		server := scripted.Start(t)
		r := open(t, strings.ReplaceAll(server.ModelsJSON(), `"apiKey"`, `"headers":{"X-Team":"$TEAM"},"apiKey"`))
		client, req := clientOf(r, "scripted/"+name), ask(strings.Repeat("longer than the transport's buffer ", 20_000))
		for _, c := range [][3]string{{"one", "a", "s1"}, {"one", "a", "s1"}, {"two", "a", "s1"}, {"two", "b", "s1"}, {"two", "b", "s2"}} {
			r.SetAPIKey("scripted", c[0])
			t.Setenv("TEAM", c[1])
			req.SessionID = c[2]
			must(client.Stream(t.Context(), req, nil))
			sent := server.Last()
			equal(t, "key", sent.Header.Get("X-Api-Key")+strings.TrimPrefix(sent.Header.Get("Authorization"), "Bearer "), c[0])
			equal(t, "header", sent.Header.Get("X-Team"), c[1])
			equal(t, "text", sent.Messages[0].Text, req.Messages[0].Text())
			switch name {
			case "responses":
				equal(t, "session", sent.Header.Get("Session-Id"), c[2])
			case "messages":
				equal(t, "version", sent.Header.Get("Anthropic-Version"), "2023-06-01")
			}
		}
	}
}
