package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pier/internal/home"
	"pier/policy"
	"pier/runner/approve"
	"pier/sandbox/wire"
)

const (
	patience = time.Minute
	// publicAddress is what the tests' resolver answers. It is reserved for documentation, and never dialled.
	publicAddress = "203.0.113.7"
)

// A rig is a proxy between a bare guest session and an internet that consists of the test's own servers.
type rig struct {
	testing.TB
	*Proxy
	home     home.Dir
	current  atomic.Pointer[policy.Policy]
	session  *wire.Session
	mark     Mark
	untraced bool
	webCA    *authority // signs the servers' certificates

	mu        sync.Mutex
	answer    func(context.Context, approve.Question) (approve.Answer, error)
	questions []approve.Question
	records   map[string][]string // by name; others resolve to publicAddress
	servers   map[string]string   // from the address that is dialled to the listener that stands for it
	lookups   []string
	dials     []string
}

func newRig(t testing.TB, rules string) *rig {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"} {
		t.Setenv(name, "")
		t.Setenv(strings.ToLower(name), "")
	}
	r := &rig{TB: t, home: home.Dir(t.TempDir()), records: map[string][]string{}, servers: map[string]string{}}
	r.webCA = must(loadAuthority(filepath.Join(t.TempDir(), "web.pem")))
	root := filepath.Join(t.TempDir(), "root.pem")
	check(os.WriteFile(root, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.webCA.certificate}), 0o600))
	t.Setenv("NODE_EXTRA_CA_CERTS", root)
	r.setPolicy(rules)
	r.Proxy = New(Config{Policy: r.current.Load, Ask: r, Home: r.home, Project: t.TempDir(), Resolver: r, Dialer: r})

	hostEnd, guestEnd := socketPair(t)
	guest := wire.NewClient(hostEnd)
	guest.Handle(wire.KindNetConn, r.serveConn)
	guest.Handle(wire.KindNetLookup, r.serveLookup)
	r.session = wire.NewGuest(guestEnd)
	t.Cleanup(func() { r.Close(); guest.Close(); r.session.Close() })
	r.mark = r.Begin(t.Context())
	return r
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func socketPair(t testing.TB) (net.Conn, net.Conn) {
	dir := must(os.MkdirTemp("", "pair")) // a test's own folder can be too long a path for a socket
	defer os.RemoveAll(dir)
	listener := must(net.Listen("unix", filepath.Join(dir, "s")))
	defer listener.Close()
	a, b := must(net.Dial("unix", listener.Addr().String())), must(listener.Accept())
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func (r *rig) setPolicy(rules string, allow ...string) {
	check(os.WriteFile(policy.UserFile(r.home), []byte(rules), 0o600))
	r.current.Store(must(policy.Load(policy.Sources{Home: r.home, Allow: allow, Organisation: r.home.Path("none.yaml"), Getenv: func(string) string { return "" }})))
}

// nextCall ends the call in progress and begins another.
func (r *rig) nextCall() Report {
	report := r.End(r.mark)
	r.mark = r.Begin(r.Context())
	return report
}

func (r *rig) Ask(ctx context.Context, q approve.Question) (approve.Answer, error) {
	r.mu.Lock()
	r.questions = append(r.questions, q)
	answer := r.answer
	r.mu.Unlock()
	if answer == nil {
		return approve.Answer{}, approve.ErrNobody
	}
	return answer(ctx, q)
}

func (r *rig) answers(answer approve.Answer) {
	r.answersBy(func(context.Context, approve.Question) (approve.Answer, error) { return answer, nil })
}

func (r *rig) answersBy(answer func(context.Context, approve.Question) (approve.Answer, error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

// record sets what a name resolves to.
func (r *rig) record(name string, addresses ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records[name] = addresses
}

func (r *rig) LookupNetIP(_ context.Context, _, host string) (found []netip.Addr, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lookups = append(r.lookups, host)
	addresses, known := r.records[host]
	if !known {
		addresses = []string{publicAddress}
	}
	for _, address := range addresses {
		found = append(found, netip.MustParseAddr(address))
	}
	if found == nil {
		err = &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	return found, err
}

// DialContext reaches the test's own listeners and nothing else, whatever the proxy asks for.
func (r *rig) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	r.mu.Lock()
	r.dials = append(r.dials, address)
	listener := r.servers[address]
	r.mu.Unlock()
	if listener == "" {
		return nil, fmt.Errorf("dial %s: connection refused", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", listener)
}

func (r *rig) seen() (questions []approve.Question, lookups, dials []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.questions), slices.Clone(r.lookups), slices.Clone(r.dials)
}

func (r *rig) place(address string, listener net.Listener) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers[address] = listener.Addr().String()
}

// web serves HTTP and HTTPS for every name at publicAddress.
func (r *rig) web(handler http.HandlerFunc) {
	r.httpAt(publicAddress+":80", handler)
	r.httpsAt(publicAddress+":443", r.webCA, handler)
}

func (r *rig) httpAt(address string, handler http.HandlerFunc) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	r.Cleanup(server.Close)
	r.place(address, server.Listener)
}

func (r *rig) httpsAt(address string, signer *authority, handler http.HandlerFunc) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return signer.leaf(hello.ServerName) },
	}
	server.EnableHTTP2 = true
	server.StartTLS()
	r.Cleanup(server.Close)
	r.place(address, server.Listener)
}

func (r *rig) tcpAt(address string, serve func(net.Conn)) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r.Cleanup(func() { listener.Close() })
	r.place(address, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { defer conn.Close(); serve(conn) }()
		}
	}()
}

// open makes a connection as the guest would.
func (r *rig) open(door wire.Door, host string, port uint16) *wire.Stream {
	stream := must(r.session.Open(context.Background(), wire.KindNetConn, wire.NetConn{Door: door, Host: host, Port: port, Traced: !r.untraced}))
	check(stream.SetDeadline(time.Now().Add(patience)))
	r.Cleanup(func() { stream.Close() })
	return stream
}

func (r *rig) trust() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(r.webCA.certificate)))
	pool.AddCert(must(x509.ParseCertificate(must(r.authority()).certificate)))
	return pool
}

// A style is a way in which programs speak HTTP.
type style struct {
	door  wire.Door
	http2 bool
}

func everyStyle(t *testing.T, test func(*testing.T, style)) {
	for _, s := range []style{{wire.DoorProxy, false}, {wire.DoorProxy, true}, {wire.DoorName, false}, {wire.DoorName, true}} {
		t.Run(fmt.Sprintf("%s,http2=%v", s.door, s.http2), func(t *testing.T) { test(t, s) })
	}
}

func (r *rig) client(s style) *http.Client {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: r.trust()}, ForceAttemptHTTP2: s.http2, DisableCompression: true}
	if s.door == wire.DoorProxy {
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy:1"})
	}
	transport.DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
		host, port, _ := net.SplitHostPort(address)
		return r.open(s.door, host, uint16(must(net.LookupPort("tcp", port)))), nil
	}
	r.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

// A result is a whole reply, or status 0 and the error as its body.
type result struct {
	status int
	body   string
	*http.Response
}

func send(client *http.Client, method, url, body string, header ...string) result {
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	for pair := range slices.Chunk(header, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	reply, err := client.Do(request)
	if err != nil {
		return result{body: err.Error()}
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		return result{body: string(text) + err.Error()}
	}
	return result{reply.StatusCode, string(text), reply}
}

func get(client *http.Client, url string, header ...string) result {
	return send(client, http.MethodGet, url, "", header...)
}

func (r *rig) plainClient() *http.Client { return r.client(style{door: wire.DoorProxy}) }

// raw sends text, and returns the status of the first reply, or 0 if the connection ends without one.
func raw(conn net.Conn, text string) int {
	_, _ = io.WriteString(conn, text) // the proxy may hang up before the end
	reply, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodHead})
	if err != nil {
		return 0
	}
	reply.Body.Close()
	return reply.StatusCode
}

func hello(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "hello from %s", r.Host) }

func (r *rig) wantOK(got result) {
	r.Helper()
	if got.status != http.StatusOK {
		r.Fatalf("got status %d: %s\n%+v", got.status, got.body, r.nextCall())
	}
}

// wantRefusal ends the call, which must have had one refusal that holds all the words.
func (r *rig) wantRefusal(words ...string) {
	r.Helper()
	report := r.nextCall()
	if len(report.Refused) != 1 {
		r.Fatalf("want one refusal, got %+v", report)
	}
	wantWords(r, report.Refused[0].Error(), words...)
}

func wantWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q in: %s", word, text)
		}
	}
}

func wantList(t testing.TB, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s = %q, want %q", what, got, want)
	}
}
