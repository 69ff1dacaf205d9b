package session

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/tidwall/gjson"
)

// A file's lock binds only pier. Pi appends to it all the same, an editor replaces it, and rm removes it.

// disturbed reports whether the open file is no longer as this tree left it.
func (f *file) disturbed() bool {
	open, err := f.open.Stat()
	if err != nil {
		return false // the write that follows says why
	}
	if open.Size() != f.size {
		return true
	}
	if stat, ok := open.Sys().(*syscall.Stat_t); !ok || stat.Nlink > 0 {
		return false
	}
	named, err := os.Stat(f.path) // some file systems count no links
	return err != nil || !os.SameFile(open, named)
}

// rescue saves the whole tree again, and goes on there. What now has its path is someone else's, and stays.
func (t *Tree) rescue() error {
	f := &t.file
	path, happened := f.path, "removed"
	open, err := createFile(f.project, path)
	if errors.Is(err, fs.ErrExist) {
		// This name sorts after the old one, and so counts as the later if their times are equal.
		path, happened = strings.TrimSuffix(path, ".jsonl")+"_"+rand.Text()[:6]+".jsonl", "changed by another program"
		open, err = createFile(f.project, path)
	}
	if err != nil {
		return err
	}
	spans, size, err := t.writeAll(open)
	if err != nil {
		return errors.Join(err, open.Close())
	}
	f.notice(fmt.Sprintf("%s has been %s, so this session is saved again as %s", f.path, happened, path))
	old := f.open
	f.path, f.open, f.searched = path, open, 0
	t.wrote(spans, size)
	return old.Close()
}

// relocate finds the shelved messages in a file that has been rewritten. It searches once for each size that the file has.
func (t *Tree) relocate(source *os.File) {
	info, err := source.Stat()
	if err != nil || info.Size() == t.file.searched {
		return
	}
	t.file.searched = info.Size()
	lines := bufio.NewReaderSize(io.NewSectionReader(source, 0, MaxSize), readSize)
	for offset := int64(0); err == nil; {
		var line []byte
		line, err = lines.ReadBytes('\n')
		if place := t.placeOf(gjson.GetBytes(line, "id").Str); place != none && t.nodes[place].entry == nil {
			t.nodes[place].at = spanOf(offset, len(line))
		}
		offset += int64(len(line))
	}
}
