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
	spell := func(which string, data []byte) []byte {
		if utf8.Valid(data) {
			return data
		}
		// Unsaid, a file that has the quotes in it would look the same.
		text += fmt.Sprintf("The %s version is not text, so pier shows each of its lines in quotes.\n", which)
		var spelled []byte
		for line := range bytes.Lines(data) {
			spelled = fmt.Appendf(spelled, "%q\n", line)
		}
		return spelled
	}
	_, hunks, _ := bytes.Cut(diff.Diff("a", spell("old", c.before.data), "b", spell("new", c.after.data)), []byte("+++ b\n"))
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
