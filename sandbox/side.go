package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/images"
	"pier/internal/hostfile"
	"pier/internal/interrupt"
	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
)

// SideConfig describes a container beside the work container.
type SideConfig struct {
	// Role is one lower-case word. Each role has containers and a lasting home of its own.
	Role string
	// Image is an official image to use in place of the sandbox's.
	Image string
	// Mounts are bound read-only, with no filter, so they must be folders of pier's own making that all can read.
	// A container may keep the content that they had when it was made: give new content a new folder.
	Mounts []Mount
	// Vault adds a lasting folder at [VaultDir].
	Vault bool
}

// VaultDir is what a side container's main process can keep from the programs that it starts with `pier-guest fence`.
const VaultDir = "/.pier-vault"

// A Side is one run's attachment to a side container. That has the sandbox's view of the project and is confined alike,
// but shares no process, home, /tmp or loopback with it, so the model's commands cannot reach what runs there.
type Side struct {
	// Path is the image's PATH, less the folders in which a program could have been planted.
	Path string

	guest *wire.Client
	left  chan struct{}
}

// side is a side container. It has its instance's labels, and so is removed with that.
type side struct {
	instance
	name string // among the instance's
}

func (s side) container() string { return s.work() + "-" + s.name }
func (s side) folder() string    { return filepath.Join(s.sidesDir(), s.name) }
func (s side) door() door        { return door{s.project.Engine, s.container(), s.folder(), s.Relay} }

// seats is locked, shared, by each run that is in the container.
func (s side) seats() *flock.Flock { return flock.New(s.folder() + ".lock") }

func (in instance) sidesDir() string { return filepath.Join(in.dir(), "sides") }

// sideLink mounts the folder in which the keeper awaits a new side container. In a VM, only a volume can hold a socket.
func (in instance) sideLink(at string, options ...string) specs.Mount {
	if in.Relay {
		return specs.Mount{Destination: at, Type: VolumeMount, Source: in.work() + "-link", Options: options}
	}
	dir := filepath.Join(in.runDir(), filepath.Base(control.SideDir))
	return specs.Mount{Destination: at, Type: "bind", Source: dir, Options: append(options, "bind")}
}

func keeperSideLink(in instance) option {
	return func(s *specs.Spec) {
		if in.Relay { // otherwise it is in the keeper's folder already
			s.Mounts = append(s.Mounts, in.sideLink(control.SideDir))
		}
	}
}

// ImagePath is [Side.Path] for the sandbox's own image.
func (s *Sandbox) ImagePath() string { return fixedPath(s.prepared.image) }

func fixedPath(image Image) string {
	list, _ := images.Env(image.Env).WithPath().Get("PATH")
	return strings.Join(slices.DeleteFunc(strings.Split(list, ":"), func(dir string) bool {
		dir = filepath.Clean(dir)
		return !filepath.IsAbs(dir) || sandboxWrites(dir)
	}), ":")
}

// Side attaches the run to a side container, which it starts unless one fits. The attachment ends with the sandbox's.
func (s *Sandbox) Side(ctx context.Context, config SideConfig) (*Side, error) {
	p := *s.prepared
	var err error
	if config.Image != "" {
		if p.image, err = p.pull(ctx, config.Image, images.WithLogin); err != nil {
			return nil, err
		}
	}
	c := side{s.instance, config.Role + "-" + shortHash(p.image.ID, config.Mounts, inodes(config.Mounts))}
	if err := os.MkdirAll(c.sidesDir(), 0o700); err != nil {
		return nil, err
	}
	unlock, err := hostfile.Lock(ctx, c.sidesDir()+".lock", nil)
	if err != nil {
		return nil, err
	}
	defer unlock()

	seat := c.seats()
	hello := control.Hello{Idle: p.config.Limits.Idle}
	if hello.Alone, _ = seat.TryLock(); hello.Alone {
		_ = seat.Unlock() // no other run can come in while this one is starting
	}
	if err := seat.RLock(); err != nil {
		return nil, err
	}
	guest, err := c.door().enter(ctx, hello)
	if err != nil && ctx.Err() == nil {
		guest, err = s.startSide(ctx, &p, c, config, hello)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the container for %s: %w", config.Role, err), seat.Close())
	}
	attached := &Side{Path: fixedPath(p.image), guest: guest, left: make(chan struct{})}
	go func() {
		defer close(attached.left)
		defer seat.Close()
		defer guest.Close()
		select {
		case <-guest.Done():
		case <-s.guest.Done():
		}
	}()
	return attached, nil
}

func (s *Sandbox) startSide(ctx context.Context, p *Prepared, c side, config SideConfig, hello control.Hello) (*wire.Client, error) {
	machine, err := p.machine(ctx)
	if err != nil {
		return nil, err
	}
	if machine.OwnKernel {
		return nil, fmt.Errorf("under the runtime %s two containers cannot share the project", cmp.Or(p.config.Runtime, "that this daemon uses"))
	}
	guestDir, err := p.installGuest(ctx, machine.Arch)
	if err != nil {
		return nil, err
	}
	// A container that is half created is in no list, and could not be removed.
	ctx, cancel := patient(ctx)
	defer cancel()
	if err := errors.Join(c.removeUnused(ctx, config.Role), c.remove(ctx)); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Mkdir(c.folder(), 0o700), c.door().make()); err != nil {
		return nil, err
	}
	container := Container{Name: c.container(), Labels: c.labels(), Image: p.image.root(), Runtime: p.config.Runtime, Spec: sideSpec(p, c, config, machine, guestDir)}
	if err := p.project.Engine.Start(ctx, container); err != nil {
		return nil, err
	}
	if keeper, ok := s.files.(*link); ok {
		if err := keeper.keeper.ServeSide(ctx); err != nil {
			return nil, errors.Join(lost(err), c.remove(ctx))
		}
	}
	for looked := time.Now(); ; {
		guest, err := c.door().enter(ctx, hello)
		if err == nil || interrupt.Sleep(ctx, time.Millisecond) != nil {
			return guest, err
		}
		if time.Since(looked) > 250*time.Millisecond {
			if state, err := p.project.Engine.State(ctx, c.container()); err != nil || !state.Running {
				return nil, errors.Join(fmt.Errorf("it ended as it started, with status %d", state.ExitCode), err)
			}
			looked = time.Now()
		}
	}
}

func sideSpec(p *Prepared, c side, config SideConfig, machine Machine, guestDir string) *specs.Spec {
	s := workSpec(p, c.instance, guestDir)
	s.Mounts = slices.DeleteFunc(s.Mounts, func(m specs.Mount) bool { return m.Destination == HomeDir || m.Destination == control.GuestTmp })
	volume(p.project.name(dataPrefix+config.Role+"-home"), HomeDir)(s)
	volume(c.container()+"-tmp", control.GuestTmp)(s)
	for _, m := range config.Mounts {
		bind(m.Host, m.At, "bind", "ro")(s)
	}
	if c.Copy {
		copyVolumes(s, p, c.instance)
	} else {
		s.Mounts = append(s.Mounts, c.sideLink(control.SideLink, "ro"))
	}
	settings := control.Solo{Linked: !c.Copy}
	if config.Vault {
		volume(p.project.name(dataPrefix+config.Role+"-vault"), VaultDir)(s)
		settings.Volumes = []string{VaultDir}
	}
	runSolo(s, c.door(), machine, settings)
	return s
}

// removeUnused removes the role's other containers that no run is in.
func (s side) removeUnused(ctx context.Context, role string) error {
	entries, err := os.ReadDir(s.sidesDir())
	for _, entry := range entries {
		if other := (side{s.instance, entry.Name()}); entry.IsDir() && other.name != s.name && strings.HasPrefix(other.name, role+"-") {
			seats := other.seats()
			if unused, _ := seats.TryLock(); unused {
				err = errors.Join(err, other.remove(ctx), os.Remove(seats.Path()), seats.Close())
			}
		}
	}
	return err
}

func (s side) remove(ctx context.Context) error {
	if _, err := os.Stat(s.folder()); err != nil {
		return nil // the folder is made first and removed last
	}
	if err := s.project.remove(ctx, []Resource{{Name: s.container()}, {Name: s.container() + "-tmp", Volume: true}}); err != nil {
		return err
	}
	return os.RemoveAll(s.folder())
}

// Guest runs programs in the container.
func (s *Side) Guest() *wire.Client { return s.guest }

// Close detaches the run. If it was the last, the container's processes end.
func (s *Side) Close() {
	_ = s.guest.Close() // it fails only if the stream is gone already
	<-s.left
}

// inodes tell a folder from a later one of its name: a container keeps the one that it mounted.
func inodes(mounts []Mount) (numbers []uint64) {
	for _, m := range mounts {
		if info, err := os.Stat(m.Host); err == nil {
			numbers = append(numbers, info.Sys().(*syscall.Stat_t).Ino)
		}
	}
	return numbers
}
