package history

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// A task is one path's part in a restore. Its Before is what the agent left, and its After is the goal.
type task struct {
	Change
	now    State
	theirs bool // now is the user's
}

type plan struct {
	tasks     map[string]*task
	conflicts Conflicts
	unsaved   map[identity]string // where the agent left the files that it moved or made without a copy
	step      *Step               // a new one to record, if it leads to no checkpoint that there is
}

func (p *plan) paths() []string { return slices.Sorted(maps.Keys(p.tasks)) }

func (t *Timeline) plan(nets map[string]*net, r Restore) (*plan, error) {
	p := &plan{tasks: map[string]*task{}, unsaved: map[identity]string{}}
	for name, n := range nets {
		if !n.Before.Saved() {
			p.unsaved[n.Before.identity()] = name
		}
	}
	for name, n := range nets {
		if err := t.consider(p, n, nets); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	paths := p.paths()
	t.files.Discover(paths)
	live, clear := map[identity]bool{}, map[string]bool{}
	for _, task := range p.tasks {
		live[task.now.identity()] = true
	}
	for _, name := range paths {
		task, guards := p.tasks[name], t.files.Guards(name)
		switch task.Secret = task.Secret || guards.Secret; {
		case task.After.Mode == 0:
			continue
		case !task.After.Saved() && !live[task.After.identity()] && !isGitObject(name):
			p.conflicts = append(p.conflicts, Conflict{name, unsaved})
		case !task.After.IsDir() && !task.Held && guards.Held:
			p.conflicts = append(p.conflicts, Conflict{name, heldNow})
		}
		if err := t.clearWay(p, task, clear); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if p.conflicts = append(p.conflicts, r.Doubts...); len(p.conflicts) == 0 || r.Force {
		return p, nil
	}
	slices.SortStableFunc(p.conflicts, func(a, b Conflict) int { return cmp.Compare(a.Path, b.Path) })
	return nil, slices.CompactFunc(p.conflicts, func(a, b Conflict) bool { return a.Path == b.Path })
}

// consider adds the task for one path, if it needs one.
func (t *Timeline) consider(p *plan, n *net, nets map[string]*net) (err error) {
	task, object := &task{Change: n.Change}, isGitObject(n.Path)
	if !object && n.Before.Same(n.After) {
		return nil
	}
	if task.now, err = t.Now(n.Path); err != nil {
		return err
	}
	if object && (task.now.isFile() || task.now.Mode == 0) {
		// Objects are only ever added. Git may have relied on a spare one, so that comes back wherever its repository does.
		if store := nets[path.Dir(path.Dir(n.Path))]; task.After.Mode == 0 && (store == nil || store.After.IsDir()) {
			task.After = n.present
		}
		if task.now.Mode == 0 && task.After.Mode != 0 || task.now.isFile() && task.After.isFile() && task.Before.isFile() && !t.Holds(n.Path, task.now, task.After) {
			p.tasks[n.Path] = task
		} else if task.now.isFile() && !task.Before.Saved() {
			task.After = task.now // it stays, but may be all there is of one that was moved
			p.tasks[n.Path] = task
		}
		return nil
	}
	resumed := t.pending != nil
	if t.Holds(n.Path, task.now, task.After) {
		return nil
	}
	halfway := resumed && (task.now.Mode == 0 && task.Before.kind() != task.After.kind() || task.now.IsDir() && (task.Before.IsDir() || task.After.IsDir()))
	// A folder that cannot go, for what the user or git has in it, is not in conflict with one that comes.
	spared := task.now.IsDir() && (task.After.Mode == 0 || task.Before.Mode == 0 && task.After.IsDir())
	task.theirs = !halfway && !spared && !t.Holds(n.Path, task.now, task.Before) && !t.refreshed(task)
	seam := slices.ContainsFunc(n.seams, func(seam [2]State) bool { return !t.joins(p, n.Path, seam[0], seam[1]) })
	if p.tasks[n.Path] = task; task.theirs || (seam || n.Mixed) && !resumed {
		if isGitIndex(n.Path) && t.alike(n.Path, task.Before, task.After) {
			delete(p.tasks, n.Path) // only the user has staged anything
		} else {
			p.conflicts = append(p.conflicts, Conflict{n.Path, changedSince})
		}
	}
	return nil
}

// joins reports whether the user left a path alone between two steps. Content that was only moved is looked up where it is now.
func (t *Timeline) joins(p *plan, name string, found, left State) bool {
	if found.IsDir() || t.alike(name, found, left) {
		return true
	}
	moved, live := p.unsaved[found.identity()]
	if now, err := t.Now(moved); live && err == nil && now.Same(found) {
		return t.Holds(moved, now, left)
	}
	return false
}

func (t *Timeline) refreshed(task *task) bool {
	if !isGitIndex(task.Path) || !task.now.isFile() {
		return false
	}
	return slices.ContainsFunc([]State{task.Before, task.After}, func(index State) bool {
		file, err := t.files.Open(task.Path)
		if err != nil {
			return false
		}
		defer file.Close()
		return t.stages(index, file)
	})
}

// clearWay finds what the user has put where a task needs a folder, or in a folder that has to become a file.
func (t *Timeline) clearWay(p *plan, job *task, clear map[string]bool) error {
	remove := func(name string, after State) error {
		now, err := t.Now(name)
		if err != nil || p.tasks[name] != nil || now.Mode == 0 || now.IsDir() && after.IsDir() {
			return err
		}
		p.tasks[name] = &task{Change: Change{Path: name, After: after, Guards: t.files.Guards(name)}, now: now, theirs: true}
		p.conflicts = append(p.conflicts, Conflict{name, inTheWay})
		return nil
	}
	for dir := path.Dir(job.Path); dir != "." && dir != "/" && !clear[dir]; dir = path.Dir(dir) {
		clear[dir] = true
		if err := remove(dir, State{Mode: unix.S_IFDIR | 0o755, UID: job.After.UID, GID: job.After.GID}); err != nil {
			return err
		}
	}
	if !job.now.IsDir() || job.After.IsDir() {
		return nil
	}
	return walk(t.files, job.Path, func(name string) error {
		if isGitObject(name) {
			return errors.New("it has to become a file, but has git's objects in it; move it away first")
		}
		return remove(name, State{})
	})
}
