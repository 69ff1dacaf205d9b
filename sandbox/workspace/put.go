package workspace

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"

	"pier/internal/bounded"
)

// Sealed reports that the entry is listed, but cannot be read.
func (e *Entry) Sealed() bool { return e.source == sealed }

// Writable returns the refusal that a change to the entry at path would meet, or nil.
func (e *Entry) Writable(action, path string) error { return e.writable(action, path) }

// Undecided reports whether what git tracks, or a manifest beside it, may decide how a folder at path shows.
func (v *View) Undecided(path string) bool {
	c := v.classify(path, true)
	return c.Hide != nil || c.PrivateRoot
}

// Put makes path a file or a link, as mode says, in one step. If data fails, nothing changes.
func (v *View) Put(path string, mode uint32, mtime unix.Timespec, data io.Reader) error {
	old, err := v.Stat(path)
	fresh, action := errors.Is(err, fs.ErrNotExist), "write"
	switch {
	case fresh:
		action, err = "create", nil
	case err == nil && isDir(&old.Stat_t):
		err = unix.EISDIR
	case err == nil:
		err = old.writable(action, path)
	}
	if err != nil {
		return err
	}
	s := shape{mode: mode}
	if s.is(unix.S_IFLNK) {
		to, err := bounded.ReadAll(data, unix.PathMax)
		if err != nil {
			return err
		}
		s.link, data = string(to), bytes.NewReader(to)
	}
	t, err := v.target(action, path, s)
	if err != nil {
		return err
	}
	c := content{mode: mode, data: data, mtime: &mtime}
	if t.source == fromStore {
		return v.stage(path, t.class, stagedFile, &c)
	}
	if t.source == fromHost {
		v.OnChange(path, fresh)
	}
	return t.at.put(c)
}

// A LastLook is an empty reader with a check. At the end of the data for [View.Put], it runs as late as can be before the rename.
type LastLook func() error

func (look LastLook) Read([]byte) (int, error) { return 0, cmp.Or(look(), io.EOF) }

// SetAttributes sets the permissions of a file or folder, and its time unless that is nil.
func (v *View) SetAttributes(path string, mode uint32, mtime *unix.Timespec) error {
	entry, err := v.Stat(path)
	if err == nil {
		entry, err = v.beginChange(path, entry)
	}
	if err != nil || entry.at.tree == nil || isLink(&entry.Stat_t) {
		return err
	}
	if mode &= 0o777; mode != modeOf(&entry.Stat_t)&0o777 {
		if isDir(&entry.Stat_t) {
			if open := uint32(0o500); mode&open != open {
				if err := v.MayClose(path); err != nil {
					return err
				}
			}
			mode |= modeOf(&entry.Stat_t) & (unix.S_ISGID | unix.S_ISVTX)
		}
		fd, err := entry.at.open(unix.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if err := unix.Fchmod(fd, mode); err != nil {
			return err
		}
	}
	if mtime == nil {
		return nil
	}
	return entry.at.at(func(dir int, name string) error {
		return unix.UtimesNanoAt(dir, name, []unix.Timespec{*mtime, *mtime}, unix.AT_SYMLINK_NOFOLLOW)
	})
}
