// Package review keeps the agent's work apart from the checkout until the user takes it.
//
// A [Review] is a second checkout under PIER_HOME, made from what the path rules show, and a record of what that held at the
// start. The sandbox works on a copy of it, on any engine, and each call's changes are carried to it as they would be to the
// project. So the work needs no container to last. [Review.Compare] lists the changes, to print, apply, commit or drop.
package review

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/internal/rmtree"
	"pier/sandbox"
	"pier/sandbox/engines"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/gitmeta"
)

const version = 1

// ErrInUse means that a run is at work in the review.
var ErrInUse = errors.New("a run is at work in it")

// A Store has one project's reviews.
type Store struct {
	Home    home.Dir
	Project workspace.Project
	// Rules gives the project's path rules as they stand. Listing and removing need none.
	Rules func() (workspace.Rules, error)
	// Git gives the user's identity and ignores, for branches.
	Git func() gitmeta.Settings
	// Task is the folder for the results of a batch's task. The reviews of tasks are kept apart from the user's own.
	Task string
}

// A Review is work that has not reached the checkout.
type Review struct {
	ID string
	record

	store Store
}

// A record is written last, so a folder without one is what a kill has left.
type record struct {
	Version int       `json:"version"`
	Root    string    `json:"root"` // for a person who finds the folder
	Started time.Time `json:"started"`
	// Head is the commit that the changes are to go on, and Refs are all that the repository had.
	Head     string   `json:"head,omitempty"`
	Refs     []string `json:"refs,omitempty"`
	Reftable string   `json:"reftable,omitempty"`
	// GitDir and Linked are as in the project when it was copied.
	GitDir bool `json:"gitDir,omitempty"`
	Linked bool `json:"linked,omitempty"`
	// Task is as in [Store]. Once that folder is gone, so is the need for the review.
	Task string `json:"task,omitempty"`
	// Empty says that the last run left nothing to take. The review stays only for its session to go on in.
	Empty bool `json:"empty,omitempty"`
}

func (s Store) path(elem ...string) string {
	shelf := "reviews"
	if s.Task != "" {
		shelf = "tasks"
	}
	return s.Home.Project(s.Project.Root, append([]string{shelf}, elem...)...)
}

// TaskID is the id of the task's review.
func (s Store) TaskID() string { return s.Home.ProjectID(s.Task) }

// Roots returns the checkouts of all reviews, tasks' too. Each has a sandbox of its own.
func (s Store) Roots() (roots []string) {
	for _, s.Task = range []string{"", "any"} {
		for _, id := range s.ids() {
			roots = append(roots, (&Review{ID: id, store: s}).Tree().Root)
		}
	}
	return roots
}

func (r *Review) path(elem ...string) string { return r.store.path(append([]string{r.ID}, elem...)...) }

// Tree is the checkout that the sandbox works on.
func (r *Review) Tree() workspace.Project {
	tree := r.store.Project
	if tree.Root, tree.GitDir, tree.Linked = r.path("tree"), "", r.Linked; r.GitDir {
		tree.GitDir = r.path("git")
	}
	return tree
}

// Find returns a review by its id. The error for one that does not exist matches [fs.ErrNotExist].
func (s Store) Find(id string) (*Review, error) {
	r := &Review{ID: id, store: s}
	err := hostfile.ReadRecord(r.path("review.json"), math.MaxInt32, &r.record, &r.Version, version)
	if !filepath.IsLocal(id) || strings.Contains(id, "/") || errors.Is(err, fs.ErrNotExist) {
		return nil, unknownError(id)
	} else if err != nil {
		return nil, err
	}
	return r, nil
}

type unknownError string

func (e unknownError) Error() string {
	return fmt.Sprintf("this project has no review %q; `pier reviews` lists those that it has", string(e))
}

func (unknownError) Unwrap() error { return fs.ErrNotExist }

// ids names every folder, whether or not its review is whole.
func (s Store) ids() (ids []string) {
	entries, _ := os.ReadDir(s.path()) // most projects have no such folder
	for _, entry := range entries {
		if entry.IsDir() {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}

// Open returns the reviews that have something in them or a run, oldest first, and an error for any that cannot be read.
func (s Store) Open() (all []*Review, failures error) {
	for _, id := range s.ids() {
		if r, err := s.Find(id); err == nil && !r.Empty {
			all = append(all, r)
		} else if !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	slices.SortFunc(all, func(a, b *Review) int { return a.Started.Compare(b.Started) })
	return all, failures
}

func newID() string { return "r" + strings.ToLower(rand.Text()[:5]) }

func (r *Review) save() error { return hostfile.WriteRecord(r.path("review.json"), r.record) }

// update changes the record as it is on disk. The caller has the review's edit lock.
func (r *Review) update(change func(*record)) error {
	now, err := r.store.Find(r.ID)
	if err != nil {
		return err
	}
	change(&now.record)
	return now.save()
}

// Every run shares useLock, and whoever changes the record or the base has editLock.
const useLock, editLock = "use.lock", "edit.lock"

func (r *Review) edit(work func() error) error {
	lock := flock.New(r.path(editLock))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

// alone does work unless a run has the review, and keeps runs out meanwhile.
func (r *Review) alone(work func() error) error {
	lock := flock.New(r.path(useLock))
	defer lock.Close()
	if free, err := lock.TryLock(); err != nil || !free {
		return fmt.Errorf("review %s: %w", r.ID, cmp.Or(err, ErrInUse))
	}
	return work()
}

// Running reports whether a run is at work in the review.
func (r *Review) Running() bool { return errors.Is(r.alone(func() error { return nil }), ErrInUse) }

// ChangedLast reports whether the review has a later checkpoint than the checkout.
func (r *Review) ChangedLast() bool {
	written := func(project workspace.Project) (last time.Time) {
		entries, _ := os.ReadDir(project.CheckpointFolder(r.store.Home)) // with no folder there are none
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Size() > 0 && info.ModTime().After(last) {
				last = info.ModTime()
			}
		}
		return last
	}
	return written(r.Tree()).After(written(r.store.Project))
}

// Remove drops the review with its sandbox. Its sessions go on in the checkout.
func (r *Review) Remove(ctx context.Context) error {
	return r.alone(func() error {
		r.store.unlink(r.ID)
		return r.remove(ctx)
	})
}

func (r *Review) remove(ctx context.Context) error {
	if err := os.Remove(r.path("review.json")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.RemoveSandbox(ctx)
	return cmp.Or(rmtree.Remove(r.store.Home.Project(r.Tree().Root)), rmtree.Remove(r.path()))
}

// RemoveSandbox frees the review's containers and volumes. Those on an engine that is down are left to `pier sandbox prune`.
func (r *Review) RemoveSandbox(ctx context.Context) {
	dir, root := r.store.Home, r.Tree().Root
	if last := engines.ReadLast(dir, root); last.Name != "" {
		found, _ := engines.Reachable(ctx, engines.Request{Home: dir, Root: r.store.Project.Root, Engine: last.Engine})
		for _, engine := range found {
			if engine.Name() == last.Name {
				_ = sandbox.Project{Engine: engine, Home: dir, Root: root}.Remove(ctx)
			}
		}
	}
}
