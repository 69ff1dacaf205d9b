// Package budget bounds what a run may spend: money, tokens, model requests and time.
//
// One [Budget] counts every model request of a run, whoever makes it. Sessions that are given the same one share it,
// and [Budget.Within] makes a smaller one that draws on it.
package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"
)

// ErrSpent matches the error of work that a budget has stopped.
var ErrSpent = errors.New("a budget ran out")

// Limits are the most that may be spent. Zero is no limit.
//
// What a request costs is known only afterwards, so the last one may go past Cost or Tokens.
type Limits struct {
	Cost   float64       // US dollars
	Tokens int           // read and written, cached ones included
	Turns  int           // model requests, failed ones included
	Time   time.Duration // at work: neither an idle session nor a sleeping machine uses it up
}

// Check refuses a limit that could never be reached.
func (l Limits) Check() error {
	if l.Cost < 0 || math.IsNaN(l.Cost) || math.IsInf(l.Cost, 0) || l.Tokens < 0 || l.Turns < 0 || l.Time < 0 {
		return fmt.Errorf("a budget must be a number above zero, found %+v", l)
	}
	return nil
}

// Spent is what has been used so far.
type Spent struct {
	Cost    float64 `json:"cost"`
	Tokens  int     `json:"tokens"`
	Turns   int     `json:"turns"`
	Seconds float64 `json:"seconds"`
	// Unpriced says that Cost leaves out a model whose price is unknown.
	Unpriced bool `json:"unpriced,omitempty"`
	// Estimated says that a provider gave no count for some reply, so that pier made its own.
	Estimated bool `json:"estimated,omitempty"`
}

// CostText is the cost in dollars, with how far it is known.
func (s Spent) CostText(decimals int) string {
	cost := fmt.Sprintf("$%.*f", decimals, s.Cost)
	switch {
	case s.Unpriced && s.Cost == 0:
		return "cost unknown"
	case s.Unpriced:
		return "at least " + cost
	case s.Estimated:
		return "about " + cost
	}
	return cost
}

// A Budget counts against its limits. It is safe for concurrent use.
type Budget struct {
	limits  Limits
	imposed bool        // by the organisation
	chain   []*Budget   // itself, and each that it draws on
	mu      *sync.Mutex // one for the whole family, so that two members cannot both take the last turn

	spent   Spent
	workers int
	since   time.Time     // when workers last left zero
	worked  time.Duration // before that
}

// New returns a budget of which nothing is spent.
func New(limits Limits) *Budget { return (&Budget{mu: new(sync.Mutex)}).Within(limits) }

// Within returns a budget with limits of its own, whose spending counts against b too.
func (b *Budget) Within(limits Limits) *Budget {
	child := &Budget{limits: limits, mu: b.mu}
	child.chain = append([]*Budget{child}, b.chain...)
	return child
}

// Check is [Limits.Check] for all the limits that bind b.
func (b *Budget) Check() (err error) {
	for _, member := range b.chain {
		err = cmp.Or(err, member.limits.Check())
	}
	return err
}

// Limited reports whether any limit that was asked for binds b.
func (b *Budget) Limited() bool {
	for _, member := range b.chain {
		if member.limits != (Limits{}) && !member.imposed {
			return true
		}
	}
	return false
}

// Spent returns what has been used of b and of the budgets within it.
func (b *Budget) Spent() Spent {
	b.mu.Lock()
	defer b.mu.Unlock()
	spent := b.spent
	spent.Seconds = b.elapsed().Round(time.Millisecond).Seconds()
	return spent
}

// Err matches [ErrSpent] once no more may be asked of a model.
func (b *Budget) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.exhausted()
}

func (b *Budget) exhausted() error {
	for _, member := range b.chain {
		switch limits, spent := member.limits, member.spent; {
		case limits.Cost > 0 && spent.Cost >= limits.Cost:
			return fmt.Errorf("%w: %s %v, with $%.4f spent", ErrSpent, member.limitName("cost"), limits.Cost, spent.Cost)
		case limits.Tokens > 0 && spent.Tokens >= limits.Tokens:
			return fmt.Errorf("%w: %s %d, with %d used", ErrSpent, member.limitName("tokens"), limits.Tokens, spent.Tokens)
		case limits.Turns > 0 && spent.Turns >= limits.Turns:
			return fmt.Errorf("%w: %s %d", ErrSpent, member.limitName("turns"), limits.Turns)
		case limits.Time > 0 && member.elapsed() >= limits.Time:
			return member.outOfTime()
		}
	}
	return nil
}

func (b *Budget) outOfTime() error {
	return fmt.Errorf("%w: %s %v", ErrSpent, b.limitName("time"), b.limits.Time)
}

func (b *Budget) elapsed() time.Duration {
	if b.workers == 0 {
		return b.worked
	}
	return b.worked + time.Since(b.since)
}

// Work runs the clock until done is called. When the time is up, the context ends with a cause that matches [ErrSpent].
func (b *Budget) Work(ctx context.Context) (_ context.Context, done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	var timers []*time.Timer
	for _, member := range b.chain {
		if member.workers++; member.workers == 1 {
			member.since = time.Now()
		}
		if member.limits.Time > 0 {
			// Not a deadline, which the work would take for a timeout of its own.
			timers = append(timers, time.AfterFunc(member.limits.Time-member.elapsed(), func() { cancel(member.outOfTime()) }))
		}
	}
	return ctx, sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		cancel(nil)
		for _, timer := range timers {
			timer.Stop()
		}
		for _, member := range b.chain {
			if member.workers--; member.workers == 0 {
				member.worked += time.Since(member.since)
			}
		}
	})
}
