package mirror

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"pier/sandbox/wire"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/gitmeta"
)

// A summer gives a node its sums.
type summer struct {
	hash  hash.Hash
	index *bytes.Buffer // nil unless the file may be a git index
}

func newSummer(name string) *summer {
	s := &summer{hash: sha256.New()}
	if isIndex(name) {
		s.index = new(bytes.Buffer)
	}
	return s
}

func (s *summer) Write(data []byte) (int, error) {
	if s.index != nil {
		if s.index.Write(data); s.index.Len() > gitmeta.MaxIndex {
			s.index = nil
		}
	}
	return s.hash.Write(data)
}

func (s *summer) fill(n *node) {
	n.sum, n.staged = digest(s.hash.Sum(nil)), digest{}
	if s.index != nil {
		n.staged, _ = gitmeta.Staged(s.index.Bytes())
	}
}

// sameContent is false if either's is not known.
func sameContent(a, b node) bool {
	return a.copy.Kind() == b.copy.Kind() && a.sum == b.sum && a.sum != digest{}
}

// sameMeaning also holds for two indexes of which one was merely refreshed.
func sameMeaning(a, b node) bool {
	return sameContent(a, b) || a.staged == b.staged && a.staged != digest{}
}

// carriedMode is the mode that the other side gets. Without the owner's bits, pier could not carry the next change.
func carriedMode(stat wire.CopyStat) uint32 {
	switch {
	case stat.IsDir():
		return stat.Mode | 0o700
	case stat.IsLink():
		return stat.Mode | 0o777
	}
	return stat.Mode | 0o400
}

func statOf(entry *workspace.Entry) wire.CopyStat {
	//nolint:unconvert // narrower on macOS
	stat := wire.NewCopyStat(uint32(entry.Mode), uint64(entry.Nlink), entry.Ino, entry.Size, entry.Mtim.Nano(), entry.Ctim.Nano())
	// What the view makes of a file depends on more than the file.
	stat.Racy = stat.Mode != 0 && (stat.Racy || !entry.Direct())
	return stat
}

// current reports that the view's entry is known to match n without being read.
func (n node) current(host wire.CopyStat) bool {
	return !n.host.Racy && !host.Racy && n.host.Same(host) && n.sum != digest{}
}

// open returns the content of a file or link in the view.
func (t *tree) open(rel string, stat wire.CopyStat) (io.ReadCloser, error) {
	if stat.IsLink() {
		target, err := t.view.Readlink(rel)
		return io.NopCloser(strings.NewReader(target)), err
	}
	file, err := t.view.Open(rel, workspace.Read)
	if err != nil {
		return nil, err
	}
	return &fileReader{file: file}, nil
}

type fileReader struct {
	file   *workspace.File
	offset int64
}

func (r *fileReader) Read(buf []byte) (int, error) {
	// A file that grows as fast as it is read must still end.
	n, err := r.file.ReadAt(buf[:min(int64(len(buf)), r.file.Size-r.offset)], r.offset)
	if err != nil {
		return 0, err
	}
	if r.offset += int64(n); n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (r *fileReader) Close() error {
	r.file.Close()
	return nil
}

// describe returns the node that a copy of the view's file would have. It reads the file unless base matches it.
func (t *tree) describe(rel string, host wire.CopyStat, base node) (node, error) {
	n := node{copy: host, host: host, sum: base.sum, staged: base.staged}
	if base.current(host) {
		return n, nil
	}
	data, err := t.open(rel, host)
	if err != nil {
		return node{}, err
	}
	defer data.Close()
	sums := newSummer(t.abs(rel))
	if _, err := io.Copy(sums, data); err != nil {
		return node{}, err
	}
	sums.fill(&n)
	return n, nil
}

// A spool keeps one of the sandbox's files until it has arrived whole: in memory, and what is past that on disk.
type spool struct {
	dir  string
	head []byte
	rest *os.File
}

func (s *spool) Write(data []byte) (int, error) {
	const inMemory = 1 << 20
	if s.rest == nil && len(s.head)+len(data) <= inMemory {
		s.head = append(s.head, data...)
		return len(data), nil
	}
	if s.rest == nil {
		file, err := os.CreateTemp(s.dir, "spool")
		if err != nil {
			return 0, err
		}
		if s.rest = file; os.Remove(file.Name()) != nil {
			return 0, unix.EIO
		}
	}
	return s.rest.Write(data)
}

func (s *spool) reader() io.Reader {
	if s.rest == nil {
		return bytes.NewReader(s.head)
	}
	return io.MultiReader(bytes.NewReader(s.head), io.NewSectionReader(s.rest, 0, 1<<62))
}

func (s *spool) reset() {
	if s.head = s.head[:0]; s.rest != nil {
		s.rest.Close()
		s.rest = nil
	}
}

var errOvertaken = errors.New("the user saved it meanwhile")
