package models

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pier/agent/llm"
	"pier/internal/home"
	"pier/internal/scripted"
)

const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %.300v, want %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

// homeWith makes a PIER_HOME from pairs of file name and content.
func homeWith(t testing.TB, files ...string) home.Dir {
	dir := home.Dir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(dir.Path(files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func open(t testing.TB, modelsJSON string) *Registry {
	return must(Open(Config{Home: homeWith(t, "models.json", modelsJSON)}))
}

func clientOf(r *Registry, pattern string) llm.Client {
	return must(r.Client(must(r.Resolve("", pattern)).Model))
}

func ask(text string) llm.Request {
	return llm.Request{Messages: []*llm.Message{llm.User(llm.Text(text))}}
}

func failureOf(t testing.TB, client llm.Client, req llm.Request) (*llm.Message, *llm.Error) {
	t.Helper()
	reply, err := client.Stream(t.Context(), req, nil)
	failure, ok := errors.AsType[*llm.Error](err)
	if !ok || reply.StopReason != llm.StopError || reply.ErrorMessage != err.Error() {
		t.Fatalf("error %v and reply %s, want a failure in both", err, reply.AppendJSON(nil))
	}
	return reply, failure
}

func modelNames() []string { return []string{"completions", "responses", "messages"} }

func onEachAPI(t *testing.T, test func(t *testing.T, server *scripted.Server, client llm.Client)) {
	for _, name := range modelNames() {
		t.Run(name, func(t *testing.T) {
			server := scripted.Start(t)
			test(t, server, clientOf(open(t, server.ModelsJSON()), "scripted/"+name))
		})
	}
}

func TestConversation(t *testing.T) {
	onEachAPI(t, func(t *testing.T, server *scripted.Server, client llm.Client) {
		server.Add(scripted.Step{
			Thinking: "Look first.", Text: "Two\u2028calls é", Chunk: 3, Input: 1000, Output: 200, Cached: 10000,
			Calls: []scripted.Call{scripted.Tool("read", "path", "a.png"), scripted.Tool("bash", "command", "echo \"x\"")},
		})
		req := ask("go")
		req.System, req.Thinking, req.Tools = "Be brief.", llm.ThinkingHigh, []llm.Tool{{Name: "read"}, {Name: "bash"}}
		kinds, streamed := map[int][]llm.EventType{}, map[int]string{}
		reply := must(client.Stream(t.Context(), req, func(e llm.Event) {
			kinds[e.Index], streamed[e.Index] = slices.Compact(append(kinds[e.Index], e.Type)), streamed[e.Index]+e.Delta
			if e.Type == llm.EventTextDelta {
				equal(t, "partial text", e.Partial.Text(), streamed[e.Index])
			}
		}))
		equal(t, "deltas", streamed, map[int]string{0: "Look first.", 1: "Two\u2028calls é", 2: `{"path":"a.png"}`, 3: `{"command":"echo \"x\""}`})
		equal(t, "events of each block", fmt.Sprint(kinds), "map[0:[start thinking_start thinking_delta thinking_end] 1:[text_start text_delta text_end] "+
			"2:[toolcall_start toolcall_delta toolcall_end] 3:[toolcall_start toolcall_delta toolcall_end]]")
		equal(t, "stop", reply.StopReason, llm.StopToolUse)
		equal(t, "tokens", []int{reply.Usage.Input, reply.Usage.Output, reply.Usage.CacheRead, reply.Usage.TotalTokens}, []int{1000, 200, 10000, 11200})
		equal(t, "cost", fmt.Sprintf("%.6f", reply.Usage.Cost.Total), "0.009000")

		// Through a session file, with the results out of order.
		calls := reply.ToolCalls()
		req.Messages = append(req.Messages, must(llm.ParseMessage(string(reply.AppendJSON(nil)))),
			llm.ToolResult(calls[1], true), llm.ToolResult(calls[0], false, llm.Text("a picture"), llm.Image("image/png", pixel)))
		equal(t, "answer", must(client.Stream(t.Context(), req, nil)).Text(), "done")
		sent := server.Last()
		equal(t, "system", sent.System, "Be brief.")
		equal(t, "tools", sent.Tools, []string{"read", "bash"})
		equal(t, "results", sent.Results(), []string{"a picture", "(no output)"})
		equal(t, "thinking", sent.Messages[1].Thinking, "Look first.")
		equal(t, "signed", sent.Messages[1].Signed, sent.API != scripted.Completions)
		equal(t, "images", strings.Count(string(sent.Body), pixel), 1)
		equal(t, "key", sent.Header.Get("X-Api-Key")+strings.TrimPrefix(sent.Header.Get("Authorization"), "Bearer "), scripted.Key)
		equal(t, "user agent", sent.Header.Get("User-Agent"), "pier")
		equal(t, "telemetry", strings.Contains(fmt.Sprint(sent.Header), "Stainless"), false)
	})
}

func TestProviderChange(t *testing.T) {
	for _, from := range modelNames() {
		for _, to := range slices.DeleteFunc(modelNames(), func(name string) bool { return name == from }) {
			t.Run(from+" to "+to, func(t *testing.T) {
				odd := "functions.read:0/" + strings.Repeat("x", 400)
				server := scripted.Start(t, scripted.Step{Thinking: "Hmm.", Calls: []scripted.Call{{ID: odd + "1", Name: "read"}, {ID: odd + "2", Name: "bash"}}})
				r, req := open(t, server.ModelsJSON()), ask("go")
				reply := must(clientOf(r, "scripted/"+from).Stream(t.Context(), req, nil))
				calls := reply.ToolCalls()
				req.Messages = append(req.Messages, reply, llm.ToolResult(calls[1], false, llm.Text("two")), llm.ToolResult(calls[0], false, llm.Text("one")))
				must(clientOf(r, "scripted/"+to).Stream(t.Context(), req, nil))
				sent := server.Last()
				equal(t, "results", sent.Results(), []string{"one", "two"})
				equal(t, "first pair", sent.Messages[2].CallID, sent.Messages[1].Calls[0].ID)
				equal(t, "thinking as text", sent.Messages[1].Text, "Hmm.")
			})
		}
	}
}

func TestCutStream(t *testing.T) {
	onEachAPI(t, func(t *testing.T, server *scripted.Server, client llm.Client) {
		for _, step := range []scripted.Step{{Calls: scripted.Bash("rm -r build/old").Calls, Cut: true}, {Text: "half", Cut: true}, {Raw: "eve"}, {Raw: `data: {"ty`}} {
			server.Add(step)
			reply, failure := failureOf(t, client, ask("go"))
			equal(t, "retryable", failure.Retryable, true)
			equal(t, "text so far", reply.Text(), step.Text)
		}
		equal(t, "requests, as the SDK must not retry", len(server.Requests()), 4)
	})
}

func TestOutputLimitInsideArguments(t *testing.T) {
	onEachAPI(t, func(t *testing.T, server *scripted.Server, client llm.Client) {
		server.Add(scripted.Step{Tool: "write", Args: []byte(`{"path":"a","content":"hal`), Length: true})
		reply := must(client.Stream(t.Context(), ask("go"), nil))
		equal(t, "stop", reply.StopReason, llm.StopLength)
		equal(t, "bad arguments", reply.Content[0].BadArguments, `{"path":"a","content":"hal`)
		equal(t, "arguments", string(reply.Content[0].Arguments), "{}")
	})
}

func TestHugeEvent(t *testing.T) {
	onEachAPI(t, func(t *testing.T, server *scripted.Server, client llm.Client) {
		text := strings.Repeat("long line ", 5<<20/10)
		server.Add(scripted.Text(text))
		equal(t, "text", must(client.Stream(t.Context(), ask("go"), nil)).Text(), text)
	})
}

func TestRefusals(t *testing.T) {
	onEachAPI(t, func(t *testing.T, server *scripted.Server, client llm.Client) {
		for _, c := range []struct {
			step scripted.Step
			want llm.Error
		}{
			{scripted.Step{Status: 429, RetryAfter: "5", Message: "slow down"}, llm.Error{Message: "slow down", Retryable: true, RetryAfter: 5 * time.Second}},
			{scripted.Step{Status: 529, Message: "Overloaded"}, llm.Error{Message: "Overloaded", Retryable: true}},
			{scripted.Step{Status: 401, Message: "bad key " + scripted.Key}, llm.Error{Message: "bad key [redacted]"}},
			{scripted.Step{Status: 400, Message: "prompt is too long"}, llm.Error{Message: "prompt is too long", Overflow: true}},
			{scripted.Step{Raw: `data: {"error":{"type":"overloaded_error","message":"Busy"}}` + "\n\n"}, llm.Error{Message: "Busy", Retryable: true}},
			{scripted.Step{Raw: `{"error":{"message":"no such model"}}`}, llm.Error{Message: "no such model"}},
			{scripted.Step{Raw: "<html>"}, llm.Error{Message: "the server did not answer with an event stream (check baseUrl and api): <html>"}},
		} {
			server.Add(c.step)
			_, failure := failureOf(t, client, ask("go"))
			c.want.Status = c.step.Status
			equal(t, "failure", *failure, c.want)
		}
		server.Close()
		_, failure := failureOf(t, client, ask("go"))
		equal(t, "a refused connection is retryable", failure.Retryable, true)
	})
}

func TestStall(t *testing.T) {
	for _, name := range modelNames() {
		server := scripted.Start(t, scripted.Step{Text: "so far", Stall: true})
		r := must(Open(Config{Home: homeWith(t, "models.json", server.ModelsJSON()), IdleTimeout: 50 * time.Millisecond}))
		_, failure := failureOf(t, clientOf(r, "scripted/"+name), ask("go"))
		equal(t, name, *failure, llm.Error{Message: "scripted sent nothing for 50ms", Retryable: true})
	}
}

func TestCancel(t *testing.T) {
	onEachAPI(t, func(t *testing.T, server *scripted.Server, client llm.Client) {
		server.Add(scripted.Step{Text: "so far", Stall: true})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		reply, err := client.Stream(ctx, ask("go"), func(e llm.Event) {
			if e.Type == llm.EventTextDelta {
				cancel()
			}
		})
		equal(t, "error", err, context.Canceled)
		equal(t, "reply", reply.Text()+" "+string(reply.StopReason), "so far aborted")
	})
}

func TestRedirectKeepsTheKeyHome(t *testing.T) {
	other := scripted.Start(t)
	var status atomic.Int64
	first := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.URL+r.URL.Path, int(status.Load()))
	}))
	defer first.Close()
	r := open(t, strings.ReplaceAll(other.ModelsJSON(), other.URL, first.URL))
	for _, name := range modelNames() {
		for _, code := range []int64{302, 307, 308} {
			status.Store(code)
			_, failure := failureOf(t, clientOf(r, "scripted/"+name), ask("go"))
			wantError(t, failure, "redirects to "+other.URL)
		}
	}
	equal(t, "requests at the other server", len(other.Requests()), 0)
}

func TestKeyOfSeveralLinesIsNamedAndNotSent(t *testing.T) {
	server := scripted.Start(t)
	for value, want := range map[string]string{
		`canary\nnotes`:            "the key for scripted: it holds a line break",
		`!echo canary; echo notes`: "the key for scripted: it holds a line break",
		`key","headers":{"x-team":"canary\r\nb"},"name":"scripted`: "the header x-team for scripted in models.json: it holds a line break",
	} {
		r := open(t, strings.ReplaceAll(server.ModelsJSON(), scripted.Key, value))
		_, failure := failureOf(t, clientOf(r, "scripted/messages"), ask("go"))
		wantError(t, failure, want)
		equal(t, "the secret is shown", strings.Contains(failure.Error(), "canary"), false)
		equal(t, "retryable", failure.Retryable, false)
	}
	equal(t, "requests", len(server.Requests()), 0)
}

func TestEnvironmentKeysStayWithTheirProviders(t *testing.T) {
	for _, name := range []string{"OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"} {
		t.Setenv(name, "canary")
	}
	t.Setenv("OPENAI_CUSTOM_HEADERS", "X-More: canary")
	t.Setenv("ANTHROPIC_CUSTOM_HEADERS", "X-More: canary")
	server := scripted.Start(t)
	r := open(t, strings.ReplaceAll(server.ModelsJSON(), scripted.Key, ""))
	for _, name := range modelNames() {
		must(clientOf(r, "scripted/"+name).Stream(t.Context(), ask("go"), nil))
		if header := server.Last().Header; strings.Contains(fmt.Sprint(header), "canary") || header["Authorization"] != nil || header["X-Api-Key"] != nil {
			t.Errorf("%s: a keyless server was sent %v", name, header)
		}
	}
}
