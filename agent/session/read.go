package session

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"pier/internal/bounded"
)

// MaxSize is the size of the largest session file that opens.
const MaxSize = 1 << 30

const (
	readSize = 128 << 10
	// recentSize is how much of a file's end is kept in memory as it is read. That holds nearly any context.
	recentSize = 4 << 20
)

// Read opens the session at path for looking at. Entries added to it are not saved.
func Read(path string, notice func(string)) (*Tree, error) { return read("", path, notice) }

func read(project, path string, notice func(string)) (*Tree, error) {
	f, err := openFile(project, path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	t := &Tree{places: map[string]int32{}}
	if _, err := t.load(f, path, notice); err != nil {
		return nil, err
	}
	return t, nil
}

func parseHeader(path, line string) (Header, error) {
	var h Header
	if err := json.Unmarshal([]byte(strings.TrimPrefix(line, "\ufeff")), &h); err != nil || h.Type != "session" || h.ID == "" {
		return h, fmt.Errorf("%s:1: not the header of a session", path)
	}
	if h.Version = cmp.Or(h.Version, 1); h.Version > Version {
		return h, fmt.Errorf("%s:1: a session of version %d, and this pier reads up to %d", path, h.Version, Version)
	}
	return h, nil
}

// A tail is how a file ends.
type tail struct {
	sound   int64 // the size of all but a last line that a killed process left unfinished
	torn    bool  // there is such a line
	unended bool  // the sound part lacks its last newline
}

// load fills an empty tree from a file. If that is the tree's own, all but its recent messages start on the shelf.
func (t *Tree) load(f *os.File, path string, notice func(string)) (end tail, err error) {
	size, err := bounded.Size(f, MaxSize)
	if err != nil {
		return end, fmt.Errorf("%s is no session that pier can open: it is %w", path, err)
	}
	lines := bufio.NewReaderSize(io.LimitReader(f, size), int(min(size, readSize)))
	raw, readErr := lines.ReadString('\n')
	if t.header, err = parseHeader(path, raw); err != nil {
		return end, err
	}
	if end = (tail{sound: int64(len(raw)), unended: readErr != nil}); readErr != nil {
		return end, unlessEOF(readErr)
	}
	shelving, number, damaged, firstDamage := t.file.canShelve(), 1, 0, ""
	var skim int64
	if shelving && t.header.Version == Version {
		skim = size - recentSize
	}
	for line := range parsedLines(lines, skim) {
		number, readErr = number+1, line.readErr
		if end.torn = errors.Is(readErr, io.EOF) && line.text != "" && !valid(line.text); end.torn {
			notice(fmt.Sprintf("%s:%d: left out an entry that was not written to its end", path, number))
			break
		}
		at := spanOf(end.sound, line.size)
		if end.sound, end.unended = end.sound+int64(line.size), readErr != nil && line.size > 0; line.text == "" {
			continue
		}
		if err := t.loadLine(line, at, damaged > 0, shelving); err != nil {
			if damaged++; damaged == 1 {
				firstDamage = fmt.Sprintf("%s:%d: skipped: %v", path, number, err)
			}
		}
	}
	if err := unlessEOF(readErr); err != nil {
		return end, err
	}
	if damaged > 1 {
		firstDamage += fmt.Sprintf(" (and %d more lines)", damaged-1)
	}
	if damaged > 0 {
		notice(firstDamage)
	}
	return end, nil
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (t *Tree) loadLine(line *storedLine, at span, afterDamage, shelving bool) error {
	e, err := line.entry, line.err
	if t.header.Version < Version && valid(line.text) {
		e, err = parseHead(t.upgrade(line.text))
	}
	if err != nil {
		return err
	}
	if t.placeOf(e.ID) != none {
		return fmt.Errorf("a second entry with the id %.100q", e.ID)
	}
	if e.ParentID != "" && t.placeOf(e.ParentID) == none {
		// Left as a root, an entry whose parent was damaged would cut off all that came before.
		if line.borrowed {
			line.own()
			e = line.entry
		}
		if e.ParentID = ""; afterDamage {
			e.ParentID, at = t.leaf, span{}
			e.line, _ = sjson.Set(e.line, "parentId", t.leaf)
		}
	}
	if place := t.index(e, at); line.borrowed {
		t.nodes[place].entry = nil
	} else if e.Kind == KindCompaction && shelving {
		t.shelve(place)
	}
	return nil
}

// upgrade rewrites a line of an older version. A failed rewrite gives a line that does not parse.
func (t *Tree) upgrade(line string) string {
	if t.header.Version == 1 {
		// Version 1 is a list, whose entries go by their place in it.
		id := func(place int64) string { return fmt.Sprintf("%08x", place) }
		parent := "null"
		if t.leaf != "" {
			parent = strconv.Quote(t.leaf)
		}
		line, _ = sjson.Set(line, "id", id(int64(len(t.nodes)+1)))
		line, _ = sjson.SetRaw(line, "parentId", parent)
		if kept := gjson.Get(line, "firstKeptEntryIndex"); kept.Exists() {
			line, _ = sjson.Set(line, "firstKeptEntryId", id(kept.Int()))
			line, _ = sjson.Delete(line, "firstKeptEntryIndex")
		}
	}
	if gjson.Get(line, "message.role").Str == "hookMessage" {
		line, _ = sjson.Set(line, "message.role", "custom")
	}
	return line
}
