package workspace

import (
	"errors"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"pier/policy"
)

// A folder that cannot simply be renamed is moved file by file, up to this much. Beyond it the
// answer is EXDEV, on which mv does the same itself.
const (
	maxMovedEntries = 2000
	maxMovedBytes   = 256 << 20
	maxMovedFile    = 4 << 30 // for one file alone
)

// Rename moves the entry at from to the path to. copied reports that what is there now is a copy, with other inodes.
func (v *View) Rename(from, to string, exclusive bool) (copied bool, err error) {
	entry, err := v.Stat(from)
	if err != nil {
		return false, err
	}
	if err := entry.writable("move", from); err != nil {
		return false, err
	}
	folder := isDir(&entry.Stat_t)
	old, err := v.Stat(to)
	replaces := err == nil
	switch {
	case !replaces && !errors.Is(err, fs.ErrNotExist):
		return false, err
	case !replaces:
	case exclusive:
		return false, unix.EEXIST
	case folder && !isDir(&old.Stat_t):
		return false, unix.ENOTDIR
	case !folder && isDir(&old.Stat_t):
		return false, unix.EISDIR
	case folder && !v.isEmpty(to):
		return false, unix.ENOTEMPTY
	default:
		if err := old.writable("replace", to); err != nil {
			return false, err
		}
	}
	t, err := v.target("create", to, entry.shape())
	if err != nil {
		return false, err
	}
	if folder && entry.class.role != gitHook {
		entry.class.role = noRole
	}
	if entry.class.role == gitIndex {
		entry.source, entry.at = fromHost, v.onHost(from)
	}
	inPlace := entry.Ordinary() && entry.source == t.source
	if folder {
		if inPlace, err = v.canRenameFolder(from, to, inPlace, entry.Private()); err != nil {
			return false, err
		}
	}
	switch {
	case inPlace:
		return false, v.renameInPlace(from, to, entry, t, !replaces)
	case folder:
		return true, v.moveFolder(from, to, entry, replaces)
	case entry.Size > maxMovedFile:
		return false, unix.EXDEV
	}
	if err := v.copyEntry(entry, from, to, t); err != nil {
		return false, err
	}
	return true, v.Remove(from, false)
}

func (v *View) renameInPlace(from, to string, entry Entry, t target, exclusive bool) error {
	if entry.Private() {
		if err := v.adopt(entry.at); err != nil {
			return err
		}
		return t.at.replaceWith(entry.at, false)
	}
	folder := isDir(&entry.Stat_t)
	if err := v.beforeLeaving(from); err != nil {
		return err
	}
	if folder && v.namedGitDir(from) {
		if err := v.store.update(from, func(r *record) { r.Git = true }); err != nil {
			return err
		}
	}
	v.OnChange(from, false)
	v.OnChange(to, exclusive)
	// A file that the user saved there a moment ago is not overwritten unseen.
	err := t.at.replaceWith(entry.at, exclusive)
	if errors.Is(err, unix.EINVAL) && exclusive {
		err = t.at.replaceWith(entry.at, false)
	}
	if err != nil || !folder {
		return err
	}
	if err := v.forgetFolder(to); err != nil {
		return err
	}
	// Those that were settled too, so that what is held is reported by its new name.
	for _, path := range v.store.under(from) {
		if v.store.records[path].State != unchanged {
			v.unsettled[to+path[len(from):]] = struct{}{}
		}
	}
	return v.store.move(from, to)
}

// canRenameFolder checks every descendant: none may be one that is to stay where it is, and for a
// rename in place each must fall under the same rules afterwards.
func (v *View) canRenameFolder(from, to string, inPlace, private bool) (bool, error) {
	if private || v.unguarded() {
		return inPlace, nil
	}
	if v.store.records[to].State != unchanged || v.onHost(to).mayExist() && !v.hostIsEmpty(to) {
		inPlace = false
	}
	if v.namedGitDir(to) && !v.isGitDir(from) && !v.harmlessAsGitDir(from, to) {
		inPlace = false
	}
	if dir, name := split(to); named(name, "worktrees") && v.isGitDir(dir) {
		inPlace = false
	}
	if _, name := split(to); (v.namedGitDir(to) && !v.isGitDir(from) || v.insideGitDir(to)) && v.hasLinksOrSteps(from, name) {
		inPlace = false
	}
	var check func(dir string) error
	check = func(dir string) error {
		files, err := v.onHost(dir).list()
		if missing(err) {
			return nil
		}
		for _, file := range files {
			if err != nil {
				break
			}
			path := Join(dir, file.Name())
			moved := to + path[len(from):]
			folder := !file.Type().IsRegular()
			before, after := v.decide(path, folder), v.decide(moved, folder)
			switch {
			case before.ReadOnly != nil:
				return refuse("move", path, unix.EROFS, before.ReadOnly, "")
			case after.ReadOnly != nil:
				return refuse("create", moved, unix.EROFS, after.ReadOnly, "")
			case before.Hide != nil && (!before.Hide.Default() || after.Hide == nil):
				return refuse("move", from, unix.EACCES, before.Hide, "a hidden file is in it")
			case !sameRule(before.Hide, after.Hide) || !sameRule(before.Hold, after.Hold) || !sameRule(before.Private, after.Private):
				inPlace = false
			case file.Type() == fs.ModeSymlink && (v.shelters(moved) || v.movesOut(path, moved) || before.Hide != nil || v.classify(path, true).staged()):
				inPlace = false
			case !folder && v.redirects(path, from, to):
				inPlace = false
			}
			if rule := v.otherCheckout(path, true); rule != nil && strings.EqualFold(file.Name(), "gitdir") {
				return refuse("move", path, unix.EROFS, rule, "")
			}
			if file.IsDir() {
				// Asking for it fixes whether it is private, which a private rule's own descendants then share.
				if entry, statErr := v.Stat(path); !before.PrivateRoot || statErr == nil && !entry.Private() {
					err = check(path)
				}
			}
		}
		return err
	}
	err := check(from)
	for _, path := range v.store.under(from) {
		before, after := v.decide(path, true), v.decide(to+path[len(from):], true)
		if !sameRule(before.Hide, after.Hide) || !sameRule(before.Hold, after.Hold) || !sameRule(before.Private, after.Private) || after.ReadOnly != nil {
			inPlace = inPlace && path == from
		}
	}
	return inPlace, err
}

func (v *View) hostIsEmpty(dir string) bool {
	files, err := v.onHost(dir).list()
	return err == nil && len(files) == 0
}

func sameRule(a, b *policy.Rule) bool { return a == b || a != nil && b != nil && *a == *b }

// copyEntry puts a copy of a file or link at the path to, in one step.
func (v *View) copyEntry(entry Entry, from, to string, t target) error {
	if entry.source == sealed {
		return refuse("read", from, unix.EACCES, entry.frozen, "")
	}
	c, done, err := entry.content()
	if err != nil {
		return err
	}
	defer done()
	if t.source == fromStore {
		return v.stage(to, t.class, stagedFile, &c)
	}
	if t.source == fromHost {
		v.OnChange(to, false)
	}
	return t.at.put(c)
}

// moveFolder copies and then removes, so that each file meets the rules of its new place.
func (v *View) moveFolder(from, to string, entry Entry, replaces bool) error {
	entries, size := 0, int64(0)
	err := v.walk(from, func(path string, entry Entry) error {
		if entries, size = entries+1, size+entry.Size; entries > maxMovedEntries || size > maxMovedBytes {
			return unix.EXDEV
		}
		return entry.writable("move", path)
	}, nil)
	if err == nil && !replaces {
		err = v.Mkdir(to, modeOf(&entry.Stat_t)|0o700)
	}
	if err != nil {
		return err
	}
	err = v.walk(from, func(path string, entry Entry) error {
		moved := to + path[len(from):]
		if isDir(&entry.Stat_t) {
			return v.Mkdir(moved, modeOf(&entry.Stat_t)|0o700)
		}
		t, err := v.vacancy(moved, entry.shape())
		if err != nil {
			return err
		}
		return v.copyEntry(entry, path, moved, t)
	}, nil)
	if err != nil {
		_ = v.removeAll(to)
		return err
	}
	return v.removeAll(from)
}

func (v *View) removeAll(dir string) error {
	err := v.walk(dir, nil, func(path string, entry Entry) error { return v.Remove(path, isDir(&entry.Stat_t)) })
	if err != nil {
		return err
	}
	return v.Remove(dir, true)
}

// walk visits what shows below dir, before and after what is inside it.
func (v *View) walk(dir string, before, after func(path string, entry Entry) error) error {
	return v.each(dir, func(name string, entry Entry) (err error) {
		path := Join(dir, name)
		if before != nil {
			err = before(path, entry)
		}
		if err == nil && isDir(&entry.Stat_t) {
			err = v.walk(path, before, after)
		}
		if err == nil && after != nil {
			err = after(path, entry)
		}
		return err
	})
}
