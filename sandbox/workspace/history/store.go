package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"pier/internal/hostfile"
)

// The store's files.
const (
	logFile     = "log"
	packPrefix  = "pack-"
	lockFile    = "lock"
	pendingFile = "restoring" // there while a restore is under way, and after one that was killed
	runsFolder  = "runs"      // a file for each run that is going on
)

const version = 1

// A header is the log's first line. Each of the others is a kind, the id of a step and a JSON object.
type header struct {
	Version int `json:"version"`
	Pack    int `json:"pack"`           // names the pack, which pruning replaces
	Root    int `json:"root,omitempty"` // the oldest checkpoint
	Last    int `json:"last,omitempty"` // the highest number that was given before pruning
}

// The kinds of line.
const (
	lineStep   = 's' // a step begins
	lineBefore = 'b' // a path is about to change
	lineAfter  = 'a' // what is there now; the last one counts
	lineAgain  = 'u' // it is about to change again
	lineKeep   = 'k' // content that an earlier line knows only by its identity
	lineMove   = 'm' // a restore has ended
)

// An entry is a line about a path.
type entry struct {
	Path quoted `json:"path"`
	State
	Guards
	Time  int64 `json:"time,omitempty"`
	Mixed bool  `json:"mixed,omitempty"`
}

// maxIndexed bounds the memory that goes to finding content again. Pruning merges what was stored twice.
const maxIndexed = 20_000

// A store is the open log and pack. Several processes append to them, each under the lock.
type store struct {
	dir             string
	lock, log, pack *os.File
	header          header
	logSize         int64
	packSize        int64
	index           map[string]int64 // chunks by their sums
	unwritten       []byte           // lines
	content         []byte           // chunks that are not written yet
	buffer, found   []byte
}

func (s *store) path(name ...string) string { return filepath.Join(s.dir, filepath.Join(name...)) }

func (s *store) packPath(number int) string { return s.path(fmt.Sprint(packPrefix, number)) }

func (s *store) size() int64 { return s.logSize + s.packSize + int64(len(s.unwritten)+len(s.content)) }

// acquire takes the lock. If another process has written since the last time, news is where that starts in the log; else it is -1.
func (s *store) acquire() (news int64, err error) {
	if s.lock == nil {
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return 0, err
		}
		if s.lock, err = os.OpenFile(s.path(lockFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
			return 0, err
		}
	}
	if err := hostfile.Flock(s.lock, unix.LOCK_EX); err != nil {
		return 0, err
	}
	var stat unix.Stat_t
	switch {
	case s.log == nil || unix.Fstat(int(s.log.Fd()), &stat) != nil || stat.Nlink == 0:
		err = s.open()
	case stat.Size == s.logSize:
		return -1, nil
	default:
		news = s.logSize // before measure changes it
		err = s.measure()
	}
	if err != nil {
		s.closeFiles()
		return 0, errors.Join(err, hostfile.Flock(s.lock, unix.LOCK_UN))
	}
	return news, nil
}

// upToDate reports, with no lock, that no other process has written since the last time.
func (s *store) upToDate() bool {
	var stat unix.Stat_t
	return s.log != nil && unix.Fstat(int(s.log.Fd()), &stat) == nil && stat.Nlink > 0 && stat.Size == s.logSize
}

// release writes what waits, and gives up the lock.
func (s *store) release() error { return cmp.Or(s.flush(), hostfile.Flock(s.lock, unix.LOCK_UN)) }

func (s *store) open() (err error) {
	s.closeFiles()
	if s.log, err = os.OpenFile(s.path(logFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	start := make([]byte, 512)
	n, err := s.log.ReadAt(start, 0)
	s.header, s.index = header{Version: version}, map[string]int64{}
	switch first, _, _ := bytes.Cut(start[:n], []byte("\n")); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case n == 0:
		_, err = s.log.Write(s.header.line())
	case json.Unmarshal(first, &s.header) != nil:
		err = fmt.Errorf("%s is damaged; move its folder away to start afresh", s.log.Name())
	case s.header.Version != version:
		err = fmt.Errorf("%s: its format is version %d, and this pier reads version %d", s.log.Name(), s.header.Version, version)
	default:
		err = nil
	}
	if err != nil {
		return err
	}
	if s.pack, err = os.OpenFile(s.packPath(s.header.Pack), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	return s.measure()
}

func (h header) line() []byte {
	line, _ := json.Marshal(h) // it holds only numbers
	return append(line, '\n')
}

// measure finds the ends of the files, and ends a line that a killed writer left half done. No reader takes such a line for whole.
func (s *store) measure() (err error) {
	if s.logSize, err = s.log.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	var last [1]byte
	if _, err := s.log.ReadAt(last[:], s.logSize-1); err != nil {
		return err
	}
	if last[0] != '\n' {
		s.unwritten = append(s.unwritten, '\n')
	}
	s.packSize, err = s.pack.Seek(0, io.SeekEnd)
	return err
}

func (s *store) closeFiles() {
	s.log.Close()
	s.pack.Close()
	s.log, s.pack, s.unwritten, s.content = nil, nil, nil, nil
}

func (s *store) close() {
	s.closeFiles()
	s.lock.Close()
	s.lock = nil
}

func (s *store) readLog(from int64) ([]byte, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	text := make([]byte, max(s.logSize-from, 0))
	_, err := s.log.ReadAt(text, from)
	return text, err
}

func appendLine[T entry | stepLine | move](lines []byte, kind byte, id string, value T) []byte {
	object, _ := json.Marshal(value) // none of these can fail
	lines = append(append(append(lines, kind, ' '), id...), ' ')
	return append(append(lines, object...), '\n')
}

// flush writes the content before the lines that name it. A failure leaves none of either.
func (s *store) flush() (err error) {
	if len(s.content) > 0 {
		// Not an append: a writer that was killed may have added content and no line.
		_, err = s.pack.WriteAt(s.content, s.packSize)
	}
	if err == nil && len(s.unwritten) > 0 {
		_, err = s.log.Write(s.unwritten)
	}
	if err != nil {
		_, _ = s.pack.Truncate(s.packSize), s.log.Truncate(s.logSize) // what stays is passed over
		clear(s.index)
	} else {
		s.packSize, s.logSize = s.packSize+int64(len(s.content)), s.logSize+int64(len(s.unwritten))
	}
	s.unwritten, s.content = s.unwritten[:0], s.content[:0]
	if cap(s.unwritten) > chunkSize {
		s.unwritten = nil
	}
	return err
}
