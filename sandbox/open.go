package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"pier/internal/interrupt"
	"pier/sandbox/keeper/control"
)

// Open attaches the caller to the project's container, which it starts if none fits or those that do are taken.
// When ctx ends it returns at once, and leaves what it had begun for the next start to clear away.
func (p *Prepared) Open(ctx context.Context) (*Sandbox, error) {
	box, err := p.open(ctx)
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	return box, nil
}

func (p *Prepared) open(ctx context.Context) (*Sandbox, error) {
	unlock, err := p.project.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := errors.Join(os.MkdirAll(p.project.heldDir(), 0o700), os.MkdirAll(p.project.checkpointsDir(), 0o700)); err != nil {
		return nil, err
	}
	digest, err := p.digest()
	if err != nil {
		return nil, err
	}
	instances, err := p.project.instances()
	if err != nil {
		return nil, err
	}
	for _, in := range instances {
		if in.Version == recordVersion && in.Digest == digest {
			if box, err := p.attach(ctx, in); err == nil || ctx.Err() != nil {
				return box, err
			}
		}
	}

	var inUse []instance
	var removals sync.WaitGroup
	defer removals.Wait()
	for _, in := range instances {
		if in.retire(ctx) {
			// A failure leaves the folder, so the next start tries again.
			removals.Go(func() { _ = in.remove(ctx) })
		} else {
			inUse = append(inUse, in)
		}
	}
	return p.create(ctx, digest, inUse)
}

func (p *Prepared) create(ctx context.Context, digest string, others []instance) (*Sandbox, error) {
	machine, err := p.machine(ctx)
	if err != nil {
		return nil, err
	}
	guestDir, err := p.installGuest(ctx, machine.Arch)
	if err != nil {
		return nil, err
	}
	r := record{Version: recordVersion, Engine: p.project.Engine.Name(), Digest: digest}
	r.fit(machine, p.config)
	in, err := p.project.newInstance(r, others)
	if err != nil {
		return nil, err
	}
	box, err := p.start(ctx, in, machine, guestDir)
	if err != nil && ctx.Err() == nil {
		_ = in.remove(ctx) // the cause of the failure matters more, and the next start tries again
		if machine.SELinux {
			err = fmt.Errorf("%w; SELinux may have kept the container from pier's files, as `sudo ausearch -m avc` would show; if so, use --engine embedded", err)
		}
	}
	return box, err
}

func (p *Prepared) containers(in instance, machine Machine, guestDir string) ([]Container, error) {
	labels := in.labels()
	labels[labelImage] = p.config.Image
	work := Container{Name: in.work(), Labels: labels, Image: p.image.root(), Runtime: p.config.Runtime}
	if in.Copy {
		work.Spec = copySpec(p, in, machine, guestDir)
		return []Container{work}, in.makeDoor()
	}
	settings, err := json.Marshal(control.Settings{
		User: owner(), Project: p.config.Project, Trees: p.trees(), Private: strconv.Itoa(in.Slot), Seed: in.Seed, VM: in.Relay,
	})
	work.Spec = workSpec(p, in, guestDir)
	return []Container{{Name: in.keeper(), Labels: labels, Spec: keeperSpec(p, in, guestDir, string(settings))}, work}, err
}

func (p *Prepared) start(ctx context.Context, in instance, machine Machine, guestDir string) (*Sandbox, error) {
	containers, err := p.containers(in, machine, guestDir)
	if err != nil {
		return nil, err
	}
	var starts errgroup.Group
	for _, c := range containers {
		starts.Go(func() error { return p.project.Engine.Start(ctx, c) })
	}
	if err := starts.Wait(); err != nil {
		return nil, fmt.Errorf("start a container: %w", err)
	}
	if err := in.save(); err != nil {
		return nil, err
	}
	return p.attachWhenReady(ctx, in)
}

// attachWhenReady waits for a new keeper or guest to listen, unless a container ends first.
func (p *Prepared) attachWhenReady(ctx context.Context, in instance) (*Sandbox, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watch sync.WaitGroup
	defer watch.Wait()
	defer cancel(nil)
	watch.Go(func() {
		for interrupt.Sleep(ctx, 250*time.Millisecond) == nil {
			for _, name := range in.containers() {
				if state, err := p.project.Engine.State(ctx, name); err != nil || !state.Running {
					cancel(errors.New("the container ended as it started: " + in.why(ctx, p.config.Limits)))
				}
			}
		}
	})
	for deadline := time.Now().Add(control.StartTimeout); ; {
		box, err := p.attach(ctx, in)
		if _, refused := errors.AsType[control.Error](err); err == nil || refused || time.Now().After(deadline) {
			return box, err
		}
		if interrupt.Sleep(ctx, time.Millisecond) != nil {
			return nil, context.Cause(ctx)
		}
	}
}
