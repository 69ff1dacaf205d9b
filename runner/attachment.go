package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"pier/sandbox"
	"pier/sandbox/engines"
)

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
