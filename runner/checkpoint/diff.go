package checkpoint

import (
	"io"

	"pier/internal/patch"
	"pier/internal/plain"
	"pier/sandbox/workspace/history"
)

// Now stands for the files as they are, where [Checkpoints.Diff] takes a checkpoint.
const Now = -1

// Diff writes a unified diff from one checkpoint to another, of the paths that the agent has changed in between.
// It returns a line for each file that it leaves out: git's own, hidden ones, and those whose content it does not have.
func (c *Checkpoints) Diff(w io.Writer, printer patch.Printer, from, to int) (omitted []string, err error) {
	end := to
	if to == Now {
		end = c.Head()
	}
	changes, err := c.Changes(from, end)
	if err != nil {
		return nil, err
	}
	var paths []string
	var gits []history.Change
	for _, change := range changes {
		paths = append(paths, change.Path)
	}
	c.files.Discover(paths)
	// A large file that was only moved has its content under the new name.
	live := map[uint64]string{}
	for _, change := range changes {
		if !change.After.Saved() {
			live[change.After.Inode] = change.Path
		}
	}
	for _, change := range changes {
		if history.InGitDir(change.Path) {
			gits = append(gits, change)
			continue
		}
		if to == Now {
			if change.After, err = c.Now(change.Path); err != nil {
				return omitted, err
			}
		}
		before, known := c.side(change.Before, change.Path, live[change.Before.Inode])
		after, knownToo := c.side(change.After, change.Path)
		switch {
		case before.Mode == 0 && after.Mode == 0:
		case change.Secret || c.secret(change.Path):
			omitted = append(omitted, plain.Line(change.Path)+", which is hidden")
		case !known || !knownToo:
			omitted = append(omitted, plain.Line(change.Path)+", which was too large to copy and has been changed since, or whose record is damaged")
		default:
			if err := printer.Write(w, patch.File{Path: change.Path, Old: before, New: after}); err != nil {
				return omitted, err
			}
		}
	}
	for _, line := range Summary(gits) {
		omitted = append(omitted, "git's own files: "+line)
	}
	return omitted, nil
}

func (c *Checkpoints) secret(path string) bool { return c.files.Guards(path).Secret }

// side finds a state's content in the store, or else in the project at one of the paths.
func (c *Checkpoints) side(state history.State, paths ...string) (side patch.Side, known bool) {
	if !state.HasContent() {
		return side, true
	}
	side = patch.Side{Mode: state.Mode, Size: state.Size, Open: func() (io.ReadCloser, error) { return io.NopCloser(c.Content(state)), nil }}
	if state.Saved() {
		return side, true
	}
	for _, path := range paths {
		if now, err := c.Now(path); path != "" && err == nil && now.Same(state) && !c.secret(path) {
			side.Open = func() (io.ReadCloser, error) { return c.OpenNow(path, now) }
			return side, true
		}
	}
	return side, false
}
