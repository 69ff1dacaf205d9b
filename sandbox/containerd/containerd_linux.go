package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/grpc"

	"pier/sandbox"
	"pier/sandbox/bundle"
	"pier/sandbox/cgroup"
)

// Namespace holds all that pier makes in containerd.
const Namespace = "pier"

// Engine implements [sandbox.Engine].
type Engine struct {
	api         *client.Client
	address     string
	snapshotter string
	volumes     sync.Mutex // two containers that start together ask for the same ones
}

// New finds the daemon as nerdctl does. It does not contact it.
func New() (sandbox.Engine, error) {
	e := &Engine{address: address(), snapshotter: cmp.Or(os.Getenv("CONTAINERD_SNAPSHOTTER"), defaults.DefaultSnapshotter)}
	var err error
	e.api, err = client.New(e.address, client.WithDefaultNamespace(Namespace), client.WithDefaultRuntime(defaults.DefaultRuntime),
		client.WithExtraDialOpts([]grpc.DialOption{grpc.WithContextDialer(e.dial)}))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", sandbox.ErrUnavailable, err)
	}
	return e, nil
}

// Name is "containerd" and the daemon's address.
func (e *Engine) Name() string {
	if strings.HasPrefix(e.address, "/proc/") {
		return "containerd rootless" // its address changes at each start
	}
	return "containerd " + e.address
}

// Machine is this one.
func (e *Engine) Machine(ctx context.Context) (sandbox.Machine, error) {
	user, err := e.daemonUser(ctx)
	if err != nil {
		return sandbox.Machine{}, err
	}
	if _, err := e.api.Version(ctx); err != nil {
		return sandbox.Machine{}, e.explain(errgrpc.ToNative(err))
	}
	return sandbox.Machine{Arch: runtime.GOARCH, NoFUSE: !sandbox.MayUseFUSE(user), Gaps: cgroups(user).Gaps()}, nil
}

func cgroups(daemonUser int) bundle.Cgroups {
	return bundle.Cgroups{Controllers: cgroup.Controllers(daemonUser), Systemd: daemonUser != 0}
}

// Start creates a container and its task, and starts that.
func (e *Engine) Start(ctx context.Context, c sandbox.Container) error {
	return e.explain(errgrpc.ToNative(e.start(ctx, c)))
}

func (e *Engine) start(ctx context.Context, c sandbox.Container) error {
	user, err := e.daemonUser(ctx)
	if err != nil {
		return err
	}
	if err := bundle.FillVolumes(ctx, e, c, func(name string) bool {
		_, err := e.api.SnapshotService(volumeSnapshotter).Stat(ctx, name)
		return !errdefs.IsNotFound(err)
	}); err != nil {
		return err
	}
	groups := cgroups(user)
	spec, err := bundle.Complete(c, groups, func(name string) (string, error) { return e.volume(ctx, name, c.Labels) })
	if err != nil {
		return err
	}
	if user == 0 {
		spec.Process.OOMScoreAdj = new(0) // the daemon's own is so low that the kernel would spare the sandbox
	}
	record := containers.Container{ID: c.Name, Labels: c.Labels}
	if record.Spec, err = typeurl.MarshalAny(spec); err != nil {
		return err
	}
	if record.Runtime, err = runtimeFor(c.Runtime, groups); err != nil {
		return err
	}
	if c.Image != "" {
		record.Snapshotter, record.SnapshotKey = e.snapshotter, c.Name
	}
	// The record comes first, as it is what keeps the snapshot from being collected, and what a later run finds.
	if _, err := e.api.ContainerService().Create(ctx, record); err != nil {
		return err
	}
	root := []mount.Mount{{Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755", "size=16m"}}}
	if c.Image != "" {
		if root, err = e.api.SnapshotService(e.snapshotter).Prepare(ctx, c.Name, topLayer(c.Image)); err != nil {
			return err
		}
	}
	request := &tasks.CreateTaskRequest{ContainerID: c.Name}
	for _, m := range root {
		request.Rootfs = append(request.Rootfs, &types.Mount{Type: m.Type, Source: m.Source, Target: m.Target, Options: m.Options})
	}
	// A daemon whose request is cancelled halfway can leave a shim that nothing lists.
	return outlast(ctx, func(ctx context.Context) error {
		if _, err := e.api.TaskService().Create(ctx, request); err != nil {
			return err
		}
		_, err = e.api.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: c.Name})
		return err
	})
}

// outlast gives a step a few seconds to finish after ctx has ended.
func outlast(ctx context.Context, step func(context.Context) error) error {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(5*time.Second, cancel) })()
	return cmp.Or(step(longer), ctx.Err())
}

// runtimeFor takes a name with dots for a shim's, and any other for that of a program like runc.
func runtimeFor(name string, groups bundle.Cgroups) (info containers.RuntimeInfo, err error) {
	if strings.HasPrefix(name, "io.containerd.") {
		return containers.RuntimeInfo{Name: name}, nil
	}
	if name == "runsc" {
		return containers.RuntimeInfo{Name: "io.containerd.runsc.v1"}, nil
	}
	info.Name = defaults.DefaultRuntime
	info.Options, err = typeurl.MarshalAny(&options.Options{BinaryName: name, SystemdCgroup: groups.Systemd && len(groups.Controllers) > 0})
	return info, err
}

// State reports on a container.
func (e *Engine) State(ctx context.Context, name string) (sandbox.State, error) {
	found, err := e.api.TaskService().Get(ctx, &tasks.GetRequest{ContainerID: name})
	if err = errgrpc.ToNative(err); err == nil {
		if found.Process.Status != task.Status_STOPPED {
			return sandbox.State{Running: true}, nil
		}
		user, err := e.daemonUser(ctx)
		groups := cgroups(user)
		killed := !groups.Systemd && cgroup.OutOfMemory(groups.Path(name)) // the group is there until the task is deleted
		return sandbox.State{ExitCode: int(found.Process.ExitStatus), OutOfMemory: killed, MaybeOutOfMemory: groups.ForgetsKills()}, err
	}
	if _, missing := e.api.ContainerService().Get(ctx, name); errdefs.IsNotFound(missing) {
		return sandbox.State{}, fmt.Errorf("container %s: %w", name, fs.ErrNotExist)
	} else if missing == nil && errdefs.IsNotFound(err) {
		return sandbox.State{ExitCode: 128 + 9}, nil // its shim died, or the machine restarted
	}
	return sandbox.State{}, e.explain(err)
}

// List returns the containers and volumes that carry all the labels.
func (e *Engine) List(ctx context.Context, labels map[string]string) (found []sandbox.Resource, err error) {
	var terms, filters []string
	for key, value := range labels {
		terms = append(terms, fmt.Sprintf("labels.%q==%s", key, strconv.Quote(value)))
	}
	if len(terms) > 0 {
		filters = []string{strings.Join(terms, ",")}
	}
	records, err := e.api.ContainerService().List(ctx, filters...)
	if err != nil {
		return nil, e.explain(err)
	}
	for _, record := range records {
		// A shim that is going away answers with an error of its own.
		state, _ := e.State(ctx, record.ID)
		found = append(found, sandbox.Resource{Name: record.ID, Running: state.Running, Labels: record.Labels})
	}
	err = e.api.SnapshotService(volumeSnapshotter).Walk(ctx, func(_ context.Context, info snapshots.Info) error {
		found = append(found, sandbox.Resource{Name: info.Name, Volume: true, Labels: info.Labels})
		return nil
	}, filters...)
	return found, e.explain(err)
}

// Remove deletes a container or a volume.
func (e *Engine) Remove(ctx context.Context, r sandbox.Resource) error {
	if r.Volume {
		return e.explain(unlessGone(e.api.SnapshotService(volumeSnapshotter).Remove(ctx, r.Name)))
	}
	// The daemon goes on with the requests of a pier that was killed, and a process takes a moment to die.
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		_, killed := e.api.TaskService().Kill(ctx, &tasks.KillRequest{ContainerID: r.Name, Signal: uint32(syscall.SIGKILL)})
		if killed == nil {
			_, _ = e.api.TaskService().Wait(ctx, &tasks.WaitRequest{ContainerID: r.Name}) // Delete says if it still runs
		}
		_, err := e.api.TaskService().Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: r.Name})
		if err = unlessGone(errgrpc.ToNative(err)); err == nil {
			break
		} else if errdefs.IsUnavailable(err) || ctx.Err() != nil || time.Now().After(deadline) {
			return e.explain(errors.Join(err, ctx.Err()))
		}
	}
	// The daemon would collect the root's snapshot, but too late for a successor with the same name.
	if err := unlessGone(e.api.SnapshotService(e.snapshotter).Remove(ctx, r.Name)); err != nil {
		return e.explain(err)
	}
	return e.explain(unlessGone(e.api.ContainerService().Delete(ctx, r.Name)))
}

func unlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
