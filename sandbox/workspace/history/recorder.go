package history

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Content that the project still has is copied only up to these sizes: of a file that a step leaves, and of one move, one
// step's results or the large files that one step moves.
const (
	maxCopiedFile  = chunkSize
	maxCopiedIndex = 64 << 20 // git's index is compared by what it stages, which takes its bytes
	maxCopied      = 64 << 20
)

// A step keeps its paths in memory, each with about perPath bytes besides. Files that come and go could fill any amount.
const maxNamed, perPath = 256 << 20, 200

var (
	// ErrTooLarge means that the old content does not fit in the store, even with all pruned that may be.
	ErrTooLarge = errors.New("the old content is too large to save")
	// ErrTooMany means that a step has changed as many paths as it can keep.
	ErrTooMany = errors.New("too many files have changed in one call")
	// ErrUnfinished means that a restore was killed.
	ErrUnfinished = errors.New("a restore was cut off, and has to be finished or rolled back first")
)

// A Recorder saves what is about to change. If it fails, the change must not be made.
// It does no work until the first change. A nil Recorder saves nothing. It is not safe for concurrent use.
type Recorder struct {
	store
	tree  Tree
	calls []*Call // under way
	last  Call
	step  *openStep

	epoch        Epoch
	foreign      bool // see SetForeign
	mayBePending bool
	indexed      bool  // the index has the chunks that others stored
	tidied       int64 // the log's size when it was last pruned
}

type openStep struct {
	id   string
	call Call
	// paths has nil for one that may be changing, and else what was there when it was last noted.
	paths map[string]*fingerprint
	named int64 // the size of paths
	// moved has the inodes that were moved or linked without being saved.
	moved map[uint64]bool
	twins map[uint64][]string
	// forLarge is how much more may be saved of large files that are only moved, and copied has the inodes of those that were.
	forLarge int64
	copied   map[uint64]bool
	// stuck is set once all has been pruned that may be.
	stuck bool
	// spare is how much that would free, if that has been found to be too little.
	spare int64
}

type fingerprint struct {
	identity
	mode  uint32
	ctime int64
}

// NewRecorder returns a recorder for the store in dir. Changes before any call are listed under title.
func NewRecorder(dir string, tree Tree, title string) *Recorder {
	return &Recorder{store: store{dir: dir}, tree: tree, last: Call{Title: title}}
}

// Open reports whether anything has changed since the last step was sealed.
func (r *Recorder) Open() bool { return r != nil && r.step != nil }

// Begin starts a call. Both it and end seal a step, so files must not stay open for writing across them.
// One that is marked Background runs nothing, and so has no part in any change.
func (r *Recorder) Begin(call Call) (end func()) {
	if r == nil {
		return func() {}
	}
	if r.Seal(); call.Background {
		return r.Seal
	}
	r.calls = append(r.calls, &call)
	return func() {
		r.Seal()
		r.calls = slices.DeleteFunc(r.calls, func(c *Call) bool { return c == &call })
		for _, c := range r.calls { // a command may have left a process
			c.Beside = c.Beside || c.Run != call.Run && call.Path == "" && !call.Reads
		}
		if call.Run != "" {
			r.last = Call{
				Run: call.Run, Prompt: call.Prompt, Title: call.Title, Entry: call.Entry, What: "in the background",
				Background: true, Beside: call.Beside, Limit: call.Limit,
			}
		}
	}
}

// Close seals the step, and releases the store.
func (r *Recorder) Close() {
	if r != nil {
		r.Seal()
		r.close()
	}
}

// Before saves what is at path, which is about to be made, replaced or removed.
func (r *Recorder) Before(path string) error {
	if r == nil || r.changing(path) && len(r.step.moved) == 0 && r.upToDate() { // a reader may have ended or mended the step
		return nil
	}
	return r.record(func() error { return r.note(path, nil) })
}

// BeforeWrite is Before for a change in place, which reaches each of the file's names.
func (r *Recorder) BeforeWrite(path string, stat *unix.Stat_t) error {
	if r == nil || stat.Nlink < 2 || !stateOf(stat).isFile() || isGitObject(path) {
		return r.Before(path)
	}
	return r.record(func() (err error) {
		if r.step.twins == nil {
			r.step.twins = findTwins(r.tree)
		}
		for _, name := range append(slices.Clip(r.step.twins[stat.Ino]), path) {
			err = cmp.Or(err, r.note(name, nil))
		}
		return err
	})
}

// findTwins lists the names of the files that have several. Nothing but a search tells them.
func findTwins(tree Tree) map[uint64][]string {
	twins := map[uint64][]string{}
	_ = walk(tree, ".", func(path string) error { // what cannot be listed cannot be restored either
		if stat, err := tree.Stat(path); err == nil && stat.Nlink > 1 && stateOf(&stat).isFile() {
			twins[stat.Ino] = append(twins[stat.Ino], path)
		}
		return nil
	})
	return twins
}

// walk visits all below dir, and returns the first error.
func walk(tree Tree, dir string, visit func(path string) error) error {
	files, err := tree.List(dir)
	for _, file := range files {
		path := file.Name()
		if dir != "." {
			path = dir + "/" + path
		}
		if err = cmp.Or(err, visit(path)); file.IsDir() {
			err = cmp.Or(err, walk(tree, path, visit))
		}
	}
	return err
}

// BeforeMove is Before for a rename or a new link, of a file or of a whole folder.
func (r *Recorder) BeforeMove(from, to string) error {
	if r == nil {
		return nil
	}
	return r.record(func() error {
		budget := int64(maxCopied)
		move := func(path string) error {
			moved := to + path[len(from):]
			if err := r.note(moved, nil); err != nil {
				return err
			}
			// The rules will know its new place only after the move, and may forget that again.
			if r.tree.Guards(path).Secret {
				r.unwritten = appendLine(r.unwritten, lineAgain, r.step.id, entry{Path: quoted(moved), Guards: Guards{Secret: true}, Time: time.Now().UnixMilli()})
			}
			return r.note(path, &budget)
		}
		if err := move(from); err != nil {
			return err
		}
		if state, err := look(r.tree, from); err != nil || !state.IsDir() {
			return err
		}
		return walk(r.tree, from, move)
	})
}

func (r *Recorder) changing(path string) bool {
	if r.step == nil {
		return false
	}
	noted, known := r.step.paths[path]
	return known && noted == nil
}

// record runs work under the lock, in an open step.
func (r *Recorder) record(work func() error) error {
	if err := r.enter(); err != nil {
		return err
	}
	err := r.begin()
	if err == nil {
		err = work()
	}
	if failure := r.release(); failure != nil || err != nil && r.log == nil {
		r.lapse() // it is not known what the log has of the step
		return cmp.Or(failure, err)
	}
	return err
}

// An Epoch ends when a restore, or a failure, leaves the files that are open for writing with no step to record them.
type Epoch int

// ErrLapsed means that a file has to be opened again before it is written.
var ErrLapsed = errors.New("the checkpoints have moved on since the file was opened")

// Epoch returns the present one.
func (r *Recorder) Epoch() Epoch {
	if r == nil {
		return 0
	}
	return r.epoch
}

// During runs a write to a file that was opened in an epoch. It takes the lock for that: a write that came
// after a reader had noted the file's state would be taken for the user's.
func (r *Recorder) During(opened Epoch, write func() error) error {
	if r == nil {
		return write()
	}
	if r.enter() != nil {
		return ErrLapsed // to open it again fails with the reason
	}
	if r.flush() != nil {
		r.lapse()
	}
	err := ErrLapsed
	if r.epoch == opened {
		err = write()
	}
	return cmp.Or(err, r.release())
}

func (r *Recorder) lapse() { r.step, r.epoch = nil, r.epoch+1 }

// enter takes the lock, and drops the open step if a restore or another recorder's step has left it behind.
func (r *Recorder) enter() error {
	news, err := r.acquire()
	if err != nil || news < 0 {
		return err
	}
	r.mayBePending, r.indexed = true, r.indexed && news > 0
	if r.step == nil {
		return nil
	}
	text, err := r.readLog(news)
	if news == 0 {
		_, text, _ = bytes.Cut(text, []byte(string(lineStep)+" "+r.step.id))
	}
	has := func(start string) bool {
		return bytes.HasPrefix(text, []byte(start)) || bytes.Contains(text, []byte("\n"+start))
	}
	mended := has(string(lineAfter) + " " + r.step.id) // a reader took the step for cut off
	overtaken := news > 0 && has(string(lineStep))
	switch {
	case err != nil || len(text) == 0 || has(string(lineMove)) || mended && overtaken:
		r.lapse()
	case overtaken:
		r.step = nil // its files stay open, or two containers would save theirs again for each other's every step
	case mended:
		for path := range r.step.paths {
			if r.changing(path) {
				r.unwritten = appendLine(r.unwritten, lineAgain, r.step.id, entry{Path: quoted(path), Time: time.Now().UnixMilli()})
			}
		}
	}
	return nil
}

func (r *Recorder) begin() error {
	if r.mayBePending {
		if _, err := os.Stat(r.path(pendingFile)); err == nil {
			return ErrUnfinished
		}
		r.mayBePending = false
	}
	if r.step != nil {
		return nil
	}
	call, also := r.owner()
	id := newID()
	r.step = &openStep{id: id, call: call, paths: map[string]*fingerprint{}, moved: map[uint64]bool{}, forLarge: maxCopied, copied: map[uint64]bool{}}
	call.Time, call.Prompt, call.Limit = cmp.Or(call.Time, time.Now().UnixMilli()), cmp.Or(call.Prompt, id), 0
	r.unwritten = appendLine(r.unwritten, lineStep, id, stepLine{Call: call, Also: also})
	return r.tidy()
}

func newID() string { return strconv.FormatUint(rand.Uint64(), 36) }

func (r *Recorder) fingerprint(path string) (State, *fingerprint, error) {
	stat, err := r.tree.Stat(path)
	if missing(err) {
		return State{}, &fingerprint{}, nil
	}
	state := stateOf(&stat)
	f := &fingerprint{identity: state.identity(), mode: state.Mode}
	if state.isFile() && stat.Nlink == 1 {
		f.ctime = stat.Ctim.Nano()
	}
	return state, f, err
}

// note records that path is about to change. With a budget, its content lives on under another name, and need not be saved.
func (r *Recorder) note(path string, budget *int64) error {
	if r.changing(path) && (budget != nil || len(r.step.moved) == 0) {
		return nil
	}
	state, now, err := r.fingerprint(path)
	if err != nil {
		return err
	}
	noted, known := r.step.paths[path]
	if noted != nil && *noted != *now {
		// The user has changed it in the meantime, and that version must not be lost inside this step.
		if known, err = false, r.split(); err != nil {
			return err
		}
	}
	step := r.step
	if !known && step.named > min(cmp.Or(step.call.Limit, maxNamed), maxNamed) {
		return ErrTooMany
	}
	switch {
	case known && (budget != nil || !step.moved[state.Inode]):
	case budget != nil && !r.copiesMoved(path, state, budget):
		step.moved[state.Inode] = true
	default:
		if state, err = r.saveOld(path, state); err != nil {
			return err
		}
		if delete(step.moved, state.Inode); known {
			r.unwritten = appendLine(r.unwritten, lineKeep, step.id, entry{Path: quoted(path), State: state})
		}
	}
	if !known {
		step.named += int64(perPath + len(path))
		r.unwritten = appendLine(r.unwritten, lineBefore, step.id, entry{Path: quoted(path), State: state, Guards: r.tree.Guards(path), Time: time.Now().UnixMilli()})
	} else if noted != nil {
		r.unwritten = appendLine(r.unwritten, lineAgain, step.id, entry{Path: quoted(path), Time: time.Now().UnixMilli()})
	}
	step.paths[path] = nil
	return nil
}

func isLarge(path string, state State) bool { return state.Size > maxCopiedFile && !isGitIndex(path) }

// copiesMoved reports whether to save a file that lives on under another name. It may be the user's only copy, which they then
// take for the agent's and delete. But large ones must neither hold up a step, nor take the room of what has to be saved.
func (r *Recorder) copiesMoved(path string, state State, budget *int64) bool {
	if !isLarge(path, state) {
		return r.affords(state, budget)
	}
	limit := r.step.call.Limit
	if isGitObject(path) || limit > 0 && r.size()+state.Size > limit/2 || !r.affords(state, &r.step.forLarge) {
		return false
	}
	r.step.copied[state.Inode] = true
	return true
}

// affords takes a file's size from the budget, if there is room for it with nothing pruned.
func (r *Recorder) affords(state State, budget *int64) bool {
	if state.Saved() || state.isLink() {
		return true
	}
	if limit := r.step.call.Limit; state.Size > *budget || limit > 0 && r.size()+state.Size > limit {
		return false
	}
	*budget -= state.Size
	return true
}

// split goes on in a new step, with the paths that may still be open for writing.
func (r *Recorder) split() error {
	old := r.step
	var open []string
	for path := range old.paths {
		if r.changing(path) {
			open = append(open, path)
		}
	}
	r.results(true)
	r.step = nil
	err := r.begin()
	for _, path := range open {
		err = cmp.Or(err, r.note(path, nil))
	}
	return err
}
