package telemetry

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"pier/internal/home"
	"pier/runner/audit"
)

// A collector reads requests with OTLP's own message types, and refuses a field that they lack.
type collector struct {
	Collector
	mu      sync.Mutex
	replies []reply // before it takes anything
	records []*logs.LogRecord
	spans   []*traces.Span
	took    chan struct{}
}

type reply struct {
	status int
	body   string
}

func startCollector(t *testing.T, replies ...reply) *collector {
	c := &collector{replies: replies, took: make(chan struct{}, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		if len(c.replies) > 0 {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.replies[0].status)
			_, _ = io.WriteString(w, c.replies[0].body)
			c.replies = c.replies[1:]
			return
		}
		// OTLP departs from protobuf's JSON in writing ids in hexadecimal.
		ids := regexp.MustCompile(`(Id":")([0-9a-f]+)`)
		body = ids.ReplaceAllFunc(body, func(field []byte) []byte {
			id, _ := hex.DecodeString(string(field[len(`Id":"`):]))
			return base64.StdEncoding.AppendEncode([]byte(`Id":"`), id)
		})
		var l logs.LogsData
		var s traces.TracesData
		if r.URL.Path == "/v1/logs" && protojson.Unmarshal(body, &l) == nil {
			c.records = append(c.records, l.ResourceLogs[0].ScopeLogs[0].LogRecords...)
		} else if err := protojson.Unmarshal(body, &s); err == nil && r.URL.Path == "/v1/traces" && r.Header.Get("Content-Type") == "application/json" {
			c.spans = append(c.spans, s.ResourceSpans[0].ScopeSpans[0].Spans...)
		} else {
			t.Errorf("%s: %v\n%.2000s", r.URL, err, body)
		}
		c.took <- struct{}{}
	}))
	t.Cleanup(server.Close)
	c.Endpoint = server.URL
	return c
}

func (c *collector) has(t *testing.T, records, spans int) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.records) != records || len(c.spans) != spans {
		t.Fatalf("the collector has %d records and %d spans, want %d and %d", len(c.records), len(c.spans), records, spans)
	}
}

// leftover returns a PIER_HOME with the stored sample, whose last line a kill has cut short.
func leftover(t *testing.T) home.Dir {
	dir := home.Dir(t.TempDir())
	if err := os.CopyFS(folder(dir), os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestStoredQueueIsSentAsOTLP(t *testing.T) {
	dir, c := leftover(t), startCollector(t)
	for range 2 {
		if err := Flush(t.Context(), dir, c.Collector); err != nil {
			t.Fatal(err)
		}
	}
	c.has(t, 2, 2) // its cursor is past the first model call
	tool, run := c.spans[0], c.spans[1]
	if tool.Name != "execute_tool bash" || len(tool.TraceId) != 16 || len(tool.SpanId) != 8 || string(tool.ParentSpanId) != string(run.SpanId) ||
		tool.EndTimeUnixNano-tool.StartTimeUnixNano != uint64(40*time.Millisecond) || tool.Status.Code != traces.Status_STATUS_CODE_ERROR {
		t.Errorf("%v\n%v", tool, run)
	}
	for _, record := range c.records {
		if string(record.SpanId) != string(tool.SpanId) || !strings.Contains(record.Body.GetStringValue(), `"command":"make"`) {
			t.Errorf("%v", record)
		}
	}
}

func TestNoAnswerLosesARecord(t *testing.T) {
	for _, c := range []struct {
		reply
		setAside bool
	}{
		{reply{503, ""}, false}, {reply{401, ""}, false}, {reply{500, ""}, false}, {reply{302, ""}, false}, {reply{200, "<html>Sign in"}, false},
		{reply{400, `{"message":"bad"}`}, true}, {reply{200, `{"partialSuccess":{"rejectedLogRecords":"1"}}`}, true},
	} {
		dir, server := leftover(t), startCollector(t, c.reply)
		if err := Flush(t.Context(), dir, server.Collector); err == nil {
			t.Errorf("%v: no error", c)
		}
		if err := Flush(t.Context(), dir, server.Collector); (err != nil) != c.setAside {
			t.Fatalf("%v: the second try: %v", c, err)
		}
		kept, _ := filepath.Glob(folder(dir) + "/*")
		if !c.setAside {
			server.has(t, 2, 2)
		} else if server.has(t, 0, 2); len(kept) != 1 || !strings.HasSuffix(kept[0], ".rejected") {
			t.Errorf("%v: kept %v", c, kept)
		}
	}
}

func TestRunRetriesAndSendsWhatOthersLeft(t *testing.T) {
	dir, c := leftover(t), startCollector(t, reply{status: 429})
	e, err := Start(dir, "live", "/project", func() Collector { return c.Collector })
	if err != nil {
		t.Fatal(err)
	}
	const calls = 300 // more than one batch
	for i := range calls {
		if err := e.Add(Entry{Record: audit.Record{Run: "live", Seq: uint64(i + 1), Time: time.Now(), Outcome: audit.Done, Command: strings.Repeat("x", 2000)}}); err != nil {
			t.Fatal(err)
		}
	}
	for fewer := 0; fewer < calls+2; {
		<-c.took
		c.mu.Lock()
		fewer = min(len(c.records), len(c.spans))
		c.mu.Unlock()
	}
	c.has(t, calls+2, calls+2)
	if err := e.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	for value, want := range map[string]time.Duration{"": 0, "soon": 0, "5": 5 * time.Second, "99999999": time.Hour, "Fri, 31 Dec 2100 23:59:59 GMT": time.Hour} {
		if got := retryAfter(value); got != want {
			t.Errorf("%q: got %v, want %v", value, got, want)
		}
	}
}

func TestAQueueWithAnEndlessLineIsKept(t *testing.T) {
	dir, c := leftover(t), startCollector(t)
	file := filepath.Join(folder(dir), "damaged"+queueSuffix)
	if err := errors.Join(os.WriteFile(file, nil, 0o600), os.Truncate(file, 1<<30)); err != nil {
		t.Fatal(err)
	}
	if err := Flush(t.Context(), dir, c.Collector); !errors.Is(err, errUnreadable) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(file); err != nil {
		t.Error(err)
	}
	c.has(t, 2, 2)
}
