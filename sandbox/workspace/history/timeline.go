package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"pier/sandbox/workspace/gitmeta"
)

// Files is a tree that can be restored.
type Files interface {
	Tree
	// Put makes path hold a state in one step, with the folders above it. Of a folder that is there, it sets the mode.
	Put(path string, state State, content io.Reader) error
	// Conceal comes before the Put of what was secret at path, for a rule that followed from the tree as it was then.
	Conceal(path string) error
	// Remove removes a file or an empty folder.
	Remove(path string, folder bool) error
	// Clean removes what a killed Put has left in a folder.
	Clean(dir string)
	// Discover finds the rules that follow from the tree and could cover the paths, for Guards.
	Discover(paths []string)
}

// A Timeline is a project's checkpoints. While it is open, no recorder can change the project.
type Timeline struct {
	store
	*ledger
	files   Files
	pending *move
	// By is where the session that asks for a restore stands, if one does.
	By Mark
}

// Open reads the store in dir.
func Open(dir string, files Files) (*Timeline, error) {
	t := &Timeline{store: store{dir: dir}, files: files}
	_, err := t.acquire()
	if err == nil {
		err = t.reload()
	}
	if err != nil {
		t.close()
		return nil, fmt.Errorf("read the checkpoints: %w", err)
	}
	return t, nil
}

func (t *Timeline) reload() (err error) {
	if t.ledger, err = t.load(); err != nil {
		return err
	}
	t.pending = nil
	data, err := os.ReadFile(t.path(pendingFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// One that was killed before its first change, or after its last, leaves nothing to do.
	var m move
	if json.Unmarshal(data, &m) != nil || !t.has(m.From) || !t.has(m.To) || m.From != t.head {
		return os.Remove(t.path(pendingFile))
	}
	t.pending = &m
	return nil
}

// Close lets recorders go on.
func (t *Timeline) Close() error {
	defer t.close()
	return t.release()
}

// Root is the oldest checkpoint.
func (t *Timeline) Root() int { return t.root }

// Head is the checkpoint at which the files stand.
func (t *Timeline) Head() int { return t.head }

// Step returns the step that leads to a checkpoint, or nil.
func (t *Timeline) Step(checkpoint int) *Step { return t.steps[checkpoint] }

// Steps returns them all, oldest first.
func (t *Timeline) Steps() []*Step {
	return slices.SortedFunc(maps.Values(t.steps), func(a, b *Step) int { return cmp.Compare(a.Number, b.Number) })
}

// Undone returns the ends of the latest restore that has not been taken back.
func (t *Timeline) Undone() (from, to int, ok bool) {
	if len(t.undone) == 0 {
		return 0, 0, false
	}
	last := t.undone[len(t.undone)-1]
	return last.From, last.To, true
}

// Mend notes the results of steps that were cut off. The sooner it is called, the fewer edits of the user's are taken for theirs.
func (t *Timeline) Mend(steps ...*Step) error {
	for _, step := range steps {
		for _, c := range t.changesOf(step) {
			if c.unsure == 0 {
				continue
			}
			found, failure := look(t.files, c.Path)
			if failure != nil {
				return fmt.Errorf("%s: %w", c.Path, failure)
			}
			if found.Size <= maxCopiedFile || isGitIndex(c.Path) {
				found, _ = t.save(t.files, c.Path, found) // else its identity stands for it
			}
			c.settle(found)
			t.unwritten = appendLine(t.unwritten, lineAfter, step.id, entry{Path: quoted(c.Path), State: found, Mixed: c.Mixed})
		}
	}
	return t.flush()
}

// between returns the net change to each path from one checkpoint to another.
func (t *Timeline) between(from, to int) (map[string]*net, error) {
	if err := cmp.Or(t.check(from), t.check(to)); err != nil {
		return nil, err
	}
	back, forth := t.route(from, to)
	if err := t.Mend(slices.Concat(back, forth)...); err != nil {
		return nil, err
	}
	return t.along(back, forth), nil
}

// Changes returns how one checkpoint differs from another, by path. An index that was only refreshed is no difference.
func (t *Timeline) Changes(from, to int) ([]Change, error) {
	nets, err := t.between(from, to)
	var changes []Change
	for _, path := range slices.Sorted(maps.Keys(nets)) {
		if c := nets[path].Change; !t.alike(path, c.Before, c.After) {
			changes = append(changes, c)
		}
	}
	return changes, err
}

// alike is Same, but for what git rewrites in its index whenever it looks.
func (t *Timeline) alike(path string, a, b State) bool {
	if a.Same(b) {
		return true
	}
	return isGitIndex(path) && b.isFile() && b.Saved() && t.stages(a, t.Content(b))
}

func (t *Timeline) stages(index State, other io.Reader) bool {
	if !index.isFile() || !index.Saved() {
		return false
	}
	staged := func(index io.Reader) ([32]byte, bool) {
		var data bytes.Buffer
		_, err := data.ReadFrom(io.LimitReader(index, maxCopiedIndex))
		sum, ok := gitmeta.Staged(data.Bytes())
		return sum, ok && err == nil
	}
	ours, valid := staged(t.Content(index))
	theirs, validToo := staged(other)
	return valid && validToo && ours == theirs
}

// Content reads a state that is saved.
func (t *Timeline) Content(state State) io.Reader { return &packReader{pack: t.pack, state: state} }

// Now returns what the project has at path. Its content is not saved.
func (t *Timeline) Now(path string) (State, error) { return look(t.files, path) }

// OpenNow reads what [Timeline.Now] has found.
func (t *Timeline) OpenNow(path string, now State) (io.ReadCloser, error) {
	return openContent(t.files, path, now)
}

// Holds reports whether now, which is at path, is that state.
func (t *Timeline) Holds(path string, now, state State) bool {
	if now.Size == state.Size && state.Saved() {
		now, _ = t.sum(t.files, path, now) // what cannot be read is not known to be the same
	}
	return now.Same(state)
}
