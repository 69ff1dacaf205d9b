package watch

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A Watcher hears of changes in folders. It reads inotify itself, since a call
// may begin only when all events up to that moment have been read, which no library tells.
type Watcher struct {
	file    *os.File // nil if there is no watching
	folders map[int32]string
	buf     []byte
}

// New returns a watcher. One that is off, or that the kernel has no room for, hears nothing.
func New(off bool) *Watcher {
	w := &Watcher{folders: map[int32]string{}}
	if off {
		return w
	}
	if fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		w.file, w.buf = os.NewFile(uintptr(fd), "inotify"), make([]byte, 64<<10)
	}
	return w
}

// Close ends the watching.
func (w *Watcher) Close() {
	if w.file != nil {
		w.file.Close()
	}
}

func (w *Watcher) control(use func(fd int)) {
	if w.file == nil {
		return
	}
	if conn, err := w.file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { use(int(fd)) }) // it fails only once closed
	}
}

const watchMask = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE |
	unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_EXCL_UNLINK | unix.IN_ONLYDIR

// Add watches the open folder, which is at path, and reports how much of what changes there will be heard.
func (w *Watcher) Add(folder int, path string) (reach Reach) {
	var fs unix.Statfs_t
	// A network's or a virtual machine's file system says nothing of changes from the other side.
	local := []int64{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, unix.ECRYPTFS_SUPER_MAGIC, zfsMagic,
	}
	w.control(func(fd int) {
		if id, err := unix.InotifyAddWatch(fd, "/proc/self/fd/"+strconv.Itoa(folder), watchMask); err == nil {
			w.folders[int32(id)] = path
			if reach = ThisKernel; unix.Fstatfs(folder, &fs) == nil && slices.Contains(local, fs.Type) {
				reach = Everything
			}
		}
	})
	return reach
}

const zfsMagic = 0x2fc12fc1

// The parts of an event's mask.
const (
	Folder  = unix.IN_ISDIR
	Renamed = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO // the name came or went
)

// Read returns the events so far, each with the masks of all its occurrences. lost reports that some are missing.
func (w *Watcher) Read() (events map[Event]uint32, lost bool) {
	events = map[Event]uint32{}
	w.control(func(fd int) {
		for {
			n, err := unix.Read(fd, w.buf)
			if err != nil || n <= 0 {
				return
			}
			for data := w.buf[:n]; len(data) >= unix.SizeofInotifyEvent; {
				id, mask := int32(binary.NativeEndian.Uint32(data)), binary.NativeEndian.Uint32(data[4:])
				end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(data[12:]))
				base := bytes.TrimRight(data[unix.SizeofInotifyEvent:end], "\x00")
				data = data[end:]
				lost = lost || mask&unix.IN_Q_OVERFLOW != 0
				if dir, ok := w.folders[id]; ok {
					events[Event{dir, string(base)}] |= mask
				}
				if mask&unix.IN_IGNORED != 0 {
					delete(w.folders, id)
				}
			}
			// A read that leaves room for another event has emptied the queue.
			if len(w.buf)-n > unix.SizeofInotifyEvent+unix.NAME_MAX+1 {
				return
			}
		}
	})
	return events, lost
}

// Wait blocks until there is an event to read, and reports false once the watcher is closed.
func (w *Watcher) Wait() bool {
	if w.file == nil {
		return false
	}
	conn, err := w.file.SyscallConn()
	return err == nil && conn.Read(func(fd uintptr) bool {
		n, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		return err != nil || n > 0
	}) == nil
}
