// Package wire is the protocol between pier and the guest in its sandbox.
//
// One connection carries a [Session] of multiplexed streams. Either side opens a [Stream] of
// some [Kind] with a request, and the other side's [Handler] for that kind serves it. A stream
// carries frames, each a JSON head with a raw body, and may go on as plain bytes.
//
// The host uses a [Client], which assumes that the guest is hostile: it bounds the size of every
// frame and the number of streams, and hangs up on a guest that ignores a cancellation.
package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// ErrLost reports that the connection has ended. What was in flight may or may not have happened.
var ErrLost = errors.New("the connection to the sandbox was lost")

// ErrBusy reports that the session already has [MaxStreams] streams.
var ErrBusy = errors.New("too many open connections to the sandbox")

const (
	// MaxStreams is how many streams the guest may have open.
	MaxStreams = 512
	// streamSlack covers the host's own streams and those whose closing is still in flight.
	streamSlack = 128
	// halfClosedLife is how long a stream outlives the closing of one direction.
	halfClosedLife = 2 * time.Minute
	// defaultGrace is how long the other side has to act on a cancellation.
	defaultGrace = 10 * time.Second
)

// A Kind names what a stream is for.
type Kind string

// A Handler serves one stream, which is closed when it returns. Its context ends with the
// session. An error that it returns is sent to the other side's [Stream.Receive], so a handler
// that has gone on to plain bytes returns nil.
type Handler func(context.Context, *Stream) error

// A Session is either end of a connection.
type Session struct {
	mux   *yamux.Session
	link  *link
	guest bool
	grace time.Duration

	mu       sync.Mutex
	handlers map[Kind]Handler
	streams  map[*Stream]struct{}
	cause    error
}

// NewGuest returns the guest's end of conn. Register its handlers, then call [Session.Serve].
func NewGuest(conn io.ReadWriteCloser) *Session { return newSession(conn, true) }

func newSession(conn io.ReadWriteCloser, guest bool) *Session {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.AcceptBacklog = streamSlack / 2
	config.StreamCloseTimeout = halfClosedLife
	// Either side may be suspended for hours, so only a cancellation puts a limit on waiting.
	config.EnableKeepAlive = false
	config.StreamOpenTimeout = 0
	config.ConnectionWriteTimeout = math.MaxInt64

	start := yamux.Client
	if guest {
		start = yamux.Server
	}
	s := &Session{guest: guest, grace: defaultGrace, handlers: map[Kind]Handler{}, streams: map[*Stream]struct{}{}}
	s.link = newLink(conn, guest, s.releaseStreams)
	var err error
	if s.mux, err = start(s.link, config); err != nil {
		panic(err) // only an invalid config fails
	}
	return s
}

func (s *Session) newStream(raw *yamux.Stream) *Stream {
	stream := &Stream{Conn: raw, id: raw.StreamID(), session: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[stream] = struct{}{}
	return stream
}

// releaseStreams ends every blocked read and write as the session closes. yamux lets them spin until it gets
// round to their streams, and hundreds that spin can keep it from doing so for minutes.
func (s *Session) releaseStreams() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for stream := range s.streams {
		_ = stream.release()
	}
}

// Handle sets the handler for streams of a kind that the other side opens.
func (s *Session) Handle(kind Kind, handler Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[kind] = handler
}

// Serve runs handlers until the session ends, and waits for them.
func (s *Session) Serve() {
	ctx, cancel := context.WithCancel(context.Background())
	handlers := newCrew()
	defer handlers.wait()
	defer cancel()

	// A reset stream leaves the multiplexer's count while its handler still runs.
	running := make(chan struct{}, MaxStreams+streamSlack)
	for {
		raw, err := s.mux.AcceptStream()
		if err != nil {
			s.Close()
			return
		}
		if s.mux.NumStreams() > cap(running) {
			_ = s.hangUp(ErrBusy)
			return
		}
		stream := s.newStream(raw)
		select {
		case running <- struct{}{}:
		default:
			stream.fail(ErrBusy)
			stream.Close()
			continue
		}
		handlers.do(func() {
			defer func() { <-running }()
			defer stream.Close()
			if err := s.dispatch(ctx, stream); err != nil {
				stream.fail(err)
			}
		})
	}
}

// opening is the head of a stream's first frame, whose body is the request in JSON.
type opening struct {
	Kind Kind `json:"kind"`
}

func (s *Session) dispatch(ctx context.Context, stream *Stream) error {
	limit := maxHead
	if s.guest {
		limit = maxHostRequest
	}
	var first opening
	request, err := stream.Receive(&first, limit)
	if err != nil {
		return err
	}
	stream.request = request
	s.mu.Lock()
	handler := s.handlers[first.Kind]
	s.mu.Unlock()
	if handler == nil {
		return fmt.Errorf("unknown request %.40q", first.Kind)
	}
	return handler(ctx, stream)
}

// Open starts a stream whose handler gets request from [Stream.Request]. It does not wait for
// an answer, and ctx covers only the opening.
func (s *Session) Open(ctx context.Context, kind Kind, request any) (*Stream, error) {
	return s.open(ctx, kind, request, false)
}

// open is told by more that the caller sends a frame at once, with which the request may as well go.
func (s *Session) open(ctx context.Context, kind Kind, request any, more bool) (*Stream, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if s.guest && s.mux.NumStreams() >= MaxStreams {
		return nil, ErrBusy
	}
	first, err := openingFrame(kind, request)
	if err != nil {
		return nil, err
	}
	defer s.insist(ctx, func() {})()
	raw, err := s.mux.OpenStream()
	if err != nil {
		return nil, s.hangUp(err)
	}
	stream := s.newStream(raw)
	if more {
		defer stream.unhurried()()
	}
	if _, err := stream.Write(first); err != nil {
		stream.Close()
		return nil, s.explain(err)
	}
	return stream, nil
}

// insist calls cancel when ctx ends, and hangs up unless done is called within the grace period.
// Hanging up is the only way out of a write that the other side does not read.
func (s *Session) insist(ctx context.Context, cancel func()) (done func()) {
	timer := make(chan *time.Timer, 1)
	stop := context.AfterFunc(ctx, func() {
		timer <- time.AfterFunc(s.grace, func() { _ = s.hangUp(errors.New("it did not answer a cancellation")) })
		cancel()
	})
	return func() {
		if !stop() {
			(<-timer).Stop()
		}
	}
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.mux.CloseChan() }

// Close ends the session and all its streams.
func (s *Session) Close() error { return s.mux.Close() }

// hangUp ends the session because of the other side's fault, and returns an [ErrLost].
func (s *Session) hangUp(cause error) error {
	s.mu.Lock()
	if s.cause == nil && !s.mux.IsClosed() {
		s.cause = cause
	}
	s.mu.Unlock()
	s.Close()
	return s.explain(cause)
}

// explain turns a stream's error into an [ErrLost] if the whole session has ended.
func (s *Session) explain(err error) error {
	if !s.mux.IsClosed() {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause != nil {
		return fmt.Errorf("%w: %w", ErrLost, s.cause)
	}
	return ErrLost
}
