// Package detached keeps runs going in the background, and finds, follows, joins and stops them.
//
// A detached run is a pier process of its own, with a folder under PIER_HOME/runs that only its owner can enter.
// It holds the folder's lock for as long as it lives, so no process id has to be trusted. To attach is to lend it a
// terminal over its socket: it then shows the ordinary interface there, on the session that it already has.
package detached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"pier/agent/report"
	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/internal/interrupt"
)

const (
	version = 1
	// keptRuns is how many runs that have ended keep their logs.
	keptRuns = 100
	// pollInterval is how often a log that is being followed, or a lock, is looked at.
	pollInterval = 50 * time.Millisecond
)

// The files of a run.
const (
	runFile    = "run.json"
	lockFile   = "lock"
	socketFile = "socket"
	reportFile = "report.json"
	textLog    = "log"
	eventLog   = "events.jsonl"
)

// The states that are no report's outcome.
const (
	Running = "running"
	Killed  = "killed" // it is gone, and left no report
)

// A Run is a detached run, as it stood when it was listed.
type Run struct {
	Version int       `json:"version"`
	ID      string    `json:"id"` // as in the audit log
	PID     int       `json:"pid"`
	Project string    `json:"project"`
	Dir     string    `json:"dir"` // where it was started
	Session string    `json:"session"`
	Task    string    `json:"task"`
	Started time.Time `json:"started"`
	// Number counts the user's runs, since the clock can be set back.
	Number int `json:"number,omitempty"`

	State  string         `json:"state,omitempty"` // Running, Killed or the report's outcome
	Report *report.Report `json:"report,omitempty"`

	folder string
}

func (r Run) path(name string) string { return filepath.Join(r.folder, name) }

// List returns the user's runs, the latest first. The error tells of those that could not be read.
func List(dir home.Dir) (runs []Run, err error) {
	entries, err := os.ReadDir(dir.Path("runs"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		// A folder with no record is that of a run that is just starting.
		if run, readErr := read(dir.Path("runs", entry.Name())); readErr == nil {
			runs = append(runs, run)
		} else if entry.IsDir() && !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Or(cmp.Compare(b.Number, a.Number), b.Started.Compare(a.Started)) })
	return runs, err
}

func read(folder string) (Run, error) {
	r := Run{folder: folder}
	if err := hostfile.ReadRecord(r.path(runFile), report.MaxSize, &r, &r.Version, version); err != nil {
		return r, err
	}
	if r.State = Running; r.alive() {
		return r, nil
	}
	ended, err := report.Read(r.path(reportFile))
	if r.State = Killed; errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	r.State, r.Report = string(ended.Outcome), &ended
	return r, err
}

func (r Run) alive() bool {
	lock := flock.New(r.path(lockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// Find returns the run whose id, or whose session's, starts with name. With no name, it is the one that is
// running in the project or else its latest; outside any project with runs, the one that is running anywhere.
func Find(dir home.Dir, name, project string) (Run, error) {
	runs, err := List(dir)
	keep := func(wanted func(Run) bool) []Run {
		return slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return !wanted(r) })
	}
	here := keep(func(r Run) bool { return r.Project == project })
	found := keep(func(r Run) bool { return r.State == Running && (r.Project == project || len(here) == 0) })
	if name != "" {
		if found = keep(func(r Run) bool { return strings.HasPrefix(r.ID, name) }); len(found) == 0 {
			found = keep(func(r Run) bool { return r.Session == name })
			found = found[:min(len(found), 1)]
		}
	} else if len(found) == 0 {
		found = here[:min(len(here), 1)]
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return Run{}, fmt.Errorf("say which run: %d fit, such as %s and %s (see `pier ps`)", len(found), found[0].ID, found[1].ID)
	case name != "":
		return Run{}, errors.Join(fmt.Errorf("no run has an id that starts with %q (see `pier ps`)", name), err)
	}
	return Run{}, errors.Join(errors.New("this project has no detached run (see `pier ps`, or start one with --detach)"), err)
}

// create makes the run's folder, and returns the lock that shows it to be alive.
func (r *Run) create(dir home.Dir) (*flock.Flock, error) {
	runs, _ := List(dir) // what cannot be read is left alone
	if r.Number = 1; len(runs) > 0 {
		r.Number += runs[0].Number
	}
	prune(runs)
	r.Version, r.folder = version, dir.Path("runs", r.ID)
	if err := os.MkdirAll(r.folder, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(r.path(lockFile))
	return lock, lock.Lock()
}

// publish puts the run in the list.
func (r Run) publish() error { return hostfile.WriteRecord(r.path(runFile), r) }

func prune(runs []Run) {
	runs = slices.DeleteFunc(runs, func(r Run) bool { return r.State == Running })
	for _, run := range runs[min(len(runs), keptRuns):] {
		os.RemoveAll(run.folder)
	}
}

// Wait returns the run as it stands once it has ended.
func (r Run) Wait(ctx context.Context) (Run, error) {
	for r.alive() {
		if err := interrupt.Sleep(ctx, pollInterval); err != nil {
			return r, err
		}
	}
	return read(r.folder)
}

// Log copies the run's log, or its events as JSON lines, to out. With follow it goes on until the run has ended.
func (r Run) Log(ctx context.Context, out io.Writer, events, follow bool) error {
	file, err := os.Open(r.path(map[bool]string{false: textLog, true: eventLog}[events]))
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		more := follow && r.alive() // before the copy, or the last lines could be missed
		if _, err := io.Copy(out, file); err != nil || !more {
			return err
		}
		if err := interrupt.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
