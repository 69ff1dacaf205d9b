package workspace

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Remove removes a file, or an empty folder.
func (v *View) Remove(path string, folder bool) error {
	entry, err := v.Stat(path)
	switch {
	case err != nil:
		return err
	case folder && !isDir(&entry.Stat_t):
		return unix.ENOTDIR
	case !folder && isDir(&entry.Stat_t):
		return unix.EISDIR
	}
	if err := entry.writable("delete", path); err != nil {
		return err
	}
	if rule := v.otherCheckout(path, true); rule != nil {
		return refuse("delete", path, unix.EROFS, rule, "")
	}
	if folder && !v.isEmpty(path) {
		return unix.ENOTEMPTY
	}
	if entry.Private() {
		return v.removePrivate(path, entry.at, folder)
	}
	if err := v.beforeLeaving(path); err != nil {
		return err
	}
	if folder && entry.class.role != gitHook {
		entry.class.role = noRole
	}
	switch {
	case entry.source == fromStore && !v.onHost(path).mayExist() || v.store.records[path].Own:
		return v.store.unstage(path)
	case folder && v.onHost(path).isDir():
		return v.removeFolder(path, entry)
	case entry.class.staged() || entry.source == fromStore:
		if err := v.stage(path, entry.class, gone, nil); err != nil {
			return err
		}
		// A harmless removal is made at once, so that the name is free for anything.
		return v.settle(path)
	}
	if modeOf(&entry.Stat_t)&unix.S_IFMT == unix.S_IFLNK {
		v.noteRemoval(path)
	}
	v.OnChange(path, false)
	return v.onHost(path).unlink()
}

func (v *View) removePrivate(path string, at place, folder bool) error {
	if err := v.adopt(at); err != nil {
		return err
	}
	remove := at.unlink
	if folder {
		remove = at.rmdir
	}
	if err := remove(); err != nil || v.store.records[path].Private == "" || v.rules.Decide(path, true).Private != nil {
		return err
	}
	return v.store.update(path, func(r *record) { r.Private = "" })
}

// removeFolder removes a folder that looks empty. It may stay on the host, for what the sandbox cannot see in it.
func (v *View) removeFolder(path string, entry Entry) error {
	if entry.class.Hide != nil {
		// A later checkout may bring it back.
		if err := v.markShared(path); err != nil {
			return err
		}
	}
	if entry.class.Hold == nil {
		if v.isGitDir(path) {
			if err := v.dropRepository(path); err != nil {
				return err
			}
		}
		v.OnChange(path, false)
		if err := v.onHost(path).rmdir(); err == nil {
			return v.forgetFolder(path)
		} else if !errors.Is(err, unix.ENOTEMPTY) || v.unguarded() {
			return err
		}
	}
	return v.stage(path, entry.class, emptied, nil)
}

// forgetFolder drops what was recorded in a folder that the host no longer has.
func (v *View) forgetFolder(path string) error {
	if _, recorded := v.store.records[path]; !recorded && len(v.store.names[path]) == 0 {
		return nil
	}
	for _, inner := range v.store.under(path) {
		if err := v.store.update(inner, func(r *record) { *r = record{marks: marks{Private: r.Private, Shared: r.Shared}} }); err != nil {
			return err
		}
	}
	return nil
}
