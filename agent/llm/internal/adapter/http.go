package adapter

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// NewHTTPClient returns the client for providers. It follows a redirect only within one origin:
// net/http would drop Authorization on the way to another, but not x-api-key or the conversation.
func NewHTTPClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         dial,
			ForceAttemptHTTP2:   true,
			WriteBufferSize:     256 << 10,
			ReadBufferSize:      64 << 10,
			TLSHandshakeTimeout: 30 * time.Second,
			IdleConnTimeout:     90 * time.Second,
			// Without pings, a retry would be sent down the same dead connection.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		},
		CheckRedirect: func(req *http.Request, via []*http.Request) error {
			first := via[0]
			if len(via) > 5 || req.Method != first.Method || req.URL.Scheme != first.URL.Scheme || req.URL.Host != first.URL.Host {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return bulkConn{conn}, nil
}

// A bulkConn sends in one write what did not fit in the transport's buffer. net/http would wake a local server for every 32 KB.
type bulkConn struct{ net.Conn }

func (c bulkConn) ReadFrom(body io.Reader) (int64, error) {
	// Every body is in memory and as long as it says, and the limit only hides its WriteTo.
	if limited, ok := body.(*io.LimitedReader); ok {
		body = limited.R
	}
	return io.Copy(c.Conn, body)
}

// Header returns the headers of a request: pier's, then the dialect's pairs that have a value, then the user's.
func (c *Call) Header(pairs ...string) http.Header {
	header := http.Header{"User-Agent": {"pier"}, "Content-Type": {"application/json"}}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			header.Set(pairs[i], pairs[i+1])
		}
	}
	for name, value := range c.Headers {
		header.Set(name, value)
	}
	return header
}

// NewRequest makes a POST.
func NewRequest(ctx context.Context, url string, header http.Header, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err == nil {
		req.Header = header
	}
	return req, err
}

// IsRegion reports whether name can be a cloud's region, and so is safe to put in a host name.
func IsRegion(name string) bool { return name != "" && !strings.ContainsFunc(name, foreignToNames) }
