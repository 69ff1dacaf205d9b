package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/images"
	"pier/internal/hostfile"
	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
)

// An aside is a container for a set-up or a service. It has root and a root file system that it can write,
// and so it gets nothing of the project's and no way to the host but the stream that pier opens.
type aside struct {
	project Project
	role    string // of which the project has one container at a time
}

func asideSpec(p *Prepared, guestDir, etcDir string, env images.Env, args ...string) *specs.Spec {
	return build(
		ownNamespaces, loopbackOnly, filterSyscalls, kernelFiles,
		runGuest(guestDir, args...),
		asUser(0, 0),
		// What it takes to own files and to change users.
		onlyCapabilities("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_SETGID", "CAP_SETUID"),
		limit(p.config.Limits),
		sharedMemory(p.config.Limits.Memory/4),
		lowPorts,
		func(s *specs.Spec) { s.Process.Env = env.WithPath() },
		bind(filepath.Join(etcDir, "hosts"), "/etc/hosts", "bind", "ro"),
		bind(filepath.Join(etcDir, "resolv.conf"), "/etc/resolv.conf", "bind", "ro"),
	)
}

func (a aside) dir() string { return a.project.Home.Project(a.project.Root, "asides", a.role) }

func (a aside) labels() map[string]string {
	labels := a.project.labels()
	labels[labelInstance] = a.role
	return labels
}

// lock keeps other runs from making or removing the container. It calls waiting if one has it.
func (a aside) lock(ctx context.Context, waiting func()) (unlock func(), err error) {
	if err := os.MkdirAll(a.dir(), 0o700); err != nil {
		return nil, err
	}
	return hostfile.Lock(ctx, a.dir()+".lock", waiting)
}

// start needs the lock. Once the engine has been asked, it waits for the answer even if ctx ends:
// a container that is half created is in no list, and could not be removed.
func (a aside) start(ctx context.Context, p *Prepared, name string, image Image, spec func(m Machine, guestDir string) *specs.Spec) error {
	machine, err := a.project.Engine.Machine(ctx)
	if err != nil {
		return err
	}
	guestDir, err := p.installGuest(ctx, machine.Arch)
	for _, file := range []string{"hosts", "resolv.conf"} {
		err = errors.Join(err, writeReadable(a.dir(), file, etcFiles()[file]))
	}
	if err != nil {
		return err
	}
	ctx, cancel := patient(ctx)
	defer cancel()
	return a.project.Engine.Start(ctx, Container{Name: name, Image: image.ID, Runtime: p.config.Runtime, Labels: a.labels(), Spec: spec(machine, guestDir)})
}

// patient returns a context for work that an interruption must not cut in half.
func patient(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), control.StartTimeout)
}

func (a aside) dial(ctx context.Context, name string) (*wire.Client, error) {
	// The connection may outlive the call that needed it first.
	stdio, err := a.project.Engine.Exec(context.WithoutCancel(ctx), name, []string{guestPath, "pipe"})
	if err != nil {
		return nil, err
	}
	guest := wire.NewClient(stdio)
	ctx, cancel := context.WithTimeout(ctx, control.StartTimeout)
	defer cancel()
	if err := guest.Ping(ctx); err != nil {
		guest.Close()
		return nil, err
	}
	return guest, nil
}

// clear removes the role's containers, after giving each that runs to before. Lasting volumes stay.
func (a aside) clear(ctx context.Context, before func(name string) error) error {
	ctx, cancel := patient(ctx)
	defer cancel()
	found, err := a.project.Engine.List(ctx, a.labels())
	if err != nil {
		return err
	}
	var doomed []Resource
	for _, r := range found {
		if r.Running && before != nil {
			if err := before(r.Name); err != nil {
				return err
			}
		}
		if !a.project.lasting(r) {
			doomed = append(doomed, r)
		}
	}
	return a.project.remove(ctx, doomed)
}
