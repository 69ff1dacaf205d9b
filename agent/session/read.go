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

const readSize = 128 << 10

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

// load fills an empty tree from a file. If that is the tree's own, no more of it is in memory at once than lies between two compactions.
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
	end = tail{sound: int64(len(raw)), unended: readErr != nil}
	shelving, damaged, firstDamage := t.file.canShelve(), 0, ""
	for number := 2; readErr == nil; number++ {
		raw, readErr = lines.ReadString('\n')
		line, at := strings.TrimSpace(raw), spanOf(end.sound, len(raw))
		if end.torn = errors.Is(readErr, io.EOF) && line != "" && !valid(line); end.torn {
			notice(fmt.Sprintf("%s:%d: left out an entry that was not written to its end", path, number))
			break
		}
		if end.sound, end.unended = end.sound+int64(len(raw)), readErr != nil && raw != ""; line == "" {
			continue
		}
		if err := t.loadLine(line, at, damaged > 0, shelving); err != nil {
			if damaged++; damaged == 1 {
				firstDamage = fmt.Sprintf("%s:%d: skipped: %v", path, number, err)
			}
		}
	}
	if !errors.Is(readErr, io.EOF) {
		return end, readErr
	}
	if damaged > 1 {
		firstDamage += fmt.Sprintf(" (and %d more lines)", damaged-1)
	}
	if damaged > 0 {
		notice(firstDamage)
	}
	return end, nil
}

func (t *Tree) loadLine(line string, at span, afterDamage, shelving bool) error {
	if t.header.Version < Version && valid(line) {
		line = t.upgrade(line)
	}
	e, err := parseHead(line)
	if err != nil {
		return err
	}
	if t.placeOf(e.ID) != none {
		return fmt.Errorf("a second entry with the id %.100q", e.ID)
	}
	if e.ParentID != "" && t.placeOf(e.ParentID) == none {
		// Left as a root, an entry whose parent was damaged would cut off all that came before.
		if e.ParentID = ""; afterDamage {
			e.ParentID, at = t.leaf, span{}
			e.line, _ = sjson.Set(line, "parentId", t.leaf)
		}
	}
	if place := t.index(e, at); e.Kind == KindCompaction && shelving {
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
