package audit

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"pier/internal/hostfile"
)

// A Writer appends to a log. It keeps the files open for as long as nobody else touches them.
type Writer struct {
	Log

	mu             sync.Mutex
	headFile, file *os.File // nil until the first record, and after a failure
	headID, fileID uint64   // their inodes
	end            head     // as this writer left it
}

// Append adds r to the chain and sets its Version, Seq, Prev and Hash.
func (w *Writer) Append(r *Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.append(r); err != nil {
		w.close()
		return fmt.Errorf("cannot write the audit log: %w", err)
	}
	return nil
}

// Close releases the files.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.close()
}

func (w *Writer) close() {
	w.headFile.Close()
	w.file.Close()
	w.headFile, w.file = nil, nil
}

func (w *Writer) append(r *Record) (err error) {
	var out []byte
	if r.HeadLost, r.Torn = false, 0; !w.resume() {
		w.close()
		if out, err = w.open(r); err != nil {
			return err
		}
	}
	r.Version, r.Seq, r.Prev = Version, w.end.Seq+1, w.end.Hash
	line, err := r.seal()
	if err != nil {
		return err
	}
	out = append(append(out, line...), '\n')
	if _, err := w.file.Write(out); err != nil {
		return err
	}
	w.end = head{Seq: r.Seq, Hash: r.Hash, Size: w.end.Size + int64(len(out))}
	if err := w.end.write(w.headFile); err != nil {
		return err
	}
	return hostfile.Flock(w.headFile, unix.LOCK_UN)
}

// resume takes the lock, and reports whether the log is as this writer left it: not added to, moved or deleted.
func (w *Writer) resume() bool {
	var head, file unix.Stat_t
	return w.file != nil && hostfile.Flock(w.headFile, unix.LOCK_EX) == nil &&
		unix.Stat(w.headPath(), &head) == nil && head.Ino == w.headID &&
		unix.Stat(w.Path(), &file) == nil && file.Ino == w.fileID && file.Size == w.end.Size
}

// open takes the lock and finds the end of the chain. It notes any damage in next, and returns what must go before that.
func (w *Writer) open(next *Record) (before []byte, err error) {
	if w.headFile, err = w.create(w.headPath(), 0); err != nil {
		return nil, err
	}
	if err := hostfile.Flock(w.headFile, unix.LOCK_EX); err != nil {
		return nil, err
	}
	if w.file, err = w.create(w.Path(), os.O_APPEND); err != nil {
		return nil, err
	}
	var head, file unix.Stat_t
	if err := errors.Join(unix.Fstat(int(w.headFile.Fd()), &head), unix.Fstat(int(w.file.Fd()), &file)); err != nil {
		return nil, err
	}
	w.headID, w.fileID = head.Ino, file.Ino

	end, ok := readHead(w.headFile)
	if ok && end.Version != Version {
		return nil, fmt.Errorf("%s has version %d, and this pier writes version %d", w.headPath(), end.Version, Version)
	}
	if !ok && file.Size == 0 {
		// With the head written first, records without one are never the result of a kill.
		if err := end.write(w.headFile); err != nil {
			return nil, err
		}
	}
	next.HeadLost = !ok && file.Size > 0
	if file.Size != end.Size {
		if end, next.Torn, err = catchUp(w.file, end, file.Size); err != nil {
			return nil, err
		}
		if !endsLine(w.file, file.Size) {
			before = []byte{'\n'}
		}
	}
	end.Size = file.Size
	w.end = end
	return before, nil
}
