// Package checkpoint undoes, redoes, lists and shows what the agent did to a project's files.
//
// The workspace records each change as it is made; see [history]. This package works on that record in the user's
// terms, which are prompts. It needs no sandbox, and nothing that it returns is for the model to read.
package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"pier/internal/phrase"
	"pier/internal/plain"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

var (
	// ErrNothingToUndo means that no recorded change stands.
	ErrNothingToUndo = errors.New("there is nothing to undo")
	// ErrNothingToRedo means that nothing was undone, or that the agent has changed files since.
	ErrNothingToRedo = errors.New("there is nothing to redo")
	// ErrUnknown means that a number has never been a checkpoint's.
	ErrUnknown = history.ErrUnknown
	// ErrPruned means that a checkpoint has been dropped, to keep the store under its limit.
	ErrPruned = history.ErrPruned
)

// Conflicts is the error of a restore that would overwrite the user's work or might take another run's, and has changed nothing.
type Conflicts = history.Conflicts

// Checkpoints are those of one project. The sandbox's changes wait while they are open.
type Checkpoints struct {
	*history.Timeline
	files history.Files
}

// With lends out the checkpoints of a view's project. The view's rules decide what is held, and what a diff leaves out.
func With(view *workspace.View, use func(*Checkpoints) error) error {
	timeline, err := view.Timeline()
	if err != nil {
		return err
	}
	err = use(&Checkpoints{timeline, view.Files()})
	return cmp.Or(err, timeline.Close())
}

// A Result tells what a restore did.
type Result struct {
	history.Result
	// Title is the start of the prompt that was undone, if one was.
	Title string
}

// reverts starts the prompt of a step that takes back the one named after it.
const reverts = "undo:"

// lastPrompt returns the steps of the latest prompt that stands and has changed something, newest first.
// alone reports that no other's changes lie between or after them.
func (c *Checkpoints) lastPrompt(mine func(history.Call) bool) (steps []*history.Step, alone bool, err error) {
	var line []*history.Step
	byPrompt := map[string][]*history.Step{}
	for step := c.Step(c.Head()); step != nil; step = c.Step(step.Parent) {
		line, byPrompt[step.Prompt] = append(line, step), append(byPrompt[step.Prompt], step)
	}
	idle := map[string]bool{}
	for _, last := range line {
		steps = byPrompt[last.Prompt]
		if last != steps[0] || strings.HasPrefix(last.Prompt, reverts) || byPrompt[reverts+last.Prompt] != nil ||
			mine != nil && !slices.ContainsFunc(steps, func(step *history.Step) bool { return mine(step.Call) }) {
			continue
		}
		// A server that goes on writing its log after an undo must not be all that the next one takes back.
		if idle[last.Prompt] = !slices.ContainsFunc(steps, inCall); idle[last.Prompt] {
			continue
		}
		first := steps[len(steps)-1]
		differs, err := c.differ(first.Parent, last.Number)
		if err != nil {
			return nil, false, err
		}
		if idle[last.Prompt] = !differs; differs {
			return steps, !slices.ContainsFunc(line, func(step *history.Step) bool {
				return step.Number > first.Number && step.Prompt != last.Prompt && !idle[step.Prompt]
			}), nil
		}
	}
	return nil, false, ErrNothingToUndo
}

func inCall(step *history.Step) bool { return !step.Background }

// workedSince reports whether a call has changed anything on the way from a checkpoint to the head.
func (c *Checkpoints) workedSince(checkpoint int) (bool, error) {
	for step := c.Step(c.Head()); step != nil && step.Number > checkpoint; step = c.Step(step.Parent) {
		if differs, err := c.differ(step.Parent, step.Number); err != nil || differs && inCall(step) {
			return true, err
		}
	}
	return false, nil
}

// Differences leaves out the objects that git has added, and an index that was only refreshed. It is empty where git has only looked.
func (c *Checkpoints) Differences(from, to int) ([]history.Change, error) {
	changes, err := c.Changes(from, to)
	return slices.DeleteFunc(changes, func(change history.Change) bool {
		return history.InGitObjects(change.Path) && (change.Before.Mode == 0) == (from < to)
	}), err
}

func (c *Checkpoints) differ(from, to int) (bool, error) {
	changes, err := c.Differences(from, to)
	return len(changes) > 0, err
}

// LastPrompt returns the checkpoints before and after the prompt that Undo would take back.
// mixed reports that the changes of another lie between them.
func (c *Checkpoints) LastPrompt() (from, to int, mixed bool, err error) {
	steps, _, err := c.lastPrompt(nil)
	if err != nil {
		return 0, 0, false, err
	}
	for i := 1; i < len(steps) && !mixed && err == nil; i++ {
		mixed, err = c.differ(steps[i].Number, steps[i-1].Parent)
	}
	return steps[len(steps)-1].Parent, steps[0].Number, mixed, err
}

// Undo takes back the changes of the last prompt, or of the last that mine picks if that is not nil.
// After a restore was killed, it finishes that, or rolls it back if it was a redo.
func (c *Checkpoints) Undo(mine func(history.Call) bool, force bool) (Result, error) {
	if pending, ok := c.Pending(); ok {
		return c.resume(pending, !pending.Redo, force)
	}
	steps, alone, err := c.lastPrompt(mine)
	doubts, failure := c.doubts(steps, alone, mine)
	if errors.Is(err, ErrNothingToUndo) && len(doubts) > 0 {
		err = fmt.Errorf("%w that is known to be this session's; its calls overlapped with another run's, which has the changes in `pier checkpoints`", err)
	}
	if err := cmp.Or(failure, err); err != nil {
		return Result{}, err
	}
	first := steps[len(steps)-1]
	result, restore := Result{Title: first.Title}, history.Restore{To: first.Parent, Force: force, Doubts: doubts}
	if alone {
		result.Result, err = c.Restore(restore)
	} else {
		result.Result, err = c.Revert(steps, history.Call{Prompt: reverts + first.Prompt, Title: "undo of: " + first.Title}, restore)
	}
	return result, err
}

// Redo takes back the latest restore. After one was killed, it rolls that back, or finishes it if it was a redo.
func (c *Checkpoints) Redo(force bool) (Result, error) {
	if pending, ok := c.Pending(); ok {
		return c.resume(pending, pending.Redo, force)
	}
	from, to, ok := c.Undone()
	if !ok {
		return Result{}, ErrNothingToRedo
	}
	if moved, err := c.workedSince(to); err != nil {
		return Result{}, err
	} else if moved {
		return Result{}, fmt.Errorf("%w: the agent has changed files since the last undo. `pier undo %d` goes back to where that began", ErrNothingToRedo, from)
	}
	result, err := c.Restore(history.Restore{To: from, Redo: true, Force: force})
	return Result{Result: result}, err
}

func (c *Checkpoints) resume(pending history.Restore, finish, force bool) (Result, error) {
	if pending.Force = force; !finish {
		pending.To = c.Head()
	}
	result, err := c.Restore(pending)
	return Result{Result: result}, err
}

// Go brings the files to a checkpoint, on any branch.
func (c *Checkpoints) Go(to int, force bool) (Result, error) {
	result, err := c.Restore(history.Restore{To: to, Force: force})
	if errors.Is(err, history.ErrUnfinished) {
		err = fmt.Errorf("%w, with `pier undo` or `pier redo`", err)
	}
	return Result{Result: result}, err
}

// Summary has a line for each changed file, such as "deleted a.txt". Git's own files have one line for each repository.
func Summary(changes []history.Change) (lines []string) {
	repositories := map[string]bool{}
	for _, change := range changes {
		name, kind := change.Path, "changed"
		switch {
		case history.InGitDir(name):
			if top, _, _ := strings.Cut("/"+name+"/", "/.git/"); strings.HasPrefix(name, "/") {
				name = ".git"
			} else {
				name = (top + "/.git")[1:]
			}
			if repositories[name] {
				continue
			}
			repositories[name] = true
		case change.Before.Mode == 0:
			kind = "new"
		case change.After.Mode == 0:
			kind = "deleted"
		}
		if change.After.IsDir() || change.After.Mode == 0 && change.Before.IsDir() {
			name += "/"
		}
		lines = append(lines, kind+" "+plain.Line(name))
	}
	return lines
}

// Brief is [Summary] on one line.
func Brief(changes []history.Change) string { return phrase.List(Summary(changes), 4) }

// String says in a sentence what was done.
func (r Result) String() string {
	text := fmt.Sprintf("the files are at checkpoint %d", r.To)
	if r.Title != "" {
		text = fmt.Sprintf("undid %q; %s", r.Title, text)
	}
	if r.Saved != 0 {
		text += fmt.Sprintf("; your own versions are saved as checkpoint %d", r.Saved)
	}
	return text
}
