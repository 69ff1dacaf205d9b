package history

import (
	"maps"
	"slices"
)

// Rest notes what the changed paths hold by now, so that a later edit of the user's is known for that.
// No file may be open for writing.
func (r *Recorder) Rest() { r.settle(false) }

// Seal ends the step. No file may be open for writing.
func (r *Recorder) Seal() {
	if r.Open() {
		r.settle(true)
		r.step = nil
	}
}

// settle can fail without harm: a restore takes what it finds for the step's result.
func (r *Recorder) settle(final bool) {
	if !r.Open() || r.enter() != nil {
		return
	}
	if r.step != nil {
		r.results(final)
	}
	if r.release() != nil {
		r.lapse()
	}
}

// results notes what the step has left at each path. The final time, it saves small files too, as the user may change them next.
func (r *Recorder) results(final bool) {
	budget := int64(maxCopied)
	for _, path := range slices.Sorted(maps.Keys(r.step.paths)) { // folder by folder is faster
		noted := r.step.paths[path]
		if noted != nil && !final {
			continue
		}
		state, now, err := r.fingerprint(path)
		if err != nil || noted != nil && (*noted != *now || state.Saved()) {
			continue
		}
		if (final || state.isLink()) && (!isLarge(path, state) || r.step.copied[state.Inode]) && r.affords(state, &budget) {
			state, _ = r.save(r.tree, path, state) // else its identity stands for it
		}
		r.unwritten = appendLine(r.unwritten, lineAfter, r.step.id, entry{Path: quoted(path), State: state})
		r.step.paths[path] = now
	}
}
