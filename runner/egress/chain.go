package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

func userProxy() func(*url.URL) (*url.URL, error) {
	config := httpproxy.FromEnvironment()
	all := cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	config.HTTPProxy, config.HTTPSProxy, config.CGI = cmp.Or(config.HTTPProxy, all), cmp.Or(config.HTTPSProxy, all), false
	return config.ProxyFunc()
}

// proxyFor returns the user's proxy for a target, or nil.
func (p *Proxy) proxyFor(scheme string, to target) *url.URL {
	via, _ := p.userProxy()(&url.URL{Scheme: scheme, Host: to.String()}) // it fails only under CGI
	return via
}

// dialThrough has the user's proxy connect to a target by name, since that is what such proxies filter on.
func (p *Proxy) dialThrough(ctx context.Context, via *url.URL, to target) (net.Conn, error) {
	if strings.HasPrefix(via.Scheme, "socks5") {
		forward := &forwarder{Dialer: p.config.Dialer}
		socks, err := proxy.FromURL(via, forward)
		if err == nil {
			_, err = socks.(proxy.ContextDialer).DialContext(ctx, "tcp", to.String())
		}
		if err != nil {
			return nil, err
		}
		return forward.conn, nil // the package's own wrapper cannot close one direction
	}
	usual := map[string]string{"http": "80", "https": "443"}[via.Scheme]
	if usual == "" {
		return nil, fmt.Errorf("%s proxies are not supported", via.Scheme)
	}
	raw, err := p.config.Dialer.DialContext(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), usual)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	conn := raw
	if via.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{ServerName: via.Hostname(), RootCAs: p.roots()})
	}
	if conn, err = connectThrough(conn, via.User, to); err != nil {
		raw.Close()
	}
	return conn, err
}

func connectThrough(conn net.Conn, login *url.Userinfo, to target) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to.String()}, Host: to.String(), Header: http.Header{"User-Agent": {"pier"}}}
	if login != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+basicCredentials(login))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHeaderBytes))
	reply, err := http.ReadResponse(reader, request) //nolint:bodyclose // its body is the tunnel
	for err == nil && reply.StatusCode/100 == 1 {    // interim replies can come before any other
		reply, err = http.ReadResponse(reader, request) //nolint:bodyclose // likewise
	}
	if err != nil {
		return nil, err
	}
	if reply.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	ahead, _ := reader.Peek(reader.Buffered())
	return &replayConn{conn, ahead}, nil
}

func basicCredentials(login *url.Userinfo) string {
	password, _ := login.Password()
	return base64.StdEncoding.EncodeToString([]byte(login.Username() + ":" + password))
}

// A forwarder is a Dialer in the shape that package proxy wants. It keeps the connection that it makes.
type forwarder struct {
	Dialer
	conn net.Conn
}

func (f *forwarder) DialContext(ctx context.Context, network, address string) (_ net.Conn, err error) {
	f.conn, err = f.Dialer.DialContext(ctx, network, address)
	return f.conn, err
}

func (f *forwarder) Dial(network, address string) (net.Conn, error) {
	return f.DialContext(context.Background(), network, address)
}
