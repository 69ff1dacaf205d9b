package history

import (
	"cmp"
	"maps"
	"math"
	"os"
	"slices"
	"sort"
)

// A pruning has the checkpoints that may be dropped, in the order in which they go.
type pruning struct {
	*ledger
	current map[string]bool // the runs that are going on
	order   []int
	old     int // how many of them belong to runs that are over
	within  int // how many of those are not the start of one
}

func (r *Recorder) newPruning() (*pruning, error) {
	l, err := r.load()
	if err != nil {
		return nil, err
	}
	l.readBack(0)
	current := map[string]bool{r.step.call.Run: true}
	running, _ := os.ReadDir(r.path(runsFolder)) // there may be none
	for _, run := range running {
		current[run.Name()] = true
	}
	numbers := slices.Sorted(maps.Keys(l.steps))
	// Single calls go before the starts of prompts. Each current run keeps its start, and its last step, which may still be open.
	const oldCall, oldPrompt, oldStart, call, prompt, kept = 0, 1, 2, 3, 4, 5
	rank, last := map[int]int{l.root: oldStart, l.head: kept}, map[string]*Step{}
	raise := func(number, to int) { rank[number] = max(rank[number], to) }
	followed, begun := map[int]bool{}, map[string]bool{}
	for _, number := range numbers {
		step := l.steps[number]
		if parent := l.steps[step.Parent]; parent != nil && parent.Prompt != step.Prompt {
			raise(step.Parent, oldPrompt)
		}
		if followed[step.Parent] = true; !current[step.Run] {
			if run := cmp.Or(step.Run, step.Prompt); !begun[run] {
				begun[run] = true
				raise(step.Parent, oldStart)
			}
			continue
		}
		raise(number, call)
		if before := last[step.Run]; before == nil {
			raise(step.Parent, kept)
		} else if before.Prompt != step.Prompt {
			raise(step.Parent, prompt)
		}
		last[step.Run] = step
	}
	for _, step := range last {
		rank[step.Parent], rank[step.Number] = kept, kept
	}
	for _, number := range numbers {
		if !followed[number] { // the end of a branch that was undone
			raise(number, oldPrompt)
		}
	}
	p := &pruning{ledger: l, current: current, order: slices.DeleteFunc(append([]int{l.root}, numbers...), func(n int) bool { return rank[n] == kept })}
	slices.SortStableFunc(p.order, func(a, b int) int { return cmp.Compare(rank[a], rank[b]) })
	p.within = sort.Search(len(p.order), func(i int) bool { return rank[p.order[i]] >= oldStart })
	p.old = sort.Search(len(p.order), func(i int) bool { return rank[p.order[i]] > oldStart })
	return p, nil
}

// spare keeps the starts of as many of the latest runs that are over as fit, with each run merged into one step.
// Else one run could push out all before it, by changing enough.
func (p *pruning) spare(fits func(lines, content int64, runs int) bool) {
	end := p.within + sort.Search(p.old-p.within, func(n int) bool {
		rest := p.without(p.within + n)
		maps.DeleteFunc(rest.steps, func(_ int, step *Step) bool { return p.current[step.Run] })
		lines, content := rest.size(nil)
		return fits(lines, content, len(rest.steps))
	})
	oldest := math.MaxInt
	if end < p.old {
		oldest = p.order[end]
	}
	// The other runs go first, oldest first, so that those which stay are merged only if they have to be.
	slices.SortStableFunc(p.order[:end], func(a, b int) int { return cmp.Compare(min(a, oldest), min(b, oldest)) })
	p.order, p.old = slices.Delete(p.order, end, p.old), end
}
