package embedded

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"pier/images"
	"pier/internal/home"
	"pier/internal/hostcmd"
	"pier/sandbox"
	"pier/sandbox/bundle"
	"pier/sandbox/embedded/supervisor"
)

// Engine implements [sandbox.Engine].
type Engine struct {
	dir      string
	host     hostcmd.Host
	rootless bool

	images              images.Store
	containers, volumes shelf
}

// New returns the engine that keeps its state in a PIER_HOME. It takes no runtime from the project's folder.
func New(dir home.Dir, project string) (sandbox.Engine, error) {
	return &Engine{
		dir: dir.Path("embedded"), host: hostcmd.Host{Project: project}, rootless: os.Geteuid() != 0,
		images:     images.Store(dir.Path("embedded", "images")),
		containers: shelf(dir.Path("embedded", "containers")), volumes: shelf(dir.Path("embedded", "volumes")),
	}, nil
}

// Name is "embedded".
func (e *Engine) Name() string { return "embedded" }

// Image returns an image from the store, which it first pulls if it has to.
func (e *Engine) Image(ctx context.Context, ref string, pull sandbox.Pull) (sandbox.Image, error) {
	if _, err := e.choose(); err != nil {
		return sandbox.Image{}, err
	}
	found, err := e.images.Find(ref)
	if errors.Is(err, fs.ErrNotExist) {
		err = pull.Do(ref, func(login images.Login) (err error) {
			found, err = e.images.Pull(ctx, ref, login, pull.Progress)
			return err
		})
	}
	return sandbox.Image{ID: found.ID, Env: found.Config.Env, Config: found.Config}, err
}

// Start has the sandbox's supervisor start the container.
func (e *Engine) Start(ctx context.Context, c sandbox.Container) error {
	launch := &supervisor.Launch{Writable: !c.Spec.Root.Readonly, User: fmt.Sprint(c.Spec.Process.User.UID, ":", c.Spec.Process.User.GID)}
	chosen, err := e.choose()
	if err != nil {
		return err
	}
	runtime, err := e.runtimeFor(c.Runtime, chosen)
	if err != nil {
		return err
	}
	if launch.Layers, err = e.images.Layers(c.Image); err != nil {
		return err
	}
	if err := bundle.FillVolumes(ctx, e, c, e.volumes.has); err != nil {
		return err
	}
	groups := e.cgroups()
	spec, err := bundle.Complete(c, groups, func(name string) (string, error) { return e.volume(name, c.Labels) })
	if err != nil {
		return err
	}
	if err := e.fit(spec, launch, chosen); err != nil {
		return err
	}
	launch.Runtime, launch.Cgroup = e.runtimeCommand(runtime, groups), groups.Path(c.Name)

	config, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	entry := record{Labels: c.Labels, Group: c.Group(), Image: c.Image, Runtime: launch.Runtime}
	if err := e.containers.add(c.Name, entry, func(dir string) error {
		return os.WriteFile(filepath.Join(dir, supervisor.SpecName), config, 0o600)
	}); err != nil {
		return err
	}
	return explain(e.launch(ctx, c, chosen, supervisor.Request{Op: supervisor.OpLaunch, Dir: e.containers.dir(c.Name), Launch: launch}))
}

func (e *Engine) volume(name string, labels map[string]string) (string, error) {
	err := e.volumes.add(name, record{Labels: labels}, func(dir string) error {
		data := filepath.Join(dir, "data")
		return errors.Join(os.Mkdir(data, 0o755), os.Chmod(data, 0o755))
	})
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return filepath.Join(e.volumes.dir(name), "data"), err
}

// State asks the container's supervisor, and then looks for the record of its end.
func (e *Engine) State(ctx context.Context, name string) (sandbox.State, error) {
	entry, err := e.containers.get(name)
	if err != nil {
		return sandbox.State{}, err
	}
	if reply, err := e.ask(ctx, entry.Group, supervisor.Request{Op: supervisor.OpQuery, Dir: e.containers.dir(name)}); err != nil || reply.Running {
		return sandbox.State{Running: reply.Running}, err
	}
	exit := supervisor.Exit{Code: 128 + 9}
	if data, err := os.ReadFile(filepath.Join(e.containers.dir(name), supervisor.ExitName)); err == nil {
		_ = json.Unmarshal(data, &exit) // a full disk leaves it empty
	} else if _, err := e.containers.get(name); err != nil {
		return sandbox.State{}, err
	}
	return sandbox.State{ExitCode: exit.Code, OutOfMemory: exit.OutOfMemory, MaybeOutOfMemory: e.cgroups().ForgetsKills()}, nil
}

// List returns the containers and volumes that carry all the labels.
func (e *Engine) List(ctx context.Context, labels map[string]string) ([]sandbox.Resource, error) {
	var found []sandbox.Resource
	for _, s := range []shelf{e.containers, e.volumes} {
		entries, err := s.list(labels)
		if err != nil {
			return nil, err
		}
		for name, entry := range entries {
			r := sandbox.Resource{Name: name, Volume: s == e.volumes, Labels: entry.Labels}
			if !r.Volume {
				state, err := e.State(ctx, name)
				if err != nil && !errors.Is(err, fs.ErrNotExist) {
					return nil, err
				}
				r.Running = state.Running
			}
			found = append(found, r)
		}
	}
	return found, nil
}

// Remove deletes a container or a volume.
func (e *Engine) Remove(ctx context.Context, r sandbox.Resource) error {
	if r.Volume {
		return e.volumes.remove(r.Name)
	}
	entry, err := e.containers.get(r.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	dir := e.containers.dir(r.Name)
	if _, err := e.ask(ctx, entry.Group, supervisor.Request{Op: supervisor.OpKill, Dir: dir}); err != nil {
		return fmt.Errorf("stop %s: %w", r.Name, err)
	}
	if _, err := os.Stat(filepath.Join(e.runtimeDir(), r.Name)); err == nil {
		// Its supervisor was killed, or the machine restarted. The runtime knows whether the container lives on.
		cmd := exec.CommandContext(ctx, entry.Runtime[0], append(entry.Runtime[1:], "delete", "--force", r.Name)...)
		cmd.Dir, cmd.Env = "/", runtimeEnv()
		if said, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("stop %s: %w: %s", r.Name, err, said)
		}
	}
	if err := e.containers.remove(r.Name); err != nil {
		return err
	}
	return e.forget(ctx, entry.Group)
}
