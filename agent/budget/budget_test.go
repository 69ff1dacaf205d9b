package budget_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pier/agent/budget"
	"pier/agent/llm"
)

// provider answers every request with the same usage.
type provider struct {
	usage    llm.Usage
	requests atomic.Int32
}

func (p *provider) Stream(context.Context, llm.Request, func(llm.Event)) (*llm.Message, error) {
	p.requests.Add(1)
	return &llm.Message{Role: llm.RoleAssistant, Content: []llm.Block{llm.Text(strings.Repeat("word", 100))}, Usage: p.usage}, nil
}

func model() llm.Model {
	return llm.Model{Provider: "p", ID: "m", Cost: llm.Prices{Input: 1000, Output: 1000}}
}

func drain(client llm.Client) (err error) {
	for i := 0; i < 100 && err == nil; i++ {
		_, err = client.Stream(context.Background(), llm.Request{Messages: []*llm.Message{llm.User(llm.Text(strings.Repeat("word", 400)))}}, nil)
	}
	return err
}

func TestLimits(t *testing.T) {
	counted := llm.Usage{Input: 60, CacheRead: 30, Output: 10, Cost: llm.Cost{Total: 0.25}}
	for _, c := range []struct {
		limits   budget.Limits
		usage    llm.Usage
		requests int32
		says     string
	}{
		{budget.Limits{Turns: 3}, counted, 3, "--max-turns 3"},
		{budget.Limits{Tokens: 200}, counted, 2, "--max-tokens 200"},
		{budget.Limits{Tokens: 201}, counted, 3, "with 300 used"},
		{budget.Limits{Cost: 1}, counted, 4, "$1.0000 spent"},
		// With no count from the provider, each request is taken for 500 tokens.
		{budget.Limits{Tokens: 1000}, llm.Usage{}, 2, "with 1000 used"},
		{budget.Limits{Tokens: 820}, llm.Usage{Output: 10}, 2, "with 820 used"},
		{budget.Limits{Cost: 1.2}, llm.Usage{}, 3, "$1.5000 spent"},
	} {
		p := &provider{usage: c.usage}
		err := drain(budget.New(c.limits).Meter(p, model()))
		if !errors.Is(err, budget.ErrSpent) || !strings.Contains(err.Error(), c.says) || p.requests.Load() != c.requests {
			t.Errorf("%+v: %d requests and %v, want %d and %q", c.limits, p.requests.Load(), err, c.requests, c.says)
		}
	}
}

func TestUnknownPrice(t *testing.T) {
	p, free := &provider{usage: llm.Usage{Input: 1, Output: 1}}, llm.Model{Provider: "p", ID: "m"}
	if err := drain(budget.New(budget.Limits{Cost: 1}).Within(budget.Limits{}).Meter(p, free)); err == nil || p.requests.Load() > 0 {
		t.Errorf("%d requests went to a model with no price: %v", p.requests.Load(), err)
	}
	b := budget.New(budget.Limits{Turns: 1})
	if err := drain(b.Meter(p, free)); !errors.Is(err, budget.ErrSpent) || !b.Spent().Unpriced {
		t.Errorf("%v, %+v", err, b.Spent())
	}
}

func TestStoppedRunUsesNoTurn(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	b := budget.New(budget.Limits{Turns: 1})
	if _, _ = b.Meter(&provider{}, model()).Stream(stopped, llm.Request{}, nil); b.Spent().Turns != 0 {
		t.Errorf("%+v", b.Spent())
	}
}

func TestMembersShareTheLastTurn(t *testing.T) {
	whole, p := budget.New(budget.Limits{Turns: 25}), &provider{}
	var members sync.WaitGroup
	for range 8 {
		members.Go(func() {
			part := whole.Within(budget.Limits{Turns: 5})
			if err := drain(part.Meter(p, model())); !errors.Is(err, budget.ErrSpent) || part.Spent().Turns > 5 {
				t.Errorf("%v after %d turns", err, part.Spent().Turns)
			}
		})
	}
	if members.Wait(); p.requests.Load() != 25 || whole.Spent().Turns != 25 {
		t.Errorf("%d requests, %d counted", p.requests.Load(), whole.Spent().Turns)
	}
}

func TestOnlyWorkUsesTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(budget.Limits{Time: time.Hour}).Within(budget.Limits{Time: 5 * time.Hour})
		_, done := b.Work(t.Context())
		time.Sleep(20 * time.Minute)
		done()
		time.Sleep(24 * time.Hour)

		began := time.Now()
		ctx, done := b.Work(t.Context())
		defer done()
		<-ctx.Done()
		if took := time.Since(began); took != 40*time.Minute || !errors.Is(context.Cause(ctx), budget.ErrSpent) || b.Err() == nil {
			t.Errorf("ended after %v with %v", took, context.Cause(ctx))
		}
	})
}
