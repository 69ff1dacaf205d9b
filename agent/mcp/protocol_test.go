package mcp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"pier/agent/auth"
)

func (x exchange) events(text string) {
	x.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(x, text)
	_ = http.NewResponseController(x.ResponseWriter).Flush()
}

func (x exchange) json(text string) {
	x.Header().Set("Content-Type", "application/json")
	fmt.Fprint(x, strings.ReplaceAll(text, "ORIGIN", "http://"+x.request.Host))
}

func (x exchange) get(path string) string {
	body, _ := io.ReadAll(x.request.Body)
	return gjson.GetBytes(body, path).Raw
}

func TestSessionOutlivesItsStreamOfNotifications(t *testing.T) {
	var gets, handshakes atomic.Int32
	pong := make(chan struct{})
	set := serve(t, "/", func(x exchange) bool {
		switch {
		case x.method == "initialize":
			handshakes.Add(1)
		case x.id == `"ping"`:
			close(pong)
		case x.method == "tools/call":
			select {
			case <-pong:
			case <-x.request.Context().Done():
			}
		case x.method == http.MethodGet:
			switch n := gets.Add(1); {
			case n == 1:
				x.events("id: 7\nretry: 1\ndata:\n\nid: 8\ndata: {\"cut")
			case n == 2:
				x.WriteHeader(http.StatusBadGateway)
			case n == 3 && x.request.Header.Get("Last-Event-Id") == "7":
				x.events(`data: {"jsonrpc":"2.0","id":"ping","method":"ping"}` + "\r\n\r\n")
			default:
				return false
			}
			return true
		}
		return false
	})
	wantOutcome(t, set, "ran")
	if wantOutcome(t, set, "ran"); handshakes.Load() != 1 {
		t.Errorf("%d handshakes", handshakes.Load())
	}
}

func TestEndlessNotificationEndsTheSession(t *testing.T) {
	for name, piece := range map[string]string{"many lines": "data: " + strings.Repeat("x", 1<<20) + "\n", "one line": strings.Repeat("x", 1<<20)} {
		t.Run(name, func(t *testing.T) {
			var gets, handshakes atomic.Int32
			called, dropped := make(chan struct{}), make(chan struct{})
			set := serve(t, "/", func(x exchange) bool {
				if x.method == "initialize" {
					handshakes.Add(1)
				}
				if x.method != http.MethodGet || gets.Add(1) > 1 {
					return false
				}
				defer close(dropped)
				x.events("")
				<-called
				x.events(strings.Repeat(piece, maxMessage>>20+1))
				<-x.request.Context().Done()
				return true
			})
			wantOutcome(t, set, "ran")
			close(called)
			<-dropped
			if wantOutcome(t, set, "ran"); handshakes.Load() != 2 {
				t.Errorf("%d handshakes", handshakes.Load())
			}
		})
	}
}

func TestAnswerIsTakenUpWhereItBrokeOff(t *testing.T) {
	var id atomic.Value
	wantOutcome(t, serve(t, "/", func(x exchange) bool {
		switch header := x.request.Header; {
		case x.method == "tools/call" && id.CompareAndSwap(nil, x.id):
			x.events("id: 1\nretry: 1\ndata:\n\n")
		case header.Get("Last-Event-Id")+header.Get("Mcp-Session-Id")+header.Get("Mcp-Protocol-Version") == "1one2025-03-26":
			x.events(fmt.Sprintf(`data: {"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"resumed"}]}}`+"\n\n", id.Load()))
		default:
			return false
		}
		return true
	}), "resumed")
}

func TestServerHearsOfACancelledCall(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ids := make(chan string, 2)
	set := serve(t, "/", func(x exchange) bool {
		switch x.method {
		case "tools/call":
			ids <- x.id
			cancel()
			<-x.request.Context().Done()
		case "notifications/cancelled":
			ids <- x.get("params.requestId")
		}
		return false
	})
	if _, err := set.Call(ctx, Tool{Server: "s", Own: "t"}, Call{Arguments: []byte("{}")}); err == nil {
		t.Fatal("the call was answered")
	}
	if called, cancelled := <-ids, <-ids; called != cancelled {
		t.Errorf("called %s and cancelled %s", called, cancelled)
	}
}

func TestRefusalHasItsDetailsAndToolsAreListedAgain(t *testing.T) {
	var lists atomic.Int32
	set := serve(t, "/", func(x exchange) bool {
		switch {
		case x.method == "tools/call":
			x.json(`{"jsonrpc":"2.0","id":` + x.id + `,"error":{"code":-32602,"message":"Invalid params","data":{"missing":"path"}}}`)
		case x.method != "tools/list" || lists.Add(1) == 1:
			return false
		case lists.Load() == 2: // it has been restarted
			x.WriteHeader(http.StatusNotFound)
		default:
			x.result(`{"tools":[]}`)
		}
		return true
	})
	wantOutcome(t, set, `Invalid params {"missing":"path"}`)
	wantOutcome(t, set, "no longer offers")
}

func TestListOfToolsExpires(t *testing.T) {
	var lists atomic.Int32
	set := serve(t, "/", func(x exchange) bool {
		if x.method != "tools/list" {
			return false
		}
		x.result(fmt.Sprintf(`{"ttlMs":1,"tools":[{"name":"t%d"}]}`, lists.Add(1)))
		return true
	})
	for range 100_000_000 {
		if set.Connect(t.Context(), func(Server) bool { return true }); lists.Load() > 1 {
			break
		}
	}
	if tools := set.Status()[0].Tools; tools[0].Own != "t2" {
		t.Errorf("got %+v", tools)
	}
}

func TestStructuredContentBesideALink(t *testing.T) {
	wantOutcome(t, serve(t, "/", func(x exchange) bool {
		if x.method == "tools/call" {
			x.result(`{"content":[{"type":"resource_link","uri":"a:b","name":"n"}],"structuredContent":{"rows":3}}`)
		}
		return x.method == "tools/call"
	}), `{"rows":3}`)
}

// guarded is a server whose metadata calls it resource, and whose authorisation server is at /as.
func guarded(t *testing.T, path, resource string, tokenRequests *atomic.Int32) *Set {
	return serve(t, path, func(x exchange) bool {
		switch x.request.URL.Path {
		case "/about":
			x.json(`{"resource":"` + resource + `","authorization_servers":["ORIGIN/as"]}`)
		case "/as/.well-known/openid-configuration":
			x.json(`{"issuer":"ORIGIN/as","authorization_endpoint":"ORIGIN/as/page","token_endpoint":"ORIGIN/as/token","code_challenge_methods_supported":["S256"]}`)
		case "/as/token":
			tokenRequests.Add(1)
			x.json(`{"access_token":"token"}`)
		case "/mcp", "/mcp/":
			x.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+x.request.Host+`/about"`)
			x.WriteHeader(http.StatusUnauthorized)
		default:
			x.WriteHeader(http.StatusNotFound)
		}
		return true
	})
}

// signIn returns the page that the browser is sent to.
func signIn(t *testing.T, set *Set) (page *url.URL, err error) {
	server, pasted := set.all()[0].server, make(chan string, 1)
	server.OAuth.ClientID = "mine"
	set.Configure([]Server{server})
	err = set.Login(t.Context(), "s", func(address string) {
		page, _ = url.Parse(address)
		pasted <- page.Query().Get("redirect_uri") + "?code=c&state=" + page.Query().Get("state")
	}, pasted)
	return page, err
}

func TestSignInFindsTheMetadata(t *testing.T) {
	for _, c := range []struct{ path, named, want string }{
		{"/mcp?project=p", "ORIGIN/mcp", "/as/page for ORIGIN/mcp"},
		{"/mcp?project=p", "ORIGIN/mcp?project=p", "/as/page for ORIGIN/mcp?project=p"},
		{"/mcp/", "ORIGIN/mcp", "/as/page for ORIGIN/mcp"},
		{"/mcp", "ORIGIN/", "/as/page for ORIGIN/"},
		// A token for another resource must not be asked for. What is left is the way of the first revisions.
		{"/mcp?key=k", "ORIGIN/mc", "/authorize for ORIGIN/mcp"},
		{"/mcp", "https://other.invalid/mcp", "/authorize for ORIGIN/mcp"},
	} {
		page, err := signIn(t, guarded(t, c.path, c.named, new(atomic.Int32)))
		if page == nil {
			t.Fatal(c, err)
		}
		got := page.Path + " for " + strings.Replace(page.Query().Get("resource"), "http://"+page.Host, "ORIGIN", 1)
		if got != c.want || (err == nil) != (page.Path == "/as/page") {
			t.Errorf("%v: got %q, %v", c, got, err)
		}
	}
}

func TestRegisteredClientStaysWithItsAuthorisationServer(t *testing.T) {
	var tokenRequests atomic.Int32
	set := guarded(t, "/mcp", "ORIGIN/mcp", &tokenRequests)
	login := auth.Credential{Type: auth.OAuth, ClientID: "mine", Env: map[string]string{"tokenUrl": "https://first.invalid/token"}}
	if err := set.logins().Set(t.Context(), set.loginKey(set.all()[0].server), login); err != nil {
		t.Fatal(err)
	}
	if _, err := signIn(t, set); err == nil || !strings.Contains(err.Error(), "was first.invalid") || tokenRequests.Load() != 0 {
		t.Errorf("%d requests for a token, and %v", tokenRequests.Load(), err)
	}
	if _, err := set.Logout(t.Context(), "s"); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if _, err := signIn(t, set); err != nil {
			t.Error(err)
		}
	}
}
