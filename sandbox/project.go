package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/sandbox/workspace"
)

// The labels on every container and volume. With them, pier finds what it made even when its own records are gone.
const (
	labelHome     = "pier.home"
	labelRoot     = "pier.root"
	labelInstance = "pier.instance"
	labelImage    = "pier.image"
)

// A Project stands for all of one project's containers and volumes on an engine.
type Project struct {
	Engine Engine
	Home   home.Dir
	Root   string
}

func (p Project) name(suffix string) string { return "pier-" + p.Home.ProjectID(p.Root) + "-" + suffix }
func (p Project) homeVolume() string        { return p.name("home") }
func (p Project) stateVolume() string       { return p.name("state") }
func (p Project) heldDir() string           { return workspace.Project{Root: p.Root}.HeldFolder(p.Home) }
func (p Project) instancesDir() string      { return p.Home.Project(p.Root, "sandboxes") }

func (p Project) checkpointsDir() string {
	return workspace.Project{Root: p.Root}.CheckpointFolder(p.Home)
}

func (p Project) labels() map[string]string {
	return map[string]string{labelHome: string(p.Home), labelRoot: p.Root}
}

// lock keeps other runs from attaching to, making or removing the project's containers.
func (p Project) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(p.instancesDir(), 0o700); err != nil {
		return nil, err
	}
	return hostfile.Lock(ctx, p.instancesDir()+".lock", nil)
}

// Stop removes the project's containers, in use or not. Its home and private folders stay for the next.
func (p Project) Stop(ctx context.Context) error {
	p.stopServices(ctx)
	return p.sweep(ctx, func(r Resource, _ []Resource) bool { return !p.lasting(r) })
}

// Remove removes the project's containers and all that they stored. Held changes are not in them, and stay.
func (p Project) Remove(ctx context.Context) error {
	return p.sweep(ctx, func(Resource, []Resource) bool { return true })
}

// Prune removes the containers that have stopped, or everything if the project's folder is gone.
// It leaves alone whatever runs.
func (p Project) Prune(ctx context.Context) error {
	_, err := os.Stat(p.Root)
	gone := errors.Is(err, fs.ErrNotExist)
	return p.sweep(ctx, func(r Resource, all []Resource) bool {
		if p.lasting(r) {
			return gone && !slices.ContainsFunc(all, func(other Resource) bool { return other.Running })
		}
		return !slices.ContainsFunc(all, func(other Resource) bool {
			return other.Running && other.Labels[labelInstance] == r.Labels[labelInstance]
		})
	})
}

// lasting reports whether r outlives the containers that made it.
func (p Project) lasting(r Resource) bool {
	return r.Name == p.homeVolume() || r.Name == p.stateVolume() ||
		r.Volume && (strings.HasPrefix(r.Name, p.name(dataPrefix)) || strings.HasPrefix(r.Name, p.name(copyPrefix)))
}

func (p Project) sweep(ctx context.Context, doomed func(r Resource, all []Resource) bool) error {
	unlock, err := p.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	instances, err := p.instances()
	if err != nil {
		return err
	}
	for _, in := range instances {
		in.settle(ctx)
	}
	all, err := p.Engine.List(ctx, p.labels())
	if err != nil {
		return unavailable(ctx, err)
	}
	var remove []Resource
	spared := map[string]bool{}
	for _, r := range all {
		if doomed(r, all) {
			remove = append(remove, r)
		} else if !p.lasting(r) {
			spared[r.Labels[labelInstance]] = true
		}
	}
	if err := p.remove(ctx, remove); err != nil {
		return err
	}
	if slices.ContainsFunc(remove, func(r Resource) bool { return strings.HasPrefix(r.Name, p.name(copyPrefix)) }) {
		err = os.RemoveAll(p.copiesDir())
	}
	for _, in := range instances {
		if !spared[in.id] && (!in.started() || in.Engine == p.Engine.Name()) {
			err = errors.Join(err, os.RemoveAll(in.dir()))
		}
	}
	return err
}

// remove takes the containers first, as they hold the volumes.
func (p Project) remove(ctx context.Context, resources []Resource) error {
	for _, volumes := range []bool{false, true} {
		var group errgroup.Group
		for _, r := range resources {
			if r.Volume == volumes {
				group.Go(func() error { return p.Engine.Remove(ctx, r) })
			}
		}
		if err := group.Wait(); err != nil {
			return fmt.Errorf("remove the sandbox of %s: %w", p.Root, err)
		}
	}
	return nil
}

// A Summary describes one project's sandbox.
type Summary struct {
	Project
	Running []Running // empty when it is stopped
}

// Running describes a work container that runs.
type Running struct {
	Name, Image string
}

// List returns, in order of their folders, the projects for which the engine holds anything of this home's.
func List(ctx context.Context, engine Engine, dir home.Dir) ([]Summary, error) {
	resources, err := engine.List(ctx, map[string]string{labelHome: string(dir)})
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	running := map[string][]Running{}
	for _, r := range resources {
		root := r.Labels[labelRoot]
		found := running[root]
		if r.Running && r.Name == (Project{engine, dir, root}).name(r.Labels[labelInstance]) {
			found = append(found, Running{r.Name, r.Labels[labelImage]})
		}
		running[root] = found
	}
	var summaries []Summary
	for _, root := range slices.Sorted(maps.Keys(running)) {
		summaries = append(summaries, Summary{Project{engine, dir, root}, running[root]})
	}
	return summaries, nil
}

// writeReadable makes a file that the sandbox's user can read, whatever the umask.
func writeReadable(dir, name, content string) error {
	file := filepath.Join(dir, name)
	return errors.Join(os.WriteFile(file, []byte(content), 0o644), os.Chmod(file, 0o644))
}
