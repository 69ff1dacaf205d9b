package audit

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"pier/internal/home"
)

// Log is the folder of one project's audit log, or the .jsonl file of one that is kept elsewhere.
// Any number of readers and of [Writer]s may use it at once.
type Log string

// For returns the log of the project at root.
func For(h home.Dir, root string) Log { return Log(h.Project(root, "audit")) }

// Path is the file of records.
func (l Log) Path() string { return l.file("log.jsonl", ".jsonl") }

func (l Log) headPath() string { return l.file("head.json", ".head.json") }

func (l Log) file(name, suffix string) string {
	if stem, ok := strings.CutSuffix(string(l), ".jsonl"); ok {
		return stem + suffix
	}
	return filepath.Join(string(l), name)
}

// head is where the chain ends.
type head struct {
	Version int    `json:"version"`
	Seq     uint64 `json:"seq"`
	Hash    string `json:"hash"`
	Size    int64  `json:"size"`
}

// headSize is fixed so that one write within one block replaces the head, which a kill cannot tear.
const headSize = 192

func readHead(file *os.File) (h head, ok bool) {
	var buf [headSize]byte
	if _, err := file.ReadAt(buf[:], 0); err != nil || json.Unmarshal(buf[:], &h) != nil || h.Size < 0 {
		return head{}, false
	}
	return h, true
}

func (h head) write(file *os.File) error {
	text := fmt.Sprintf(`{"version":%d,"seq":%d,"hash":%q,"size":%d}`, Version, h.Seq, h.Hash, h.Size)
	_, err := file.WriteAt(fmt.Appendf(nil, "%-*s\n", headSize-1, text), 0)
	return err
}

// catchUp follows what a killed writer left past the head, and counts the torn lines at the end of it.
// A log that was cut short leaves the head as it is, so the gap stays in the chain.
func catchUp(file *os.File, end head, size int64) (_ head, torn int, err error) {
	err = eachLine(io.NewSectionReader(file, end.Size, max(size-end.Size, 0)), func(line []byte) error {
		if r, err := parse(line); err == nil && r.Seq > end.Seq {
			end.Seq, end.Hash, torn = r.Seq, r.Hash, 0
		} else {
			torn++
		}
		return nil
	})
	return end, torn, err
}

func endsLine(file *os.File, size int64) bool {
	var last [1]byte
	_, err := file.ReadAt(last[:], size-1)
	return err != nil || last[0] == '\n'
}

func (l Log) create(path string, flags int) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, flags|os.O_RDWR|os.O_CREATE, 0o600)
}
