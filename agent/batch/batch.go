// Package batch runs many tasks at once, each in a session, a sandbox and a copy of its own.
//
// A task's results are files in a folder, and they are all the state that a batch has: run again, it passes over the tasks
// whose report says that they are done, and goes on with the others where they stopped. No checkout is ever changed.
package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"pier/agent"
	"pier/agent/budget"
	"pier/agent/report"
	"pier/internal/home"
	"pier/internal/hostpath"
	"pier/internal/orgpolicy"
	"pier/internal/rmtree"
	"pier/sandbox/workspace"
)

// Config describes a batch.
type Config struct {
	Tasks    []Task
	Out      string // the folder for the results
	Parallel int    // how many tasks run at once
	// Session is what each task's session starts from. Its budget is the total, and nobody is asked anything.
	Session agent.Config
	// Watch hears of all progress, one call at a time. It may be nil.
	Watch func(Event)
}

// A State is how far a task has come: one of these, or the [report.Outcome] with which it ended.
type State string

// The states of a task that has not ended.
const (
	Waiting  State = "waiting"
	Starting State = "starting"
	Running  State = "running"
)

// Done is the state of a task that needs no other run.
const Done = State(report.Done)

// An Event is news of one task, or with no Task of the whole batch. Any text in it may come from the sandbox.
type Event struct {
	Task     string `json:"task,omitempty"`
	State    State  `json:"state,omitempty"`
	Activity string `json:"activity,omitempty"` // the tool that it has called
	Notice   string `json:"notice,omitempty"`
	Error    string `json:"error,omitempty"`
	Files    int    `json:"files,omitempty"`   // how many its patch changes
	Earlier  bool   `json:"earlier,omitempty"` // an earlier run did it
	budget.Spent
}

// Ended reports whether the task is past work, for this run.
func (e Event) Ended() bool {
	return e.State != "" && e.State != Waiting && e.State != Starting && e.State != Running
}

// ErrSetUp matches the error of a batch, or of one of its tasks, that has a mistake in its settings.
var ErrSetUp = errors.New("bad set-up")

type setUpError struct{ error }

func (e setUpError) Unwrap() []error { return []error{e.error, ErrSetUp} }

type batch struct {
	Config
	home    home.Dir
	total   *budget.Budget
	backoff budget.Backoff
	watch   sync.Mutex
	fetches sync.Map // of functions that fetch once, by folder
	results sync.Map // of functions for resultsAt
}

// Run does the tasks that are not done yet, and returns how each stands. The error wraps that of each that is not done.
func Run(ctx context.Context, config Config) ([]Event, error) {
	b := &batch{Config: config, total: cmp.Or(config.Session.Unattended.Budget, budget.New(budget.Limits{}))}
	b.backoff.OnPause = func(provider string, wait time.Duration) {
		b.emit(Event{Notice: fmt.Sprintf("%s limits the rate, so all tasks wait %v", provider, wait.Round(time.Second))})
	}
	if err := b.check(); err != nil {
		return nil, setUpError{err}
	}
	rules, err := orgpolicy.Load(b.home)
	if err != nil {
		return nil, setUpError{err}
	}
	b.total = b.total.Capped(rules.Budget)
	lock := flock.New(filepath.Join(b.Out, lockFile))
	defer lock.Close()
	if free, err := lock.TryLock(); err != nil || !free {
		return nil, cmp.Or(err, fmt.Errorf("another pier is running a batch in %s", b.Out))
	}
	jobs := make([]*job, len(b.Tasks))
	for i, task := range b.Tasks {
		if jobs[i], err = b.newJob(task); err != nil {
			return nil, setUpError{err}
		}
	}
	for _, j := range jobs {
		b.emit(j.status)
	}
	var group errgroup.Group
	group.SetLimit(b.Parallel)
	for _, j := range jobs {
		group.Go(func() error { j.run(ctx); return nil })
	}
	_ = group.Wait() // each job keeps its own
	return b.conclude(jobs)
}

func (b *batch) check() (err error) {
	if b.Parallel < 1 {
		return errors.New("--parallel must be at least 1")
	}
	names := map[string]bool{}
	for _, task := range b.Tasks {
		err = cmp.Or(err, task.check(names))
	}
	absolute := func(name *string) {
		if err == nil {
			*name, err = filepath.Abs(*name)
		}
	}
	if b.Session.Home == "" && err == nil {
		b.home, err = home.Find()
		b.Session.Home = string(b.home)
	}
	absolute(&b.Session.Home)
	absolute(&b.Session.Dir)
	absolute(&b.Out)
	if err != nil {
		return err
	}
	b.home = home.Dir(b.Session.Home)
	// A repository could have a link by that name, to anywhere.
	if project, err := workspace.Find(b.Session.Dir, b.home); err == nil {
		for _, name := range hostpath.Through(project.Root, filepath.Join(b.Out, lockFile)) {
			if _, err := os.Readlink(filepath.Join(project.Root, name)); err == nil {
				return fmt.Errorf("the way to %s leads through the project's link %s; give --out the real folder", b.Out, name)
			}
		}
	}
	b.Out = hostpath.Real(b.Out)
	return cmp.Or(b.total.Check(), os.MkdirAll(b.Out, 0o700))
}

func (b *batch) emit(event Event) {
	b.watch.Lock()
	defer b.watch.Unlock()
	if b.Watch != nil {
		b.Watch(event)
	}
}

// conclude also removes the fetched checkouts that no task needs any more.
func (b *batch) conclude(jobs []*job) (events []Event, _ error) {
	var failures []error
	needed := map[string]bool{}
	for _, j := range jobs {
		events, failures = append(events, j.status), append(failures, j.err)
		if j.fetched() {
			needed[j.dir] = needed[j.dir] || j.status.State != Done
		}
	}
	for dir, keep := range needed {
		if keep {
			continue
		}
		if err := cmp.Or(rmtree.Remove(b.home.Project(hostpath.Real(dir))), rmtree.Remove(dir)); err != nil {
			b.emit(Event{Notice: err.Error()})
		}
	}
	return events, errors.Join(failures...)
}
