package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

var (
	// ErrPruned means that a checkpoint has been dropped, to keep the store under its limit.
	ErrPruned = errors.New("it has been pruned")
	// ErrUnknown means that a number has never been a checkpoint's.
	ErrUnknown = errors.New("there is no checkpoint")
)

// A Step is the changes that lead from one checkpoint to the next.
type Step struct {
	Call
	// Number names the checkpoint that the step leads to, and Parent the one that it starts from.
	Number, Parent int
	// Also has the calls of other runs that may have made some of its changes. The zero Call stands for one that is not known.
	Also []Call
	// Torn says that lines of it, or of a step after it, have been lost.
	Torn bool

	id      string
	first   int // where it starts in the log
	changes map[string]*Change
}

// A stepLine has numbers only if pruning wrote it. Otherwise they follow from its place in the log.
type stepLine struct {
	Call
	Number int    `json:"number,omitempty"`
	Parent int    `json:"parent,omitempty"`
	Also   []Call `json:"also,omitempty"`
	Torn   bool   `json:"torn,omitempty"`
}

// A move is a restore.
type move struct {
	From int   `json:"from"`
	To   int   `json:"to"`
	Redo bool  `json:"redo,omitempty"` // it takes back the latest move that stands
	Time int64 `json:"time,omitempty"`
	Mark
}

// lost is the checkpoint of a time whose own has been pruned.
const lost = -1

// An event is a step or a move: a time from which the files stood at another checkpoint.
type event struct {
	step *Step
	move
}

// A ledger is all that the log records. Lines about paths are read on demand, from the end.
type ledger struct {
	root, head, last int
	steps            map[int]*Step
	events           []event
	undone           []move

	byID   map[string]*Step
	unread []byte // the log, up to the lines about paths that have been read
	// What later lines know: content by its identity, and the next state of each path.
	content map[identity][]chunk
	next    map[string]State
}

func (s *store) load() (*ledger, error) {
	text, err := s.readLog(0)
	if err != nil {
		return nil, err
	}
	root := s.header.Root
	l := &ledger{root: root, head: root, last: s.header.Last, steps: map[int]*Step{}, content: map[identity][]chunk{}, next: map[string]State{}}
	l.byID, l.unread = map[string]*Step{}, text
	at := 0
	for line := range bytes.Lines(text) {
		if bytes.IndexByte(line, 0) >= 0 && l.steps[l.head] != nil { // a page that never reached the disk
			l.steps[l.head].Torn = true
		}
		switch at += len(line); line[0] {
		case lineStep:
			id, object := splitLine(line)
			l.addStep(id, object, at)
		case lineMove:
			_, object := splitLine(line)
			l.addMove(object)
		}
	}
	return l, nil
}

func splitLine(line []byte) (id string, object []byte) {
	name, object, _ := bytes.Cut(line[min(2, len(line)):], []byte(" "))
	return string(name), object
}

func (l *ledger) addStep(id string, object []byte, first int) {
	var read stepLine
	if json.Unmarshal(object, &read) != nil {
		return
	}
	if read.Number == 0 {
		read.Number, read.Parent = l.last+1, l.head
	}
	if read.Parent >= read.Number || !l.has(read.Parent) || l.has(read.Number) || read.Number < l.root {
		return
	}
	step := &Step{Call: read.Call, Number: read.Number, Parent: read.Parent, Also: read.Also, Torn: read.Torn, id: id, first: first, changes: map[string]*Change{}}
	l.steps[step.Number], l.head, l.last = step, step.Number, max(l.last, step.Number)
	l.events = append(l.events, event{step, move{To: step.Number, Time: step.Time, Mark: step.Mark}})
	l.byID[id] = step
}

func (l *ledger) addMove(object []byte) {
	var m move
	if json.Unmarshal(object, &m) != nil {
		return
	}
	if l.events = append(l.events, event{move: m}); !l.has(m.To) {
		return
	}
	if l.head = m.To; m.Redo {
		l.undone = l.undone[:max(len(l.undone)-1, 0)]
	} else if m.From != m.To {
		l.undone = append(l.undone, m)
	}
}

func (l *ledger) has(checkpoint int) bool { return checkpoint == l.root || l.steps[checkpoint] != nil }

func (l *ledger) check(checkpoint int) error {
	switch {
	case l.has(checkpoint):
		return nil
	case checkpoint > l.last:
		return fmt.Errorf("%w %d", ErrUnknown, checkpoint)
	}
	return fmt.Errorf("checkpoint %d: %w", checkpoint, ErrPruned)
}

// grace is how long after a line the sandbox may go on changing its path, with a wide margin for a busy machine.
const grace = time.Minute

// settle takes the first state that was found at the path afterwards for the result of a change that was cut off.
func (c *Change) settle(found State) {
	c.Mixed = c.Mixed || time.Unix(0, found.Mtime).Sub(time.UnixMilli(c.unsure)) > grace
	c.After, c.unsure = found, 0
}

// readBack reads the lines from first on. It goes backwards, so that each can take from later ones what it lacks.
func (l *ledger) readBack(first int) {
	for len(l.unread) > first {
		start := bytes.LastIndexByte(l.unread[:len(l.unread)-1], '\n') + 1
		kind := l.unread[start]
		id, object := splitLine(l.unread[start:])
		l.unread = l.unread[:start]
		var e entry
		if kind == lineStep || kind == lineMove || json.Unmarshal(object, &e) != nil {
			continue // cut off by a kill, before the change was made
		}
		if !e.Saved() {
			e.Data = l.content[e.identity()]
		} else if e.Data != nil {
			l.content[e.identity()] = e.Data
		}
		step := l.byID[id]
		if step == nil || kind == lineKeep {
			continue
		}
		path := string(e.Path)
		c := step.changes[path]
		if c == nil {
			c = &Change{Path: path, Before: unknown(), After: e.State}
			step.changes[path] = c
			if kind != lineAfter {
				c.After, c.unsure = State{}, max(e.Time, 1)
				if found, ok := l.next[path]; ok {
					c.settle(found)
				}
			}
		}
		if c.Mixed, c.Secret = c.Mixed || e.Mixed, c.Secret || e.Secret; kind == lineBefore {
			c.Before, c.Held, l.next[path] = e.State, e.Held, e.State
		}
	}
}

// changesOf returns what a step changed, by path.
func (l *ledger) changesOf(step *Step) (changes []*Change) {
	l.readBack(step.first)
	for _, path := range slices.Sorted(maps.Keys(step.changes)) {
		if c := step.changes[path]; c.unsure != 0 || !c.Before.Same(c.After) {
			changes = append(changes, c)
		}
	}
	return changes
}

// route returns the steps to take back, and then those to make, to get from one checkpoint to another.
func (l *ledger) route(from, to int) (back, forth []*Step) {
	for from != to {
		if from > to {
			back, from = append(back, l.steps[from]), l.steps[from].Parent
		} else {
			forth, to = append(forth, l.steps[to]), l.steps[to].Parent
		}
	}
	slices.Reverse(forth)
	return back, forth
}

// A net is the change to one path along a route.
type net struct {
	Change
	by      int   // the last step that had a say
	present State // the last that the path had on the way, if any
	// seams are where one step's end is not the next one's start, and a later edit of the user's would go.
	seams [][2]State
}

// along sums up a route. It includes paths that end as they began.
func (l *ledger) along(back, forth []*Step) map[string]*net {
	nets := map[string]*net{}
	for i, step := range slices.Concat(back, forth) {
		for _, c := range l.changesOf(step) {
			from, to, undoing := c.Before, c.After, i < len(back)
			if undoing {
				from, to = to, from
			}
			n := nets[c.Path]
			if n == nil {
				n = &net{Change: Change{Path: c.Path, Before: from}}
				nets[c.Path] = n
			} else if !n.After.Same(from) && n.by > step.Number {
				n.seams = append(n.seams, [2]State{n.After, from})
			}
			n.After, n.by = to, step.Number
			n.Held, n.Secret, n.Mixed = c.Held, n.Secret || c.Secret, n.Mixed || c.Mixed && undoing
			if to.Mode != 0 {
				n.present = to
			}
		}
	}
	return nets
}
