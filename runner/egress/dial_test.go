package egress

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"pier/sandbox/wire"
)

// companyProxy wants a password, and leads every tunnel to the rig's web server.
func companyProxy(r *rig, got *witness) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		got.note(request.Method + " " + request.RequestURI + request.Header.Get("Max-Forwards"))
		switch {
		case request.Header.Get("Proxy-Authorization") != basic("me", "proxy-password"):
			w.WriteHeader(http.StatusProxyAuthRequired)
		case request.Method == http.MethodConnect:
			conn, _, _ := w.(http.Hijacker).Hijack()
			fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n\r\n")
			wire.Splice(context.Background(), conn, must(r.DialContext(context.Background(), "tcp", publicAddress+":443")))
		case request.URL.Path == "/error-page":
			fmt.Fprint(w, request.Header)
		}
	}
}

func TestUsersProxyIsChained(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		r := newRig(t, "network: {allow: ['*.a.test', {host: get.test, methods: [GET]}]}")
		t.Setenv("HTTPS_PROXY", scheme+"://me:proxy-password@proxy.corp:3128")
		t.Setenv("http_proxy", scheme+"://me:proxy-password@proxy.corp:3128")
		t.Setenv("NO_PROXY", "direct.a.test")
		var got witness
		r.web(hello)
		if scheme == "http" {
			r.httpAt("proxy.corp:3128", companyProxy(r, &got))
		} else {
			r.httpsAt("proxy.corp:3128", r.webCA, companyProxy(r, &got))
		}
		r.record("www.a.test")
		r.record("inward.a.test", publicAddress, "169.254.169.254")

		for _, url := range []string{"https://www.a.test", "https://get.test", "http://www.a.test/x", "https://direct.a.test"} {
			r.wantOK(get(r.plainClient(), url, "Max-Forwards", "0"))
		}
		for _, url := range []string{"https://inward.a.test", "http://inward.a.test", "https://refused.test"} {
			get(r.plainClient(), url)
			r.wantRefusal()
		}
		wantList(t, "the proxy's requests", got.take(), "CONNECT www.a.test:443", "CONNECT get.test:443", "GET http://www.a.test/x")
		if page := get(r.plainClient(), "http://www.a.test/error-page").body; !strings.Contains(page, "Basic ") || strings.Contains(page, basic("me", "proxy-password")) {
			t.Errorf("the proxy's page: %s", page)
		}
	}
}

func TestUsersProxyPasswordStaysOutOfErrors(t *testing.T) {
	r := newRig(t, allowWhole)
	t.Setenv("HTTPS_PROXY", "http://me:old-password@proxy.corp:3128")
	r.httpAt("proxy.corp:3128", companyProxy(r, new(witness)))
	get(r.plainClient(), "https://a.test")
	text := fmt.Sprint(r.nextCall())
	if wantWords(t, text, "proxy.corp:3128", "407"); strings.Contains(text, "old-password") {
		t.Errorf("the password is in %s", text)
	}
}

func TestUsersSOCKSProxy(t *testing.T) {
	r := newRig(t, allowWhole)
	t.Setenv("ALL_PROXY", "socks5h://proxy.corp:1080")
	r.web(hello)
	r.tcpAt("proxy.corp:1080", func(conn net.Conn) {
		for _, step := range [][2]string{{"\x05\x01\x00", "\x05\x00"}, {"\x05\x01\x00\x03\x06a.test\x01\xbb", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"}} {
			if got := must(io.ReadAll(io.LimitReader(conn, int64(len(step[0]))))); string(got) != step[0] {
				t.Errorf("the proxy got %q", got)
			}
			fmt.Fprint(conn, step[1])
		}
		wire.Splice(context.Background(), conn, must(r.DialContext(context.Background(), "tcp", publicAddress+":443")))
	})
	r.wantOK(get(r.plainClient(), "https://a.test"))
	_, _, dials := r.seen()
	wantList(t, "dials", dials, "proxy.corp:1080", publicAddress+":443")

	r.tcpAt(publicAddress+":443", func(conn net.Conn) { fmt.Fprintf(conn, "got %s", must(io.ReadAll(conn))) })
	conn := must(r.dial(t.Context(), target{"a.test", 443}))
	defer conn.Close()
	fmt.Fprint(conn, "all")
	check(wire.CloseWrite(conn))
	if reply, err := io.ReadAll(conn); string(reply) != "got all" {
		t.Errorf("after the end of the request: %q, %v", reply, err)
	}
}

func TestAnEarlyConnectionThatTheServerHasClosedIsMadeAgain(t *testing.T) {
	r := newRig(t, allowWhole)
	r.web(hello)
	for _, closed := range []bool{false, true} {
		near, far := net.Pipe()
		if closed {
			far.Close()
		}
		x := &exchange{client: &client{Proxy: r.Proxy}, site: site{dialled: near}}
		conn := must(x.dialSite(t.Context(), "tcp", "a.test:443"))
		if conn.Close(); (conn == near) == closed {
			t.Errorf("closed by the server: %v; used: %v", closed, conn == near)
		}
	}
}
