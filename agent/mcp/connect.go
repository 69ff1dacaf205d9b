package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"pier/internal/interrupt"
	"pier/runner"
)

const longestRetryAfter = 10 // seconds

// connect returns a live link, and brings the server's status up to date.
func (s *Set) connect(ctx context.Context, c *connection) (l *link, err error) {
	if !c.server.On() {
		return nil, errors.New("it is disabled")
	}
	if err := s.permit(c.server); err != nil {
		c.status.Store(&Status{Server: c.server, State: Failed, Err: err})
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.turn.Release(1)
	if c.life.Err() != nil {
		return nil, errors.New("its entry has changed")
	}
	if l = c.link.Load(); l != nil && l.life.Err() == nil && !l.stale.Load() && (l.freshUntil.IsZero() || time.Now().Before(l.freshUntil)) {
		return l, nil
	}
	// Servers of earlier revisions can break on a request that they do not know, so the old handshake comes first.
	protocol, status := "2025-11-25", Status{Server: c.server, State: Connected}
	if c.server.Protocol == statelessProtocol {
		protocol = statelessProtocol
	}
	for retries := 0; ; retries++ {
		if l, err = s.attempt(ctx, c, protocol, &status); err == nil || retries == 2 || ctx.Err() != nil {
			break
		}
		if errors.Is(err, sdk.ErrSessionMissing) {
			continue
		}
		if transient(int(l.status.Load())) {
			asked := l.retryAfter.Load()
			if asked > longestRetryAfter {
				err = fmt.Errorf("%w (it asks for a wait of %d seconds)", err, asked)
				break
			}
			_ = interrupt.Sleep(ctx, max(250*time.Millisecond<<retries, time.Duration(asked)*time.Second)) // the next attempt sees that ctx has ended
		} else if l.session == nil && protocol != statelessProtocol && serversRefusal(err) {
			protocol = statelessProtocol
		} else {
			break
		}
	}
	switch {
	case ctx.Err() != nil && err != nil:
		return nil, ctx.Err()
	case errors.Is(err, ErrNeedsLogin):
		status = Status{Server: c.server, State: NeedsAuth, Err: err}
	case err != nil:
		status = Status{Server: c.server, State: Failed, Err: err}
	}
	c.status.Store(&status)
	return l, err
}

func transient(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// serversRefusal tells an error that a server sent from the two that the SDK gives the same type.
func serversRefusal(err error) bool {
	const closing, notSent = -32004, -32005
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && refusal.Code != closing && refusal.Code != notSent
}

// attempt makes a link unless there is a live one, and reads its tools. After a failure the link is closed.
func (s *Set) attempt(ctx context.Context, c *connection, protocol string, status *Status) (l *link, err error) {
	if l = c.link.Load(); l != nil && l.life.Err() != nil {
		_, l = l.close(), nil
	}
	patience := usualTimeout
	if l == nil {
		l = &link{server: c.server, log: new(tail), asking: s.remote.Asking}
		l.life, l.end = context.WithCancelCause(context.Background())
		if c.server.URL != "" {
			err = s.prepareHTTP(ctx, l)
		} else {
			patience, err = startTimeout, s.startProcess(ctx, l)
		}
	}
	var notes runner.Notes
	if err == nil {
		notes, err = s.gate(ctx, l, runner.Call{Tool: c.server.Namespace()}, func(ctx context.Context) error {
			return l.timed(ctx, c.server.timeout(patience), nil, func(ctx context.Context, _ string) error {
				if l.session == nil {
					if err := l.open(ctx, protocol); err != nil {
						return err
					}
				}
				return s.survey(ctx, l, status)
			})
		})
	}
	if err == nil {
		c.link.Store(l)
		return l, nil
	}
	c.link.Store(nil)
	if failure := l.close(); failure != nil && !errors.Is(err, errSilent) && !errors.Is(err, errTooLarge) && !errors.Is(err, errFlood) {
		err = fmt.Errorf("%w: %w", failure, err)
	}
	return l, s.explain(err, notes, l.log)
}
