package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"golang.org/x/sync/semaphore"

	"pier/internal/home"
	"pier/internal/phrase"
	"pier/internal/plain"
	"pier/runner"
	"pier/runner/egress"
	"pier/sandbox"
)

const (
	usualTimeout = time.Minute
	startTimeout = 3 * time.Minute // npx and uvx download a server as they start it
)

// Options are what a [Set] needs.
type Options struct {
	Home home.Dir
	Root string // the project's, if there is one
	// Sandbox returns the run in which stdio servers are started.
	Sandbox     func() (*runner.Runner, error)
	ProviderKey func(ctx context.Context, provider string) (string, error)
	Notice      func(string)
	// KeepImageSize leaves an image as large as providers allow.
	KeepImageSize bool
}

// A Set is a run's servers. Its methods may be called concurrently.
type Set struct {
	options Options
	remote  *runner.Remote

	mu          sync.Mutex
	connections []*connection
}

// A connection is one server's place in the set.
type connection struct {
	server Server
	turn   *semaphore.Weighted // held to make or end the link
	link   atomic.Pointer[link]
	status atomic.Pointer[Status]
	life   context.Context // ends as it leaves the set
	leave  context.CancelFunc
}

// NewSet contacts no server. It takes over remote.
func NewSet(options Options, remote *runner.Remote) *Set {
	return &Set{options: options, remote: remote}
}

// Configure replaces the servers. One whose entry is the same stays connected.
func (s *Set) Configure(servers []Server) {
	s.mu.Lock()
	old := s.connections
	s.connections = nil
	for _, server := range servers {
		c := &connection{server: server, turn: semaphore.NewWeighted(1)}
		c.life, c.leave = context.WithCancel(context.Background())
		c.status.Store(&Status{Server: server, State: map[bool]State{true: Idle, false: Off}[server.On()]})
		if i := slices.IndexFunc(old, func(c *connection) bool { return reflect.DeepEqual(c.server, server) && c.link.Load() != nil }); i >= 0 {
			c = old[i]
			old = slices.Delete(slices.Clone(old), i, i+1)
		}
		s.connections = append(s.connections, c)
	}
	s.mu.Unlock()
	var closing sync.WaitGroup
	for _, c := range old {
		c.leave()
		closing.Go(func() { _ = c.disconnect(context.Background()) }) // it fails only with its context
	}
	closing.Wait()
}

// Close ends all connections.
func (s *Set) Close() {
	s.Configure(nil)
	s.remote.Close()
}

func (s *Set) all() []*connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connections
}

func (s *Set) find(name string) (*connection, error) {
	var names []string
	for _, c := range s.all() {
		if names = append(names, c.server.Name); c.server.sameName(Server{Name: name}) {
			return c, nil
		}
	}
	return nil, fmt.Errorf("there is no MCP server called %q (there are: %s)", name, cmp.Or(strings.Join(names, ", "), "none"))
}

// Status describes each server, and contacts none.
func (s *Set) Status() (list []Status) {
	for _, c := range s.all() {
		status := *c.status.Load()
		if l := c.link.Load(); l != nil && l.life.Err() != nil {
			status.State = Idle
		}
		list = append(list, status)
	}
	return list
}

// Connect connects the enabled servers that wanted picks, all at once, and reads their tools. [Set.Status] tells how it went.
// A server that has kept pier waiting in vain is not tried again before [Set.Disconnect].
func (s *Set) Connect(ctx context.Context, wanted func(Server) bool) {
	var connecting sync.WaitGroup
	for _, c := range s.all() {
		if c.server.On() && wanted(c.server) && !errors.Is(c.status.Load().Err, errSilent) {
			connecting.Go(func() { _, _ = s.connect(ctx, c) })
		}
	}
	connecting.Wait()
}

// Disconnect ends a server's connection, and forgets a failure.
func (s *Set) Disconnect(ctx context.Context, name string) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	return c.disconnect(ctx)
}

func (c *connection) disconnect(ctx context.Context) error {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.turn.Release(1)
	if l := c.link.Swap(nil); l != nil {
		_ = l.close() // how it ended no longer matters
	}
	if status := *c.status.Load(); status.State != Off {
		status.State, status.Err = Idle, nil
		c.status.Store(&status)
	}
	return nil
}

// gate passes work through the gate that fits the server.
func (s *Set) gate(ctx context.Context, l *link, call runner.Call, work func(context.Context) error) (runner.Notes, error) {
	if l.server.URL != "" {
		return s.remote.Call(ctx, call, work)
	}
	r, err := s.options.Sandbox()
	if err != nil {
		return nil, err
	}
	return r.Call(ctx, call, func(ctx context.Context, _ *runner.Box) error { return work(ctx) })
}

// A failure is an error in words that are fit to show.
type failure struct {
	text  string
	cause error
}

func (f failure) Error() string { return f.text }
func (f failure) Unwrap() error { return f.cause }

// explain words an error, which may quote the server, with the gate's notes and the end of the server's log.
func (s *Set) explain(err error, notes runner.Notes, log *tail) error {
	text := err.Error()
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && len(refusal.Data) > 0 {
		text += " " + string(refusal.Data) // such as the argument that was wrong, or the versions that it speaks
	}
	if _, own, found := strings.Cut(text, ErrNeedsLogin.Error()); found && errors.Is(err, ErrNeedsLogin) {
		text = ErrNeedsLogin.Error() + own
	} else if errors.As(err, new(egress.Refusal)) && len(notes) > 0 {
		text = "the network policy refuses it"
	} else if errors.Is(err, sandbox.ErrUnavailable) {
		return err
	}
	// The model reads this, and some servers have their key in the path of their address.
	for _, c := range s.all() {
		if u := c.server.address(); u != nil && c.server.users() && holdsRandomText(u.RequestURI()) {
			text = strings.ReplaceAll(text, u.RequestURI(), "/…")
		}
	}
	text = s.clean(text, 1000)
	if log != nil && log.String() != "" {
		text += "\n  | " + strings.ReplaceAll(s.remote.Mask(log.String()), "\n", "\n  | ")
	}
	return failure{strings.TrimSpace(text + "\n" + notes.String()), err}
}

// clean makes a server's text fit to show. It masks twice, as taking out a control sequence can join the halves of a credential.
func (s *Set) clean(text string, most int) string {
	return phrase.Clip(s.remote.Mask(plain.Text(s.remote.Mask(text))), most)
}
