package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"pier/policy"
)

const idleTimeout = 90 * time.Second

// A site is where a tunnel's requests go. With the zero value the client is talking to a proxy, and each names its own.
type site struct {
	to      target
	scheme  string
	dialled net.Conn  // a connection to it that nothing has been sent on, or nil
	since   time.Time // when that was made
}

// An exchange is the HTTP on one connection from the sandbox.
type exchange struct {
	*client
	ctx      context.Context
	site     site
	upstream upstream
}

func (x *exchange) serve(w http.ResponseWriter, r *http.Request) {
	at, err := x.siteOf(r)
	switch {
	case err != nil:
	case len(methodsOf(r)) > 1+len(methodOverrides()):
		err = x.refuse(at.to, "", policy.Decision{Reason: "the request repeats a header that overrides its method"})
	case r.Method == http.MethodConnect:
		err = x.connect(w, at.to)
	default:
		err = x.forward(w, r, at)
	}
	if err != nil {
		replyError(w, r, err)
	}
}

var errNotForProxy = errors.New("this is pier's proxy: it takes CONNECT, or a request for a whole http or https URL")

func (x *exchange) siteOf(r *http.Request) (at site, err error) {
	named := url.URL{Host: r.Host}
	if x.site.scheme != "" {
		if r.Method == http.MethodConnect || r.URL.Opaque != "" {
			return at, x.refuse(x.site.to, "", policy.Decision{Reason: "a request inside a tunnel cannot lead on to another host"})
		}
		if r.Host != "" {
			err = x.checkName(x.site.to, named.Hostname(), "Host header")
		}
		return x.site, err
	}
	usual := map[string]string{"http": "80", "https": "443"}[r.URL.Scheme]
	port, err := strconv.ParseUint(cmp.Or(named.Port(), usual), 10, 16)
	if err != nil || r.URL.Host == "" || usual == "" && r.Method != http.MethodConnect {
		return at, errNotForProxy
	}
	at.scheme = r.URL.Scheme
	at.to, err = x.target(named.Hostname(), int(port))
	return at, err
}

func (x *exchange) connect(w http.ResponseWriter, to target) error {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	ahead, _ := buffered.Peek(buffered.Reader.Buffered())
	x.tunnel(x.ctx, &replayConn{conn, ahead}, to, func(err error) {
		if err != nil {
			writeError(conn, err)
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n") // a failure shows in the next read
	})
	return nil
}

// forward decides on one request, and passes it and its reply on.
func (x *exchange) forward(w http.ResponseWriter, r *http.Request, at site) error {
	network, to, path := x.config.Policy().Network, at.to, cmp.Or(r.URL.EscapedPath(), "/")
	connection := network.Decide(to.host, to.port)
	ctx, release := x.leases.take(r.Context(), noStricter(to, connection))
	defer release()
	for _, method := range methodsOf(r) {
		a := attempt{to: to, decision: connection.Decision}
		if connection.Limited {
			a.action, a.decision = clip(method+" "+path), network.DecideRequest(to.host, to.port, method, path)
		}
		if err := x.admit(ctx, a); errors.Is(err, ErrRulesChanged) {
			return x.forward(w, r, at)
		} else if err != nil {
			return err
		}
	}
	if err := x.bounds.requests.Acquire(ctx, 1); err != nil {
		return err
	}
	defer x.bounds.requests.Release(1)

	secrets := x.secretsFor(to)
	// After a switch of protocol no request can be checked. WebSocket carries none; HTTP/2 would.
	if upgrade := strings.ToLower(r.Header.Get("Upgrade")); upgrade != "websocket" &&
		(connection.Limited || len(secrets) > 0 || strings.Contains(upgrade, "h2") || strings.Contains(upgrade, "tls")) {
		r.Header.Del("Upgrade")
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 is so already
	w.Header()["Content-Type"] = nil                     // or the server would guess one
	proxy := httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Scheme, pr.Out.URL.Host, pr.Out.URL.User = at.scheme, to.String(), nil
			// These are the client's own to send, and ReverseProxy has taken them out.
			pr.Out.URL.RawQuery = r.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.Header[name]; ok {
					pr.Out.Header[name] = values
				}
			}
		},
		Transport: roundTripFunc(func(out *http.Request) (*http.Response, error) {
			if len(secrets) > 0 {
				return x.sendWithSecrets(out, to, secrets)
			}
			return x.send(out, to)
		}),
		ErrorHandler:  func(w http.ResponseWriter, r *http.Request, err error) { replyError(w, r, x.fail(ctx, to, err)) },
		FlushInterval: -1,
		BufferPool:    &x.buffers,
		ErrorLog:      log.New(io.Discard, "", 0),
	}
	proxy.ModifyResponse = func(reply *http.Response) error {
		if reply.ContentLength == 0 {
			proxy.FlushInterval = 0 // gRPC's errors are a header that itself ends the stream
		}
		return nil
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
	return nil
}

// methodsOf returns a request's method, and any that a header asks the server to take in its place.
func methodsOf(r *http.Request) []string {
	methods := []string{r.Method}
	for _, name := range methodOverrides() {
		methods = append(methods, r.Header[name]...)
	}
	return methods
}

func methodOverrides() []string {
	return []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type bufferPool struct{ pool sync.Pool }

type buffer [64 << 10]byte

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*buffer); ok {
		return b[:]
	}
	return new(buffer)[:]
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*buffer)(b)) }

func statusOf(err error) int {
	switch {
	case errors.As(err, new(Refusal)):
		return http.StatusForbidden
	case errors.Is(err, errNotForProxy):
		return http.StatusBadRequest
	}
	return http.StatusBadGateway
}

func replyError(w http.ResponseWriter, r *http.Request, err error) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		w.Header().Set("Connection", "close") // the rest of the body is of no use
	}
	http.Error(w, "pier: "+err.Error(), statusOf(err))
	if r.ProtoMajor == 2 {
		_ = http.NewResponseController(w).Flush() // while the sandbox leaves this unread, the request still counts as held
	}
}

// writeError is replyError for a connection that no server has.
func writeError(conn net.Conn, err error) {
	text, status := "pier: "+err.Error()+"\n", statusOf(err)
	fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), len(text), text)
}

// explainOverHTTP gives the reason for a refusal to a client that came without CONNECT, if it speaks HTTP.
func explainOverHTTP(conn *replayConn, err error) {
	_ = conn.SetReadDeadline(time.Now().Add(handshakeTimeout))
	if conn.sniff() == plainHTTP {
		writeError(conn, err)
	}
}
