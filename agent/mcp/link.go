package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"pier/sandbox"
)

// What a server may send: in one message, and between two of pier's requests.
const (
	maxMessage  = 16 << 20
	maxUnasked  = 4 * maxMessage
	maxRequests = 1000
)

var (
	errTooLarge = fmt.Errorf("it sent a message of more than %d MiB", maxMessage>>20)
	errFlood    = fmt.Errorf("it sent far more than it was asked for (over %d MiB once decoded, or %d requests)", maxUnasked>>20, maxRequests)
	errSilent   = errors.New("it did not answer in time")
)

// A link is one connection to a server.
type link struct {
	server     Server
	log        *tail
	asking     func() bool
	life       context.Context // ends with the connection, for the reason
	end        context.CancelCauseFunc
	transport  sdk.Transport
	stop       func() error // ends a stdio server, and says if it failed by itself
	session    *sdk.ClientSession
	watcher    sync.WaitGroup
	freshUntil time.Time // when its list of tools expires, if it does; under the connection's turn

	bytes, requests atomic.Int64 // since pier's last request
	stale           atomic.Bool  // its tools have changed
	status          atomic.Int32 // of the last HTTP reply to a POST
	retryAfter      atomic.Int64 // that reply's, in seconds
	listeners       sync.Map     // for each progress token, a channel for its text
	tokens          atomic.Int64
}

// metered ends the link when too much comes. The SDK queues and decodes whatever it reads,
// so each JSON value counts for the memory that it will take: [{},{},…] grows a hundredfold.
func (l *link) metered(r io.Reader) io.Reader {
	const perObject, perValue = 256, 16
	var quoted, escaped bool
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		size := n
		for _, c := range p[:n] {
			switch {
			case c == '\n': // no string has one, and a log's line may have left a quote open
				quoted, escaped = false, false
			case escaped || c == '\\':
				escaped = !escaped
			case c == '"':
				quoted = !quoted
			case c == '{' && !quoted:
				size += perObject
			case (c == ',' || c == '[') && !quoted:
				size += perValue
			}
		}
		if l.bytes.Add(int64(size)) > maxUnasked {
			l.end(errFlood)
		}
		if errors.Is(context.Cause(l.life), errFlood) {
			return 0, errFlood
		}
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// open makes the handshake. The client offers no sampling and no elicitation, so a server can ask nothing of the model or the user.
func (l *link) open(ctx context.Context, protocol string) (err error) {
	version := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(build.Main.Version, version)
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "pier", Version: version}, &sdk.ClientOptions{
		Capabilities:           l.capabilities(),
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { l.stale.Store(true) },
		ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) {
			if r.Params == nil {
				return
			}
			if listener, ok := l.listeners.Load(fmt.Sprint(r.Params.ProgressToken)); ok {
				select {
				case listener.(chan string) <- cmp.Or(r.Params.Message, fmt.Sprint("Progress: ", r.Params.Progress)):
				default: // the last one has not been shown yet
				}
			}
		},
	})
	if l.server.URL == "" {
		client.AddRoots(&sdk.Root{URI: "file://" + sandbox.Workspace}) //nolint:staticcheck // servers of earlier revisions ask for it
	}
	client.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, r sdk.Request) (sdk.Result, error) {
			if !strings.HasPrefix(method, "notifications/") && l.requests.Add(1) > maxRequests {
				l.end(errFlood)
			}
			return next(ctx, method, r)
		}
	})
	if l.session, err = client.Connect(ctx, l.transport, &sdk.ClientSessionOptions{ProtocolVersion: protocol}); err != nil {
		return err
	}
	l.watcher.Go(func() { l.end(cmp.Or(l.session.Wait(), sdk.ErrConnectionClosed)) })
	return nil
}

func (l *link) capabilities() *sdk.ClientCapabilities {
	if l.server.URL != "" {
		return &sdk.ClientCapabilities{}
	}
	return &sdk.ClientCapabilities{RootsV2: &sdk.RootCapabilities{}} //nolint:staticcheck // as for AddRoots
}

// timed runs requests, which fail once the server has been silent for so long. Progress under the token counts as
// a sign of life, and so does a question to the user, for which the server may be waiting.
func (l *link) timed(ctx context.Context, patience time.Duration, progress func(string), work func(ctx context.Context, token string) error) error {
	l.bytes.Store(0)
	l.requests.Store(0)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	token, reports := fmt.Sprint("pier-", l.tokens.Add(1)), make(chan string, 1)
	l.listeners.Store(token, reports)
	defer l.listeners.Delete(token)
	done := make(chan error, 1)
	go func() { done <- work(ctx, token) }()

	tick := time.NewTicker(min(patience, time.Second))
	defer tick.Stop()
	for alive := time.Now(); ctx.Err() == nil; {
		select {
		case err := <-done:
			if cause := context.Cause(l.life); err != nil && errors.Is(cause, errFlood) {
				return cause
			}
			return cmp.Or(context.Cause(ctx), err)
		case text := <-reports:
			if alive = time.Now(); progress != nil {
				progress(text)
			}
		case <-tick.C:
			if cause := context.Cause(l.life); errors.Is(cause, errFlood) {
				cancel(cause)
			} else if l.asking() {
				alive = time.Now()
			} else if time.Since(alive) >= patience {
				cancel(fmt.Errorf("%w (its timeout is %v)", errSilent, patience))
			}
		case <-ctx.Done():
		}
	}
	// A write to a server that no longer reads would wait for ever.
	stuck := time.AfterFunc(2*stopWait, func() { l.end(errSilent) })
	defer stuck.Stop()
	<-done
	return context.Cause(ctx)
}

// close returns why a stdio server had ended by itself, if it had.
func (l *link) close() (failure error) {
	if l.stop != nil {
		l.end(sdk.ErrConnectionClosed)
		failure = l.stop()
	}
	if l.session != nil {
		_ = l.session.Close() // the server may be gone
	}
	l.end(sdk.ErrConnectionClosed)
	l.watcher.Wait()
	return failure
}
