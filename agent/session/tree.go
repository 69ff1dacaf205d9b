package session

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"pier/agent/llm"
	"pier/internal/jsonw"
)

// A Tree is one session. New entries hang from its leaf. It is safe for concurrent use.
type Tree struct {
	header Header

	mu      sync.Mutex
	file    file
	nodes   []node
	places  map[string]int32 // among the nodes, by id
	leaf    string
	name    string
	context *Context // of the leaf; nil when it must be built again
	stats   Stats
	counted int32 // how many nodes stats covers
	shelved int32 // likewise for shelving
}

// Header returns the session's first line.
func (t *Tree) Header() Header { return t.header }

// Path returns the session's file, or "" if it is not saved. The file appears with the first message.
func (t *Tree) Path() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.file.path
}

// Leaf returns the id of the entry that the next one will follow, or "" at the start.
func (t *Tree) Leaf() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.leaf
}

// Move makes id the leaf, so that the next entry starts a branch there. With "", it starts a new root.
func (t *Tree) Move(id string) error {
	if _, err := t.Place(id); id != "" && err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leaf, t.context = id, nil
	return nil
}

// AddMessage adds a message, which must not be changed afterwards.
func (t *Tree) AddMessage(m *llm.Message) (*Entry, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.next(KindMessage)
	e.Message = m
	return e, t.save(e)
}

// add adds an entry whose own members write supplies.
func (t *Tree) add(kind Kind, write func(*jsonw.Writer)) (*Entry, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.next(kind).open(nil)
	write(w)
	w.End()
	e, err := parseEntry(string(w.B))
	if err != nil {
		return nil, err
	}
	return e, t.save(e)
}

func (t *Tree) next(kind Kind) *Entry {
	e := &Entry{Kind: kind, ParentID: t.leaf, Timestamp: timestamp(time.Now())}
	for taken := true; taken; _, taken = t.places[e.ID] {
		var id [4]byte
		binary.BigEndian.PutUint32(id[:], rand.Uint32()) // an id need only differ from the others
		e.ID = hex.EncodeToString(id[:])
	}
	return e
}

func (t *Tree) save(e *Entry) error {
	at, err := t.write(e)
	if err != nil {
		return fmt.Errorf("cannot save the session: %w", err)
	}
	if place := t.index(e, at); e.Kind == KindCompaction && t.file.canShelve() {
		t.shelve(place)
	}
	if t.context != nil && !t.context.extend(e) {
		t.context = nil
	}
	return nil
}

func (t *Tree) index(e *Entry, at span) (place int32) {
	// The id may be part of a long line, which it would keep in memory.
	place, t.leaf = int32(len(t.nodes)), strings.Clone(e.ID)
	t.nodes = append(t.nodes, node{id: t.leaf, parent: t.placeOf(e.ParentID), class: e.class(), at: at, entry: e})
	if t.places[t.leaf] = place; e.Kind == KindInfo {
		t.name = e.Get("name").Str
	}
	return place
}

// SetModel records a change of model.
func (t *Tree) SetModel(provider, id string) error {
	_, err := t.add(KindModel, func(w *jsonw.Writer) {
		w.String("provider", provider)
		w.String("modelId", id)
	})
	return err
}

// SetThinking records a change of thinking level.
func (t *Tree) SetThinking(level llm.ThinkingLevel) error {
	_, err := t.add(KindThinking, func(w *jsonw.Writer) { w.String("thinkingLevel", string(level)) })
	return err
}

// Omit takes the entry with an id out of the model's context, on this branch.
func (t *Tree) Omit(id string) (*Entry, error) {
	return t.add(KindContextEdit, func(w *jsonw.Writer) {
		w.String("targetId", id)
		w.Literal("replacement", "null")
	})
}

// SetName gives the session a name to be listed by.
func (t *Tree) SetName(name string) error {
	_, err := t.add(KindInfo, func(w *jsonw.Writer) { w.String("name", strings.Join(strings.Fields(name), " ")) })
	return err
}

// Name returns the session's latest name, or "".
func (t *Tree) Name() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.name
}

// SetLabel marks the entry with an id. An empty label removes the mark.
func (t *Tree) SetLabel(id, label string) error {
	if _, err := t.Place(id); err != nil {
		return err
	}
	_, err := t.add(KindLabel, func(w *jsonw.Writer) {
		w.String("targetId", id)
		w.Optional("label", label)
	})
	return err
}

// A Label is a mark on an entry.
type Label struct {
	Text      string
	Timestamp string
}

// Labels returns the marks, by the id of their entry.
func (t *Tree) Labels() map[string]Label {
	labels := map[string]Label{}
	for e := range t.matching(0, func(n *node) bool { return n.class == notMessage && n.entry.Kind == KindLabel }) {
		if target, text := e.Get("targetId").Str, e.Get("label").Str; text == "" {
			delete(labels, target)
		} else {
			labels[target] = Label{text, e.Timestamp}
		}
	}
	return labels
}
