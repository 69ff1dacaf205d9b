package session

import (
	"os"
	"slices"
	"strings"
	"weak"

	"pier/agent/llm"
	"pier/agent/resource"
)

// The messages that a compaction has replaced stay in the file alone, so that a long run's memory follows its context
// and not its age. So do the early ones of a long file that was opened, unless a context needs them.
// The tree keeps a node for each, and reads the entry again for whoever asks.

// A node is what a tree always has in memory of an entry.
type node struct {
	id     string
	parent int32 // its place among the nodes, or none
	class  class
	silent bool // see [Sketch]; known once the node is counted
	at     span
	entry  *Entry // nil once it is shelved; a stored message is parsed when it is first fetched
	// lent makes a shelved entry the same pointer for as long as anyone holds it.
	lent weak.Pointer[Entry]
}

const none = -1

// A span is where an entry's line is in the file. It is zero if the file does not have it as it stands.
type span struct{ offset, length uint32 }

// spanOf leaves an entry beyond 4 GiB in memory.
func spanOf(offset int64, length int) span {
	if end := offset + int64(length); end != int64(uint32(end)) {
		return span{}
	}
	return span{uint32(offset), uint32(length)}
}

// A class tells enough of an entry for most questions to leave it on the shelf.
type class uint8

const (
	notMessage class = iota
	prompt
	reply
	result
	billedResult // it may have a usage of its own
	otherMessage
)

func classOf(role llm.Role, billed bool) class {
	switch {
	case role == llm.RoleUser:
		return prompt
	case role == llm.RoleAssistant:
		return reply
	case role == llm.RoleToolResult && billed:
		return billedResult
	case role == llm.RoleToolResult:
		return result
	}
	return otherMessage
}

// canShelve is false for a file in the project, which the sandbox could change.
func (f *file) canShelve() bool {
	_, exposed := resource.Files{Root: f.project}.InProject(f.path)
	return f.open != nil && !exposed
}

// shelve lets go of the messages that come before the part that the compaction at a place keeps.
func (t *Tree) shelve(compaction int32) {
	kept, found := t.places[t.nodes[compaction].entry.Get("firstKeptEntryId").Str]
	if !found {
		kept = compaction
	}
	for ; t.shelved < min(kept, compaction); t.shelved++ {
		if n := &t.nodes[t.shelved]; n.class != notMessage && n.at != (span{}) && n.entry != nil {
			if n.entry.Message != nil {
				n.lent = weak.Make(n.entry)
			}
			n.entry = nil
		}
	}
}

// fetch returns the whole entry at a place.
func (t *Tree) fetch(place int32) *Entry {
	n := &t.nodes[place]
	e := n.entry
	if e == nil {
		if e = n.lent.Value(); e != nil {
			return e
		}
		if e = t.reread(n); e == nil {
			e = &Entry{Kind: KindMessage, ID: n.id}
		}
		e.ParentID, n.lent = t.idAt(n.parent), weak.Make(e)
	}
	if e.parseMessage() != nil {
		const text = "This message cannot be read again, as the session's file has been changed or removed."
		e.Message = &llm.Message{Role: llm.RoleCustom, Display: true, Content: []llm.Block{llm.Text(text)}}
	}
	return e
}

func (t *Tree) fetchAll(places []int32) []*Entry {
	entries := make([]*Entry, len(places))
	for i, place := range places {
		entries[i] = t.fetch(place)
	}
	return entries
}

// fetchContext returns a branch without the messages that have no bearing on its context.
func (t *Tree) fetchContext(branch []int32) (entries []*Entry) {
	var firstKept string
	compacted, whole, replied := false, false, false
	for _, place := range slices.Backward(branch) {
		n := &t.nodes[place]
		// The latest reply names the model.
		if n.class == notMessage || !whole || n.class == reply && !replied {
			// The context must not depend on the file, which another program may empty.
			if entries = append(entries, t.fetch(place)); place >= t.shelved {
				n.entry = entries[len(entries)-1]
			}
		}
		if !compacted && n.class == notMessage && n.entry.Kind == KindCompaction {
			compacted, firstKept = true, n.entry.Get("firstKeptEntryId").Str
			_, found := t.places[firstKept]
			whole = !found
		}
		whole, replied = whole || compacted && n.id == firstKept, replied || n.class == reply
	}
	slices.Reverse(entries)
	return entries
}

// reread returns a shelved message, or nil if the file no longer has it.
func (t *Tree) reread(n *node) *Entry {
	f, source := &t.file, t.file.open
	if f.closed {
		var err error
		if source, err = openFile(f.project, f.path, os.O_RDONLY); err != nil {
			return nil
		}
		defer source.Close()
	}
	read := func() *Entry {
		f.buffer = slices.Grow(f.buffer[:0], int(n.at.length))[:n.at.length]
		if _, err := source.ReadAt(f.buffer, int64(n.at.offset)); err != nil {
			return nil
		}
		if e, err := parseHead(strings.TrimSpace(string(f.buffer))); err == nil && e.ID == n.id && e.Kind == KindMessage {
			return e
		}
		return nil
	}
	if e := read(); e != nil {
		return e
	}
	t.relocate(source)
	return read()
}
