package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// add stores one chunk, unless it is known to be there.
func (s *store) add(sum string, data []byte) (chunk, error) {
	at, known := s.index[sum]
	if known && s.intact(at, data) {
		return chunk{sum, at}, nil
	}
	if len(s.index) >= maxIndexed+int(s.packSize/chunkSize) {
		clear(s.index)
	}
	at = s.packSize + int64(len(s.content))
	s.index[sum], s.content = at, append(s.content, data...)
	if len(s.content) >= chunkSize {
		return chunk{sum, at}, s.flush()
	}
	return chunk{sum, at}, nil
}

// intact reports whether data is still at its place. A power cut can take content, and leave the line that names it.
func (s *store) intact(at int64, data []byte) bool {
	if at >= s.packSize {
		return bytes.HasPrefix(s.content[min(at-s.packSize, int64(len(s.content))):], data)
	}
	s.found = slices.Grow(s.found[:0], len(data))[:len(data)]
	_, err := s.pack.ReadAt(s.found, at)
	return err == nil && bytes.Equal(s.found, data)
}

// eachChunk reads what is at path, and returns its state with the chunks that visit makes of it.
func (s *store) eachChunk(tree Tree, path string, state State, visit func(sum string, data []byte) (chunk, error)) (State, error) {
	if state.Saved() {
		return state, nil
	}
	file, err := openContent(tree, path, state)
	if err != nil {
		return state, err
	}
	defer file.Close()
	read := state
	read.Size = 0
	for read.Size < state.Size {
		want := int(min(chunkSize, state.Size-read.Size))
		if len(s.buffer) < want {
			s.buffer = make([]byte, min(2*want, chunkSize))
		}
		n, err := io.ReadFull(file, s.buffer[:want])
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return state, err
		}
		c, err := visit(sumOf(s.buffer[:n]), s.buffer[:n])
		if err != nil {
			return state, err
		}
		if read.Data, read.Size = append(read.Data, c), read.Size+int64(n); n < want {
			break
		}
	}
	return read, nil
}

func (s *store) save(tree Tree, path string, state State) (State, error) {
	state, err := s.eachChunk(tree, path, state, s.add)
	if err != nil {
		clear(s.index) // no line will name these chunks, so another writer may overwrite them
	}
	return state, err
}

// sum is save for a comparison: it stores nothing.
func (s *store) sum(tree Tree, path string, state State) (State, error) {
	return s.eachChunk(tree, path, state, func(sum string, _ []byte) (chunk, error) { return chunk{Sum: sum}, nil })
}

func sumOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// A packReader reads one saved file, and checks each chunk.
type packReader struct {
	pack  *os.File
	state State
	next  int
	data  []byte
	rest  []byte
}

func (r *packReader) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		if r.next == len(r.state.Data) {
			return 0, io.EOF
		}
		if r.data == nil {
			r.data = make([]byte, max(r.state.chunkLength(0), 0))
		}
		c, data := r.state.Data[r.next], r.data[:max(r.state.chunkLength(r.next), 0)]
		if _, err := r.pack.ReadAt(data, c.At); err != nil || sumOf(data) != c.Sum {
			return 0, fmt.Errorf("its saved content in %s is damaged", r.pack.Name())
		}
		r.rest, r.next = data, r.next+1
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
