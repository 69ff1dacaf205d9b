package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"pier/sandbox"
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
