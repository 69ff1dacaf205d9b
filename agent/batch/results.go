package batch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"pier/agent/report"
	"pier/internal/bounded"
	"pier/internal/hostfile"
	"pier/runner/review"
)

// The files in a task's folder, and the one beside them.
const (
	patchFile   = "changes.patch"
	heldFile    = "held.patch"
	reportFile  = "report.json"
	sessionFile = "session.jsonl"
	auditFile   = "audit.jsonl"
	spentFile   = "spent.json"
	taskFile    = "task.json"
	lockFile    = ".lock"
)

const taskVersion = 1

// A taskRecord is what must stay the same for the results in a folder to be a task's.
type taskRecord struct {
	Version    int    `json:"version"`
	Prompt     string `json:"prompt"`
	Repository string `json:"repository,omitempty"`
	Ref        string `json:"ref,omitempty"`
}

func (j *job) record() taskRecord { return taskRecord{taskVersion, j.Prompt, j.Repository, j.Ref} }

func (j *job) path(name ...string) string {
	return filepath.Join(append([]string{j.Out, j.Name}, name...)...)
}

// checkFolder refuses a folder that is not this task's. It may lie in a project, which could have put anything there.
func (j *job) checkFolder() error {
	foreign := func(why string) error {
		return fmt.Errorf("%s %s; remove it to start the task again, or choose another --out", j.path(), why)
	}
	info, err := os.Lstat(j.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || !info.IsDir() {
		return cmp.Or(err, foreign("is not a folder"))
	}
	entries, err := os.ReadDir(j.path())
	if err != nil {
		return err
	}
	files := 0
	for _, entry := range entries {
		if entry.Type()&(fs.ModeType&^fs.ModeDir) != 0 {
			return foreign("has " + entry.Name() + ", which is not a plain file")
		}
		if entry.Name()[0] != '.' { // as what a kill leaves of a write is named
			files++
		}
	}
	var stored taskRecord
	data, err := bounded.ReadFile(j.path(taskFile), report.MaxSize)
	switch {
	case files == 0:
		return nil
	case err != nil || json.Unmarshal(data, &stored) != nil:
		return foreign("does not hold a task's results")
	case stored.Version != taskVersion:
		return foreign(fmt.Sprintf("is of format %d, and this pier reads format %d", stored.Version, taskVersion))
	case stored != j.record():
		return foreign("holds the results of another prompt, repository or ref")
	}
	return nil
}

func (j *job) startFolder() error {
	if err := os.MkdirAll(j.path(), 0o700); err != nil {
		return err
	}
	return hostfile.WriteRecord(j.path(taskFile), j.record())
}

// setAside keeps the session and patches of an attempt that cannot be gone on with.
func (j *job) setAside() error {
	stamp := time.Now().UTC().Format("20060102T150405.000-")
	for _, name := range []string{patchFile, heldFile, sessionFile} {
		if err := os.Rename(j.path(name), j.path(stamp+name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// A result is a report, with the copy of a task that got as far as a session.
type result struct {
	report.Report
	copy *review.Review
}

// leaveResults writes the report last, so that one which says done vouches for the rest. It returns the task's first error.
func (j *job) leaveResults(r *result, err error) error {
	if r.copy != nil {
		err = cmp.Or(err, j.writePatches(r))
	} else {
		r.Changed, r.Held = []string{}, []string{}
	}
	r.Spent = j.budget.Spent()
	r.Version, r.Outcome, r.Ended, r.Resume = report.Version, report.OutcomeOf(err), time.Now().UTC(), nil
	if err != nil && r.Outcome != report.Stopped {
		r.Error = cmp.Or(r.Error, err.Error())
	}
	if failure := r.Write(j.path(reportFile)); failure != nil && err == nil {
		r.Outcome, r.Error = report.Failed, failure.Error()
		return failure
	}
	return err
}

func (j *job) writePatches(r *result) error {
	c, err := r.copy.Compare()
	if err != nil {
		return err
	}
	defer c.Close()
	tracked, _ := c.Tracked(c.Changes)
	ordinary, held := review.Split(tracked)
	_, allHeld := review.Split(c.Changes)
	r.Changed, r.Held = paths(ordinary), paths(allHeld)
	if err := os.Remove(j.path(heldFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for i := range held {
		held[i].Held = nil // to apply that file is the yes
	}
	if len(held) > 0 {
		err = writePatch(j.path(heldFile), c, held)
	}
	return cmp.Or(err, writePatch(j.path(patchFile), c, ordinary))
}

func paths(changes []review.Change) []string {
	names := []string{}
	for _, change := range changes {
		names = append(names, change.Path)
	}
	return names
}

func writePatch(name string, c *review.Comparison, changes []review.Change) error {
	return hostfile.ReplaceAt(name, 0o666, func(file *os.File) error { return cmp.Or(c.Diff(file, changes, false), file.Sync()) })
}
