// Package scripted is a model server for tests. It plays a fixed script over OpenAI Chat Completions, OpenAI Responses
// and Anthropic Messages, records what it is sent, and refuses what a real provider would refuse.
package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pier/internal/jsonc"
)

// The APIs, by their names in models.json.
const (
	Completions = "openai-completions"
	Responses   = "openai-responses"
	Messages    = "anthropic-messages"
)

// Key is the API key in ModelsJSON.
const Key = "scripted-key-4f1c9a7e"

// A Step answers one request. After the last step the server answers "done".
type Step struct {
	Thinking string `json:"thinking"`
	Text     string `json:"text"`
	Calls    []Call `json:"calls"`
	// Tool and Args are one more call.
	Tool string          `json:"tool"`
	Args json.RawMessage `json:"args"`

	Chunk  int  `json:"chunk"`  // characters in a delta; all of them if 0
	Length bool `json:"length"` // end at the output limit
	Input  int  `json:"input"`  // tokens to report: 100 and 10 if 0
	Output int  `json:"output"`
	Cached int  `json:"cached"` // tokens read from the cache, besides Input

	// Status refuses the request, with Message.
	Status     int    `json:"status"`
	Message    string `json:"message"`
	RetryAfter string `json:"retryAfter"`

	Cut   bool   `json:"cut"`   // end the stream half-way through the last call's arguments, or after the text
	Stall bool   `json:"stall"` // send what Cut does, and then nothing until the client leaves
	Raw   string `json:"raw"`   // the whole stream, in place of the above

	// Expect and Forbid are texts that must and must not be in what follows the last reply: tool results and user messages.
	Expect []string `json:"expect"`
	Forbid []string `json:"forbid"`

	// Func makes the step from the request. It may block.
	Func func(Request) Step `json:"-"`
}

// A Call is a tool call. ID is made up if it is empty.
type Call struct {
	ID   string          `json:"id"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args"`
}

// Tool makes a call whose arguments are name and value pairs.
func Tool(name string, pairs ...any) Call {
	args := object{}
	for i := 0; i < len(pairs); i += 2 {
		args[pairs[i].(string)] = pairs[i+1]
	}
	return Call{Name: name, Args: []byte(encode(args))}
}

// Calls makes a step of tool calls.
func Calls(calls ...Call) Step { return Step{Calls: calls} }

// Bash makes a step that runs a command.
func Bash(command string) Step { return Calls(Tool("bash", "command", command)) }

// Text makes a step that answers in words.
func Text(text string) Step { return Step{Text: text} }

// Load reads steps from a JSON list, which may have comments:
//
//	[{"tool": "bash", "args": {"command": "make test"}},
//	 {"expect": ["PASS"], "text": "It passes."}]
func Load(path string) ([]Step, error) {
	var data json.RawMessage
	if err := jsonc.ReadFile(path, &data); err != nil {
		return nil, err
	}
	// A misspelt "expect" would be a check that cannot fail.
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	decoder.DisallowUnknownFields()
	var steps []Step
	if err := decoder.Decode(&steps); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return steps, nil
}

// A Server plays a script on loopback.
type Server struct {
	URL    string
	server *httptest.Server

	mu       sync.Mutex
	steps    []Step
	requests []Request
	faults   []string
}

// New starts a server. The caller closes it and checks Err.
func New(steps ...Step) *Server {
	s := &Server{steps: steps}
	s.server = httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = s.server.URL
	return s
}

// Start starts a server that ends with the test, and fails the test if Err is then set.
func Start(t testing.TB, steps ...Step) *Server {
	s := New(steps...)
	t.Cleanup(func() {
		s.Close()
		if err := s.Err(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Close stops the server.
func (s *Server) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Add appends steps to those not yet played.
func (s *Server) Add(steps ...Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps = append(slices.Clip(s.steps), steps...)
}

// Remaining returns the number of steps not yet played.
func (s *Server) Remaining() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.steps)
}

// Requests returns every request so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Last returns the latest request, or the zero Request.
func (s *Server) Last() Request {
	if requests := s.Requests(); len(requests) > 0 {
		return requests[len(requests)-1]
	}
	return Request{}
}

// Err describes the requests that were malformed or missed a step's Expect or Forbid.
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.faults) == 0 {
		return nil
	}
	return fmt.Errorf("scripted model: %s", strings.Join(s.faults, "; "))
}

// ModelsJSON returns a models.json for this server. Its first model, scripted/m, speaks the given API (Responses if none is given).
// The models scripted/completions, scripted/responses and scripted/messages speak one each, and can think.
func (s *Server) ModelsJSON(api ...string) string {
	model := func(id, api string, reasoning bool) object {
		base := s.URL + "/v1"
		if api == Messages {
			base = s.URL
		}
		return object{
			"id": id, "api": api, "baseUrl": base, "reasoning": reasoning, "input": []string{"text", "image"},
			"contextWindow": 200_000, "maxTokens": 8192, "cost": object{"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75},
		}
	}
	return encode(object{"providers": object{"scripted": object{"baseUrl": s.URL + "/v1", "apiKey": Key, "models": []object{
		model("m", cmp.Or(cmp.Or(api...), Responses), false),
		model("completions", Completions, true), model("responses", Responses, true), model("messages", Messages, true),
	}}}})
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	request := Request{Path: r.URL.RequestURI(), Header: r.Header, Body: body, Time: time.Now()}
	err = request.parse(r.URL.Path)
	step, n := s.next(request, err == nil)
	for step.Func != nil {
		step = step.Func(request)
	}
	if err = cmp.Or(err, step.check(request)); err != nil {
		s.mu.Lock()
		s.faults = append(s.faults, fmt.Sprintf("request %d: %v", n, err))
		s.mu.Unlock()
		step = Step{Status: http.StatusBadRequest, Message: err.Error()}
	}
	if step.Status != 0 {
		if step.RetryAfter != "" {
			w.Header().Set("Retry-After", step.RetryAfter)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(step.Status)
		_, _ = io.WriteString(w, encode(object{"type": "error", "error": object{"type": "scripted", "message": cmp.Or(step.Message, "scripted failure")}}))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, cmp.Or(step.Raw, strings.Join(render(request, step, n), "")))
	if step.Stall {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

func (s *Server) next(request Request, valid bool) (step Step, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests, step = append(s.requests, request), Text("done")
	if valid && len(s.steps) > 0 {
		step, s.steps = s.steps[0], s.steps[1:]
	}
	return step, len(s.requests)
}

func (s Step) check(request Request) error {
	news := request.News()
	for _, text := range s.Expect {
		if !strings.Contains(news, text) {
			return fmt.Errorf("expected %q in %q", text, news)
		}
	}
	for _, text := range s.Forbid {
		if strings.Contains(news, text) {
			return fmt.Errorf("did not expect %q in %q", text, news)
		}
	}
	return nil
}

type object = map[string]any

func encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}
