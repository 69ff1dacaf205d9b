package mcp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"pier/agent/auth"
	"pier/agent/resource"
	"pier/internal/home"
	"pier/runner"
)

// An exchange is one request to a test's server.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	method  string // of JSON-RPC, or else of HTTP
	id      string
}

func (x exchange) result(result string) {
	x.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(x, `{"jsonrpc":"2.0","id":%s,"result":%s}`, x.id, result)
}

// serve returns a set of one server, called s, with a tool called t. What handle leaves gets an ordinary answer.
func serve(t *testing.T, path string, handle func(exchange) (handled bool)) *Set {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		x := exchange{w, r, r.Method, gjson.GetBytes(body, "id").Raw}
		if method := gjson.GetBytes(body, "method"); method.Exists() {
			x.method = method.Str
		}
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		switch {
		case handle(x):
		case x.method == "initialize":
			w.Header().Set("Mcp-Session-Id", "one")
			x.result(`{"protocolVersion":"2025-03-26","capabilities":{"tools":{},"resources":{}},"serverInfo":{"name":"s"}}`)
		case x.method == "tools/list":
			x.result(`{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}`)
		case x.method == "tools/call":
			x.result(`{"content":[{"type":"text","text":"ran"}]}`)
		case r.Method == http.MethodGet:
			w.WriteHeader(http.StatusMethodNotAllowed)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	dir := home.Dir(t.TempDir())
	rules := fmt.Sprintf("network: {host_ports: [%d]}", server.Listener.Addr().(*net.TCPAddr).Port)
	if err := os.WriteFile(dir.Path("policy.yaml"), []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	remote, err := runner.Config{Home: dir, Cwd: t.TempDir()}.Remote()
	if err != nil {
		t.Fatal(err)
	}
	set := NewSet(Options{Home: dir, Sandbox: func() (*runner.Runner, error) { return nil, io.EOF }}, remote)
	t.Cleanup(set.Close)
	set.Configure([]Server{{Name: "s", Scope: resource.ScopeUser, Entry: Entry{URL: server.URL + path}}})
	return set
}

// outcome calls a tool, and returns its text and error together.
func outcome(t *testing.T, set *Set, tool Tool) string {
	result, err := set.Call(t.Context(), tool, Call{Arguments: json.RawMessage("{}")})
	if err != nil {
		return err.Error()
	}
	return result.Content[0].Text + result.Notes.String()
}

func wantOutcome(t *testing.T, set *Set, want string) {
	t.Helper()
	if got := outcome(t, set, Tool{Server: "s", Own: "t", Name: "mcp__s__t"}); !strings.Contains(got, want) {
		t.Errorf("got %.300q, want %q", got, want)
	}
}

func TestForgottenSessionIsMadeAgain(t *testing.T) {
	for status, message := range map[int]string{404: "Session not found", 400: "Bad Request: No valid session ID provided"} {
		var calls, handshakes atomic.Int32
		set := serve(t, "/", func(x exchange) bool {
			if x.method == "initialize" {
				handshakes.Add(1)
			}
			if x.method != "tools/call" || calls.Add(1) > 1 {
				return false
			}
			x.WriteHeader(status)
			fmt.Fprintf(x, `{"jsonrpc":"2.0","id":"server-error","error":{"code":-32600,"message":%q}}`, message)
			return true
		})
		if wantOutcome(t, set, "ran"); handshakes.Load() != 2 {
			t.Errorf("%d: %d handshakes", status, handshakes.Load())
		}
	}
}

func TestCallIsNotRepeatedWhenItsSessionEndsUnderIt(t *testing.T) {
	var calls atomic.Int32
	set := serve(t, "/", func(x exchange) bool {
		switch {
		case x.method == "tools/call" && calls.Add(1) == 1:
			x.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(x, "id: 1\nretry: 1\ndata:\n\n")
		case x.request.Header.Get("Last-Event-Id") != "":
			x.WriteHeader(http.StatusNotFound)
		default:
			return false
		}
		return true
	})
	if wantOutcome(t, set, "session not found"); calls.Load() != 1 {
		t.Errorf("the call ran %d times", calls.Load())
	}
	wantOutcome(t, set, "ran")
}

func TestStreamOfNotificationsIsOptional(t *testing.T) {
	for name, get := range map[string]func(exchange){
		"held back": func(x exchange) { <-x.request.Context().Done() },
		"dropped":   func(exchange) { panic(http.ErrAbortHandler) },
		"failing": func(x exchange) {
			x.Header().Set("Content-Type", "text/event-stream")
			x.WriteHeader(http.StatusBadGateway)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantOutcome(t, serve(t, "/", func(x exchange) bool {
				if x.method == http.MethodGet {
					get(x)
				}
				return x.method == http.MethodGet
			}), "ran")
		})
	}
}

func TestServerThatFloodsOrLies(t *testing.T) {
	endless := func(kind, piece string) func(exchange) {
		return func(x exchange) {
			x.Header().Set("Content-Type", kind)
			many := strings.Repeat(piece, 1+32<<10/len(piece))
			for err := error(nil); err == nil; {
				_, err = io.WriteString(x, many)
			}
		}
	}
	result := func(text string) func(exchange) { return func(x exchange) { x.result(text) } }
	const log = `data: {"jsonrpc":"2.0","method":"notifications/message","params":{"data":"%s"}}` + "\n\n"
	for _, c := range []struct {
		name, method string
		answer       func(exchange)
		want         string
	}{
		{"pages", "tools/list", result(`{"tools":[],"nextCursor":"again"}`), "200 pages"},
		{"tools", "tools/list", result(`{"tools":[` + strings.Repeat(`{"name":"t"},`, maxTools) + `{"name":"u"}]}`), "more than 2000 tools"},
		{"small values", "tools/call", result(`{"content":[` + strings.Repeat(`{},`, 4<<20) + `{}]}`), "far more than it was asked for"},
		{"body", "tools/call", endless("application/json", " "), "more than 16 MiB"},
		{"events", "tools/call", endless("text/event-stream", fmt.Sprintf(log, strings.Repeat("x", 1<<20))), "far more than it was asked for"},
		{"nesting", "tools/call", result(strings.Repeat("[", 1<<20)), "nesting depth"},
		{"version", "initialize", result(`{"protocolVersion":"1999-01-01"}`), "1999-01-01"},
		{"no answer", "tools/call", func(x exchange) { x.Header().Set("Content-Type", "text/event-stream") }, "without response"},
		{"busy", "initialize", func(x exchange) { x.Header().Set("Retry-After", "600"); x.WriteHeader(http.StatusTooManyRequests) }, "a wait of 600 seconds"},
		{"large number", "tools/call", result(`{"structuredContent":{"id":12345678901234567891}}`), `{"id":12345678901234567891}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantOutcome(t, serve(t, "/", func(x exchange) bool {
				if x.method == c.method {
					c.answer(x)
				}
				return x.method == c.method
			}), c.want)
		})
	}
}

func TestEndlessListOfResourcesSaysThatItIsCut(t *testing.T) {
	set := serve(t, "/", func(x exchange) bool {
		if x.method == "resources/list" {
			x.result(`{"resources":[{"uri":"a:b","name":"n"}],"nextCursor":"again"}`)
		}
		return x.method == "resources/list"
	})
	if got := outcome(t, set, Tool{Name: ListResources}); !strings.Contains(got, "a:b") || !strings.Contains(got, "more than 200 pages") {
		t.Errorf("got %q", got)
	}
}

func TestErrorLeavesOutAKeyInThePath(t *testing.T) {
	set := serve(t, "/s/9f86d081884c7d659a2feaa0c55ad015/mcp", func(exchange) bool { panic(http.ErrAbortHandler) })
	if got := outcome(t, set, Tool{Server: "s"}); strings.Contains(got, "9f86") || !strings.Contains(got, "127.0.0.1") {
		t.Errorf("got %q", got)
	}
}

func TestRenewalNamesTheResource(t *testing.T) {
	set := serve(t, "/mcp", func(x exchange) bool {
		if r := x.request; r.URL.Path == "/mcp/token" {
			x.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(x, `{"access_token":"%s/%s/%s"}`, r.FormValue("grant_type"), r.FormValue("refresh_token"), r.FormValue("resource"))
		}
		return true
	})
	server := set.all()[0].server
	login := auth.Credential{Type: auth.OAuth, Refresh: "old", Env: map[string]string{"tokenUrl": server.URL + "/token", "resource": "docs"}}
	if err := set.logins().Set(t.Context(), set.loginKey(server), login); err != nil {
		t.Fatal(err)
	}
	token, err := set.accessToken(t.Context(), server, "")
	if login, _ = set.savedLogin(server); token != "refresh_token/old/docs" || login.Refresh != "old" || login.Env["resource"] != "docs" {
		t.Errorf("got %q, %v, and saved %+v", token, err, login)
	}
}

func TestOnlyMessagesReachTheSDK(t *testing.T) {
	const message, batch = `{"id":1,"jsonrpc":"2.0"}` + "\n", `[{"jsonrpc":"2.0"}]` + "\n"
	const other = "Starting \"up\n" + `{"level":30,"received":{"jsonrpc":"2.0"}}` + "\n"
	var log tail
	got, err := io.ReadAll(&messages{lines: bufio.NewScanner(strings.NewReader(other + message + batch)), other: &log, end: func(error) {}})
	if string(got) != message+batch || log.String()+"\n" != other || err != nil {
		t.Errorf("got %q and the log %q, %v", got, log.String(), err)
	}
}
