package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"pier/internal/interrupt"
)

const (
	// listenWait is how long the handshake waits for the stream's headers, which a proxy may hold back until the first event.
	listenWait               = 3 * time.Second
	leastPause, longestPause = 250 * time.Millisecond, time.Minute
)

// listen gives the SDK the stream of a server's notifications as one that never ends. The stream is optional, and may be closed at
// any time, but the SDK would end the session, with its calls, when it cannot be opened again or has been idle a few times.
func (c *courier) listen(r *http.Request) *http.Response {
	ctx, cancel := context.WithCancel(r.Context())
	events, sink := io.Pipe()
	context.AfterFunc(ctx, func() { sink.Close() })
	context.AfterFunc(c.link.life, cancel)
	begun, begin := context.WithTimeout(ctx, listenWait)
	s := listener{courier: c, request: r.Clone(ctx), sink: sink}
	c.link.watcher.Go(func() {
		defer begin()
		for pause := leastPause; ; pause = min(2*pause, longestPause) {
			opened := time.Now()
			again := s.relay(func() {
				if begun.Err() != nil {
					c.link.stale.Store(true) // news may have been missed
				}
				begin()
			})
			if begin(); !again {
				return
			}
			if time.Since(opened) > pause+leastPause {
				pause = leastPause
			}
			if interrupt.Sleep(ctx, max(pause, s.retry)) != nil {
				return
			}
		}
	})
	<-begun.Done()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: events, Request: r}
}

// A listener carries what one opening of the stream leaves for the next.
type listener struct {
	*courier
	request *http.Request
	sink    io.Writer
	retry   time.Duration // the server's wish
	heard   bool          // the stream has been open
}

// relay opens the stream, passes on each event that arrives whole, and reports whether it is worth opening again.
func (s *listener) relay(opened func()) (again bool) {
	token, err := s.token(s.request.Context(), "")
	if err != nil {
		return false
	}
	reply, err := s.send(s.request, nil, token)
	if err != nil {
		return s.heard
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK || !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream") {
		// A conflict means that the server has yet to notice the end of the last stream.
		return s.heard && (reply.StatusCode == http.StatusConflict || transient(reply.StatusCode))
	}
	s.heard = true
	opened()
	lines := bufio.NewScanner(s.link.metered(reply.Body))
	lines.Buffer(nil, maxMessage)
	var event []byte
	var id string
	for len(event) <= maxMessage && lines.Scan() {
		event = append(append(event, lines.Bytes()...), '\n')
		switch name, value, _ := bytes.Cut(lines.Bytes(), []byte(":")); {
		case string(name) == "id":
			id = strings.TrimPrefix(string(value), " ")
		case string(name) == "retry":
			wait, _ := strconv.ParseUint(string(bytes.TrimSpace(value)), 10, 31) // one that cannot be read asks for none
			s.retry = time.Duration(wait) * time.Millisecond
		case len(lines.Bytes()) == 0:
			if _, err := s.sink.Write(event); err != nil {
				return false
			}
			if event = nil; id != "" {
				s.request.Header.Set("Last-Event-Id", id)
			}
		}
	}
	if len(event) > maxMessage || errors.Is(lines.Err(), bufio.ErrTooLong) {
		s.link.end(errTooLarge)
		return false
	}
	return true
}
