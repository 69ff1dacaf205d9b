package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
)

// A courier adds a server's credentials to the requests for that server, and bounds the replies.
type courier struct {
	set     *Set
	link    *link
	headers http.Header

	listened atomic.Bool // the handshake has asked for the stream of notifications
}

func (c *courier) RoundTrip(r *http.Request) (*http.Response, error) {
	server := c.link.server
	if own := server.address(); r.URL.Scheme != own.Scheme || r.URL.Host != own.Host {
		return nil, fmt.Errorf("it redirects to %s://%s; if that is right, change its url", r.URL.Scheme, r.URL.Host)
	}
	token, err := c.token(r.Context(), "")
	if err != nil {
		return nil, err
	}
	if r.Method == http.MethodGet && r.Header.Get("Last-Event-Id") == "" && !c.listened.Swap(true) {
		return c.listen(r), nil
	}
	reply, err := c.send(r, r.Body, token)
	if err == nil && reply.StatusCode == http.StatusUnauthorized && token != "" && server.SignsIn() && r.GetBody != nil {
		reply.Body.Close()
		if token, err = c.token(r.Context(), token); err == nil {
			body, _ := r.GetBody() // it is in memory
			reply, err = c.send(r, body, token)
		}
	}
	if err == nil {
		c.bound(reply)
	}
	forgotten := err == nil && r.Header.Get("Mcp-Session-Id") != "" && forgetsSession(reply)
	if reached, ok := r.Context().Value(reachedKey{}).(*atomic.Bool); ok && !forgotten {
		reached.Store(true)
	}
	switch {
	case err != nil:
		return nil, err
	case forgotten: // the SDK sees that only in a 404 with no JSON-RPC error
		reply.Body.Close()
		return emptyReply(r, http.StatusNotFound), nil
	case r.Method == http.MethodPost:
		seconds, _ := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 31) // a date asks for no wait
		c.link.status.Store(int32(reply.StatusCode))
		c.link.retryAfter.Store(int64(seconds))
		if err := c.refusal(reply); err != nil {
			reply.Body.Close()
			return nil, err
		}
	}
	return reply, nil
}

// reachedKey holds a flag in a call's context, which is set once the server may have taken the call.
// A session can also be found missing after that, when the stream of its answer is taken up again.
type reachedKey struct{}

// forgetsSession reports whether a server has turned a request away for its session. Many use 400 where the protocol has 404.
func forgetsSession(reply *http.Response) bool {
	if reply.StatusCode != http.StatusBadRequest {
		return reply.StatusCode == http.StatusNotFound
	}
	text, _ := io.ReadAll(reply.Body) // what there is of it
	reply.Body.Close()
	reply.Body = io.NopCloser(bytes.NewReader(text))
	return regexp.MustCompile(`(?i)(no valid|invalid|unknown|expired) (or missing )?session|session (id )?(not found|expired)|server not initialized`).Match(text)
}

func emptyReply(r *http.Request, status int) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody, Request: r}
}

func (c *courier) bound(reply *http.Response) {
	body := reply.Body
	if reply.StatusCode != http.StatusOK || !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream") {
		body = http.MaxBytesReader(nil, body, maxMessage)
	}
	metered := c.link.metered(body)
	reply.Body = struct {
		io.Reader
		io.Closer
	}{readerFunc(func(p []byte) (int, error) {
		n, err := metered.Read(p)
		if errors.As(err, new(*http.MaxBytesError)) {
			err = errTooLarge
		}
		return n, err
	}), body}
}

func (c *courier) send(r *http.Request, body io.ReadCloser, token string) (*http.Response, error) {
	if c.link.life.Err() != nil && r.Method != http.MethodDelete {
		return nil, context.Cause(c.link.life)
	}
	r = r.Clone(r.Context())
	r.Body = body
	for name, values := range c.headers {
		r.Header[name] = values
	}
	if token != "" {
		if err := c.set.entrust(r.URL, token); err != nil {
			return nil, err
		}
		r.Header.Set("Authorization", "Bearer "+token)
	}
	return c.set.remote.Transport().RoundTrip(r)
}
