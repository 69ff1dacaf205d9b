package egress

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

// An upstream holds the connections to servers that one connection from the sandbox has led to. They are not shared
// with others: each was checked for this client alone, and some logins (NTLM) belong to the connection.
type upstream struct {
	mu      sync.Mutex
	direct  map[transportKind]*http.Transport
	relay   *http.Transport // for plain HTTP through the user's proxy
	relayed target          // the last one whose addresses were checked
	taken   bool            // the site's ready connection
}

type transportKind struct{ secure, http2, wide bool }

// send passes a request to its server.
func (x *exchange) send(out *http.Request, to target) (*http.Response, error) {
	// Many proxies allow CONNECT only to port 443, so plain HTTP goes to them as it is.
	if out.URL.Scheme == "http" && out.ProtoMajor == 1 && out.Header.Get("Upgrade") == "" && x.site.dialled == nil {
		_, routed := x.routeOf(to)
		if via := x.proxyFor("http", to); via != nil && !routed && strings.HasPrefix(via.Scheme, "http") {
			return x.relay(out, to, via)
		}
	}
	kind := transportKind{secure: out.URL.Scheme == "https", http2: out.ProtoMajor == 2}
	kind.wide = kind.http2 && takeUntil(out.Context(), x.bounds.wide, 1)
	u := &x.upstream
	u.mu.Lock()
	if u.direct == nil {
		u.direct = map[transportKind]*http.Transport{}
	}
	if u.direct[kind] == nil {
		u.direct[kind] = x.newTransport(x.dialSite, kind)
	}
	transport := u.direct[kind]
	u.mu.Unlock()
	reply, err := transport.RoundTrip(out)
	if err == nil {
		x.journal.reached(to)
	}
	return reply, err
}

func (x *exchange) relay(out *http.Request, to target, via *url.URL) (*http.Response, error) {
	u := &x.upstream
	u.mu.Lock()
	defer u.mu.Unlock() // HTTP/1 has one request at a time
	if u.relayed != to {
		if _, err := x.addresses(out.Context(), to, true); err != nil {
			return nil, err
		}
	}
	if u.relayed = to; u.relay == nil {
		u.relay = x.newTransport(x.config.Dialer.DialContext, transportKind{secure: via.Scheme == "https"})
		u.relay.Proxy = http.ProxyURL(via)
	}
	// The proxy goes by this name and port, so they have to be the ones that were decided on.
	out.Host = strings.TrimSuffix(to.String(), ":80")
	out.Header.Del("Max-Forwards") // which would have the proxy answer a TRACE itself
	x.journal.reached(to)
	if via.User == nil {
		return u.relay.RoundTrip(out)
	}
	// A proxy's error page can quote the request, with the user's password for it.
	masks := masker{newSieve(basicCredentials(via.User))}
	reply, err := u.relay.RoundTrip(out)
	if err == nil && reply.Header.Get("Content-Encoding") == "" {
		reply.Body = maskedBody{&maskReader{source: reply.Body, masker: func() masker { return masks }}, reply.Body.Close}
	}
	return reply, err
}

// newTransport returns a transport that speaks the same version of HTTP as the client, where the server can.
// Its connections end with the client's, busy or not.
func (x *exchange) newTransport(dial func(ctx context.Context, network, address string) (net.Conn, error), kind transportKind) *http.Transport {
	transport := &http.Transport{
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(x.ctx, network, address)
			if err != nil {
				return nil, err
			}
			stop := context.AfterFunc(x.ctx, func() { conn.Close() })
			return &socket{conn, func() { stop() }}, nil
		},
		Protocols: new(http.Protocols), DisableCompression: true, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: narrowWindow},
		TLSHandshakeTimeout: dialTimeout, ExpectContinueTimeout: time.Second, IdleConnTimeout: idleTimeout,
		MaxIdleConns: 16, MaxIdleConnsPerHost: 16, MaxResponseHeaderBytes: 4 * maxHeaderBytes,
	}
	if kind.wide {
		transport.HTTP2.MaxReceiveBufferPerStream = wideWindow
	}
	if kind.secure { // the roots take long to load
		transport.TLSClientConfig = &tls.Config{RootCAs: x.roots()}
	}
	cleartext2 := kind.http2 && !kind.secure
	transport.Protocols.SetHTTP1(!cleartext2)
	transport.Protocols.SetHTTP2(kind.http2)
	transport.Protocols.SetUnencryptedHTTP2(cleartext2)
	return transport
}

// stillOpen tests a connection that was made before its first request. Browsers connect long before they ask,
// and servers hang up on the silent.
func (s site) stillOpen() bool {
	if time.Since(s.since) < time.Second {
		return true
	}
	_ = s.dialled.SetReadDeadline(time.Now().Add(5 * time.Millisecond)) // a failure shows in the read
	_, err := s.dialled.Read(make([]byte, 1))
	return timedOut(err) && s.dialled.SetReadDeadline(time.Time{}) == nil
}

func (x *exchange) dialSite(ctx context.Context, _, address string) (net.Conn, error) {
	u := &x.upstream
	u.mu.Lock()
	ready := x.site.dialled != nil && !u.taken
	u.taken = true
	u.mu.Unlock()
	if ready && x.site.stillOpen() {
		return x.site.dialled, nil
	} else if ready {
		x.site.dialled.Close()
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	number, _ := strconv.Atoi(port) // forward wrote it
	return x.dial(ctx, target{host, number})
}
