package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"pier/internal/scripted"
)

// A turn is a reply of the model's, and what must come of it.
type turn struct {
	scripted.Step
	want  string        // in the call's result
	first func()        // runs before the reply, outside every measured time
	pace  time.Duration // between the reply's events
}

// A model answers with bytes that it made beforehand, and looks at no request until the run is over.
// The tests' server parses each request, which would give an agent idle time that a turn's figure does not show.
type model struct {
	*httptest.Server

	mu       sync.Mutex
	numbered int // replies so far, in all runs
	turns    []turn
	replies  [][]string
	last     bytes.Buffer
	timeline
}

type timeline struct {
	arrived, answered []time.Time
	firstBytes        int
}

func newModel() *model {
	m := &model{}
	m.Server = httptest.NewServer(m)
	return m
}

// load starts a new run.
func (m *model) load(turns []turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turns, m.replies, m.timeline = turns, nil, timeline{}
	for _, turn := range turns {
		m.numbered++
		events := scripted.Events(turn.Step, m.numbered)
		if turn.pace == 0 {
			events = []string{strings.Join(events, "")}
		}
		m.replies = append(m.replies, events)
	}
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// In a terminal, Codex also asks for a title, beside the conversation.
	if r.Method != http.MethodPost || r.URL.Path != "/v1/responses" || strings.Contains(r.Header.Get("X-Codex-Turn-Metadata"), `"thread_title"`) {
		http.Error(w, "that is not in the script", http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	n := len(m.arrived)
	if n == len(m.turns) {
		http.Error(w, "the script has ended", http.StatusBadRequest)
		return
	}
	m.last.Reset()
	if _, err := m.last.ReadFrom(r.Body); err != nil {
		return
	}
	m.arrived = append(m.arrived, time.Now())
	if n == 0 {
		m.firstBytes = m.last.Len()
	}
	turn := m.turns[n]
	if turn.first != nil {
		turn.first()
	}
	w.Header().Set("Content-Type", "text/event-stream")
	if turn.pace == 0 {
		w.Header().Set("Content-Length", fmt.Sprint(len(m.replies[n][0])))
	}
	m.answered = append(m.answered, time.Now())
	for _, events := range m.replies[n] {
		_, _ = io.WriteString(w, events) // an agent that hangs up fails the run
		_ = http.NewResponseController(w).Flush()
		time.Sleep(turn.pace)
	}
}

// finish returns the run's times, its last request and the results of all calls there, once it has seen that the work was done.
func (m *model) finish() (_ timeline, request string, results []string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	request = m.last.String()
	for _, output := range gjson.Get(request, `input.#(type=="function_call_output")#.output`).Array() {
		results = append(results, output.String())
	}
	calls := m.turns[:len(m.turns)-1]
	if len(m.arrived) < len(m.turns) || len(results) < len(calls) {
		return m.timeline, "", nil, fmt.Errorf("of %d turns there were %d, with %d results", len(m.turns), len(m.arrived), len(results))
	}
	for i, result := range results[len(results)-len(calls):] {
		if !strings.Contains(result, calls[i].want) {
			return m.timeline, "", nil, fmt.Errorf("the result of call %d lacks %q: %s", i+1, calls[i].want, tail(result))
		}
	}
	return m.timeline, request, results, nil
}
