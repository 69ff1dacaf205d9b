package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"pier/agent/extension"
)

// ErrExtensions marks a failure to load the extensions. No prompt runs without them: one of them may be a guard.
var ErrExtensions = errors.New("the extensions did not load")

const (
	defaultPatience = 30 * time.Second
	// A host that dies this often in a minute is left dead for the rest of that minute.
	maxRestarts = 3
)

// Extensions is a session's side of its extension host. With no extensions it does no work.
type Extensions struct {
	s  *Session
	ui extension.UI // nil if the front end has none

	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	current  atomic.Pointer[extensionSet] // nil if there are none
	host     atomic.Pointer[extension.Host]
	manifest atomic.Pointer[extension.Manifest]
	turn     chan struct{} // full while a host is being started or reloaded; guards restarts
	restarts []time.Time

	updates sync.Map // a chan Result for each request that reports progress, by its id
	extensionWork
}

// An extensionSet is the extensions as one start or reload found them.
type extensionSet struct {
	sources   []extension.Source
	codemode  bool
	displaced displaced
	missing   error // what the settings name, and is not there
	staged    atomic.Pointer[extension.Staged]
	ready     chan struct{} // closed once failure is set
	failure   error
	added     atomic.Pointer[addedResources]
}

// Extensions returns what a front end needs of the extensions.
func (s *Session) Extensions() *Extensions { return &s.extensions }

// InUse reports whether the session has any.
func (x *Extensions) InUse() bool { return x.current.Load() != nil }

// Loading reports whether [Extensions.Ready] would wait.
func (x *Extensions) Loading() bool {
	if set := x.current.Load(); set != nil {
		select {
		case <-set.ready:
		default:
			return true
		}
	}
	return false
}

// Names lists them.
func (x *Extensions) Names() []string {
	if set := x.current.Load(); set != nil {
		if staged := set.staged.Load(); staged != nil {
			return staged.Names()
		}
	}
	return nil
}

// Registered returns all that they have registered. The caller must not change it.
func (x *Extensions) Registered() *extension.Manifest {
	return cmp.Or(x.manifest.Load(), new(extension.Manifest))
}

// open starts the extensions, if there are any, and does not wait for them.
func (x *Extensions) open(s *Session) error {
	x.s, x.ui, x.turn, x.compactions = s, s.config.ExtensionUI, make(chan struct{}, 1), make(chan func(*run))
	x.life, x.end = context.WithCancel(context.Background())
	set, err := x.find()
	if err != nil || set == nil {
		return cmp.Or(err, x.checkFlags(), s.checkToolNames())
	}
	x.current.Store(set)
	x.tasks.Go(func() { x.start(x.life, set, "startup") })
	return nil
}

// Ready waits until the extensions have loaded.
func (x *Extensions) Ready(ctx context.Context) error {
	set := x.current.Load()
	if set == nil {
		return nil
	}
	select {
	case <-set.ready:
		return set.failure
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Reload looks for extensions again, after [Session.Reload]. It returns what stops the old ones and starts the new,
// or nil if there are neither.
func (x *Extensions) Reload() (func(context.Context) error, error) {
	set, err := x.find()
	if err != nil || set == nil && !x.InUse() {
		return nil, err
	}
	return func(ctx context.Context) error {
		if _ = x.Ready(ctx); ctx.Err() != nil { // this is the way out of a failure
			return context.Cause(ctx)
		}
		x.tell(ctx, event{"type": "session_shutdown", "reason": "reload"})
		x.stop(x.current.Swap(set))
		_ = x.adopt(extension.Manifest{}) // an empty one has nothing to refuse
		if set == nil {
			return nil
		}
		x.start(ctx, set, "reload")
		return set.failure
	}, nil
}

var errRetired = errors.New("it was told to")

func (x *Extensions) stop(set *extensionSet) {
	x.turn <- struct{}{}
	defer func() { <-x.turn }()
	if host := x.host.Swap(nil); host != nil {
		host.Stop(errRetired)
	}
	x.show(extension.Update{Kind: extension.Cleared})
	if set != nil && set.staged.Load() != nil {
		set.staged.Load().Close()
	}
}

func (x *Extensions) close() {
	if x.s == nil {
		return
	}
	if x.wants("session_shutdown") {
		ctx, cancel := context.WithTimeout(x.life, x.patience())
		defer cancel()
		x.tell(ctx, event{"type": "session_shutdown", "reason": "quit"})
	}
	x.end()
	if set := x.current.Load(); set != nil {
		x.stop(set)
	}
}

func (x *Extensions) start(ctx context.Context, set *extensionSet, reason string) {
	defer close(set.ready)
	x.turn <- struct{}{}
	defer func() { <-x.turn }()
	x.s.toolset.listen(func() { x.notify("toolsChanged", nil) })
	x.restarts = nil
	err := set.missing
	if err == nil {
		err = x.stage(ctx, set, reason == "startup")
	}
	if err == nil && len(set.staged.Load().Paths) == 0 && !set.codemode {
		// All were the project's, and are not trusted.
		set.staged.Load().Close()
		if set.failure = cmp.Or(x.checkFlags(), x.s.checkToolNames()); set.failure == nil {
			x.current.Store(nil)
		}
		return
	}
	if err == nil {
		err = x.launch(ctx, set, reason)
	}
	switch {
	case errors.Is(err, ErrNoSandbox) || ctx.Err() != nil:
		set.failure = err
	case err != nil:
		set.failure = fmt.Errorf("%w: %w", ErrExtensions, err)
	default:
		x.discoverResources(ctx, set, reason)
		x.show(extension.Update{Kind: extension.Loaded})
	}
}

// replaceSession lets extensions forbid a change to another session, and gives them a fresh start in it.
func (x *Extensions) replaceSession(before event, reason string, replace func() error) error {
	set := x.current.Load()
	if set == nil || x.s.Activity() != Idle || x.Ready(x.life) != nil {
		return replace()
	}
	var answer struct{ Cancel bool }
	if x.ask(x.life, before, &answer); answer.Cancel {
		return ErrCancelled
	}
	x.tell(x.life, event{"type": "session_shutdown", "reason": reason})
	err := replace()
	x.turn <- struct{}{}
	defer func() { <-x.turn }()
	x.show(extension.Update{Kind: extension.Cleared})
	if host := x.host.Load(); host != nil && host.Err() == nil {
		if failure := x.load(x.life, set, host, reason); failure != nil {
			x.s.notice(fmt.Sprintf("%v: %v", ErrExtensions, failure))
		}
	}
	return err
}

// ErrCancelled means that an extension has forbidden what was asked.
var ErrCancelled = errors.New("an extension cancelled it")
