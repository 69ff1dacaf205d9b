package egress

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/websocket"

	"pier/sandbox/wire"
)

const (
	allowWhole   = "network: {allow: [a.test]}"
	allowLimited = "network: {allow: [{host: a.test, methods: [GET, POST], paths: ['/', '/ok/**']}]}"
	allowSecret  = "network: {allow: [a.test]}\nsecrets: {TOKEN: {from: '!echo " + realValue + "', hosts: [a.test]}}"
)

// everyRoute runs a test for each way through the proxy: TLS left alone, opened for rules, and opened for a secret.
func everyRoute(t *testing.T, test func(*testing.T, *rig)) {
	for name, rules := range map[string]string{"whole": allowWhole, "limited": allowLimited, "secret": allowSecret} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, rules)) })
	}
}

func TestAllowedRequestsArriveUnchanged(t *testing.T) {
	everyStyle(t, func(t *testing.T, s style) {
		everyRoute(t, func(t *testing.T, r *rig) {
			r.web(func(w http.ResponseWriter, r *http.Request) {
				w.Header()["Content-Type"] = nil
				fmt.Fprintln(w, r.Method, r.Host, r.RequestURI, r.Header["X-Forwarded-For"], r.Header["Proxy-Authorization"], string(must(io.ReadAll(r.Body))))
			})
			client := r.client(s)
			for _, scheme := range []string{"http", "https"} {
				got := send(client, http.MethodPost, scheme+"://a.test/ok/@x%2Fy?q=1;2&z", "data", "X-Forwarded-For", "me")
				r.wantOK(got)
				if want := "POST a.test /ok/@x%2Fy?q=1;2&z [me] [] data\n"; got.body != want || got.Header["Content-Type"] != nil {
					t.Errorf("got %q with %v, want %q", got.body, got.Header, want)
				}
				if scheme == "https" && (got.ProtoMajor == 2) != s.http2 {
					t.Errorf("spoke %s", got.Proto)
				}
			}
			report := r.nextCall()
			wantList(t, "reached", report.Reached, "a.test:80", "a.test:443")
			if _, _, dials := r.seen(); len(dials) != 2 || len(report.Refused)+len(report.Notices) > 0 {
				t.Errorf("dialled %v; report %+v", dials, report)
			}
		})
	})
}

func TestTLSIsOpenedOnlyForRulesAndSecrets(t *testing.T) {
	for rules, opened := range map[string]bool{allowWhole: false, allowLimited: true, allowSecret: true} {
		r := newRig(t, rules)
		r.web(hello)
		got := get(r.plainClient(), "https://a.test/")
		r.wantOK(got)
		if byPier := string(got.TLS.VerifiedChains[0][1].Raw) != string(r.webCA.certificate); byPier != opened {
			t.Errorf("with %s, opened = %v", rules, byPier)
		}
	}
}

func TestRefusedNameIsNeverLookedUp(t *testing.T) {
	everyStyle(t, func(t *testing.T, s style) {
		r := newRig(t, "network: {allow: ['*.test'], deny: [b.test]}")
		r.web(hello)
		for url, words := range map[string][]string{
			"http://b.test/":       {"b.test:80", `network.deny "b.test"`, "policy.yaml:1"},
			"https://B.Test./":     {"b.test:443", "network.deny"},
			"https://data.other/":  {"data.other:443", "nobody to ask", "retry will not help", "--allow data.other"},
			"https://a.test:8443/": {"--allow a.test:8443"},
			"http://localhost/":    {"loopback"},
			"http://2130706433/":   {"not a valid host name"},
		} {
			if got := get(r.client(s), url); got.status == http.StatusOK {
				t.Errorf("%s was reached", url)
			}
			r.wantRefusal(words...)
		}
		if _, lookups, dials := r.seen(); len(lookups)+len(dials) > 0 {
			t.Errorf("looked up %v, dialled %v", lookups, dials)
		}
	})
}

func TestRefusalIsExplainedInTheReply(t *testing.T) {
	everyStyle(t, func(t *testing.T, s style) {
		got := get(newRig(t, "").client(s), "http://a.test/")
		if wantWords(t, got.body, "--allow a.test"); got.status != http.StatusForbidden {
			t.Errorf("status %d", got.status)
		}
	})
}

func TestAnswersThatLeadInwardAreRefused(t *testing.T) {
	r := newRig(t, "network: {allow: ['*.wild.test', mirror.test, {host: '*.get.test', methods: [GET]}]}")
	for _, c := range []struct{ host, address string }{
		{"a.wild.test", "10.0.0.5"}, {"a.wild.test", "fd00::1"}, {"a.get.test", "192.168.1.1"}, {"a.wild.test", "::ffff:127.0.0.1"},
		{"mirror.test", "127.0.0.1"}, {"mirror.test", "::1"}, {"mirror.test", "169.254.169.254"}, {"mirror.test", "0.0.0.0"},
	} {
		r.record(c.host, c.address)
		for _, scheme := range []string{"http", "https"} {
			get(r.plainClient(), scheme+"://"+c.host)
			r.wantRefusal(c.host + " resolves to")
		}
	}
	if _, _, dials := r.seen(); len(dials) > 0 {
		t.Fatalf("dialled %v", dials)
	}

	r.record("mirror.test", "10.0.0.5")
	r.httpAt("10.0.0.5:80", hello)
	r.wantOK(get(r.plainClient(), "http://mirror.test"))
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	r := newRig(t, "network: {allow: ['*.test']}")
	r.web(hello)
	r.record("a.test", "127.0.0.1", "2001:db8::1", "10.0.0.1", publicAddress, "169.254.169.254")
	r.wantOK(get(r.plainClient(), "https://A.test."))
	_, lookups, dials := r.seen()
	wantList(t, "lookups", lookups, "a.test")
	wantList(t, "dials", dials, "[2001:db8::1]:443", publicAddress+":443")
}

func TestHostsSaysWhereToDial(t *testing.T) {
	r := newRig(t, "network: {allow: [a.test], hosts: {a.test: '127.0.0.1:8443', b.test: '127.0.0.1:8443'}}")
	r.httpsAt("127.0.0.1:8443", r.webCA, hello)
	r.wantOK(get(r.plainClient(), "https://a.test"))
	get(r.plainClient(), "https://b.test")
	r.wantRefusal("b.test")
	_, lookups, _ := r.seen()
	wantList(t, "lookups", lookups)
}

func TestFailureToConnectIsReported(t *testing.T) {
	everyRoute(t, func(t *testing.T, r *rig) {
		r.record("a.test")
		get(r.plainClient(), "https://a.test")
		report := r.nextCall()
		wantWords(t, strings.Join(report.Notices, ""), "a.test:443 is allowed", "no such host")
		wantList(t, "reached", report.Reached)
	})
}

// trickle sends each byte in a write of its own.
type trickle struct{ net.Conn }

func (c trickle) Write(p []byte) (int, error) {
	for i := range p {
		if _, err := c.Conn.Write(p[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(p), nil
}

func TestAnotherServerNameIsRefused(t *testing.T) {
	everyRoute(t, func(t *testing.T, r *rig) {
		r.web(hello)
		for name, passes := range map[string]bool{"b.test": false, "A.TEST": true} {
			conn := tls.Client(trickle{r.open(wire.DoorName, "a.test", 443)}, &tls.Config{ServerName: name, InsecureSkipVerify: true})
			if err := conn.Handshake(); (err == nil) != passes {
				t.Errorf("handshake for %s: %v", name, err)
			}
		}
		r.wantRefusal("TLS server name", "b.test")
	})
}

func TestAnotherHostHeaderIsRefused(t *testing.T) {
	r := newRig(t, "network: {allow: [a.test, 'a.test:8080', b.test, {host: get.test, methods: [GET]}]}")
	var strays atomic.Int32
	count := func(_ http.ResponseWriter, r *http.Request) {
		if r.Host == "b.test" || r.Header.Get("Upgrade") != "" {
			strays.Add(1)
		}
	}
	r.web(count)
	r.httpAt(publicAddress+":8080", count)
	for _, port := range []uint16{80, 8080} {
		conn := trickle{r.open(wire.DoorName, "a.test", port)}
		if status := raw(conn, "HEAD / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"); status != http.StatusOK {
			t.Fatalf("the first request got %d", status)
		}
		raw(conn, "HEAD / HTTP/1.1\r\nHost: b.test\r\n\r\n")
		r.wantRefusal("Host header", "b.test")
		raw(r.open(wire.DoorName, "a.test", port), "HEAD http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n")
		r.wantRefusal("Host header")
		raw(r.open(wire.DoorName, "a.test", port), "CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n")
		r.wantRefusal("inside a tunnel")
	}
	raw(r.open(wire.DoorName, "a.test", 80), " GET\t/\tHTTP/1.1\r\nHost: b.test\r\n\r\n")
	r.wantRefusal("only HTTP and TLS")
	for _, http2 := range []bool{false, true} {
		get(r.client(style{wire.DoorProxy, http2}), "https://get.test/", "Host", "b.test")
		r.wantRefusal("Host header")
	}
	if strays.Load() > 0 {
		t.Errorf("%d requests got through", strays.Load())
	}
}

func TestMethodAndPathRules(t *testing.T) {
	everyStyle(t, func(t *testing.T, s style) {
		r := newRig(t, "network: {allow: [{host: a.test, methods: [GET], paths: ['/ok/**']}]}")
		var arrived atomic.Int32
		r.web(func(http.ResponseWriter, *http.Request) { arrived.Add(1) })
		client := r.client(s)
		for _, base := range []string{"http://a.test", "https://a.test"} {
			r.wantOK(get(client, base+"/ok/x"))
			for _, c := range [][]string{
				{"PUT", "/ok/x"}, {"GET", "/other"}, {"GET", "/ok/../other"}, {"GET", "/ok/%2e%2e/other"}, {"GET", "/ok/x", "X-HTTP-Method-Override", "DELETE"},
			} {
				if got := send(client, c[0], base+c[1]+"?private", "body", c[2:]...); got.status != http.StatusForbidden || strings.Contains(got.body, "private") {
					t.Errorf("%v: got %d %s", c, got.status, got.body)
				}
				r.wantRefusal(c[1] + " on a.test")
			}
		}
		if arrived.Load() != 2 {
			t.Errorf("%d requests arrived", arrived.Load())
		}
	})
}

func TestOnlyHTTPGoesToALimitedHost(t *testing.T) {
	r := newRig(t, "network: {allow: [{host: 'a.test:9000', methods: [GET]}]}")
	raw(r.open(wire.DoorName, "a.test", 9000), "\x00binary")
	r.wantRefusal("only HTTP and TLS")
	_, _, dials := r.seen()
	wantList(t, "dials", dials)
}

func TestServersAreVerifiedWhereTLSIsOpened(t *testing.T) {
	r := newRig(t, allowSecret)
	r.httpsAt(publicAddress+":443", must(loadAuthority(r.home.Path("stranger.pem"))), func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") })
	wantWords(t, get(r.plainClient(), "https://a.test").body, "unknown authority")
}

func TestPlainTCP(t *testing.T) {
	r := newRig(t, "network: {allow: ['db.test:5432', 'db.test:25']}")
	echo := func(conn net.Conn) {
		n, _ := io.Copy(conn, conn)
		fmt.Fprintf(conn, " and %d bytes", n)
	}
	r.tcpAt(publicAddress+":5432", echo)
	r.tcpAt(publicAddress+":25", func(conn net.Conn) { fmt.Fprint(conn, "220"); echo(conn) })
	expect := func(conn net.Conn, want string) {
		t.Helper()
		got := make([]byte, len(want))
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	for _, first := range []string{"\x00\x00\x00\x08", "PING", "GET key\r\n", "GET key", "*1\r\n"} {
		direct, proxied, greeter := r.open(wire.DoorName, "db.test", 5432), r.open(wire.DoorProxy, "", 0), r.open(wire.DoorName, "db.test", 25)
		fmt.Fprint(proxied, "CONNECT db.test:5432 HTTP/1.1\r\nHost: db.test:5432\r\n\r\n"+first)
		expect(proxied, "HTTP/1.1 200 Connection established\r\n\r\n")
		fmt.Fprint(direct, first)
		expect(greeter, "220")
		fmt.Fprint(greeter, first)
		for _, conn := range []*wire.Stream{direct, proxied, greeter} {
			expect(conn, first)
			check(conn.CloseWrite())
			if rest := string(must(io.ReadAll(conn))); rest != fmt.Sprintf(" and %d bytes", len(first)) {
				t.Errorf("after a half close, got %q", rest)
			}
		}
	}
}

func TestStreamsInBothDirections(t *testing.T) {
	everyStyle(t, func(t *testing.T, s style) {
		everyRoute(t, func(t *testing.T, r *rig) {
			r.web(func(w http.ResponseWriter, r *http.Request) {
				check(http.NewResponseController(w).EnableFullDuplex())
				w.(http.Flusher).Flush()
				for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
					fmt.Fprintln(w, "data:", lines.Text())
				}
			})
			body, upload := io.Pipe()
			defer upload.Close()
			go fmt.Fprintln(upload, 0)
			reply := must(r.client(s).Post("https://a.test/", "text/plain", body)) //nolint:bodyclose // it is, below
			defer reply.Body.Close()
			lines := bufio.NewReader(reply.Body)
			for i := range 3 {
				if line, err := lines.ReadString('\n'); line != fmt.Sprintln("data:", i) {
					t.Fatalf("got %q, %v", line, err)
				}
				fmt.Fprintln(upload, i+1)
			}
			upload.Close()
		})
	})
}

func TestCleartextHTTP2(t *testing.T) {
	r := newRig(t, allowLimited)
	r.web(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) })
	client := r.client(style{door: wire.DoorName})
	client.Transport.(*http.Transport).Protocols = new(http.Protocols)
	client.Transport.(*http.Transport).Protocols.SetUnencryptedHTTP2(true)
	wantWords(t, get(client, "http://a.test/").body, "HTTP/2.0")
	get(client, "http://a.test/other")
	r.wantRefusal("GET /other")
}

func (r *rig) webSocket(url string, header http.Header) *websocket.Conn {
	config := must(websocket.NewConfig(url, "http://a.test"))
	config.Header = header
	var conn net.Conn
	if config.Location.Scheme == "wss" {
		conn = tls.Client(r.open(wire.DoorName, "a.test", 443), &tls.Config{ServerName: "a.test", RootCAs: r.trust()})
	} else {
		conn = r.open(wire.DoorName, "a.test", 80)
	}
	return must(websocket.NewClient(config, conn))
}

func TestWebSocket(t *testing.T) {
	everyRoute(t, func(t *testing.T, r *rig) {
		r.web(websocket.Handler(func(socket *websocket.Conn) { _, _ = io.Copy(socket, socket) }).ServeHTTP)
		for _, url := range []string{"ws://a.test/", "wss://a.test/"} {
			socket := r.webSocket(url, nil)
			// The last one ends as the secret begins, and must not be held back for that.
			for _, sent := range []string{"one", strings.Repeat("x", 300), realValue[:5]} {
				var got string
				check(websocket.Message.Send(socket, sent))
				if err := websocket.Message.Receive(socket, &got); got != sent {
					t.Fatalf("got %q, %v", got, err)
				}
			}
			socket.Close()
		}
	})
}

func TestBadRequestsToTheProxy(t *testing.T) {
	r := newRig(t, allowWhole)
	for text, want := range map[string]int{
		"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n":                                        400,
		"GET ftp://a.test/ HTTP/1.1\r\nHost: a\r\n\r\n":                                 400,
		"CONNECT a.test HTTP/1.1\r\n\r\n":                                               400,
		"CONNECT a.test:65979 HTTP/1.1\r\n\r\n":                                         400,
		"CONNECT a.test:0 HTTP/1.1\r\n\r\n":                                             403,
		"CONNECT [fe80::1%25eth0]:443 HTTP/1.1\r\n\r\n":                                 403,
		"\x16\x03\x01 not a request\r\n\r\n":                                            400,
		"GET http://a.test/ HTTP/1.1\r\nX: " + strings.Repeat("x", maxHeaderBytes+8192): 431,
	} {
		if got := raw(r.open(wire.DoorProxy, "", 0), text); got != want {
			t.Errorf("%.50q: got %d, want %d", text, got, want)
		}
	}
	_, lookups, _ := r.seen()
	wantList(t, "lookups", lookups)
}
