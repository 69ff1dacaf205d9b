package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"pier/internal/interrupt"
)

// An instance is a work container, with its keeper if it has one. Its folder is made before they are, and its record
// is written after they have started. So a folder with no record marks a start that was cut short, which no run can be using.
type instance struct {
	project Project
	id      string
	record
}

const recordVersion = 1

type record struct {
	Version int    `json:"version"`
	Engine  string `json:"engine"`
	Digest  string `json:"digest"`
	// Slot names the instance's private folders. Instances that run together differ in it; a successor inherits it.
	Slot int `json:"slot"`
	// Relay is set when the socket can be reached only from inside its container.
	Relay bool `json:"relay"`
	// Copy is set when there is no keeper, and the sandbox works on a copy of the project.
	Copy bool `json:"copy,omitempty"`
	// Remote is set when the engine shares no files with this machine.
	Remote bool `json:"remote,omitempty"`
	// Seed says that what the host has installed in the project can run in the sandbox.
	Seed bool `json:"seed,omitempty"`
}

func (in instance) work() string       { return in.project.name(in.id) }
func (in instance) keeper() string     { return in.work() + "-keeper" }
func (in instance) tmpVolume() string  { return in.work() + "-tmp" }
func (in instance) dir() string        { return filepath.Join(in.project.instancesDir(), in.id) }
func (in instance) runDir() string     { return filepath.Join(in.dir(), "run") }
func (in instance) etcDir() string     { return filepath.Join(in.dir(), "etc") }
func (in instance) recordPath() string { return filepath.Join(in.dir(), "instance.json") }

func (in instance) containers() []string {
	if in.Copy {
		return []string{in.work()}
	}
	return []string{in.work(), in.keeper()}
}

func (in instance) started() bool { return in.Version != 0 }

// settle waits, if the instance's start was cut short only just now, for the engine to finish what it had been asked.
// A container that is half created is in no list, and would outlive its removal.
func (in instance) settle(ctx context.Context) {
	if info, err := os.Stat(in.dir()); err == nil && !in.started() {
		_ = interrupt.Sleep(ctx, min(time.Second-time.Since(info.ModTime()), time.Second)) // the next step fails if ctx has ended
	}
}

func (in instance) labels() map[string]string {
	labels := in.project.labels()
	labels[labelInstance] = in.id
	return labels
}

func (p Project) instances() ([]instance, error) {
	entries, err := os.ReadDir(p.instancesDir())
	if err != nil {
		return nil, err
	}
	var found []instance
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		in := instance{project: p, id: entry.Name()}
		data, err := os.ReadFile(in.recordPath())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if json.Unmarshal(data, &in.record) != nil {
			in.record = record{} // pier was killed before or while it wrote it
		}
		found = append(found, in)
	}
	return found, nil
}

// newInstance makes the folder of an instance that will run beside others.
func (p Project) newInstance(r record, others []instance) (instance, error) {
	in := instance{p, strings.ToLower(rand.Text()[:8]), r}
	for slices.ContainsFunc(others, func(other instance) bool { return other.Slot == in.Slot }) {
		in.Slot++
	}
	err := errors.Join(os.MkdirAll(in.runDir(), 0o700), os.Mkdir(in.etcDir(), 0o700), makeReadableDir(in.attachedDir()))
	for name, content := range etcFiles() {
		err = errors.Join(err, writeReadable(in.etcDir(), name, content))
	}
	return in, err
}

func (in instance) save() error {
	data, err := json.Marshal(in.record)
	if err != nil {
		return err
	}
	return os.WriteFile(in.recordPath(), data, 0o600)
}

// retire asks the keeper to end if no run is attached, and reports whether the instance can now be removed.
func (in instance) retire(ctx context.Context) bool {
	if !in.started() {
		return true
	}
	if in.Copy {
		if runs, err := in.seated(""); err == nil && len(runs) == 0 {
			return true
		}
		state, err := in.project.Engine.State(ctx, in.work())
		return errors.Is(err, fs.ErrNotExist) || err == nil && !state.Running
	}
	link, err := in.dial(ctx)
	if err == nil {
		defer link.Close()
		var retired bool
		if retired, err = link.keeper.Retire(ctx); err == nil {
			return retired
		}
	}
	// A keeper that does not answer may still be serving a run, so only the engine's word counts.
	state, err := in.awaitEnd(ctx, in.keeper())
	return errors.Is(err, fs.ErrNotExist) || err == nil && !state.Running
}

// awaitEnd returns the state of a container that seems to have ended. An engine takes a moment to notice.
func (in instance) awaitEnd(ctx context.Context, name string) (State, error) {
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		state, err := in.project.Engine.State(ctx, name)
		if err != nil || !state.Running || time.Now().After(deadline) {
			return state, err
		}
	}
}

// remove deletes the folder last, so that a removal which is cut short is taken up again.
func (in instance) remove(ctx context.Context) error {
	resources, err := in.project.Engine.List(ctx, in.labels())
	if err != nil {
		return err
	}
	if err := in.project.remove(ctx, slices.DeleteFunc(resources, in.project.lasting)); err != nil {
		return err
	}
	return os.RemoveAll(in.dir())
}
