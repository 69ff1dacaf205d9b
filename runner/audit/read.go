package audit

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"pier/internal/hostfile"
)

// A snapshot is the log and its head as they stood at one moment. Reading it holds up no writer.
type snapshot struct {
	file    *os.File // nil when there is no log
	size    int64
	head    head
	hasHead bool
}

func (l Log) snapshot() (s snapshot, err error) {
	headFile, err := os.Open(l.headPath())
	if err == nil {
		defer headFile.Close()
		if err := hostfile.Flock(headFile, unix.LOCK_SH); err != nil {
			return s, err
		}
		s.head, s.hasHead = readHead(headFile)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if s.file, err = os.Open(l.Path()); errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	if s.size, err = s.file.Seek(0, io.SeekEnd); err != nil {
		s.file.Close()
	}
	return s, err
}

func (s snapshot) close() {
	if s.file != nil {
		s.file.Close()
	}
}

func (s snapshot) eachLine(visit func([]byte) error) error {
	return eachLine(io.NewSectionReader(s.file, 0, s.size), visit)
}

func eachLine(r io.Reader, visit func(line []byte) error) error {
	lines := bufio.NewReader(r)
	for {
		line, err := lines.ReadBytes('\n')
		if len(line) > 0 {
			if err := visit(bytes.TrimSuffix(line, []byte{'\n'})); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Calls visits one record for each call, with its stored line, in the order that the calls ended.
// A call with no end is visited where it started. Lines that are not sound records are skipped and counted.
func (l Log) Calls(visit func(r Record, line []byte) error) (skipped int, err error) {
	s, err := l.snapshot()
	if err != nil {
		return 0, err
	}
	defer s.close()

	unfinished := map[uint64]bool{}
	err = s.eachLine(func(line []byte) error {
		if r, err := parse(line); err != nil {
			skipped++
		} else if r.Outcome == Started {
			unfinished[r.Seq] = true
		} else {
			delete(unfinished, r.Start)
		}
		return nil
	})
	if err != nil {
		return skipped, err
	}
	return skipped, s.eachLine(func(line []byte) error {
		if r, err := parse(line); err == nil && (r.Outcome != Started || unfinished[r.Seq]) {
			return visit(r, line)
		}
		return nil
	})
}
