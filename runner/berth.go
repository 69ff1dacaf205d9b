package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"pier/sandbox"
	"pier/sandbox/engines"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

const (
	// maxCalls is the weight of all calls that can be in the sandbox at once.
	maxCalls = 1 << 20
	// engineWait bounds how long a run that made no call waits to learn whether there is an engine.
	engineWait = 3 * time.Second
)

// A berth keeps the run attached to a sandbox that is alive and fits the policy.
type berth struct {
	runner *Runner
	failed chan error
	first  *attachment
	calls  *semaphore.Weighted             // one for each call in the sandbox
	served atomic.Pointer[sandbox.Sandbox] // the one whose network the proxy is
	last   atomic.Pointer[engineChoice]    // where the latest sandbox ran

	draining atomic.Pointer[drainSignal]

	turn    *semaphore.Weighted // guards current
	current *attachment         // nil after a failure or a loss
	late    workspace.Report    // what servers did to the project after the last call in each sandbox
}

// An attachment is one attempt to open a sandbox, and its result.
type attachment struct {
	found     chan struct{} // closed once an engine has answered
	done      chan struct{} // closed once box or err is set
	box       *sandbox.Sandbox
	err       error
	toolchain toolchain

	// What the container was last told. The berth's turn guards them.
	rules     *rules
	shareKey  string
	homeFiles map[string]string

	commanded atomic.Bool   // a call may have left a process in it
	why       func() string // how it died
}

// A stay is one call's use of the sandbox.
type stay struct {
	*attachment
	rules *rules
	mark  sandbox.Mark
}

func newBerth(r *Runner) *berth {
	b := &berth{runner: r, failed: make(chan error, 1), calls: semaphore.NewWeighted(maxCalls), turn: semaphore.NewWeighted(1)}
	b.resetDrain()
	b.first = b.start(r.policies.loaded.Load(), b.failed)
	b.current = b.first
	return b
}

// start opens a sandbox in the background. It outlives the call that needs it, so that an abort does not waste a pull.
func (b *berth) start(p *rules, failed chan<- error) *attachment {
	a := &attachment{found: make(chan struct{}), done: make(chan struct{}), rules: p}
	b.runner.policies.enforced.Store(p)
	found := sync.OnceFunc(func() { close(a.found) })
	go func() {
		defer close(a.done)
		if a.err = b.outlast(a, found); failed != nil && errors.Is(a.err, sandbox.ErrUnavailable) {
			failed <- a.err
		}
	}()
	return a
}

func (b *berth) open(a *attachment, found func()) error {
	r, ctx := b.runner, b.runner.life
	engine, err := b.findEngine(ctx, a.rules)
	if err != nil {
		return err
	}
	r.engine.Store(new(sandbox.Kind(engine)))
	last := engines.Last{Name: engine.Name(), Engine: r.config.Engine, Image: r.config.Image}
	if r.visit != nil {
		// Before anything is made there, so that the review's removal finds it.
		engines.WriteLast(r.config.Home, r.tree.Root, last)
	}
	// A pull that shows progress has found its engine.
	config, err := r.sandboxConfig(a.rules, onWrite{r.config.Progress, found})
	if err != nil {
		return err
	}
	if a.toolchain, err = r.findToolchain(ctx, a.rules, engine, config); err != nil {
		return err
	}
	found()
	var serving errgroup.Group
	if wanted := a.rules.Sandbox.Services; len(wanted) > 0 {
		serving.Go(func() error {
			_, err := r.services.update(ctx, a.toolchain.prepared, wanted, new(Notes))
			return err
		})
	}
	var box *sandbox.Sandbox
	prepared, err := r.setUp(ctx, a.toolchain, a.rules, a.rules.Sandbox.Setup)
	if err == nil {
		box, err = prepared.Open(ctx)
	}
	if err = cmp.Or(err, serving.Wait()); err != nil {
		if r.services.close(); box != nil {
			box.Close()
		}
		return err
	}
	var git sync.WaitGroup
	git.Go(func() { r.furnishHome(ctx, box.Guest()) })
	b.served.Store(box)
	err = r.proxy.Attach(ctx, box.Guest())
	if git.Wait(); err != nil {
		box.Close()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("%w: %w", sandbox.ErrUnavailable, err)
	}
	engines.WriteLast(r.config.Home, r.project.Root, last)
	b.last.Store(&engineChoice{asked: engineName(a.rules.Policy), name: engine.Name()})
	a.box, a.shareKey = box, config.ShareKey
	a.why = sync.OnceValue(func() string { return box.Why(ctx) })
	return nil
}

// An engineChoice is what the policy asked for, and the engine that this led to.
type engineChoice struct{ asked, name string }

// findEngine keeps a run on its engine until the policy asks for another.
func (b *berth) findEngine(ctx context.Context, p *rules) (sandbox.Engine, error) {
	r := b.runner
	request := engines.Request{Home: r.config.Home, Root: r.project.Root, Engine: p.Sandbox.Engine, Progress: r.config.Progress}
	if last := b.last.Load(); last != nil && last.asked == engineName(p.Policy) {
		return engines.Resume(ctx, request, last.name)
	}
	return engines.Choose(ctx, request)
}

type onWrite struct {
	io.Writer
	do func()
}

func (w onWrite) Write(p []byte) (int, error) {
	w.do()
	return w.Writer.Write(p)
}

// enter begins a call under the policy as it stands, in a new sandbox if need be. The caller must leave.
func (b *berth) enter(ctx context.Context, notes *Notes) (stay, error) {
	if err := b.takeTurn(ctx); err != nil {
		return stay{}, err
	}
	defer b.turn.Release(1)
	for losses := 0; ; {
		s, err := b.begin(ctx, notes)
		if !errors.Is(err, wire.ErrLost) || errors.Is(err, sandbox.ErrUnavailable) {
			return s, err
		}
		// Nothing of this call has run yet, so it can go to the next container.
		why := b.current.why()
		notes.add(lostBetweenCalls(why))
		b.drop()
		if losses++; losses > 1 {
			return stay{}, fmt.Errorf("%w: the container ends as soon as it starts: %s", sandbox.ErrUnavailable, why)
		}
	}
}

// ready returns the sandbox that the next call would find, without beginning one.
func (b *berth) ready(ctx context.Context) (*attachment, error) {
	if err := b.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer b.turn.Release(1)
	return b.await(ctx)
}

func (b *berth) await(ctx context.Context) (*attachment, error) {
	if b.current == nil {
		b.current = b.start(b.runner.policies.loaded.Load(), nil)
	}
	a := b.current
	select {
	case <-a.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if a.err != nil {
		b.current = nil
		_ = b.undelivered() // this call delivers it
	}
	return a, a.err
}

func (b *berth) begin(ctx context.Context, notes *Notes) (stay, error) {
	for {
		a, err := b.await(ctx)
		if err != nil {
			return stay{}, err
		}
		// A start or a question can take minutes, so the policy is read last.
		p, err := b.runner.policies.again()
		if err != nil {
			return stay{}, brokenPolicy(err)
		}
		if fits, err := b.update(ctx, a, p); err != nil {
			return stay{}, err
		} else if !fits {
			if err := b.drain(ctx); err != nil {
				return stay{}, err
			}
			b.drop()
			notes.add(reopened)
			continue
		}
		// A service that fails now is the model's to hear of. The sandbox still works.
		changed, err := b.runner.services.update(ctx, a.toolchain.prepared, p.Sandbox.Services, notes)
		if err != nil {
			notes.add(strings.TrimPrefix(err.Error(), sandbox.ErrUnavailable.Error()+": "))
		}
		if changed {
			b.runner.proxy.Refresh()
		}
		b.runner.pointAtMirrors(ctx, a, p.HomeFiles, notes)
		mark, err := a.box.Begin(ctx)
		if err == nil {
			err = guestAlive(a.box.Guest())
		}
		if err == nil {
			err = b.calls.Acquire(ctx, 1)
		}
		return stay{a, p, mark}, err
	}
}

// guestAlive catches a guest that died before its keeper has noticed.
func guestAlive(guest *wire.Client) error {
	select {
	case <-guest.Done():
		return wire.ErrLost
	default:
		return nil
	}
}

// update brings the container under p, and reports whether that could be done.
func (b *berth) update(ctx context.Context, a *attachment, p *rules) (bool, error) {
	key := b.runner.shareKey(p)
	if a.rules == p && a.shareKey == key {
		return true, nil
	}
	if !sameContainer(a.rules.Policy, p.Policy) {
		return false, nil
	}
	paths, err := b.runner.workspaceRules(p.Policy)
	if err == nil && b.runner.hasOwnGrants(p) {
		err = a.box.Claim(ctx)
	}
	if err == nil {
		err = a.box.SetRules(ctx, key, paths)
	}
	if errors.Is(err, sandbox.ErrShared) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	a.rules, a.shareKey = p, key
	b.runner.policies.enforced.Store(p)
	return true, nil
}

func (b *berth) leave() { b.calls.Release(1) }

// lost gives up a sandbox that died under a call, and says how it died.
func (b *berth) lost(a *attachment) string {
	why := a.why()
	if b.turn.Acquire(b.runner.life, 1) == nil {
		defer b.turn.Release(1)
		if b.current == a {
			b.drop()
		}
	}
	return why
}

func (b *berth) drop() {
	if a := b.current; a != nil {
		if <-a.done; a.box != nil {
			b.collectLate(a)
			a.box.Close()
		}
	}
	b.runner.services.close()
	b.current = nil
}

func (b *berth) available(ctx context.Context) error {
	select {
	case <-b.first.found:
		return nil
	case <-b.first.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-b.first.found:
		return nil
	default:
		return b.first.err
	}
}

// close must follow the end of the runner's life and of all calls.
func (b *berth) close() error {
	b.drop()
	return b.undelivered()
}

func (b *berth) undelivered() error {
	select {
	case err := <-b.failed:
		return err
	default:
		return nil
	}
}
