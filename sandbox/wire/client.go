package wire

import (
	"context"
	"errors"
	"io"
)

// A Client is the host's end of a connection. Its methods may be called concurrently.
type Client struct {
	*Session
	served chan struct{}
}

// NewClient starts a session with the guest at the other end of conn.
func NewClient(conn io.ReadWriteCloser) *Client {
	c := &Client{Session: newSession(conn, false), served: make(chan struct{})}
	go func() {
		defer close(c.served)
		c.Serve()
	}()
	return c
}

// Close ends the session and waits for its handlers.
func (c *Client) Close() error {
	err := c.Session.Close()
	<-c.served
	return err
}

// KindPing is the stream behind [Client.Ping].
const KindPing Kind = "ping"

// Ping returns once the guest is serving this connection.
func (c *Client) Ping(ctx context.Context) error {
	_, err := c.ask(ctx, KindPing, nil, nil, 0)
	return err
}

// call opens a stream and runs talk on it. When ctx ends, the guest is told to stop, and talk
// has the grace period to read its last word.
func (c *Client) call(ctx context.Context, kind Kind, request any, talk func(*Stream) error) error {
	stream, err := c.open(ctx, kind, request, kind == KindWriteFile)
	if err != nil {
		return err
	}
	defer c.insist(ctx, func() { _ = stream.CloseWrite() })()
	defer stream.Close()

	err = talk(stream)
	var reported *Error
	switch {
	case err == nil:
		// The guest has had its last word, and need not be woken to hear that the stream has ended.
		defer stream.unhurried()()
		stream.Close()
		return nil
	case errors.Is(err, ErrLost):
		return err
	case errors.As(err, &reported):
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return err
	case errors.As(err, new(localError)):
		return err
	}
	// A working guest answers every request, so the state of this one is unknown.
	return c.hangUp(err)
}

// A localError is a failure on the host's side of a call, which is no fault of the guest's.
type localError struct{ error }

func (e localError) Unwrap() error { return e.error }

// ask makes a call that has one frame for an answer.
func (c *Client) ask(ctx context.Context, kind Kind, request, head any, maxBody int) (body []byte, err error) {
	err = c.call(ctx, kind, request, func(stream *Stream) (err error) {
		body, err = stream.Receive(head, maxBody)
		return err
	})
	return body, err
}

// KindOthers is the stream behind [Client.OthersRunning].
const KindOthers Kind = "others"

// OthersRunning reports whether a process that another run started is alive.
func (c *Client) OthersRunning(ctx context.Context) (running bool, err error) {
	_, err = c.ask(ctx, KindOthers, nil, &running, 0)
	return running, err
}
