package models

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"pier/agent/llm"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// FuzzReply checks that whatever a server sends can be stored, and leaves a history that goes back as JSON.
// Each line of events is one event. For Bedrock it starts with the event's type and a space.
func FuzzReply(f *testing.F) {
	apis := []llm.API{llm.OpenAICompletions, llm.OpenAIResponses, llm.AnthropicMessages, llm.GoogleGemini, llm.PiMessages, llm.BedrockConverse}
	var entries []string
	for i, events := range []string{
		`{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","text":"a"}],"content":[{"text":"b"}],"tool_calls":[{"index":0,"id":"c","function":{"name":"ls","arguments":"{}"}}]}}]}
		{"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":1}}`,
		`{"type":"response.output_item.added","output_index":0,"item":{"type":"function_call","id":"fc_1","call_id":"c"}}
		{"type":"response.output_item.done","output_index":1,"item":{"type":"reasoning","id":"r","encrypted_content":"x"}}
		{"type":"response.output_text.delta","output_index":2,"delta":"a"}
		{"type":"response.completed","response":{"output":[{"type":"function_call","id":"fc_1","call_id":"c","arguments":"{}"}]}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","input":{"a":1}}}
		{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"s"}}
		{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`,
		`{"candidates":[{"content":{"parts":[{"text":"a","thought":true},{"functionCall":{"name":"ls","args":{}}}]},"finishReason":"STOP"}]}`,
		`{"type":"toolcall_start"}
		{"type":"toolcall_end","contentIndex":0,"toolCall":{"id":"c","arguments":{}}}
		{"type":"done","reason":"toolUse","usage":{"cost":{"total":1}}}`,
		`contentBlockDelta {"delta":{"reasoningContent":{"text":"a","redactedContent":"c2ln"}}}
		contentBlockStart {"contentBlockIndex":1,"start":{"toolUse":{"name":"ls"}}}
		messageStop {"stopReason":"tool_use"}`,
	} {
		f.Add(uint8(i), events)
		entries = append(entries, fmt.Sprintf(`{"id":%q,"api":%[1]q}`, apis[i]))
	}
	r := open(f, `{"providers":{"p":{"baseUrl":"http://model.invalid","apiKey":"k","models":[`+strings.Join(entries, ",")+`]}}}`)
	clients := map[llm.API]llm.Client{}
	for _, api := range apis {
		clients[api] = clientOf(r, "p/"+string(api))
	}
	f.Fuzz(func(t *testing.T, which uint8, events string) {
		api, answer := apis[int(which)%len(apis)], ""
		for event := range strings.Lines(events) {
			if kind, payload, _ := strings.Cut(strings.TrimSpace(event), " "); api == llm.BedrockConverse {
				answer += frames(fmt.Sprintf("%.100s", kind), payload)
			} else {
				answer += "data: " + event + "\n"
			}
		}
		r.http.Transport = roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if body := must(io.ReadAll(req.Body)); !json.Valid(body) {
				t.Errorf("the request is not JSON: %s", body)
			}
			return replay(answer).RoundTrip(req)
		})
		req := ask("go")
		for range 2 {
			reply, _ := clients[api].Stream(t.Context(), req, func(e llm.Event) { e.AppendJSON(nil) })
			stored := reply.AppendJSON(nil)
			if !json.Valid(stored) || bytes.ContainsRune(stored, '\n') {
				t.Fatalf("the reply is not one line of JSON: %s", stored)
			}
			req.Messages = append(req.Messages, must(llm.ParseMessage(string(stored))), llm.User(llm.Text("on")))
		}
	})
}

func FuzzModelsFile(f *testing.F) {
	f.Add(`{"providers":{"p":{"baseUrl":"http://{HOST}/v1","api":"openai-completions","apiKey":"${K}","compat":{"supportsStore":true},
		"models":[{"id":"m","cost":{"tiers":[{}]},"thinkingLevelMap":{"off":null}},{"id":"d","type":"classifier"}],"modelOverrides":{"m":{"maxTokens":1}}}}}`)
	f.Fuzz(func(t *testing.T, file string) {
		r, err := Open(Config{Home: homeWith(t, "models.json", file)})
		if err != nil {
			return
		}
		for _, p := range r.providers {
			for _, model := range p.defined {
				if found, ok := r.Find(p.id, model.ID); !ok || found.ID != model.ID || model.ContextWindow <= 0 {
					t.Errorf("%s is found as %s", model, found)
				}
				_, _ = r.Client(model) // it may refuse
			}
		}
	})
}
