package history

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"sort"
)

// maxLog is the size past which old runs are dropped from the log, though there is room: a restore reads it all.
const maxLog = 32 << 20

// runsInLog is how many runs that are over stay in the log, however long it is.
const runsInLog = 3

// maxShrink is by how much a file may be larger than the store, and still be read.
const maxShrink = 4

// saveOld saves content that is about to be lost, and makes room for it.
func (r *Recorder) saveOld(path string, state State) (State, error) {
	limit := r.step.call.Limit
	// Equal chunks are stored once, so a sparse file may fit. But to find that out, it has to be read.
	if limit > 0 && state.Size/maxShrink > limit {
		return state, ErrTooLarge
	}
	if state.Size > chunkSize && !r.indexed {
		if err := r.loadIndex(); err != nil {
			return state, err
		}
	}
	if state.Saved() || limit == 0 || r.size()+state.Size <= limit {
		return r.save(r.tree, path, state)
	}
	// Only what the store does not have yet takes room.
	var need int64
	wanted, counted := map[string]int64{}, map[string]bool{}
	_, err := r.eachChunk(r.tree, path, state, func(sum string, data []byte) (chunk, error) {
		if _, stored := r.index[sum]; stored {
			wanted[sum] = int64(len(data))
		} else if !counted[sum] {
			counted[sum], need = true, need+int64(len(data))
		}
		if need > limit {
			return chunk{}, ErrTooLarge
		}
		return chunk{}, nil
	})
	if excess := r.size() + need - limit; err == nil && need > 0 && excess > 0 {
		if err = ErrTooLarge; !r.step.stuck || excess <= r.step.spare {
			err = r.makeRoom(need, wanted)
		}
	}
	if err != nil {
		return state, err
	}
	return r.save(r.tree, path, state)
}

// loadIndex finds the chunks of the large files that are stored. It parses no other lines.
func (r *Recorder) loadIndex() error {
	text, err := r.readLog(0)
	for line := range bytes.Lines(text) {
		var e entry
		if start := bytes.IndexByte(line, '{'); bytes.Contains(line, []byte(`},{"sum":`)) && json.Unmarshal(line[start:], &e) == nil {
			for _, c := range e.Data {
				r.index[c.Sum] = c.At
			}
		}
	}
	r.indexed = err == nil
	return err
}

// makeRoom prunes so that need more bytes fit, beside the wanted chunks. If they cannot, it drops nothing.
func (r *Recorder) makeRoom(need int64, wanted map[string]int64) error {
	p, err := r.newPruning()
	if err != nil {
		return err
	}
	// Runs that are over keep half of the store. The latest of them can keep more, as long as there is room to work.
	limit := r.step.call.Limit
	p.spare(func(lines, content int64, runs int) bool {
		return lines+content <= limit/2 || runs <= 1 && lines+content <= limit-limit/8
	})
	all := len(p.order)
	size := func(dropped int) int64 {
		lines, content := p.without(dropped).size(wanted)
		return lines + content + need
	}
	if least := size(all); least > limit {
		r.step.stuck, r.step.spare = true, r.size()+need-least
		return ErrTooLarge
	}
	// Pruning copies all that stays, so it leaves room for a while.
	dropped := sort.Search(all, func(n int) bool { return size(n) <= limit-limit/4 })
	r.step.stuck, r.step.spare = dropped == all, 0
	return r.rewrite(p.without(dropped))
}

// tidy keeps the log short enough to read at once.
func (r *Recorder) tidy() error {
	if r.logSize <= max(maxLog, 2*r.tidied) || r.step.call.Limit == 0 {
		return nil
	}
	p, err := r.newPruning()
	if err != nil {
		return err
	}
	p.spare(func(lines, _ int64, runs int) bool { return lines <= maxLog/2 || runs <= runsInLog })
	// The calls of current runs are merged only when the log is far longer. Files that came and went then leave no trace.
	dropped := sort.Search(len(p.order), func(n int) bool {
		lines, _ := p.without(n).size(nil)
		return lines <= maxLog/2 || n >= p.old && lines <= maxNamed
	})
	if dropped > 0 {
		err = r.rewrite(p.without(dropped))
	}
	r.tidied = r.logSize
	return err
}

// A remainder is what is left of a log. A step whose checkpoint is dropped becomes part of the next.
type remainder struct {
	*ledger
	root  int
	steps map[int]*Step
}

// without leaves out the first so many checkpoints of the order, but for those where branches part.
func (p *pruning) without(dropped int) remainder {
	numbers := append([]int{p.root}, slices.Sorted(maps.Keys(p.steps))...)
	drop, branches := map[int]bool{}, map[int]int{}
	for _, number := range p.order[:dropped] {
		drop[number] = true
	}
	for _, number := range slices.Backward(numbers) {
		if drop[number] = drop[number] && branches[number] < 2; number != p.root && (!drop[number] || branches[number] > 0) {
			branches[p.steps[number].Parent]++
		}
	}
	numbers = slices.DeleteFunc(numbers, func(n int) bool { return drop[n] })
	rest := remainder{p.ledger, numbers[0], map[int]*Step{}}
	for _, number := range numbers[1:] {
		merged := *p.steps[number]
		merged.changes = map[string]*Change{}
		for step := p.steps[number]; ; step = p.steps[step.Parent] {
			for path, c := range step.changes {
				if later := merged.changes[path]; later == nil {
					merged.changes[path] = new(*c)
				} else {
					later.Mixed = later.Mixed || c.Mixed || !mayJoin(c.After, later.Before) && !isGitIndex(path)
					later.Before, later.Held, later.Secret = c.Before, later.Held && c.Held, later.Secret || c.Secret
				}
			}
			for _, other := range append(slices.Clip(step.Also), step.Call) {
				merged.Also = suspect(merged.Also, merged.Call, other)
			}
			merged.Background = merged.Background && step.Background // else an undo would pass over the calls in it
			merged.Beside, merged.Torn = merged.Beside || step.Beside, merged.Torn || step.Torn
			if merged.Parent = step.Parent; !drop[step.Parent] {
				break
			}
			merged.What, merged.Path = "several calls", ""
		}
		if merged.Parent != p.steps[number].Parent {
			maps.DeleteFunc(merged.changes, func(_ string, c *Change) bool { return c.unsure == 0 && c.Before.Same(c.After) })
		}
		rest.steps[number] = &merged
	}
	return rest
}

// mayJoin goes by the size for a file that was only moved. If the user has changed it after all, a restore saves that.
func mayJoin(left, found State) bool {
	return left.Same(found) || left.Saved() && !found.Saved() && left.Mode == found.Mode && left.Size == found.Size
}

// size estimates the log, and counts the pack with the wanted chunks in it.
func (r remainder) size(wanted map[string]int64) (lines, content int64) {
	const perStep, perState, perChunk = 500, 130, 100
	chunks := map[string]int64{}
	maps.Copy(chunks, wanted)
	for _, step := range r.steps {
		lines += perStep * int64(1+len(step.Also))
		for path, c := range step.changes {
			for _, state := range []State{c.Before, c.After} {
				lines += int64(perState + len(path) + perChunk*len(state.Data))
				for i, c := range state.Data {
					chunks[c.Sum] = state.chunkLength(i)
				}
			}
		}
	}
	for _, length := range chunks {
		content += length
	}
	return lines, content
}
