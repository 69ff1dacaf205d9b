package workspace

import (
	"errors"
	"io"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"pier/policy"
	"pier/sandbox/workspace/gitmeta"
)

// Walk visits every entry that shows, each folder before what is in it. With [fs.SkipDir], visit passes over the entry alone.
func (v *View) Walk(visit func(path string, entry *Entry) error) error { return v.walkFrom(".", visit) }

func (v *View) walkFrom(dir string, visit func(path string, entry *Entry) error) error {
	var failure error
	err := v.each(dir, func(name string, entry Entry) error {
		path := Join(dir, name)
		if failure = visit(path, &entry); errors.Is(failure, fs.SkipDir) {
			failure = nil
		} else if failure == nil && isDir(&entry.Stat_t) {
			failure = v.walkFrom(path, visit)
		}
		return failure
	})
	if failure == nil && dir != "." && passedOver(err) {
		return nil
	}
	return err
}

// passedOver reports an entry that has just gone, or that the user cannot read.
func passedOver(err error) bool { return missing(err) || errors.Is(err, fs.ErrPermission) }

// Reach is Stat for a path whose folders are not known to show. It follows no link.
func (v *View) Reach(path string) (Entry, error) {
	if dir := parentOf(path); dir != "." {
		if entry, err := v.Reach(dir); err != nil {
			return Entry{}, err
		} else if !isDir(&entry.Stat_t) {
			return Entry{}, unix.ENOTDIR
		}
	}
	return v.Stat(path)
}

// MkdirAll makes the folders up to dir that are missing.
func (v *View) MkdirAll(dir string) error {
	if dir == "." {
		return nil
	}
	if err := v.MkdirAll(parentOf(dir)); err != nil {
		return err
	}
	entry, err := v.Stat(dir)
	if _, refused := errors.AsType[*Refusal](err); !refused && errors.Is(err, fs.ErrNotExist) {
		return v.Mkdir(dir, 0o777)
	} else if err == nil && !isDir(&entry.Stat_t) {
		return unix.ENOTDIR
	}
	return err
}

// FullMode returns the mode with the type, in one width for all systems.
func (e *Entry) FullMode() uint32 { return modeOf(&e.Stat_t) }

// Content opens what a file holds, or where a link points.
func (e *Entry) Content() (io.ReadCloser, error) {
	c, done, err := e.content()
	return struct {
		io.Reader
		io.Closer
	}{c.data, closer(done)}, err
}

type closer func()

func (c closer) Close() error {
	c()
	return nil
}

// Locate is the reverse of [View.Name], for the project and its git directory. The view is nil for any other name.
func (v *View) Locate(name string) (*View, string) {
	if !strings.HasPrefix(name, "/") {
		return v, name
	}
	if path, ok := below(name, GitMount); ok {
		return v.Git, path
	}
	return nil, ""
}

// HoldOn returns the rule that would hold a file at path, or a link there if link says where to. The view must have been surveyed.
func (v *View) HoldOn(path, link string) *policy.Rule {
	c := v.classify(path, link != "")
	if c.Hold == nil && link != "" {
		return v.holdOfLink(path, link)
	}
	return c.Hold
}

// Before returns the mode and bytes of the host's file, as the sandbox would see it. The mode is 0 if there is none.
func (c Change) Before() (uint32, []byte) { return c.before.mode, c.before.data }

// After is Before for what the sandbox has made of the file. With an error, the change cannot be applied.
func (c Change) After() (uint32, []byte, error) { return c.after.mode, c.after.data, c.err }

// A Repository says where the project's git keeps things.
type Repository struct {
	View    *View  // the one that Own and Objects.Dir are paths in
	Own     string // the folder with this checkout's HEAD and index
	Objects gitmeta.Objects
}

// Repository returns the project's own repository, if it has one.
func (v *View) Repository() (Repository, bool) {
	r, _ := v.repoOf("any")
	if r == nil || r.git.common().view != r.git.view {
		return Repository{}, false
	}
	return Repository{r.git.view, r.git.path, r.objects}, true
}

// RemoveEmpty removes the host's folder if it has nothing at all in it, hidden or not, and reports whether it did.
func (v *View) RemoveEmpty(dir string) bool {
	if files, err := v.onHost(dir).list(); err != nil || len(files) > 0 || v.classify(dir, true).Hold != nil {
		return false
	}
	return v.Remove(dir, true) == nil
}
