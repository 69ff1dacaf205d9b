package runner

import (
	"context"
	"errors"
)

type besideKey struct{}

// Beside marks the calls made with ctx as coming from a side container.
//
// Such a call may be part of another, which cannot end before it does. So it never waits for the calls in progress
// to make way for a new container, which its sender would not survive in any case.
func Beside(ctx context.Context) context.Context { return context.WithValue(ctx, besideKey{}, true) }

var errOutdated = errors.New("not run: the policy has changed and needs a new container, which starts once the calls in progress have ended. " +
	"A retry will not help until the tool that made this call has returned")

// A drainSignal ends while a call waits for all others to leave the sandbox.
type drainSignal struct {
	context.Context
	begin context.CancelFunc
}

func (b *berth) resetDrain() {
	ctx, cancel := context.WithCancel(context.Background())
	b.draining.Store(&drainSignal{ctx, cancel})
}

func (b *berth) takeTurn(ctx context.Context) error {
	if ctx.Value(besideKey{}) == nil {
		return b.turn.Acquire(ctx, 1)
	}
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer context.AfterFunc(b.draining.Load(), func() { giveUp(errOutdated) })()
	if b.turn.Acquire(waiting, 1) != nil {
		return context.Cause(waiting)
	}
	return nil
}

// drain waits until no call is in the sandbox. The caller has the turn.
func (b *berth) drain(ctx context.Context) error {
	if !b.calls.TryAcquire(maxCalls) {
		if ctx.Value(besideKey{}) != nil {
			return errOutdated
		}
		b.draining.Load().begin()
		defer b.resetDrain()
		if err := b.calls.Acquire(ctx, maxCalls); err != nil {
			return err
		}
	}
	b.calls.Release(maxCalls)
	return nil
}
