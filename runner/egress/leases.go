package egress

import (
	"context"
	"sync"

	"pier/policy"
)

// leases tracks the open connections, so that a stricter policy binds them too.
type leases struct {
	mu   sync.Mutex
	held map[*lease]struct{}
}

type lease struct {
	valid func(*policy.Policy) bool
	end   context.CancelFunc
}

// take returns a context that ends when a new policy is no longer valid for its holder.
func (l *leases) take(ctx context.Context, valid func(*policy.Policy) bool) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	taken := &lease{valid, cancel}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[*lease]struct{}{}
	}
	l.held[taken] = struct{}{}
	return ctx, func() {
		cancel()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, taken)
	}
}

func (l *leases) review(current *policy.Policy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for held := range l.held {
		if !held.valid(current) {
			held.end()
		}
	}
}

// noStricter returns the test of a connection's lease: that policy allows it as much as when it was made.
func noStricter(to target, then policy.HostDecision) func(*policy.Policy) bool {
	return func(current *policy.Policy) bool {
		now := current.Network.Decide(to.host, to.port)
		return now.Verdict >= then.Verdict && (then.Limited || !now.Limited)
	}
}
