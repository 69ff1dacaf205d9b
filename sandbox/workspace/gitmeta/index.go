package gitmeta

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// MaxIndex bounds an index file, and the paths in it once they are expanded. It holds about a million files.
const MaxIndex = 128 << 20

var errBadIndex = errors.New("the git index is damaged, or of a version that pier does not read")

// An Index lists the files that git tracks. The sandbox can write it, so it proves nothing about content.
// The zero value tracks nothing.
type Index struct {
	records []record // by path
}

// An IndexEntry is what the index records of one file.
type IndexEntry struct {
	ID      ID
	Mode    uint32 // as in a tree: 0o100644, 0o100755, 0o120000 or 0o160000
	Size    uint32
	ModTime time.Time
}

// A record points into the text of the index file.
type record struct {
	path string
	stat string // ten numbers, then the id
	// flags has the stage of a conflict, and what add -N, --assume-unchanged and --skip-worktree set.
	flags uint32
}

const statSize = 40

// ReadIndex reads the index in a git directory: versions 2 to 4, split or sparse. A missing one is empty.
func ReadIndex(root Root, gitDir string, format Format) (*Index, error) {
	read := func(name string) ([]record, string, error) {
		data, err := ReadFile(root, path.Join(gitDir, name), MaxIndex)
		if err != nil {
			return nil, "", err
		}
		return parseIndex(string(data), int(format))
	}
	records, link, err := read("index")
	if errors.Is(err, fs.ErrNotExist) {
		return &Index{}, nil
	}
	if shared := ID(link[:min(len(link), int(format))]); err == nil && strings.Trim(string(shared), "\x00") != "" {
		var base []record
		if base, _, err = read("sharedindex." + shared.String()); err == nil {
			records, err = joinSplit(base, records, link[len(shared):])
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", gitDir, err)
	}
	slices.SortStableFunc(records, func(a, b record) int { return strings.Compare(a.path, b.path) })
	return &Index{records}, nil
}

func (x *Index) search(path string) (int, bool) {
	return slices.BinarySearchFunc(x.records, path, func(r record, path string) int { return strings.Compare(r.path, path) })
}

// Entry returns the entry for a path from the top of the work tree. During a conflict it is the first stage's.
func (x *Index) Entry(path string) (IndexEntry, bool) {
	i, found := x.search(path)
	if !found {
		return IndexEntry{}, false
	}
	stat := x.records[i].stat
	return IndexEntry{
		ID: ID(stat[statSize:]), Mode: number(stat[24:]), Size: number(stat[36:]),
		ModTime: time.Unix(int64(number(stat[8:])), int64(number(stat[12:]))),
	}, true
}

// TracksUnder reports whether anything inside a folder is tracked, or the folder is a submodule.
func (x *Index) TracksUnder(dir string) bool {
	i, _ := x.search(dir + "/")
	if i < len(x.records) && strings.HasPrefix(x.records[i].path, dir+"/") {
		return true
	}
	entry, _ := x.Entry(dir)
	return entry.Mode == 0o160000
}

func number(text string) uint32 { return binary.BigEndian.Uint32([]byte(text[:4])) }

// parseIndex returns the records in the file's order, and the extension that links a split index to its base.
func parseIndex(data string, idSize int) (records []record, link string, err error) {
	if len(data) < 12+idSize || data[:4] != "DIRC" || number(data[4:]) < 2 || number(data[4:]) > 4 {
		return nil, "", errBadIndex
	}
	version, count, rest := number(data[4:]), int(number(data[8:])), data[12:len(data)-idSize]
	records = make([]record, 0, min(count, len(rest)/statSize))
	previous, expanded := "", 0
	for range count {
		fixed := statSize + idSize + 2
		if len(rest) > fixed && rest[fixed-2]&0x40 != 0 {
			fixed += 2
		}
		if len(rest) <= fixed {
			return nil, "", errBadIndex
		}
		flags := uint32(rest[statSize+idSize]&0xb0) << 8
		if fixed > statSize+idSize+2 {
			flags |= uint32(rest[fixed-2])
		}
		prefix := ""
		if version == 4 {
			dropped, n := offsetVarint(rest[fixed:])
			if n == 0 || dropped > int64(len(previous)) {
				return nil, "", errBadIndex
			}
			prefix, fixed = previous[:len(previous)-int(dropped)], fixed+n
		}
		name, _, _ := strings.Cut(rest[fixed:], "\x00")
		size := fixed + len(name) + 1
		if version < 4 {
			size = (size + 7) &^ 7
		}
		if expanded += len(prefix) + len(name); size > len(rest) || expanded > MaxIndex {
			return nil, "", errBadIndex
		}
		previous = prefix + name
		records, rest = append(records, record{previous, rest[:statSize+idSize], flags}), rest[size:]
	}
	for len(rest) > 0 {
		if len(rest) < 8 || int(number(rest[4:])) > len(rest)-8 {
			return nil, "", errBadIndex
		}
		end := 8 + int(number(rest[4:]))
		if rest[:4] == "link" {
			link = rest[8:end]
		}
		rest = rest[end:]
	}
	return records, link, nil
}

// joinSplit applies a split index to its base. Two bitmaps say which of the base's records are deleted and replaced.
func joinSplit(base, changes []record, bitmaps string) ([]record, error) {
	if bitmaps == "" {
		return append(base, changes...), nil
	}
	deleted, bitmaps, ok := readBitmap(bitmaps, len(base))
	replaced, _, okToo := readBitmap(bitmaps, len(base))
	if !ok || !okToo {
		return nil, errBadIndex
	}
	var records []record
	for i, r := range base {
		if replaced[i] && len(changes) > 0 {
			r.stat, r.flags, changes = changes[0].stat, changes[0].flags, changes[1:]
		}
		if !deleted[i] {
			records = append(records, r)
		}
	}
	return append(records, changes...), nil
}

// readBitmap expands the first count bits of an EWAH bitmap: runs of equal words, each followed by literal words.
func readBitmap(data string, count int) (bits []bool, rest string, ok bool) {
	if len(data) < 12 || int(number(data[4:])) > (len(data)-12)/8 {
		return nil, "", false
	}
	words := data[8 : 8+8*int(number(data[4:]))]
	rest = data[12+len(words):]
	add := func(word uint64) {
		for bit := range 64 {
			bits = append(bits, word>>bit&1 == 1)
		}
	}
	for literals := uint64(0); len(words) > 0 && len(bits) < count; words = words[8:] {
		word := binary.BigEndian.Uint64([]byte(words[:8]))
		if literals > 0 {
			add(word)
			literals--
			continue
		}
		for run := word >> 1 & 0xffffffff; run > 0 && len(bits) < count; run-- {
			add(-(word & 1))
		}
		literals = word >> 33
	}
	return append(bits, make([]bool, max(0, count-len(bits)))...), rest, true
}
