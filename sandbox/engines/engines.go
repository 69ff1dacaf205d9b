// Package engines chooses an engine, and remembers which one a project last used.
package engines

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"pier/internal/home"
	"pier/internal/interrupt"
	"pier/sandbox"
	"pier/sandbox/containerd"
	"pier/sandbox/delegate"
	"pier/sandbox/docker"
	"pier/sandbox/embedded"
)

// A Request asks for an engine.
type Request struct {
	Home   home.Dir
	Root   string // the project, from which no program is run
	Engine string // as --engine gives it; "" is auto
	// Progress is told what auto chose, when that is not what it chose last time. It may be nil.
	Progress io.Writer
}

// patience is how long a daemon may take over its first answer. One in a VM may have to wake up.
const patience = time.Minute

// Choose returns the engine that was asked for, or with auto the first that works. A named one is never swapped for another.
func Choose(ctx context.Context, r Request) (sandbox.Engine, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	usual := readUsual(r.Home)
	var failures []string
	for engine, err := range r.candidates() {
		if err == nil && !r.auto() && r.Engine != "docker" {
			return engine, nil // it is the only one of its kind, and its first request will say what is wrong
		}
		if err == nil {
			err = try(ctx, engine, r.auto() && engine.Name() != usual)
		}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			failures = append(failures, strings.TrimPrefix(err.Error(), sandbox.ErrUnavailable.Error()+": "))
			continue
		case r.auto() && engine.Name() != usual:
			r.announce(engine, usual, failures)
			writeUsual(r.Home, engine.Name())
		}
		return engine, nil
	}
	if len(failures) == 1 {
		return nil, fmt.Errorf("%w: %s", sandbox.ErrUnavailable, failures[0])
	}
	return nil, fmt.Errorf("%w: no engine works here; any one of these will do:\n  - %s", sandbox.ErrUnavailable, strings.Join(failures, "\n  - "))
}

// Resume returns the engine of that name, and waits for it if its daemon is restarting.
// A run must not move to another, which has neither its image nor its home folder.
func Resume(ctx context.Context, r Request, name string) (sandbox.Engine, error) {
	r.Engine, _, _ = strings.Cut(name, " ")
	deadline := time.Now().Add(patience)
	for first := true; ; first = false {
		engine, err := r.named(ctx, name)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil:
			return engine, nil
		case time.Now().After(deadline):
			return nil, fmt.Errorf("%w: this run's engine stopped, and has not come back: %w", sandbox.ErrUnavailable, err)
		case first && r.Progress != nil:
			fmt.Fprintf(r.Progress, "pier: the %s engine has stopped; waiting for it to come back\n", r.Engine)
		}
		_ = interrupt.Sleep(ctx, 500*time.Millisecond) // the next round sees that ctx has ended
	}
}

func (r Request) named(ctx context.Context, name string) (sandbox.Engine, error) {
	for engine, err := range r.candidates() {
		if err == nil && engine.Name() == name {
			return engine, try(ctx, engine, false)
		}
	}
	return nil, errors.New(name + " is not among the engines that pier finds now")
}

func (r Request) auto() bool { return r.Engine == "" || r.Engine == "auto" }

func (r Request) check() error {
	switch r.Engine {
	case "", "auto", "docker", "containerd", "embedded", "kubernetes":
		return nil
	}
	return fmt.Errorf("unknown engine %q; use auto, docker, containerd, embedded or kubernetes", r.Engine)
}

// candidates yields the engines that fit the request, in the order of preference. None is made before its turn.
func (r Request) candidates() iter.Seq2[sandbox.Engine, error] {
	return func(yield func(sandbox.Engine, error) bool) {
		// A project goes to a cluster only when the user has asked for that.
		if r.Engine == "kubernetes" {
			yield(delegate.New("pier-kube", r.Home, r.Root, r.Progress))
			return
		}
		wanted := func(kind string) bool { return r.auto() || r.Engine == kind }
		if wanted("docker") {
			if !yield(docker.For(r.Root)) {
				return
			}
			for _, host := range docker.OtherHosts() {
				if !yield(docker.At(host)) {
					return
				}
			}
		}
		if wanted("containerd") && !yield(containerd.New()) {
			return
		}
		if wanted("embedded") {
			yield(embedded.New(r.Home, r.Root))
		}
	}
}

// try asks whether an engine answers, and if thorough, which is slower, whether it can confine a container.
func try(ctx context.Context, engine sandbox.Engine, thorough bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if daemon, ok := engine.(interface{ Ping(context.Context) error }); ok {
		err = daemon.Ping(ctx)
	}
	if err == nil && thorough {
		_, err = engine.Machine(ctx)
	}
	return err
}

func (r Request) announce(engine sandbox.Engine, usual string, failures []string) {
	if r.Progress == nil {
		return
	}
	kind, address, _ := strings.Cut(engine.Name(), " ")
	if address != "" {
		address = " (" + address + ")"
	}
	fmt.Fprintf(r.Progress, "pier: using the %s engine%s\n", kind, address)
	if usual != "" {
		// The user may have expected the old one, with the packages that they installed in it.
		for _, failure := range failures {
			fmt.Fprintf(r.Progress, "pier: passed over: %s\n", failure)
		}
	}
}

// Reachable returns the engines that fit the request and answer: all in which pier could have left something.
// If the project's last engine is not among them, it says so beside them.
func Reachable(ctx context.Context, r Request) (found []sandbox.Engine, missing error) {
	if !r.auto() {
		engine, err := Choose(ctx, r)
		if err != nil {
			return nil, err
		}
		return []sandbox.Engine{engine}, nil
	}
	last := ReadLast(r.Home, r.Root).Name
	requests := []Request{r}
	if r.Engine, _, _ = strings.Cut(last, " "); r.Engine == "kubernetes" {
		requests = append(requests, r)
	}
	for _, r := range requests {
		for engine, err := range r.candidates() {
			if err != nil {
				continue
			}
			if err = try(ctx, engine, false); err == nil {
				found = append(found, engine)
			}
			if engine.Name() == last {
				last, missing = "", err
			}
		}
	}
	if last != "" {
		missing = errors.New("this project last ran on " + last + ", which is not among the engines that pier finds now")
	}
	if missing != nil {
		missing = fmt.Errorf("%w: %w", sandbox.ErrUnavailable, missing)
	}
	return found, missing
}
