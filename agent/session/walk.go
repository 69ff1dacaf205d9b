package session

import (
	"fmt"
	"iter"
	"slices"
)

// Entries returns every entry, of every branch, in the order that they were added.
// Those that a compaction has replaced are read from the file again.
func (t *Tree) Entries() []*Entry { return t.EntriesAfter(0) }

// EntriesAfter is Entries without the first n, at a cost that does not depend on those.
func (t *Tree) EntriesAfter(n uint) []*Entry { return slices.Collect(t.All(n)) }

// All is EntriesAfter with only one entry in memory at a time.
func (t *Tree) All(skip uint) iter.Seq[*Entry] {
	return t.matching(skip, func(*node) bool { return true })
}

// Prompts yields the user's messages, of every branch.
func (t *Tree) Prompts() iter.Seq[*Entry] {
	return t.matching(0, func(n *node) bool { return n.class == prompt })
}

// matching leaves out what is added after it has begun.
func (t *Tree) matching(skip uint, wanted func(*node) bool) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		t.mu.Lock()
		for place, end := skip, uint(len(t.nodes)); place < end; place++ {
			if !wanted(&t.nodes[place]) {
				continue
			}
			e := t.fetch(int32(place))
			if t.mu.Unlock(); !yield(e) {
				return
			}
			t.mu.Lock()
		}
		t.mu.Unlock()
	}
}

// Place returns how many entries were added before the one with an id.
func (t *Tree) Place(id string) (uint, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if place, found := t.places[id]; found {
		return uint(place), nil
	}
	return 0, fmt.Errorf("the session has no entry %q", id)
}

// Newest returns the id of the entry that was added last, on any branch, or "".
func (t *Tree) Newest() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.nodes) == 0 {
		return ""
	}
	return t.nodes[len(t.nodes)-1].id
}

// Entry returns the entry with an id.
func (t *Tree) Entry(id string) (*Entry, error) {
	place, err := t.Place(id)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fetch(int32(place)), nil
}

// Branch returns the entries from the root down to the one with the given id.
func (t *Tree) Branch(id string) []*Entry { return t.Beyond(id, "") }

// Beyond returns the entries of the branch that ends at id, from where it parts with the one that ends at other.
func (t *Tree) Beyond(id, other string) []*Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	branch, shared := t.branch(id), t.branch(other)
	for len(branch) > 0 && len(shared) > 0 && branch[0] == shared[0] {
		branch, shared = branch[1:], shared[1:]
	}
	return t.fetchAll(branch)
}

// Recent returns up to n entries from the end of the present branch, and how many come before them.
func (t *Tree) Recent(n int) (entries []*Entry, earlier int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	branch := t.branch(t.leaf)
	earlier = max(len(branch)-n, 0)
	return t.fetchAll(branch[earlier:]), earlier
}

// Children returns the ids of the entries that follow each entry, in order. Those under "" are the roots.
func (t *Tree) Children() map[string][]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	children := map[string][]string{}
	for _, n := range t.nodes {
		parent := t.idAt(n.parent)
		children[parent] = append(children[parent], n.id)
	}
	return children
}

// branch ends, since an entry's parent is always an earlier entry.
func (t *Tree) branch(id string) (places []int32) {
	for place := t.placeOf(id); place != none; place = t.nodes[place].parent {
		places = append(places, place)
	}
	slices.Reverse(places)
	return places
}

func (t *Tree) placeOf(id string) int32 {
	// Nearly every entry's parent is the one before it, and in a long session the map is too large for the processor's cache.
	if last := len(t.nodes) - 1; last >= 0 && t.nodes[last].id == id {
		return int32(last)
	}
	if place, found := t.places[id]; found {
		return place
	}
	return none
}

func (t *Tree) idAt(place int32) string {
	if place == none {
		return ""
	}
	return t.nodes[place].id
}
