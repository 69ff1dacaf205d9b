//go:build linux

package filter

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"pier/sandbox/workspace"
)

// changing is child, for a request that changes something.
func (m *mount) changing(id uint64, base string) (name, string, error) {
	if !m.attached {
		return name{}, "", unix.EROFS
	}
	m.busy()
	at, path, err := m.child(id, base)
	if err == nil {
		m.watch(at.parent)
	}
	return at, path, err
}

// add makes a new entry and tells the kernel of it.
func (m *mount) add(id uint64, base string, out *fuse.EntryOut, create func(path string) error) fuse.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, path, err := m.changing(id, base)
	if err == nil {
		err = create(path)
	}
	if err != nil {
		return m.status(err)
	}
	entry, err := m.view.Stat(path)
	if err == nil {
		m.unname(at)
		m.enter(at, path, &entry, out).own = true
		m.arrived(path, &entry)
	}
	return m.status(err)
}

// arrived follows the making of a name, by any means.
func (m *mount) arrived(path string, entry *workspace.Entry) {
	if entry.Conditional() {
		m.journal.Covered(m.view.Name(path))
	}
}

func (m *mount) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, base string, out *fuse.EntryOut) fuse.Status {
	return m.add(in.NodeId, base, out, func(path string) error { return m.view.Mkdir(path, in.Mode) })
}

func (m *mount) Symlink(_ <-chan struct{}, in *fuse.InHeader, to, base string, out *fuse.EntryOut) fuse.Status {
	return m.add(in.NodeId, base, out, func(path string) error { return m.view.Symlink(path, to) })
}

func (m *mount) Mknod(_ <-chan struct{}, in *fuse.MknodIn, base string, out *fuse.EntryOut) fuse.Status {
	return m.add(in.NodeId, base, out, func(path string) error {
		if in.Mode&unix.S_IFMT != unix.S_IFREG {
			return m.view.Mknod(path, in.Mode)
		}
		file, err := m.view.Create(path, in.Mode)
		if err == nil {
			file.Close()
		}
		return err
	})
}

func (m *mount) Link(_ <-chan struct{}, in *fuse.LinkIn, base string, out *fuse.EntryOut) fuse.Status {
	return m.add(in.NodeId, base, out, func(path string) error {
		n := m.nodes[in.Oldnodeid]
		from, _, err := m.look(n)
		if err == nil {
			err = m.view.Link(from, path)
		}
		if err == nil {
			m.linked[n.identity] = n
		}
		return err
	})
}

func (m *mount) Create(_ <-chan struct{}, in *fuse.CreateIn, base string, out *fuse.CreateOut) fuse.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, path, err := m.changing(in.NodeId, base)
	if err != nil {
		return m.status(err)
	}
	file, err := m.view.Create(path, in.Mode)
	if err != nil {
		if status := m.status(err); status != fuse.Status(unix.EEXIST) || in.Flags&unix.O_EXCL != 0 {
			return status
		}
		// The host has just made it. The kernel looks again, and opens that file.
		return fuse.Status(unix.ESTALE)
	}
	m.unname(at)
	n := m.enter(at, path, &file.Entry, &out.EntryOut)
	n.own = true
	m.arrived(path, &file.Entry)
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	if file.Lasting {
		m.keep(n, &handle{File: file, access: workspace.Write})
	} else {
		file.Close()
	}
	return fuse.OK
}

func (m *mount) Unlink(_ <-chan struct{}, in *fuse.InHeader, base string) fuse.Status {
	return m.remove(in.NodeId, base, false)
}

func (m *mount) Rmdir(_ <-chan struct{}, in *fuse.InHeader, base string) fuse.Status {
	return m.remove(in.NodeId, base, true)
}

func (m *mount) remove(id uint64, base string, folder bool) fuse.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, path, err := m.changing(id, base)
	if err != nil {
		return m.status(err)
	}
	done := m.spare(at, path)
	err = m.view.Remove(path, folder)
	done(err == nil)
	return m.status(err)
}

func (m *mount) Rename(_ <-chan struct{}, in *fuse.RenameIn, fromBase, toBase string) fuse.Status {
	if in.Flags&^unix.RENAME_NOREPLACE != 0 {
		return fuse.EINVAL
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	from, fromPath, err := m.changing(in.NodeId, fromBase)
	if err != nil {
		return m.status(err)
	}
	to, toPath, err := m.changing(in.Newdir, toBase)
	if err != nil {
		return m.status(err)
	}
	n := from.parent.folder.children[fromBase]
	if n == nil {
		return fuse.Status(unix.ESTALE)
	}
	if n.folder != nil {
		// Events that wait name the folder's old path, and open files were judged by it.
		m.takeEvents(true)
		m.closeFiles()
	}
	_, before, err := m.look(n)
	if err != nil {
		return m.status(err)
	}
	undisturbed := stateOf(&before.Stat_t) == n.state
	done := m.spare(to, toPath)
	copied, err := m.view.Rename(fromPath, toPath, in.Flags != 0)
	if done(err == nil); err != nil {
		if n.folder != nil {
			m.altered = append(m.altered, from, to)
		}
		return m.status(err)
	}
	m.unname(from)
	m.name(n, to)
	if entry, err := m.view.Stat(toPath); err == nil {
		m.learn(n, toPath, &entry)
		n.own = undisturbed && !copied
		m.arrived(toPath, &entry)
	}
	if copied {
		m.alterBelow(to)
	}
	if n.folder != nil && !before.Private() {
		m.view.Notice(toPath, m.watchPath)
	}
	return fuse.OK
}

// alterBelow lets the nodes at and below a name pass on to the copies that have taken their files' place.
func (m *mount) alterBelow(at name) {
	m.altered = append(m.altered, at)
	n := at.parent.folder.children[at.base]
	if n == nil {
		return
	}
	if n.pinned = false; n.folder != nil {
		n.folder.trust = unasked
		for base := range n.folder.children {
			m.alterBelow(name{n, base})
		}
	}
}

func (m *mount) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.nodes[in.NodeId]
	if err := m.setAttr(n, in); err != nil {
		return m.status(err)
	}
	return m.status(m.attributes(n, out))
}

func (m *mount) setAttr(n *node, in *fuse.SetAttrIn) error {
	if in.Valid&fuse.FATTR_MTIME != 0 && in.Mtime == workspace.NudgeSeconds && in.Mtimensec == workspace.NudgeNanoseconds {
		return nil
	}
	if uid, ok := in.GetUID(); ok && uid != m.config.UID {
		return unix.EPERM
	}
	if gid, ok := in.GetGID(); ok && gid != m.config.GID {
		return unix.EPERM
	}
	if size, ok := in.GetSize(); ok {
		err := m.modify(n, workspace.Write, func(fd int) (int64, error) { return int64(size), unix.Ftruncate(fd, int64(size)) })
		if err != nil || in.Valid&fuse.FATTR_MODE == 0 {
			return err
		}
	}
	if in.Valid&(fuse.FATTR_MODE|fuse.FATTR_ATIME|fuse.FATTR_MTIME) == 0 {
		return nil
	}
	return m.modify(n, workspace.Attributes, func(fd int) (int64, error) {
		if mode, ok := in.GetMode(); ok {
			if err := m.chmod(n, fd, mode); err != nil {
				return -1, err
			}
		}
		if in.Valid&(fuse.FATTR_ATIME|fuse.FATTR_MTIME) == 0 {
			return -1, nil
		}
		return -1, unix.UtimesNanoAt(unix.AT_FDCWD, byDescriptor(fd), []unix.Timespec{
			timeToSet(in.Valid, fuse.FATTR_ATIME, fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec),
			timeToSet(in.Valid, fuse.FATTR_MTIME, fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec),
		}, 0)
	})
}

// chmod never sets setuid or setgid. A folder keeps the setgid bit that it has, which only passes its group on.
func (m *mount) chmod(n *node, fd int, mode uint32) error {
	if n.folder == nil {
		return unix.Chmod(byDescriptor(fd), mode&0o777)
	}
	const open = 0o500
	path, gone := m.pathOf(n)
	if gone == nil && mode&open != open {
		if err := m.view.MayClose(path); err != nil {
			return err
		}
	}
	if err := unix.Chmod(byDescriptor(fd), mode&0o1777|mode&n.mode&unix.S_ISGID); err != nil {
		return err
	}
	// The survey could not look into it before.
	if gone == nil && n.mode&open != open {
		m.view.Notice(path, m.watchPath)
	}
	return nil
}

func timeToSet(valid, given, now uint32, seconds uint64, nanoseconds uint32) unix.Timespec {
	switch {
	case valid&given == 0:
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	case valid&now != 0:
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	}
	return unix.Timespec{Sec: int64(seconds), Nsec: int64(nanoseconds)}
}
