package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sys/unix"

	"pier/internal/plain"
	"pier/policy"
)

const (
	// maxHeldFile is the size of the largest held file that can be shown and applied.
	maxHeldFile = 32 << 20
	// maxHeldLines bounds the memory of its diff.
	maxHeldLines = 1_000_000
	// No more changes are read once they have maxHeldTotal together. Spelled out, they can take many times that.
	maxHeldTotal = 32 << 20
)

var errTooMuchHeld = fmt.Errorf("the held changes before it have more than %d MiB; name its path, or deal with those first", maxHeldTotal>>20)

// A Change is a held change, as it was when it was read. Applying it writes these bytes, whatever the sandbox has done since.
type Change struct {
	Path string // as users know it
	Rule policy.Rule
	// Conflict reports that the host's file has changed since the sandbox began its change.
	Conflict bool

	view          *View
	path          string
	staging       staging
	before, after side
	err           error
}

// A side is a file or a link. Its mode is 0 if there is none.
type side struct {
	mode uint32
	data []byte
}

func (s side) content() content { return content{mode: s.mode, data: bytes.NewReader(s.data)} }

func readSide(entry Entry) (side, error) {
	s := side{mode: modeOf(&entry.Stat_t), data: entry.data}
	var err error
	if entry.at.tree != nil && !isDir(&entry.Stat_t) {
		s.data, err = entry.at.bytes(&entry.Stat_t, maxHeldFile)
	}
	if errors.Is(err, unix.EFBIG) {
		err = fmt.Errorf("it is %w", err)
	} else if bytes.Count(s.data, []byte("\n")) > maxHeldLines {
		err = fmt.Errorf("it has more than %d lines", maxHeldLines)
	}
	return s, err
}

// HeldPaths is Held without reading the changes.
func (v *View) HeldPaths(within ...string) ([]string, error) {
	var paths []string
	err := v.eachHeld(within, func(view *View, path string) { paths = append(paths, view.Name(path)) })
	return paths, err
}

// Held returns the held changes, or just those at or below the given paths, in an order in which they can be applied.
func (v *View) Held(within ...string) ([]Change, error) {
	var removals, others []Change
	total := 0
	err := v.eachHeld(within, func(view *View, path string) {
		change := view.change(path, total > maxHeldTotal)
		if total += len(change.before.data) + len(change.after.data); change.after.mode == 0 {
			removals = append(removals, change)
		} else {
			others = append(others, change)
		}
	})
	slices.Reverse(removals)
	return append(removals, others...), err
}

func (v *View) eachHeld(within []string, visit func(view *View, path string)) error {
	if err := v.store.sync(); err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(v.store.records)) {
		covers := func(dir string) bool { _, ok := below(v.Name(path), dir); return ok || dir == "." }
		if v.store.records[path].held() && (len(within) == 0 || slices.ContainsFunc(within, covers)) {
			visit(v, path)
		}
	}
	others, err := v.heldMounts()
	if v.Git != nil {
		others = append(others, v.Git)
	}
	for _, other := range others {
		err = errors.Join(err, other.eachHeld(within, visit))
	}
	return err
}

func (v *View) change(path string, unread bool) Change {
	r := v.store.records[path]
	c := Change{Path: v.Name(path), Rule: *r.Rule, view: v, path: path, staging: r.staging}
	if unread {
		if c.err = errTooMuchHeld; r.State == stagedFile {
			c.after.mode = unix.S_IFREG
		}
		return c
	}
	now, err := v.onHost(path).digest()
	c.Conflict = now != r.Base
	// The host's side is read as the sandbox would see it, so that no diff prints a secret.
	if entry, statErr := v.hostEntry(path, place.stat); err == nil && statErr == nil {
		c.before, err = readSide(entry)
	}
	if err == nil && r.State == stagedFile {
		var entry Entry
		if entry, err = v.stagedEntry(path, r); err == nil {
			c.after, err = readSide(entry)
		}
	}
	if c.err = err; v.config.Mount != "" && c.after.mode&unix.S_IFMT == unix.S_IFLNK {
		c.err = errLinkInMount
	}
	return c
}

// Kind says in a word what the change does.
func (c Change) Kind() string {
	switch {
	case c.after.mode == 0:
		return "deleted"
	case c.staging.Base == "":
		return "new"
	}
	return "changed"
}

// Diff shows the change as a unified diff. It holds the sandbox's text, control characters and all.
func (c Change) Diff() string {
	name := plain.Line(c.Path)
	text := fmt.Sprintf("%s %s, held by %s\n", c.Kind(), name, plain.Line(c.Rule.String()))
	if c.Conflict {
		text += "It cannot be applied: " + ErrConflict.Error() + ".\n"
	}
	if c.err != nil {
		return text + fmt.Sprintf("It cannot be shown or applied: %v\n", c.err)
	}
	if before, after := c.before.describe(), c.after.describe(); before != after && c.after.mode != 0 && (before != "" || after != "a file") {
		text += fmt.Sprintf("It becomes %s.\n", after)
	}
	// Bytes that are not text are spelled out, not summed up: a shell runs such a file all the same.
	spell := func(data []byte) []byte {
		if utf8.Valid(data) {
			return data
		}
		var spelled []byte
		for line := range bytes.Lines(data) {
			spelled = fmt.Appendf(spelled, "%q\n", line)
		}
		return spelled
	}
	_, hunks, _ := bytes.Cut(diff.Diff("a", spell(c.before.data), "b", spell(c.after.data)), []byte("+++ b\n"))
	if len(hunks) > 0 {
		text += fmt.Sprintf("--- a/%s\n+++ b/%s\n%s", name, name, hunks)
	}
	return text
}

func (s side) describe() string {
	switch {
	case s.mode == 0:
		return ""
	case s.mode&unix.S_IFMT == unix.S_IFLNK:
		return "a link"
	case s.mode&0o111 != 0:
		return "an executable file"
	}
	return "a file"
}

// ErrConflict reports that a held change was not applied, since it would overwrite the user's.
var ErrConflict = errors.New("it has changed on the host since the sandbox changed it")

// Apply makes the change on the host.
func (c Change) Apply() error {
	if err := c.apply(); err != nil {
		return fmt.Errorf("%s was not applied: %w", c.Path, err)
	}
	return nil
}

func (c Change) apply() error {
	v, host := c.view, c.view.onHost(c.path)
	if c.err != nil {
		return c.err
	}
	if err := v.store.sync(); err != nil {
		return err
	}
	if now, err := host.digest(); err != nil {
		return err
	} else if now != c.staging.Base {
		return ErrConflict
	}
	class := v.classify(c.path, false)
	if class.Hide != nil && c.after.mode != 0 {
		if err := v.store.update(c.path, func(r *record) { r.Authored = sum(c.after.data) }); err != nil {
			return err
		}
	}
	v.OnChange(c.path, false)
	if err := c.write(class.role); err != nil {
		return err
	}
	if err := c.finish(); err != nil {
		return err
	}
	return v.tidy(parentOf(c.path), true)
}

func (c Change) write(role gitRole) error {
	v, host := c.view, c.view.onHost(c.path)
	if host.isDir() {
		if err := v.removeEmptied(c.path); err != nil || c.after.mode == 0 {
			return err
		}
	}
	after := c.after
	switch regular := after.mode&unix.S_IFMT == unix.S_IFREG; {
	case after.mode == 0:
		return host.unlink()
	case role == gitConfig && regular:
		return v.applyConfig(c.path, c.staging.Shown, after.data)
	case role == gitConfigCopy && c.staging.Base != "":
		return errors.New("the sandbox saw it without its secrets; make the change on the host")
	case role == gitPointer && regular:
		after.data, _ = v.translatePointer(c.path, after.data, v.toHost)
	}
	after.mode &^= 0o022
	return host.install(after.content())
}

// removeEmptied removes a host's folder with nothing in it but folders.
func (v *View) removeEmptied(dir string) error {
	files, _ := v.onHost(dir).list()
	for _, file := range files {
		if file.IsDir() {
			_ = v.removeEmptied(Join(dir, file.Name()))
		}
	}
	return v.onHost(dir).rmdir()
}

// finish ends the hold, unless the sandbox has changed the file again: that change stays held.
func (c Change) finish() error {
	v := c.view
	if err := v.store.sync(); err != nil {
		return err
	}
	r := v.store.records[c.path]
	same := r.State == c.staging.State
	if same && r.State == stagedFile {
		stored, _ := v.store.data(r.Data).digest()
		shown, _ := c.after.content().digest()
		same = stored == shown
	}
	if same && r.State != stagedDir || !r.held() {
		return v.store.unstage(c.path)
	}
	now, err := v.onHost(c.path).digest()
	if err != nil {
		return err
	}
	return v.store.update(c.path, func(r *record) {
		if r.Base = now; r.Shown != nil {
			r.Shown = c.after.data
		}
	})
}

// Discard drops the change, so that the sandbox sees the host's file again.
func (c Change) Discard() error {
	paths := []string{c.path}
	if c.staging.State == stagedDir {
		paths = c.view.store.under(c.path)
	}
	for _, path := range paths {
		if err := c.view.store.unstage(path); err != nil {
			return err
		}
	}
	return c.view.tidy(parentOf(c.path), false)
}

// tidy ends the records of dir and the folders above it that the last change in them has left with no purpose.
func (v *View) tidy(dir string, applied bool) error {
	for ; dir != "."; dir = parentOf(dir) {
		var over bool
		switch r := v.store.records[dir]; {
		case r.Own:
		case r.State == stagedDir:
			over = v.onHost(dir).isDir() || !applied && v.isEmpty(dir)
		case r.State == emptied:
			over = !v.isEmpty(dir) || applied && v.onHost(dir).rmdir() == nil
		}
		if over {
			if err := v.store.unstage(dir); err != nil {
				return err
			}
		}
	}
	return nil
}
