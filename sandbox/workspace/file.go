package workspace

import (
	"bytes"
	"cmp"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"pier/sandbox/workspace/history"
)

// A File is an open entry: a descriptor, or else bytes.
type File struct {
	Entry
	FD int // -1 for bytes
	// Lasting reports that the descriptor stays right until the file is renamed or the rules change.
	Lasting bool

	recorder *history.Recorder // of a host's file that is open for writing
	epoch    history.Epoch
}

// Recorded runs a change through the descriptor, unless it returns [history.ErrLapsed].
func (f *File) Recorded(change func() error) error { return f.recorder.During(f.epoch, change) }

// Close releases the descriptor.
func (f *File) Close() {
	if f.FD >= 0 {
		unix.Close(f.FD)
	}
}

// ReadAt reads up to len(buf) bytes, and fewer only at the end.
func (f *File) ReadAt(buf []byte, offset int64) (int, error) {
	if f.FD >= 0 {
		return unix.Pread(f.FD, buf, offset)
	}
	return copy(buf, f.data[min(offset, int64(len(f.data))):]), nil
}

// An Access is what a file is opened for.
type Access uint8

// The kinds of access.
const (
	Read       Access = iota
	Write             // its bytes
	Attributes        // to change its mode or times; the descriptor only names the file
	Keep              // to reach it after its name is gone; the descriptor only names the file
)

// Open opens the entry at path.
func (v *View) Open(path string, access Access) (*File, error) {
	entry, err := v.Stat(path)
	if err == nil && (access == Write || access == Attributes) {
		entry, err = v.beginChange(path, entry)
	}
	switch {
	case err != nil:
		return nil, err
	case entry.source == sealed:
		return nil, refuse("read", path, unix.EACCES, entry.frozen, "")
	case entry.at.tree == nil:
		return &File{Entry: entry, FD: -1}, nil
	}
	flags := [...]int{unix.O_RDONLY | unix.O_NONBLOCK, unix.O_RDWR | unix.O_NONBLOCK, openHandle, openHandle}[access]
	fd, err := entry.at.open(flags, 0)
	if err != nil {
		return nil, err
	}
	return opened(path, entry, fd, access)
}

// OpenToRead is Open for a path that was a regular file when last seen. It walks the path once, by opening the file
// before the rules are asked. Unless they show that very file, it is closed unread.
func (v *View) OpenToRead(path string) (*File, error) {
	fd, at := -1, place{}
	entry, err := v.stat(path, func(p place) (stat unix.Stat_t, err error) {
		if fd, err = p.open(unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0); err == nil {
			at, err = p, unix.Fstat(fd, &stat)
		}
		return stat, err
	})
	if err == nil && entry.Direct() && entry.at == at && isRegular(&entry.Stat_t) {
		return &File{Entry: entry, FD: fd, Lasting: true}, nil
	}
	if fd >= 0 {
		unix.Close(fd)
	}
	return v.Open(path, Read)
}

func opened(path string, entry Entry, fd int, access Access) (*File, error) {
	file := &File{Entry: entry, FD: fd, Lasting: entry.Private() || entry.Direct() && (access == Read || !mayGainRole(path))}
	var now unix.Stat_t
	err := unix.Fstat(fd, &now)
	if err == nil && access <= Write && !isRegular(&now) {
		err = unix.EINVAL
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	if entry.Direct() {
		file.Stat_t = now
	}
	if entry.source == fromHost && access == Write {
		file.recorder = entry.at.tree.recorder
		file.epoch = file.recorder.Epoch()
	}
	return file, nil
}

// NamelessCopy returns a copy of a file that is open for reading. The copy is open for writing, and goes when it is closed.
func (v *View) NamelessCopy(from *File) (*File, error) {
	name, err := v.store.newData(content{mode: 0o600, mtime: &from.Mtim, data: &fileReader{File: from}})
	if err != nil {
		return nil, err
	}
	at := v.store.data(name)
	defer at.unlink() //nolint:errcheck // no record refers to it
	file := &File{Entry: Entry{Stat_t: from.Stat_t, source: fromStore}}
	if file.FD, err = at.open(unix.O_RDWR, 0); err != nil {
		return nil, err
	}
	if err := unix.Fchmod(file.FD, modeOf(&from.Stat_t)&0o777); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

type fileReader struct {
	*File
	offset int64
}

func (r *fileReader) Read(buf []byte) (int, error) {
	n, err := r.ReadAt(buf, r.offset)
	if n <= 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	r.offset += int64(n)
	return n, nil
}

// content opens what the entry holds. done closes it.
func (e *Entry) content() (c content, done func(), err error) {
	c, done = content{mode: modeOf(&e.Stat_t), mtime: &e.Mtim}, func() {}
	switch {
	case e.source == fromSnapshot:
		c.data = bytes.NewReader(e.data)
	case isLink(&e.Stat_t):
		var target string
		target, err = e.at.readlink()
		c.data = strings.NewReader(target)
	case !isRegular(&e.Stat_t):
		err = unix.EXDEV
	default:
		var file io.ReadCloser
		if file, err = e.at.openFile(unix.O_RDONLY, 0); err == nil {
			c.data, done = file, func() { file.Close() }
		}
	}
	return c, done, err
}
