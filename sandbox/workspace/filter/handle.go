//go:build linux

package filter

import (
	"errors"
	"os"
	"strconv"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

const smallFile = 16 << 10

// maxOpen bounds the descriptors that are kept between requests. npm makes thousands of files before it writes the first.
func maxOpen() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it cannot fail
	return int(min(limit.Cur/16, 4096))
}

// widen has the kernel make room for all the descriptors at once, while requests go on. Otherwise it doubles
// the table as it fills, and each time keeps the request waiting for some 10 ms.
func (m *mount) widen() {
	if m.wide {
		return
	}
	m.wide = true
	go func(highest int) {
		if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, highest); err == nil {
			unix.Close(fd)
		}
	}(m.maxOpen + 64)
}

// A handle is a node's open file. The kernel does not say when the sandbox opens or closes one,
// so handles are opened on demand and closed at will.
type handle struct {
	*workspace.File
	access workspace.Access
	users  int
	// An orphan is all that is left of a removed file, and stays until the kernel forgets the node.
	orphan bool
}

func (h *handle) release() {
	if h.users--; h.users == 0 {
		h.Close()
	}
}

func (m *mount) keep(n *node, h *handle) {
	m.drop(n)
	m.widen()
	h.users++
	if n.handle = h; h.orphan {
		return
	}
	if m.open = append(m.open, n); len(m.open) > m.maxOpen {
		m.closeFile(m.open[0])
		m.open = m.open[1:]
	}
	m.busy()
}

func (m *mount) drop(n *node) {
	if n.handle != nil {
		n.handle.release()
		n.handle = nil
	}
}

func (m *mount) closeFile(n *node) {
	if n.handle != nil && !n.handle.orphan {
		m.drop(n)
	}
}

func (m *mount) closeFiles() {
	for _, n := range m.open {
		m.closeFile(n)
	}
	m.open = nil
}

// acquire returns a handle that the caller must release.
func (m *mount) acquire(n *node, access workspace.Access) (*handle, error) {
	if n == nil {
		return nil, unix.ESTALE
	}
	if access != workspace.Read && !m.attached {
		return nil, unix.EROFS
	}
	if h := n.handle; h != nil && (h.access == access || h.access == workspace.Write) {
		h.users++
		return h, nil
	} else if h != nil && h.orphan && access != workspace.Read && h.Guarded() {
		return m.copyOrphan(n)
	} else if h != nil && h.orphan {
		return h.reopen(access)
	}
	path, err := m.pathOf(n)
	if err != nil {
		return nil, unix.ESTALE
	}
	var file *workspace.File
	if access == workspace.Read && n.direct {
		file, err = m.view.OpenToRead(path)
	} else if file, err = m.view.Open(path, access); errors.Is(err, unix.EACCES) && access == workspace.Write {
		file, err = m.openDespiteMode(path, err)
	}
	if err != nil {
		return nil, err
	}
	if n != m.root && !n.stands(&file.Entry) {
		file.Close()
		return nil, unix.ESTALE
	}
	if n.direct != file.Direct() || n.identity != (identity{file.Dev, file.Ino}) {
		if n != m.root {
			m.altered = append(m.altered, n.names[0])
		}
		m.learn(n, path, &file.Entry)
	}
	h := &handle{File: file, access: access, users: 1}
	// The kernel reads a small file in one request.
	if m.busy(); file.Lasting && (access == workspace.Write || access == workspace.Read && file.Size > smallFile) {
		m.keep(n, h)
	}
	return h, nil
}

// openDespiteMode serves a program that has the file open from before it became read-only, as git
// does with its objects. The kernel has checked the mode at that open.
func (m *mount) openDespiteMode(path string, denied error) (*workspace.File, error) {
	file, err := m.view.Open(path, workspace.Attributes)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if int(file.Uid) != os.Geteuid() || unix.Chmod(byDescriptor(file.FD), file.Mode&0o777|0o600) != nil {
		return nil, denied
	}
	defer unix.Chmod(byDescriptor(file.FD), file.Mode&0o777) //nolint:errcheck // it worked a moment ago
	return m.view.Open(path, workspace.Write)
}

func byDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// copyOrphan puts a copy in the place of a removed file that must stay as it is: the host still has one whose removal is held.
func (m *mount) copyOrphan(n *node) (*handle, error) {
	from, err := n.handle.reopen(workspace.Read)
	if err != nil {
		return nil, err
	}
	defer from.release()
	file, err := m.view.NamelessCopy(from.File)
	if err != nil {
		return nil, err
	}
	h := &handle{File: file, access: workspace.Write, users: 1, orphan: true}
	m.keep(n, h)
	return h, nil
}

// reopen opens a removed file.
func (h *handle) reopen(access workspace.Access) (*handle, error) {
	if h.FD < 0 || access == workspace.Attributes {
		h.users++
		return h, nil
	}
	flags := unix.O_RDONLY
	if access == workspace.Write {
		flags = unix.O_RDWR
	}
	fd, err := unix.Open(byDescriptor(h.FD), flags|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return &handle{File: &workspace.File{Entry: h.Entry, FD: fd}, access: access, users: 1}, nil
}

// spare keeps the file under a name that is about to go, in case the sandbox has it open.
// The caller calls the result with whether the name went.
func (m *mount) spare(at name, path string) func(removed bool) {
	n := at.parent.folder.children[at.base]
	var h *handle
	if n != nil && n.mode&unix.S_IFMT == unix.S_IFREG && len(n.names) == 1 {
		if h = n.handle; h != nil && h.access == workspace.Write {
			h.users++
		} else if file, err := m.view.Open(path, workspace.Keep); err == nil {
			h = &handle{File: file, access: workspace.Keep, users: 1}
		} else {
			h = nil
		}
	}
	return func(removed bool) {
		if removed {
			m.unname(at)
		}
		if h == nil {
			return
		}
		if removed {
			h.orphan = true
			m.keep(n, h)
		}
		h.release()
	}
}

func (m *mount) Open(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status { return fuse.ENOSYS }

func (m *mount) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

// unlocked works on a node's file without holding up other requests.
func (m *mount) unlocked(id uint64, work func(*handle) error) fuse.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	h, err := m.acquire(m.nodes[id], workspace.Read)
	if err != nil {
		return m.status(err)
	}
	defer h.release()
	m.mu.Unlock()
	err = work(h)
	m.mu.Lock()
	return m.status(err)
}

func (m *mount) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	var n int
	status := m.unlocked(in.NodeId, func(h *handle) (err error) {
		n, err = h.ReadAt(buf[:min(int(in.Size), len(buf))], int64(in.Offset))
		return err
	})
	if !status.Ok() {
		return nil, status // with a result, even an empty one, the library drops the error
	}
	return fuse.ReadResultData(buf[:n]), fuse.OK
}

func (m *mount) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return m.unlocked(in.NodeId, func(h *handle) error {
		if h.FD < 0 {
			return nil
		}
		if in.FsyncFlags&1 != 0 {
			return unix.Fdatasync(h.FD)
		}
		return unix.Fsync(h.FD)
	})
}

func (m *mount) FsyncDir(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	m.mu.Lock()
	path, err := m.pathOf(m.nodes[in.NodeId])
	var folder *workspace.Folder
	if err == nil {
		folder, err = m.view.OpenFolder(path)
	}
	m.mu.Unlock()
	if err != nil || folder.Descriptor() < 0 {
		return fuse.OK
	}
	defer folder.Close()
	return fuse.ToStatus(unix.Fsync(folder.Descriptor()))
}

// modify changes a node's file. It keeps the lock, so that no rule or name changes between the decision and the write.
// change returns the size that the file should have then, or -1 if that is as before.
func (m *mount) modify(n *node, access workspace.Access, change func(fd int) (int64, error)) (err error) {
	const tries = 3 // each but the first needs another restore to fail
	for range tries {
		var h *handle
		if h, err = m.acquire(n, access); err != nil {
			return err
		}
		if h.orphan {
			err = h.modify(n, access, change)
		} else {
			err = h.Recorded(func() error { return h.modify(n, access, change) })
		}
		if h.release(); !errors.Is(err, history.ErrLapsed) {
			break
		}
		m.closeFile(n)
	}
	return err
}

func (h *handle) modify(n *node, access workspace.Access, change func(fd int) (int64, error)) error {
	if h.FD < 0 {
		return nil
	}
	if access == workspace.Write && h.Mode&(unix.S_ISUID|unix.S_ISGID) != 0 {
		// Root's writes would keep these bits.
		h.Mode &^= unix.S_ISUID | unix.S_ISGID
		if err := unix.Fchmod(h.FD, h.Mode&0o777); err != nil {
			return err
		}
	}
	// If the host has written too, the kernel's copy is not to be trusted.
	var before, after unix.Stat_t
	undisturbed := unix.Fstat(h.FD, &before) == nil && stateOf(&before) == n.state
	size, err := change(h.FD)
	if n.own = false; n.direct && unix.Fstat(h.FD, &after) == nil {
		n.state, n.own = stateOf(&after), undisturbed && (size < 0 || size == after.Size)
	}
	return err
}

func (m *mount) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, written := m.nodes[in.NodeId], 0
	err := m.modify(n, workspace.Write, func(fd int) (_ int64, err error) {
		flags := 0
		if in.Flags&unix.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
			// The host may have added to the file since the kernel learnt its size.
			flags = unix.RWF_APPEND
		}
		written, err = unix.Pwritev2(fd, [][]byte{data}, int64(in.Offset), flags)
		return max(n.size, int64(in.Offset)+int64(written)), err
	})
	return uint32(max(written, 0)), m.status(err)
}

func (m *mount) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status(m.modify(m.nodes[in.NodeId], workspace.Write, func(fd int) (int64, error) {
		return -1, unix.Fallocate(fd, in.Mode, int64(in.Offset), int64(in.Length))
	}))
}
