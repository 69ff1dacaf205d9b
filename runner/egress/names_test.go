package egress

import (
	"bytes"
	"crypto/ecdh"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/net/http2"

	"pier/sandbox/wire"
)

// helloOf returns the first thing that a TLS client sends.
func helloOf(config *tls.Config) []byte {
	near, far := net.Pipe()
	defer far.Close()
	config.InsecureSkipVerify = true
	go tls.Client(near, config).Handshake() //nolint:errcheck // it gets no answer
	return must(readRecord(far))
}

// encrypting returns the settings of a client that shows one name and asks for another.
func encrypting(outer, inner string) *tls.Config {
	var b cryptobyte.Builder
	b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
		b.AddUint16(extensionEncryptedHello)
		b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
			b.AddBytes([]byte{1, 0, 0x20, 0, 32}) // an id, and an X25519 key
			b.AddBytes(must(ecdh.X25519().GenerateKey(rand.Reader)).PublicKey().Bytes())
			b.AddBytes([]byte{0, 4, 0, 1, 0, 1, 0, byte(len(outer))}) // one cipher suite, and the outer name
			b.AddBytes([]byte(outer + "\x00\x00"))
		})
	})
	return &tls.Config{ServerName: inner, EncryptedClientHelloConfigList: b.BytesOrPanic()}
}

// sendThrough returns how much of what a client sends reaches a server that answers with the given bytes.
func (r *rig) sendThrough(host string, port uint16, answer string, sent ...[]byte) []byte {
	arrived := make(chan []byte, 1)
	r.tcpAt(fmt.Sprint(publicAddress, ":", port), func(conn net.Conn) {
		first := make([]byte, 1)
		n, _ := conn.Read(first)
		_, _ = io.WriteString(conn, answer)
		rest, _ := io.ReadAll(conn)
		arrived <- append(first[:n], rest...)
	})
	conn := r.open(wire.DoorName, host, port)
	_, _ = conn.Write(slices.Concat(sent...)) // the proxy may hang up before the end
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
	return <-arrived
}

func TestAHelloThatCouldLeadElsewhereIsRefused(t *testing.T) {
	const (
		accept = "\x16\x03\x03\x00\x26\x02\x00\x00\x22\x03\x03" + "any random of thirty-two letters"
		retry  = "\x16\x03\x03\x00\x26\x02\x00\x00\x22\x03\x03" + retryRandom
	)
	r := newRig(t, "network: {allow: [a.test, 'a.test:6380']}")
	own, other, nameless := helloOf(&tls.Config{ServerName: "a.test"}), helloOf(&tls.Config{ServerName: "b.test"}), helloOf(new(tls.Config))
	encrypted, between := helloOf(encrypting("a.test", "b.test")), []byte("\x14\x03\x03\x00\x01\x01\x17\x03\x03\x00\x05early")
	size := len(own) + len(other) - 2*recordHeader
	twoInOne := slices.Concat(own[:3], []byte{byte(size >> 8), byte(size)}, own[recordHeader:], other[recordHeader:])
	split := slices.Concat(other[:3], []byte{0, 2}, other[5:7], other[:3], []byte{byte((len(other) - 7) >> 8), byte(len(other) - 7)}, other[7:])
	for _, c := range []struct {
		port         uint16
		answer       string
		passes, rest []byte
		refusal      string
	}{
		{443, accept, slices.Concat(own, between), nil, ""},
		{443, retry, slices.Concat(own, between, own), nil, ""},
		{6380, accept, nameless, nil, ""},
		{443, accept, nil, nameless, "names no server"},
		{443, accept, nil, encrypted, "--ssl-version-max=tls1.2"},
		{6380, accept, nil, encrypted, "encrypted server name"},
		{6380, accept, nil, split, "another host, b.test"},
		{443, accept, nil, twoInOne, "cannot be read"},
		{443, retry, own, slices.Concat(between, other), "another host, b.test"},
		{443, retry, own, encrypted, "encrypted server name"},
	} {
		if got := r.sendThrough("a.test", c.port, c.answer, c.passes, c.rest); !bytes.Equal(got, c.passes) {
			t.Errorf("port %d, %q: %d bytes arrived, want %d", c.port, c.refusal, len(got), len(c.passes))
		}
		if c.refusal != "" {
			r.wantRefusal(c.refusal)
		}
	}
}

func TestOpenedTLSNeedsNoServerName(t *testing.T) {
	r := newRig(t, allowLimited)
	r.web(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName != "a.test" {
			w.WriteHeader(http.StatusMisdirectedRequest)
		}
	})
	conn := tls.Client(r.open(wire.DoorName, "a.test", 443), &tls.Config{InsecureSkipVerify: true})
	if status := raw(conn, "GET / HTTP/1.0\r\n\r\n"); status != http.StatusOK {
		t.Errorf("got status %d", status)
	}
}

func TestOddRequestsDoNotPassAsOtherBytes(t *testing.T) {
	r := newRig(t, "network: {allow: ['a.test:8080']}")
	for _, line := range []string{" GET\t/\tHTTP/1.1", "GET / http/1.1 ", "\r\nGET\v/ HTTP/1.1", "GET x" + strings.Repeat("x", 2*maxFirstLine) + " HTTP/1.1"} {
		if got := r.sendThrough("a.test", 8080, "", []byte(line+"\r\nHost: b.test\r\n\r\n")); bytes.Contains(got, []byte("b.test")) {
			t.Errorf("%.30q got through", line)
		}
		r.wantRefusal("Host header cannot be checked")
	}
	for _, text := range []string{"\x00\x00 a log of GET / HTTP/1.1\n", "PING\r\nGET / HTTP/1.1\r\n"} {
		if got := r.sendThrough("a.test", 8080, "", []byte(text)); string(got) != text {
			t.Errorf("%q arrived as %q", text, got)
		}
	}
}

func TestEveryRequestOfAConnectionIsChecked(t *testing.T) {
	r := newRig(t, "network: {allow: [a.test, 'a.test:8080', b.test, {host: get.test, methods: [GET]}]}")
	var strays atomic.Int32
	count := func(_ http.ResponseWriter, r *http.Request) {
		if r.Host == "b.test" {
			strays.Add(1)
		}
	}
	r.web(count)
	// As gRPC's servers do, this one speaks first.
	spoken := make(chan struct{}, 1)
	r.tcpAt(publicAddress+":8080", func(conn net.Conn) {
		new(http2.Server).ServeConn(afterWrite{conn, spoken}, &http2.ServeConnOpts{Handler: http.HandlerFunc(count)}) //nolint:staticcheck // net/http's waits for the client
	})
	connect := func(address string) net.Conn {
		conn := r.open(wire.DoorProxy, "", 0)
		fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\n\r\n", address)
		must(io.ReadFull(conn, make([]byte, len("HTTP/1.1 200 Connection established\r\n\r\n"))))
		return conn
	}
	for _, c := range []struct {
		url   string
		http2 bool
	}{{"http://a.test:80", false}, {"http://a.test:80", true}, {"http://a.test:8080", true}, {"https://get.test:443", false}, {"https://get.test:443", true}} {
		dials := 0
		transport := &http.Transport{Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{RootCAs: r.trust()}, MaxConnsPerHost: 1}
		transport.Dial = func(_, address string) (net.Conn, error) { //nolint:staticcheck // there is no context to pass
			conn := connect(address)
			if dials++; strings.HasSuffix(address, ":8080") {
				<-spoken
			}
			return conn, nil
		}
		transport.Protocols.SetHTTP1(!c.http2)
		transport.Protocols.SetHTTP2(c.http2)
		transport.Protocols.SetUnencryptedHTTP2(c.http2)
		client := &http.Client{Transport: transport, Timeout: patience}
		r.wantOK(get(client, c.url))
		get(client, c.url, "Host", "b.test")
		r.wantRefusal("Host header", "b.test")
		if transport.CloseIdleConnections(); dials != 1 || strays.Load() > 0 {
			t.Errorf("%+v: %d connections, and %d requests got through", c, dials, strays.Load())
		}
	}
}

type afterWrite struct {
	net.Conn
	written chan struct{}
}

func (c afterWrite) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	select {
	case c.written <- struct{}{}:
	default:
	}
	return n, err
}

// FuzzHello holds that what is passed on as a greeting is exactly what was read.
func FuzzHello(f *testing.F) {
	f.Add(helloOf(&tls.Config{ServerName: "a.test", CurvePreferences: []tls.CurveID{tls.X25519}}))
	f.Add([]byte("\x14\x03\x03\x00\x00\x16\x03\x01\x00\x02\x01\x00"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		rest := bytes.NewReader(sent)
		if raw, _, err := readHello(listenOnly{source: rest}); err == nil && !bytes.Equal(raw, sent[:len(sent)-rest.Len()]) {
			t.Errorf("%q was passed on", raw)
		}
	})
}
