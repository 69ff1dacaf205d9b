package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"pier/internal/patch"
	"pier/sandbox/workspace"
)

// An Outcome is what became of a change.
type Outcome string

// The outcomes. Only with Refused does the change stay in the review.
const (
	Applied    Outcome = "applied"
	Merged     Outcome = "merged"   // with the user's own change to the file
	Conflicted Outcome = "conflict" // the file has both sides, between markers
	Refused    Outcome = "refused"
)

// A Result is the outcome for one path. Err says what the user must do, and is nil for Applied and Merged.
type Result struct {
	Path    string
	Outcome Outcome
	Err     error
}

// Options say how far Apply may go.
type Options struct {
	Force bool // the review's version replaces one of the user's that is in the way
}

var (
	errHeld     = errors.New("with the other changes made, a rule holds it; run `pier apply` again to be asked")
	errDiverged = errors.New("you have changed it too; `pier apply --force PATH` takes the review's version, and `pier discard PATH` keeps yours")
	errHidden   = errors.New("a rule hides that path, and a file of yours there is never replaced; `pier discard PATH` drops the review's")
	errMarked   = errors.New("you have changed the same lines; the file has both versions, between <<<<<<< and >>>>>>>")
)

// Apply makes changes in the checkout, each whole or not at all. An error means that none was made.
// To give a held change is to say yes to it: see [Split].
func (c *Comparison) Apply(changes []Change, options Options) (results []Result, err error) {
	err = c.edit(func() error {
		for _, change := range inOrder(changes) {
			outcome, err := c.apply(change, options)
			if err == nil {
				err = c.advance(change)
			}
			switch {
			case err != nil:
				outcome, err = Refused, fmt.Errorf("%s was not applied: %w", change.Path, err)
			case outcome == Conflicted:
				err = fmt.Errorf("conflict in %s: %w", change.Path, errMarked)
			}
			results = append(results, Result{change.Path, outcome, err})
		}
		return nil
	})
	return results, err
}

func (c *Comparison) apply(change Change, options Options) (Outcome, error) {
	view, name := c.checkout.Locate(change.Path)
	if view == nil {
		return "", errors.New("it is not part of the project; make the change yourself")
	}
	if waiting, err := c.checkout.HeldPaths(change.Path); err != nil || len(waiting) > 0 {
		return "", cmp.Or(err, errors.New("another change to it is held; see `pier diff --no-review`"))
	}
	ours, content, err := current(view, name)
	if err != nil {
		return "", err
	}
	outcome, next := Applied, change.New
	switch {
	case ours.same(change.after):
		return Applied, nil
	case ours.same(change.before) || options.Force:
	case change.Held != nil:
		// The yes was to these bytes, and a merge would write others.
		return "", errDiverged
	default:
		if outcome, next, err = merge(change, content); err != nil {
			return "", err
		}
	}
	if ours.isFile() && change.after.isFile() && change.before.mode == change.after.mode {
		next.Mode = ours.mode
	}
	if err := write(view, name, next, ours); err != nil {
		return "", err
	}
	if err := c.release(view, change); err != nil {
		return "", err
	}
	if view.Notice(name, nil); next.Mode == 0 && view == c.checkout {
		removeEmptied(view, path.Dir(name), func(dir string) bool { _, err := c.guarded.Reach(dir); return err == nil })
	}
	return outcome, nil
}

// current returns what the checkout has at name.
func current(view *workspace.View, name string) (state, patch.Side, error) {
	entry, err := view.Reach(name)
	_, refused := errors.AsType[*workspace.Refusal](err)
	switch {
	case errors.Is(err, unix.ENOTDIR) || errors.Is(err, fs.ErrNotExist) && !refused:
		return state{}, patch.Side{}, nil
	case errors.Is(err, fs.ErrNotExist):
		return state{}, patch.Side{}, errHidden
	case err != nil:
		return state{}, patch.Side{}, err
	case entry.FullMode()&unix.S_IFMT == unix.S_IFDIR:
		// One that is empty is in nobody's way.
		if !view.RemoveEmpty(name) {
			return state{}, patch.Side{}, errors.New("you have a folder of that name")
		}
		return state{}, patch.Side{}, nil
	}
	if err := entry.Writable("write", name); err != nil {
		return state{}, patch.Side{}, err
	}
	now, err := measure(&entry)
	return now, now.side(entry.Content), err
}

// merge makes the review's change to the file that the user has changed as well.
func merge(change Change, ours patch.Side) (Outcome, patch.Side, error) {
	if !change.after.isFile() || ours.Mode&unix.S_IFMT != unix.S_IFREG || change.before.mode != 0 && !change.before.isFile() {
		return "", ours, errDiverged
	}
	if change.before.sum == change.after.sum {
		ours.Mode = change.after.mode
		return Merged, ours, nil
	}
	var texts [3][]byte
	for i, side := range []patch.Side{change.Old, ours, change.New} {
		text, ok, err := side.Text()
		if texts[i] = text; !ok {
			return "", ours, cmp.Or(err, errDiverged)
		}
	}
	merged, clean := patch.Merge(texts[0], texts[1], texts[2], "yours", "review")
	if !clean {
		return Conflicted, patch.Bytes(change.after.mode, merged), nil
	}
	return Merged, patch.Bytes(change.after.mode, merged), nil
}

// write puts next at name, unless the user saves the file before the last moment.
func write(view *workspace.View, name string, next patch.Side, over state) error {
	if next.Mode == 0 {
		return view.Remove(name, false)
	}
	return put(view, name, next, func() error {
		if now, _, err := current(view, name); err != nil || now != over {
			return cmp.Or(err, errMoved)
		}
		return nil
	})
}

// put calls lastLook when the content is ready, and gives up if that fails.
func put(view *workspace.View, name string, content patch.Side, lastLook workspace.LastLook) error {
	data, err := content.Open()
	if err != nil {
		return err
	}
	defer data.Close()
	if err := view.MkdirAll(path.Dir(name)); errors.Is(err, unix.ENOTDIR) {
		return errors.New("a file or link is in the place of its folder")
	} else if err != nil {
		return err
	}
	all := io.Reader(data)
	if lastLook != nil {
		all = io.MultiReader(data, lastLook)
	}
	return view.Put(name, content.Mode, unix.NsecToTimespec(time.Now().UnixNano()), all)
}

// release finishes a change that the checkout's rules have held back, or takes it back for want of a yes.
func (c *Comparison) release(view *workspace.View, change Change) error {
	_, err := view.Settle()
	held, errToo := c.checkout.Held(change.Path)
	for _, waiting := range held {
		failure := errHeld
		if change.Held != nil {
			failure = waiting.Apply()
		}
		if failure != nil {
			err = errors.Join(err, failure, waiting.Discard())
		}
	}
	return errors.Join(err, errToo)
}

// removeEmptied removes dir and the folders above it, as long as they are empty and not wanted.
func removeEmptied(view *workspace.View, dir string, wanted func(dir string) bool) {
	for dir != "." && !wanted(dir) && view.RemoveEmpty(dir) {
		dir = path.Dir(dir)
	}
}

// Discard takes changes out of the review, whose sandbox then sees the files as they were.
func (c *Comparison) Discard(changes []Change) (failures error) {
	var restore []Change
	for _, change := range changes {
		if change.waiting != nil {
			failures = errors.Join(failures, change.waiting.Discard())
		}
		if !inGit(change.Path) {
			restore = append(restore, Change{File: patch.File{Path: change.Path, New: change.Old}, after: change.before})
		}
	}
	for _, change := range inOrder(restore) {
		var err error
		if change.after.mode != 0 {
			err = put(c.tree, change.Path, change.New, nil)
		} else if err = c.tree.Remove(change.Path, false); err == nil {
			removeEmptied(c.tree, path.Dir(change.Path), func(string) bool { return false })
		}
		if err != nil && (change.after.mode != 0 || !errors.Is(err, fs.ErrNotExist)) {
			failures = errors.Join(failures, fmt.Errorf("%s was not discarded: %w", change.Path, err))
		}
	}
	return failures
}

// Finish removes the review if all that it had has been taken or dropped, and no run is in it. It returns a line for the user.
func (r *Review) Finish(ctx context.Context) (string, error) {
	c, err := r.compare()
	if err != nil {
		return "", err
	}
	defer c.Close()
	if len(c.Changes) > 0 {
		return fmt.Sprintf("review %s still has %s", r.ID, c.Summary()), nil
	}
	if aside := c.setAside(); aside != "" {
		return fmt.Sprintf("review %[1]s stays, since it has commits on %[2]s that its files do not show; "+
			"look with `pier sandbox shell --review %[1]s`, or drop it with `pier discard`", r.ID, aside), nil
	}
	if err := r.Remove(ctx); errors.Is(err, ErrInUse) {
		return fmt.Sprintf("review %s has no changes left, and stays open for its run", r.ID), nil
	} else if err != nil {
		return "", err
	}
	return fmt.Sprintf("review %s is closed", r.ID), nil
}
