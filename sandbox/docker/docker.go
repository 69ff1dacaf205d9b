// Package docker runs sandboxes on a Docker daemon.
package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"golang.org/x/sys/unix"

	"pier/internal/hostcmd"
	"pier/sandbox"
	"pier/sandbox/limits"
)

// Engine implements [sandbox.Engine].
type Engine struct {
	api  *client.Client
	host string
	base string // the URL under which api's HTTP client reaches it

	daemon atomic.Pointer[daemon] // as Machine last found it
}

// A daemon is what Start must know of one.
type daemon struct {
	controllers   limits.Controllers
	podman, local bool
}

// New finds the daemon as the docker command does. It does not contact it.
func New() (sandbox.Engine, error) { return For("") }

// For is [New] for a project, none of whose programs is then taken for ssh.
func For(root string) (sandbox.Engine, error) {
	found, err := endpoint()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", sandbox.ErrUnavailable, err)
	}
	return connect(found, hostcmd.Host{Project: root})
}

// At returns the engine of the daemon at an address. It does not contact it.
func At(host string) (sandbox.Engine, error) { return connect(address{host: host}, hostcmd.Host{}) }

// Name is "docker" and the daemon's address.
func (e *Engine) Name() string { return "docker " + e.host }

// Ping reports whether the daemon answers. It costs nothing, as the first request would have to agree on a version anyway.
func (e *Engine) Ping(ctx context.Context) error {
	answer, err := e.api.Ping(ctx)
	if err == nil {
		e.api.NegotiateAPIVersionPing(answer)
	}
	return e.explain(err)
}

// Machine refuses a daemon that would run containers with no seccomp filter.
func (e *Engine) Machine(ctx context.Context) (sandbox.Machine, error) {
	info, err := e.api.Info(ctx)
	if err != nil {
		return sandbox.Machine{}, e.explain(err)
	}
	if !slices.ContainsFunc(info.SecurityOptions, filtersSyscalls) {
		return sandbox.Machine{}, errors.New(`this Docker daemon runs containers with no seccomp filter; remove "seccomp-profile" from its daemon.json, or use a build that has seccomp`)
	}
	rootless, err := e.rootless(ctx, info)
	if err != nil {
		return sandbox.Machine{}, err
	}
	enforced, err := controllers(info, rootless)
	if err != nil {
		return sandbox.Machine{}, err
	}
	podman, err := e.isPodman(ctx)
	if err != nil {
		return sandbox.Machine{}, err
	}
	var host unix.Utsname
	if err := unix.Uname(&host); err != nil {
		return sandbox.Machine{}, err
	}
	arch, ok := map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[info.Architecture]
	if !ok {
		arch = info.Architecture
	}
	// Under WSL 2, Docker Desktop shares the kernel but reaches the user's files through a proxy.
	vm := info.KernelVersion != unix.ByteSliceToString(host.Release[:]) || info.OperatingSystem == "Docker Desktop"
	ownKernel := !sandbox.SharesKernel(info.DefaultRuntime)
	// A rootless daemon can open only what its user can.
	shutOut := !vm && rootless && !sandbox.MayUseFUSE(os.Geteuid())
	e.daemon.Store(&daemon{controllers: enforced, podman: podman, local: !vm && !e.remote()})
	return sandbox.Machine{
		Arch: arch, VM: vm || ownKernel, OwnKernel: ownKernel, NoFUSE: ownKernel || shutOut, Remote: e.remote(),
		SELinux: slices.Contains(info.SecurityOptions, "name=selinux"), Gaps: enforced.Gaps(),
	}, nil
}

func filtersSyscalls(option string) bool {
	return strings.HasPrefix(option, "name=seccomp") && !strings.Contains(option, "profile=unconfined")
}

// Start translates the spec, and creates and starts the container.
func (e *Engine) Start(ctx context.Context, c sandbox.Container) (err error) {
	if c.Spec, err = e.fitLimits(ctx, c); err != nil {
		return err
	}
	config, host, err := translate(c)
	if err != nil {
		return err
	}
	if c.Image == "" {
		config.Image, err = e.emptyImage(ctx)
	} else {
		err = e.disarmVolumes(ctx, c, host)
	}
	if err == nil && e.remote() {
		err = e.ship(ctx, c, host)
	}
	if err != nil {
		return e.explain(err)
	}
	done, err := e.fitPodman(ctx, c, config, host)
	defer done()
	if err != nil {
		return e.explain(err)
	}
	created, err := e.api.ContainerCreate(ctx, config, host, nil, nil, c.Name)
	if err != nil {
		return e.explain(err)
	}
	return e.explain(e.api.ContainerStart(ctx, created.ID, container.StartOptions{}))
}

// State reports on a container.
func (e *Engine) State(ctx context.Context, name string) (sandbox.State, error) {
	found, err := e.api.ContainerInspect(ctx, name)
	if errdefs.IsNotFound(err) {
		return sandbox.State{}, fmt.Errorf("container %s: %w", name, fs.ErrNotExist)
	}
	if err != nil {
		return sandbox.State{}, e.explain(err)
	}
	state := sandbox.State{Running: found.State.Running, ExitCode: found.State.ExitCode, OutOfMemory: found.State.OOMKilled}
	// Podman 4 looks for its monitor's word on that in the wrong folder.
	state.MaybeOutOfMemory = found.Config != nil && slices.Contains(found.Config.Env, "container=podman")
	return state, nil
}

// List returns the containers and volumes that carry all the labels.
func (e *Engine) List(ctx context.Context, labels map[string]string) ([]sandbox.Resource, error) {
	wanted := filters.NewArgs()
	for key, value := range labels {
		wanted.Add("label", key+"="+value)
	}
	containers, err := e.api.ContainerList(ctx, container.ListOptions{All: true, Filters: wanted})
	if err != nil {
		return nil, e.explain(err)
	}
	volumes, err := e.api.VolumeList(ctx, volume.ListOptions{Filters: wanted})
	if err != nil {
		return nil, e.explain(err)
	}
	var found []sandbox.Resource
	for _, c := range containers {
		if len(c.Names) > 0 { // one that is being removed has lost its name
			running := c.State == container.StateRunning || c.State == container.StatePaused
			found = append(found, sandbox.Resource{Name: strings.TrimPrefix(c.Names[0], "/"), Running: running, Labels: c.Labels})
		}
	}
	for _, v := range volumes.Volumes {
		found = append(found, sandbox.Resource{Name: v.Name, Volume: true, Labels: v.Labels})
	}
	// What is listed here gets removed, so the daemon's word is not enough: Podman 4.3 lists a volume that has any one of the labels.
	return slices.DeleteFunc(found, func(r sandbox.Resource) bool { return !sandbox.HasLabels(r.Labels, labels) }), nil
}

// Remove deletes a container or a volume.
func (e *Engine) Remove(ctx context.Context, r sandbox.Resource) error {
	// The daemon goes on with the requests of a pier that was killed, and reports a conflict until it has finished.
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		var err error
		if r.Volume {
			err = e.api.VolumeRemove(ctx, r.Name, false)
		} else {
			err = e.api.ContainerRemove(ctx, r.Name, container.RemoveOptions{Force: true})
		}
		if errdefs.IsNotFound(err) {
			return nil
		}
		// Podman fails on a container that ends by itself just then.
		busy := errdefs.IsConflict(err) || err != nil && strings.Contains(err.Error(), "container state improper")
		if !busy || time.Now().After(deadline) {
			return e.explain(err)
		}
	}
}

// explain adds the remedy to the failures that have one.
func (e *Engine) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case e.remote() && client.IsErrConnectionFailed(err):
		return fmt.Errorf("no Docker daemon answers at %s: %w", e.host, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("you may not use the Docker daemon at %s; join its group (`sudo usermod -aG docker $USER`, then log in again), or set up rootless Docker", e.host)
	case client.IsErrConnectionFailed(err), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no Docker daemon answers at %s; start it, or install Docker (https://docs.docker.com/get-docker/), or set DOCKER_HOST to its socket", e.host)
	case strings.Contains(err.Error(), "bind source path does not exist"), strings.Contains(err.Error(), "is not shared from the host"):
		return fmt.Errorf("%w; if the daemon runs in a VM, share the project and PIER_HOME with it", err)
	case strings.Contains(err.Error(), "/dev/fuse"):
		return fmt.Errorf("%w; pier needs FUSE where the daemon runs (`sudo modprobe fuse`)", err)
	}
	return err
}
