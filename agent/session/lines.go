package session

import (
	"bufio"
	"errors"
	"iter"
	"strings"
	"sync"
	"unsafe"
)

// Checking that each line is JSON is most of the work of opening a session, so other processors do that ahead of the reader.
const (
	batchSize  = 128 << 10
	batchLines = 512
	batches    = 4 // at a time
)

// A storedLine is one line of a file, and what parseHead makes of it.
type storedLine struct {
	text    string // without the space around it
	size    int
	readErr error // set for the last one, which has no newline and may be empty

	entry *Entry
	err   error
	// borrowed says that the text and the entry's strings are overwritten after the next line is asked for.
	borrowed bool
}

type batch struct {
	data   []byte
	lines  []storedLine
	parsed sync.WaitGroup
}

// parsedLines yields the rest of a file, in order. The messages in its first skim bytes are borrowed: to copy and collect
// what is wanted only for its place in the tree would take as long as the check.
func parsedLines(from *bufio.Reader, skim int64) iter.Seq[*storedLine] {
	return func(yield func(*storedLine) bool) {
		var ring [batches]batch
		defer func() {
			for i := range ring {
				ring[i].parsed.Wait()
			}
		}()
		for read, yielded, more := 0, 0, true; more || yielded < read; yielded++ {
			for ; more && read < yielded+batches; read++ {
				b := &ring[read%batches]
				more = b.read(from)
				skim -= int64(len(b.data))
				borrow := skim >= 0
				b.parsed.Go(func() { b.parse(borrow) })
			}
			b := &ring[yielded%batches]
			b.parsed.Wait()
			for i := range b.lines {
				if !yield(&b.lines[i]) {
					return
				}
			}
		}
	}
}

// read fills the batch with whole lines, and reports whether more follow.
func (b *batch) read(from *bufio.Reader) (more bool) {
	b.data, b.lines = b.data[:0], b.lines[:0]
	for start := 0; start < batchSize && len(b.lines) < batchLines; {
		part, err := from.ReadSlice('\n')
		if b.data = append(b.data, part...); errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if b.lines, start = append(b.lines, storedLine{size: len(b.data) - start, readErr: err}), len(b.data); err != nil {
			return false
		}
	}
	return true
}

func (b *batch) parse(borrow bool) {
	rest := unsafe.String(unsafe.SliceData(b.data), len(b.data))
	for i := range b.lines {
		line := &b.lines[i]
		line.text, rest = strings.TrimSpace(rest[:line.size]), rest[line.size:]
		if borrow {
			line.entry, line.err = parseHead(line.text)
			line.borrowed = line.err == nil && line.entry.Kind == KindMessage
		}
		if !line.borrowed {
			line.own()
		}
	}
}

// own gives the line memory of its own.
func (line *storedLine) own() {
	line.text, line.borrowed = strings.Clone(line.text), false
	line.entry, line.err = parseHead(line.text)
}
