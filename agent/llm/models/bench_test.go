package models

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"pier/agent/llm"
	"pier/internal/scripted"
)

// replay answers with fixed bytes and no network, so that a benchmark measures the client alone.
type replay []byte

func (r replay) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(r))}, nil
}

type recorder struct{ answer *replay }

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	*r.answer = must(io.ReadAll(res.Body))
	return r.answer.RoundTrip(req)
}

func onEachReplay(b *testing.B, step scripted.Step, run func(b *testing.B, client func() llm.Client)) {
	for _, name := range modelNames() {
		b.Run(name, func(b *testing.B) {
			var answer replay
			r := open(b, scripted.Start(b, step).ModelsJSON())
			client := func() llm.Client { return clientOf(r, "scripted/"+name) }
			r.http.Transport = recorder{&answer}
			must(client().Stream(b.Context(), ask("go"), nil))
			r.http.Transport = answer
			b.ReportAllocs()
			run(b, client)
		})
	}
}

func longSession(turns, resultSize int) llm.Request {
	req := ask("go")
	for i := range turns {
		call := llm.Block{Type: llm.BlockToolCall, ID: fmt.Sprint("call_", i), Name: "bash", Arguments: []byte(`{"command":"make"}`)}
		req.Messages = append(req.Messages, &llm.Message{Role: llm.RoleAssistant, Content: []llm.Block{call}},
			llm.ToolResult(call, false, llm.Text(strings.Repeat("\tif err := do(\"work\"); err != nil { // \n", resultSize/40))))
	}
	return req
}

func BenchmarkTurn300(b *testing.B) {
	onEachReplay(b, scripted.Bash("make"), func(b *testing.B, newClient func() llm.Client) {
		client, req := newClient(), longSession(300, 4400)
		for b.Loop() {
			must(client.Stream(b.Context(), req, nil))
		}
	})
}

func BenchmarkResume2MB(b *testing.B) {
	var lines []string
	for _, m := range longSession(120, 16000).Messages {
		lines = append(lines, string(m.AppendJSON(nil)))
	}
	onEachReplay(b, scripted.Text("done"), func(b *testing.B, newClient func() llm.Client) {
		for b.Loop() {
			var req llm.Request
			for _, line := range lines {
				req.Messages = append(req.Messages, must(llm.ParseMessage(line)))
			}
			must(newClient().Stream(b.Context(), req, nil))
		}
	})
}

func Benchmark20kDeltas(b *testing.B) {
	onEachReplay(b, scripted.Step{Text: strings.Repeat("word ", 20_000), Chunk: 5}, func(b *testing.B, newClient func() llm.Client) {
		for b.Loop() {
			must(newClient().Stream(b.Context(), ask("go"), func(llm.Event) {}))
		}
	})
}

// BenchmarkShortTurn is all that a client does for one call in a young session, but for the network.
func BenchmarkShortTurn(b *testing.B) {
	onEachReplay(b, scripted.Bash("make"), func(b *testing.B, newClient func() llm.Client) {
		client, req := newClient(), longSession(20, 200)
		req.SessionID = "0193a5f1-7c2e-7d3b-9a41-5e6f7a8b9c0d"
		for _, name := range []string{"read", "write", "edit", "bash"} {
			req.Tools = append(req.Tools, llm.Tool{
				Name: name, Description: strings.Repeat("It does its job. ", 12),
				Parameters: []byte(`{"type":"object","properties":{"path":{"type":"string","description":"` + strings.Repeat("A path. ", 25) + `"}}}`),
			})
		}
		for b.Loop() {
			must(client.Stream(b.Context(), req, func(llm.Event) {}))
		}
	})
}

func BenchmarkModelsFile(b *testing.B) {
	for _, count := range []int{400, 4000} {
		var entries []string
		for i := range count {
			entries = append(entries, fmt.Sprintf(`{"id":"vendor/model-%d","name":"Model","contextWindow":200000,"maxTokens":8192,"cost":{"input":3,"output":15}}`, i))
		}
		dir := homeWith(b, "models.json", `{"providers":{"p":{"baseUrl":"http://model.invalid","api":"openai-completions","models":[`+strings.Join(entries, ",")+`]}}}`)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				r := must(Open(Config{Home: dir}))
				must(r.Client(must(r.Default())))
				must(r.Scope([]string{"p/*"}))
			}
		})
	}
}
