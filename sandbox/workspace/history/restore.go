package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"pier/internal/plain"
)

// A Conflict is why a path stops a restore.
type Conflict struct {
	Path   string
	Reason string
}

// The reasons for a conflict.
const (
	changedSince = "it has been changed since"
	inTheWay     = "it is in the way"
	heldNow      = "it is held now, and you have not approved that content"
	unsaved      = "its content was too large to copy and has been changed since, or its record is damaged"
)

var errNoRoom = errors.New("the restore is not finished: make room, and give the command again")

// Conflicts is the error of a restore that has changed nothing.
type Conflicts []Conflict

func (c Conflicts) Error() string {
	const maxListed = 50
	text := "nothing was changed, because of these files:"
	for _, conflict := range c[:min(len(c), maxListed)] {
		text += "\n  " + plain.Line(conflict.Path) + ": " + conflict.Reason
	}
	if len(c) > maxListed {
		text += fmt.Sprintf("\n  and %d more", len(c)-maxListed)
	}
	return text
}

// A Restore says where to bring the files.
type Restore struct {
	To int
	// Redo takes back the restore that [Timeline.Undone] tells of.
	Redo bool
	// Force saves the user's versions as a checkpoint, and goes on in spite of conflicts.
	Force bool
	// Doubts count as conflicts.
	Doubts Conflicts
}

// A Result tells what a restore did.
type Result struct {
	From, To int
	Changes  []Change // from what was there to what is
	// Saved is the checkpoint that has the user's versions, or 0.
	Saved int
}

// Pending returns the restore that was killed, if there is one.
func (t *Timeline) Pending() (Restore, bool) {
	if t.pending == nil {
		return Restore{}, false
	}
	return Restore{To: t.pending.To, Redo: t.pending.Redo}, true
}

// Restore brings the paths that differ between the head and a checkpoint to that checkpoint.
// After a kill it can only go where the killed one was going, or to the head, which rolls that back.
func (t *Timeline) Restore(r Restore) (Result, error) {
	result, from := Result{From: t.head, To: r.To}, t.head
	if t.pending != nil && r.To == t.head {
		from = t.pending.To
	} else if t.pending != nil && r.To != t.pending.To {
		return result, ErrUnfinished
	}
	nets, err := t.between(from, r.To)
	if err != nil {
		return result, err
	}
	if t.pending != nil {
		for name := range nets {
			t.files.Clean(path.Dir(name))
		}
	} else if err := checkWhole(slices.Concat(t.route(from, r.To)), r); err != nil {
		return result, err
	}
	p, err := t.plan(withoutDrafts(nets), r)
	if err != nil {
		return result, err
	}
	return t.follow(p, r)
}

// Revert takes back some of the steps that lead to the head, newest first, and leaves the changes of those between and after them.
// The files then stand at a new checkpoint, which is put down to call.
func (t *Timeline) Revert(steps []*Step, call Call, r Restore) (Result, error) {
	if t.pending != nil {
		return Result{}, ErrUnfinished
	}
	if err := cmp.Or(checkWhole(steps, r), t.Mend(steps...)); err != nil {
		return Result{}, err
	}
	p, err := t.plan(withoutDrafts(t.along(steps, nil)), r)
	if err != nil {
		return Result{}, err
	}
	call.Mark = t.By
	p.step = &Step{Call: call, id: newID(), changes: map[string]*Change{}}
	return t.follow(p, Restore{})
}

// DraftPrefix starts the name of a temporary file of write and edit.
const DraftPrefix = ".pier-write-"

// withoutDrafts keeps those from coming back. A checkpoint has one if another run's call began in mid-write.
func withoutDrafts(nets map[string]*net) map[string]*net {
	maps.DeleteFunc(nets, func(name string, n *net) bool {
		return n.After.isFile() && strings.HasPrefix(path.Base(name), DraftPrefix)
	})
	return nets
}

func (t *Timeline) follow(p *plan, r Restore) (result Result, err error) {
	result = Result{From: t.head, To: r.To}
	if result.Saved, err = t.keep(p); err != nil {
		return result, err
	}
	m := move{From: cmp.Or(result.Saved, t.head), To: r.To, Redo: r.Redo && r.To != t.head, Mark: t.By}
	if step := p.step; step != nil {
		for name, task := range p.tasks {
			step.changes[name] = &Change{Before: task.now, After: task.After, Guards: task.Guards}
		}
		step.Number, step.Parent, step.Time = max(t.last, result.Saved)+1, m.From, time.Now().UnixMilli()
		m.To, result.To = step.Number, step.Number
		t.writeStep(step, func(state State) State { return state })
	}
	// The files have yet to move. Recorders look for a pending restore only when the log has grown.
	t.unwritten = appendLine(t.unwritten, lineMove, "-", move{From: m.From, To: m.From, Time: time.Now().UnixMilli(), Mark: t.By})
	if err := t.flush(); err != nil {
		return result, err
	}
	if t.pending == nil || result.Saved != 0 {
		marker, _ := json.Marshal(m) // it holds only numbers
		if err := os.WriteFile(t.path(pendingFile), marker, 0o600); err != nil {
			return result, err
		}
	}
	result.Changes, err = t.carryOut(p)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		// It stays pending, as if killed. Else the files would count as restored, and a second try would do nothing.
		return result, errors.Join(err, errNoRoom, t.reload())
	}
	// What was recorded in the millisecond of a move counts as after it.
	now := time.Now()
	time.Sleep(now.Truncate(time.Millisecond).Add(time.Millisecond).Sub(now))
	m.Time = time.Now().UnixMilli()
	t.unwritten = appendLine(t.unwritten, lineMove, "-", m)
	if failure := t.flush(); failure != nil {
		return result, errors.Join(err, failure)
	}
	return result, errors.Join(err, os.Remove(t.path(pendingFile)), t.reload())
}

// keep saves all that the plan would overwrite, and returns the number of a new checkpoint if some of that is the user's.
func (t *Timeline) keep(p *plan) (saved int, err error) {
	theirs := &Step{Call: Call{What: "your own changes, saved by a forced restore", Time: time.Now().UnixMilli()}, id: newID(), changes: map[string]*Change{}}
	content := map[identity][]chunk{}
	for name, task := range p.tasks {
		if task.Before.Saved() && t.Holds(name, task.now, task.Before) {
			task.now.Data = task.Before.Data
		} else if task.now, err = t.save(t.files, name, task.now); err != nil {
			return 0, fmt.Errorf("save %s: %w", name, err)
		}
		if task.now.Size > 0 {
			t.unwritten = appendLine(t.unwritten, lineKeep, "-", entry{Path: quoted(name), State: task.now})
		}
		if content[task.now.identity()] = task.now.Data; task.theirs {
			theirs.changes[name] = &Change{Before: task.Before, After: task.now, Guards: t.files.Guards(name), Mixed: true}
		}
	}
	for _, task := range p.tasks {
		if !task.After.Saved() {
			task.After.Data = content[task.After.identity()]
		}
	}
	if len(theirs.changes) == 0 {
		return 0, t.flush()
	}
	// It goes with the prompt before it: to undo after a redo meets the same conflict again.
	theirs.Prompt, theirs.Number, theirs.Parent = theirs.id, t.last+1, t.head
	if before := t.steps[t.head]; before != nil {
		theirs.Prompt, theirs.Title = before.Prompt, before.Title
	}
	t.writeStep(theirs, func(state State) State { return state })
	return theirs.Number, cmp.Or(t.flush(), t.pack.Sync(), t.log.Sync())
}

// carryOut goes on after a failure, so that as much as can be is restored.
func (t *Timeline) carryOut(p *plan) (changes []Change, failures error) {
	paths, failed := p.paths(), map[string]bool{}
	try := func(name string, err error) {
		if failed[name] = failed[name] || err != nil; err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s was not restored: %w", name, err))
		}
	}
	for _, name := range paths {
		if task := p.tasks[name]; !task.After.Saved() && isGitObject(name) || task.now.Same(task.After) {
			failed[name] = true
		} else if !task.After.Saved() {
			try(name, errors.New(unsaved))
		} else if task.Secret && task.After.HasContent() {
			try(name, t.files.Conceal(name))
		}
	}
	for _, name := range slices.Backward(paths) {
		task := p.tasks[name]
		if failed[name] || task.now.Mode == 0 || task.After.Mode != 0 && task.now.IsDir() == task.After.IsDir() {
			continue
		}
		err := t.files.Remove(name, task.now.IsDir())
		if errors.Is(err, unix.ENOTEMPTY) && task.After.Mode == 0 {
			failed[name] = true
		} else if !missing(err) {
			try(name, err)
		}
	}
	// Objects come before the refs that name them, and a folder's mode after all that is in it.
	for _, turn := range []func(*task) bool{
		func(task *task) bool { return isGitObject(task.Path) && !task.After.IsDir() },
		func(task *task) bool { return !isGitObject(task.Path) && !task.After.IsDir() },
		func(task *task) bool { return task.After.IsDir() },
	} {
		for _, name := range slices.Backward(paths) {
			if task := p.tasks[name]; task.After.Mode != 0 && !failed[name] && turn(task) {
				try(name, t.files.Put(name, task.After, t.Content(task.After)))
			}
		}
	}
	for _, name := range paths {
		if task := p.tasks[name]; !failed[name] {
			changes = append(changes, Change{Path: name, Before: task.now, After: task.After, Guards: task.Guards})
		}
	}
	return changes, failures
}
