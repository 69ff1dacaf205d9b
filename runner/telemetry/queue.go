package telemetry

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	queueSuffix, cursorSuffix, rejectedSuffix = ".jsonl", ".sent", ".rejected"
	// batchSize is where a request stops taking lines, far below what collectors accept.
	batchSize = 512 << 10
	// maxLine is far above any record.
	maxLine = 16 << 20
)

// A queue is one run's file of entries. Whoever has it open holds its lock, and is the only one to send from it.
type queue struct {
	file *os.File
	stem string
	size int64    // of its whole lines, for the run that writes it
	sent [2]int64 // the bytes that the collector has, for each signal
}

func createQueue(folder, run string) (*queue, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	// It gets its name only once it is locked, or another run would clear it away as empty.
	file, err := os.CreateTemp(folder, "new")
	if err != nil {
		return nil, err
	}
	q := &queue{file: file, stem: filepath.Join(folder, run)}
	if err = q.lock(); err == nil {
		err = os.Rename(file.Name(), q.stem+queueSuffix)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return q, nil
}

func (q *queue) lock() error { return unix.Flock(int(q.file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

func (q *queue) folder() string { return filepath.Dir(q.stem) }

// append writes over what a failed write has left.
func (q *queue) append(line []byte) error {
	n, err := q.file.WriteAt(append(line, '\n'), q.size)
	if err == nil {
		q.size += int64(n)
	}
	return err
}

// sendLeftovers sends the queues of runs that have ended. One that cannot be read does not hold up the others.
func sendLeftovers(ctx context.Context, folder string, s *sender) error {
	files, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range files {
		stem, isQueue := strings.CutSuffix(filepath.Join(folder, file.Name()), queueSuffix)
		if !isQueue {
			continue
		}
		if err := sendLeftover(ctx, stem, s); errors.Is(err, errUnreadable) {
			s.rejection = err
		} else if err != nil {
			return err
		}
	}
	return nil
}

func sendLeftover(ctx context.Context, stem string, s *sender) error {
	file, err := os.Open(stem + queueSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	q := &queue{file: file, stem: stem}
	if q.lock() != nil {
		return file.Close()
	}
	if _, err := os.Stat(stem + queueSuffix); err != nil { // its last holder has finished it
		return file.Close()
	}
	cursor, _ := os.ReadFile(stem + cursorSuffix)
	if _, err := fmt.Sscan(string(cursor), &q.sent[0], &q.sent[1]); err != nil || min(q.sent[0], q.sent[1]) < 0 {
		q.sent = [2]int64{} // twice is better than never
	}
	return errors.Join(q.send(ctx, s), q.close())
}

// send posts all whole lines that the collector lacks.
func (q *queue) send(ctx context.Context, s *sender) error {
	for more := true; more; {
		more = false
		for i, signal := range signals() {
			entries, size, err := q.read(q.sent[i])
			if err == nil && size > 0 {
				err = s.post(ctx, signal, entries, fmt.Sprintf("%s.%s-%d%s", q.stem, signal.name, q.sent[i], rejectedSuffix))
			}
			if err != nil {
				return err
			} else if size == 0 {
				continue
			}
			q.sent[i], more = q.sent[i]+size, more || size >= batchSize
			if err := os.WriteFile(q.stem+cursorSuffix, fmt.Appendln(nil, q.sent[0], q.sent[1]), 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

var errUnreadable = errors.New("has an entry that this pier cannot read, and is kept")

// read returns a batch from an offset on. A last line with no end is still being written, or was cut off by a kill.
func (q *queue) read(offset int64) (entries []Entry, size int64, err error) {
	lines := bufio.NewReader(io.NewSectionReader(q.file, offset, min(batchSize+maxLine, math.MaxInt64-offset)))
	for size < batchSize {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) <= maxLine {
			break
		} else if err != nil && !errors.Is(err, io.EOF) {
			return nil, 0, err
		}
		var entry Entry
		if err != nil || json.Unmarshal(line, &entry) != nil || entry.Version != version {
			if size > 0 {
				break
			}
			if entry.Version > version {
				return nil, 0, fmt.Errorf("%s %w: it has version %d, and this pier reads version %d", q.stem+queueSuffix, errUnreadable, entry.Version, version)
			}
			return nil, 0, fmt.Errorf("%s %w", q.stem+queueSuffix, errUnreadable)
		}
		entries, size = append(entries, entry), size+int64(len(line))
	}
	return entries, size, nil
}

// close removes a queue that has nothing more to send.
func (q *queue) close() error {
	defer q.file.Close()
	if _, size, err := q.read(min(q.sent[0], q.sent[1])); err != nil || size > 0 {
		return nil // whoever sends it next tells of a fault
	}
	err := os.Remove(q.stem + queueSuffix)
	_ = os.Remove(q.stem + cursorSuffix) // an empty queue has none
	return err
}
