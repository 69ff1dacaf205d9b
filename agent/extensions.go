package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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

func (x *Extensions) patience() time.Duration {
	x.s.mu.Lock()
	defer x.s.mu.Unlock()
	return cmp.Or(time.Duration(max(x.s.settings.ExtensionTimeoutMs, 0))*time.Millisecond, defaultPatience)
}

// launch starts a host and loads the set in it. The caller has the turn.
func (x *Extensions) launch(ctx context.Context, set *extensionSet, reason string) error {
	staged := set.staged.Load()
	host, err := extension.Start(ctx, extension.Config{
		Runner: x.s.runner, Staged: staged, Methods: x.methods(), Gateway: x.gateway(), Patience: x.patience(),
		Log:   func(line string) { x.s.notice("an extension says: " + x.s.runner.Mask(staged.Reword(line))) },
		Alert: func() { x.show(extension.Update{Kind: extension.Alert}) },
	})
	if err != nil {
		return err
	}
	x.host.Store(host)
	var loaded atomic.Bool
	x.tasks.Go(func() {
		<-host.Stopped()
		if err := host.Err(); !errors.Is(err, errRetired) && x.life.Err() == nil && loaded.Load() {
			x.s.notice(err.Error() + "; it is started again when it is next needed")
			x.show(extension.Update{Kind: extension.Cleared})
		}
		host.Wait()
	})
	err = x.load(ctx, set, host, reason)
	loaded.Store(err == nil)
	return err
}

// load has the host run each extension afresh. If one fails, it ends the host.
func (x *Extensions) load(ctx context.Context, set *extensionSet, host *extension.Host, reason string) (err error) {
	defer func() {
		if err != nil {
			host.Stop(errRetired)
		}
	}()
	s, staged, model := x.s, set.staged.Load(), x.s.Model()
	var failures []struct{ Path, Error string }
	// A first start compiles much, which takes long on a busy machine and answers nothing meanwhile.
	loading, cancel := context.WithTimeoutCause(ctx, max(x.patience(), 2*time.Minute), errors.New("they took too long to load"))
	defer cancel()
	err = host.Call(loading, "load", event{
		"paths": append([]string{}, staged.Paths...), "codemode": set.codemode, "flags": s.config.Resources.ExtensionFlags, "screen": x.screen(), "data": staged.Data,
		"providers": extension.Providers(x.hostModels()), "defaults": event{"defaultProvider": model.Provider, "defaultModel": model.ID},
	}, &failures)
	for _, failure := range failures[:min(len(failures), len(staged.Paths)+1)] {
		err = errors.Join(err, errors.New(staged.Reword(extension.Line(failure.Path+": "+failure.Error))))
	}
	if err == nil {
		x.askHost(ctx, host, event{"type": "session_start", "reason": reason}, nil)
		err = host.Err()
	}
	// Some tools are registered only once the session has started.
	if err == nil && reason == "startup" {
		err = cmp.Or(x.checkFlags(), s.checkToolNames())
	}
	return err
}

func (x *Extensions) checkFlags() (err error) {
	flags := x.Registered().Flags
	for name, value := range x.s.config.Resources.ExtensionFlags {
		switch i := slices.IndexFunc(flags, func(f extension.Flag) bool { return f.Name == name }); {
		case i < 0:
			return fmt.Errorf("unknown flag: --%s (see `pier --help`)", name)
		case flags[i].Type == "boolean" && !slices.Contains([]string{"", "true", "false"}, value):
			return fmt.Errorf("--%s takes no value: put %q before it, or write --%[1]s=true", name, value)
		case flags[i].Type != "boolean" && value == "":
			return fmt.Errorf("--%s needs a value, as in --%[1]s=VALUE", name)
		}
	}
	return nil
}

// live returns the host, which it starts again if it has died.
func (x *Extensions) live(ctx context.Context) (*extension.Host, error) {
	select {
	case x.turn <- struct{}{}:
		defer func() { <-x.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	set, host := x.current.Load(), x.host.Load()
	switch {
	case host == nil || set == nil || set.staged.Load() == nil || x.life.Err() != nil:
		return nil, extension.ErrEnded
	case host.Err() == nil:
		return host, nil
	}
	x.restarts = slices.DeleteFunc(x.restarts, func(at time.Time) bool { return time.Since(at) > time.Minute })
	if len(x.restarts) >= maxRestarts {
		return nil, fmt.Errorf("%w, and has been started again %d times in a minute", host.Err(), maxRestarts)
	}
	x.restarts = append(x.restarts, time.Now())
	<-host.Stopped()
	err := x.launch(ctx, set, "reload")
	return x.host.Load(), err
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
