package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

// ErrClosed means that the keeper has ended, or does not answer.
var ErrClosed = errors.New("lost the keeper")

// A Client asks things of a keeper, one at a time.
type Client struct {
	mu      sync.Mutex
	conn    net.Conn
	replies *json.Decoder
}

// NewClient takes over a connection whose purpose is [Commands].
func NewClient(conn net.Conn) *Client { return &Client{conn: conn, replies: json.NewDecoder(conn)} }

// Attach enters the container, unless it has a run with other terms. The container stops when it has had no run for idle.
func (c *Client) Attach(ctx context.Context, terms Terms, idle time.Duration) (accepted, shared bool, err error) {
	reply, err := c.ask(ctx, Request{Op: OpAttach, Terms: &terms, Idle: idle})
	return !reply.Busy, reply.Shared, err
}

// SetTerms changes the run's terms, unless that would change the rules under another run.
func (c *Client) SetTerms(ctx context.Context, terms Terms) (accepted bool, err error) {
	reply, err := c.ask(ctx, Request{Op: OpSetTerms, Terms: &terms})
	return !reply.Busy, err
}

// Claim keeps all other runs out for as long as this one stays, unless one is in already.
func (c *Client) Claim(ctx context.Context) (accepted bool, err error) {
	reply, err := c.ask(ctx, Request{Op: OpClaim})
	return !reply.Busy, err
}

// Begin starts a call.
func (c *Client) Begin(ctx context.Context, call history.Call) (Mark, error) {
	reply, err := c.ask(ctx, Request{Op: OpBegin, Call: call})
	return reply.Mark, err
}

// End finishes a call.
func (c *Client) End(ctx context.Context, mark Mark) (workspace.Report, error) {
	reply, err := c.ask(ctx, Request{Op: OpEnd, Mark: mark})
	if reply.Report == nil {
		return workspace.Report{}, err
	}
	return *reply.Report, err
}

// ServeSide mounts the filters in a side container that has just been started.
func (c *Client) ServeSide(ctx context.Context) error {
	_, err := c.ask(ctx, Request{Op: OpSide})
	return err
}

// Retire ends the keeper, unless a run is attached.
func (c *Client) Retire(ctx context.Context) (retired bool, err error) {
	reply, err := c.ask(ctx, Request{Op: OpRetire})
	return !reply.Busy, err
}

// Close detaches the run.
func (c *Client) Close() { c.conn.Close() }

func (c *Client) ask(ctx context.Context, request Request) (reply Reply, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Giving up on a reply costs the connection, and an interrupted call still wants its report. So there is a grace.
	const patience, grace = StartTimeout, 5 * time.Second
	_ = c.conn.SetDeadline(time.Now().Add(patience))
	defer context.AfterFunc(ctx, func() { _ = c.conn.SetDeadline(time.Now().Add(grace)) })()

	if err = json.NewEncoder(c.conn).Encode(request); err == nil {
		err = c.replies.Decode(&reply)
	}
	if err != nil {
		c.conn.Close()
		return Reply{}, fmt.Errorf("%w: %w", ErrClosed, err)
	}
	if reply.Error != "" {
		return Reply{}, reply.Error
	}
	return reply, nil
}
