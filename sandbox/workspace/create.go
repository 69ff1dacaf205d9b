package workspace

import (
	"bytes"
	"errors"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"pier/policy"
)

// A target is where a new entry goes: a place, or else the store.
type target struct {
	class  class
	source source
	at     place
}

// target decides where an entry of that shape goes, or refuses it. Whatever is there now is the caller's concern.
func (v *View) target(action, path string, s shape) (target, error) {
	folder, link := s.is(unix.S_IFDIR), s.is(unix.S_IFLNK)
	t := target{class: v.classify(path, folder || link), at: v.onHost(path)}
	if t.class.ReadOnly != nil {
		return t, refuse(action, path, unix.EROFS, t.class.ReadOnly, "")
	}
	at, err := v.privatePlace(path)
	if err == nil && at.tree == nil {
		switch {
		case t.class.Hide != nil && folder && t.class.Hold == nil && v.onlyNamedLikeASecret(path, t.class.Hide):
			t.class.Hide = nil
			err = v.markShared(path)
		case t.class.Hide != nil && folder && t.class.Hold == nil && v.private != nil:
			err = v.markPrivate(path)
		case t.class.PrivateRoot && !link:
			_, err = v.claim(path, t.class.Private, folder, false)
		}
		if err == nil {
			at, err = v.privateRoot(path)
		}
	}
	if err != nil {
		return t, err
	}
	if at.tree != nil {
		return target{source: fromPrivate, at: at}, v.adopt(at)
	}
	if folder && t.class.role != gitHook {
		t.class.role = noRole // git reads none of these from a folder
	}
	if link && t.class.Hold == nil {
		t.class.Hold = v.holdOfLink(path, s.link)
	}
	if err := v.beforeArriving(path); err != nil {
		return t, err
	}
	if state := v.store.records[path].State; t.class.staged() || state != unchanged && (state != emptied || !folder) ||
		v.store.records[parentOf(path)].State == stagedDir {
		t.source, t.at = fromStore, place{}
	}
	return t, nil
}

// vacancy is target for a name that must be free.
func (v *View) vacancy(path string, s shape) (target, error) {
	if _, err := v.Stat(path); err == nil {
		return target{}, unix.EEXIST
	} else if !errors.Is(err, fs.ErrNotExist) {
		return target{}, err
	}
	t, err := v.target("create", path, s)
	if err == nil && t.source == fromHost {
		v.OnChange(path, true)
	}
	return t, err
}

// Create makes a new file and opens it for writing.
func (v *View) Create(path string, mode uint32) (*File, error) {
	mode = unix.S_IFREG | mode&0o777
	t, err := v.vacancy(path, shape{mode: mode})
	if err != nil {
		return nil, err
	}
	if t.source == fromStore {
		if err := v.stage(path, t.class, stagedFile, &content{mode: mode, data: bytes.NewReader(nil)}); err != nil {
			return nil, err
		}
		return v.Open(path, Keep)
	}
	fd, err := t.at.open(unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, mode&0o777)
	if err != nil {
		return nil, err
	}
	return opened(path, Entry{class: t.class, source: t.source, at: t.at}, fd, Write)
}

// Mkdir makes a folder.
func (v *View) Mkdir(path string, mode uint32) error {
	t, err := v.vacancy(path, shape{mode: unix.S_IFDIR})
	switch {
	case err != nil:
		return err
	case t.source == fromStore:
		return v.stage(path, t.class, stagedDir, nil)
	case v.store.records[path].State == emptied:
		if err := v.store.unstage(path); err != nil || t.at.mayExist() {
			return err
		}
	}
	return t.at.mkdir(mode & 0o1777)
}

// Symlink makes a link. Only the sandbox's kernel follows it, and the host's reads do within the project.
func (v *View) Symlink(path, to string) error {
	t, err := v.vacancy(path, shape{unix.S_IFLNK, to})
	switch {
	case err != nil:
		return err
	case t.source == fromStore:
		return v.stage(path, t.class, stagedFile, &content{mode: unix.S_IFLNK, data: strings.NewReader(to)})
	}
	if v.removedLinks[path] == to {
		delete(v.removedLinks, path)
	}
	return t.at.symlink(to)
}

// Mknod makes a FIFO or a socket, and no device.
func (v *View) Mknod(path string, mode uint32) error {
	kind := mode & unix.S_IFMT
	if kind != unix.S_IFIFO && kind != unix.S_IFSOCK {
		return unix.EPERM
	}
	t, err := v.vacancy(path, shape{mode: mode})
	switch {
	case err != nil:
		return err
	case t.source == fromStore:
		return refuse("create", path, unix.EPERM, t.class.guard(), "only files, folders and links can be made there")
	}
	return t.at.change(func(dir int, name string) error { return mknod(dir, name, kind|mode&0o777) })
}

// guard returns the rule that keeps a path from being an ordinary one.
func (c class) guard() *policy.Rule {
	for _, rule := range []*policy.Rule{c.Hide, c.ReadOnly, c.Hold} {
		if rule != nil {
			return rule
		}
	}
	return gitRule("git's own files")
}

// Link gives a file a second name. A file under any rule has just the one, since rules go by name.
func (v *View) Link(from, to string) error {
	entry, err := v.Stat(from)
	if err != nil {
		return err
	}
	if !entry.Ordinary() || entry.class.ReadOnly != nil {
		return refuse("link", from, unix.EXDEV, entry.class.guard(), "")
	}
	t, err := v.vacancy(to, entry.shape())
	if err != nil {
		return err
	}
	if t.source != entry.source {
		return unix.EXDEV
	}
	if err := t.at.receiving(entry.at); err != nil {
		return err
	}
	return between(entry.at, t.at, func(fromDir int, fromName string, toDir int, toName string) error {
		return unix.Linkat(fromDir, fromName, toDir, toName, 0)
	})
}
