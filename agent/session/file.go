package session

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"pier/agent/llm"
	"pier/agent/resource"
)

// file is where a tree is saved. Its lock ends with the process, however that ends.
type file struct {
	project  string
	path     string
	open     *os.File // nil until there is something worth saving
	size     int64
	searched int64 // its size when it was last searched for moved entries
	buffer   []byte
	closed   bool
	notice   func(string)
	// When the other sessions were last looked at, and the latest time that any had in the future.
	looked, ahead time.Time
}

// openFile opens a session's file, and makes its folder if it is to be created. Where the path enters the project,
// if there is one, the project's links cannot lead it back out to the host.
func openFile(project, path string, flag int) (*os.File, error) {
	mkdirAll, open := os.MkdirAll, os.OpenFile
	if rel, inside := (resource.Files{Root: project}).InProject(path); inside {
		root, err := os.OpenRoot(project)
		if err != nil {
			return nil, err
		}
		defer root.Close()
		mkdirAll, open, path = root.MkdirAll, root.OpenFile, rel
	}
	if flag&os.O_CREATE != 0 {
		if err := mkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
	}
	return open(path, flag|syscall.O_NONBLOCK, 0o600) // a FIFO would otherwise block
}

var errBusy = errors.New("another process is using it")

func lock(f *os.File) error {
	err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errBusy
	}
	return err
}

// write saves e. There is no fsync: a write outlives its process, and a sync would cost more than the rest of a turn.
func (t *Tree) write(e *Entry) (at span, _ error) {
	f := &t.file
	switch {
	case f.closed:
		return at, os.ErrClosed
	case f.path == "":
		return at, nil
	case f.size == 0:
		// A run that never gets as far as a message leaves no file.
		if e.Message == nil || e.Message.Role == llm.RoleSystem {
			return at, nil
		}
		if err := t.create(); err != nil {
			return at, err
		}
	case f.disturbed():
		if err := t.rescue(); err != nil {
			return at, err
		}
	}
	f.buffer = append(e.AppendJSON(f.buffer[:0]), '\n')
	if _, err := f.open.Write(f.buffer); err != nil {
		// On a full disk, half a line would spoil the next one.
		return at, errors.Join(err, f.open.Truncate(f.size))
	}
	at = spanOf(f.size, len(f.buffer))
	f.size += int64(len(f.buffer))
	f.stayLatest(false)
	return at, nil
}

func createFile(project, path string) (*os.File, error) {
	open, err := openFile(project, path, os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	if err := lock(open); err != nil {
		return nil, errors.Join(err, open.Close())
	}
	return open, nil
}

// create saves the tree for the first time.
func (t *Tree) create() (err error) {
	f := &t.file
	if f.open == nil {
		if f.open, err = createFile(f.project, f.path); err != nil {
			return err
		}
	}
	spans, size, err := t.writeAll(f.open)
	if err == nil {
		t.wrote(spans, size)
		f.stayLatest(false)
	}
	return err
}

// writeAll fills an empty file with the header and the entries so far, or leaves it empty.
func (t *Tree) writeAll(to *os.File) (spans []span, size int64, _ error) {
	header, err := json.Marshal(t.header)
	if err != nil {
		return nil, 0, err
	}
	w := bufio.NewWriterSize(to, 32<<10)
	n, _ := w.Write(append(header, '\n')) // Flush reports the first failure
	size = int64(n)
	for place := range t.nodes {
		e := t.nodes[place].entry
		if e == nil {
			e = t.fetch(int32(place))
		}
		n, _ := w.Write(append(e.AppendJSON(w.AvailableBuffer()), '\n'))
		spans, size = append(spans, spanOf(size, n)), size+int64(n)
	}
	if err := w.Flush(); err != nil {
		return nil, 0, errors.Join(err, to.Truncate(0))
	}
	return spans, size, nil
}

func (t *Tree) wrote(spans []span, size int64) {
	for place, at := range spans {
		t.nodes[place].at = at
	}
	t.file.size = size
}

// Close lets other processes continue the session. The tree can still be read.
func (t *Tree) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	wasOpen := t.file.open != nil && !t.file.closed
	t.file.closed = true
	if !wasOpen {
		return nil
	}
	if !t.file.looked.IsZero() {
		t.file.stayLatest(true)
	}
	return t.file.open.Close()
}
