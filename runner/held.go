package runner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"pier/internal/phrase"
	"pier/internal/plain"
	"pier/policy"
	"pier/runner/approve"
	"pier/sandbox/workspace"
)

// Past these bounds nobody reads a prompt with care, so the change waits for `pier diff`.
const (
	maxHeldQuestions = 5 // for one call
	maxDiffLines     = 400
	maxDiffBytes     = 64 << 10
	maxListed        = 20
)

// settleHeld asks about the changes that a call left held, and tells the model what became of each.
func (r *Runner) settleHeld(ctx context.Context, p *passage, paths []string) {
	if len(paths) == 0 {
		return
	}
	// A view of its own, since a question can keep it for minutes.
	changes, view, err := r.Held(paths...)
	if err != nil {
		p.notes.add(heldNote(paths, policy.Rule{Section: policy.Hold.Section()}))
		r.notice("cannot read the held changes: " + err.Error())
		return
	}
	defer view.Close()

	var applied []string
	var order []policy.Rule
	held := map[policy.Rule][]string{}
	for _, change := range changes {
		// In a review the question waits for `pier apply`, when a yes reaches the host.
		if r.visit == nil && len(changes) <= maxHeldQuestions && r.offerChange(ctx, p, change) {
			applied = append(applied, change.Path)
			continue
		}
		if held[change.Rule] == nil {
			order = append(order, change.Rule)
		}
		held[change.Rule] = append(held[change.Rule], change.Path)
	}
	if len(applied) > 0 {
		p.record.Changed = append(p.record.Changed, applied...)
		p.record.Held = slices.DeleteFunc(slices.Clone(p.record.Held), func(path string) bool { return slices.Contains(applied, path) })
		p.notes.add("The user approved the change to " + enumerate(applied) + ", and it is now on the host.")
	}
	for i, rule := range order {
		if i == maxRefusalNotes {
			p.notes.add(fmt.Sprintf("Changes under %d more rules are held as well.", len(order)-i))
			break
		}
		p.notes.add(heldNote(held[rule], rule))
	}
}

func heldNote(paths []string, rule policy.Rule) string {
	return fmt.Sprintf("Held: the change to %s shows in the sandbox, but has not reached the host. Policy: %s. A retry will not help. "+
		"The user can review it with `pier diff` and accept it with `pier apply`.", enumerate(paths), rule)
}

// offerChange reports whether the user approved a change and it was applied.
func (r *Runner) offerChange(ctx context.Context, p *passage, change workspace.Change) bool {
	diff := change.Diff()
	if change.Conflict || len(diff) > maxDiffBytes || strings.Count(diff, "\n") > maxDiffLines ||
		!r.approvals.firstTime(fmt.Sprintf("change %x", sha256.Sum256([]byte(diff)))) {
		return false
	}
	answer, _ := r.approvals.askIn(ctx, p, approve.Question{Kind: approve.Change, Subject: change.Path, Why: change.Rule.String(), Detail: diff})
	if !answer.Yes() {
		if answer.Reason != "" {
			p.notes.add(withReason("The change to "+phrase.Clip(change.Path, maxName)+" was not approved.", answer.Reason))
		}
		return false
	}
	err := change.Apply()
	if err != nil {
		r.notice(err.Error())
		p.notes.add(err.Error())
	}
	return err == nil
}

// listHeld tells the user of all that is held, from this run and from earlier ones.
func (r *Runner) listHeld() {
	paths, err := r.HeldPaths()
	if err != nil {
		r.notice("cannot list the held changes: " + err.Error())
	}
	if len(paths) == 0 {
		return
	}
	text := "these changes are held, and are not on the host; see `pier diff`, then `pier apply` or `pier discard`:"
	for _, path := range paths[:min(len(paths), maxListed)] {
		text += "\n  " + plain.Line(r.Mask(path))
	}
	if rest := len(paths) - maxListed; rest > 0 {
		text += fmt.Sprintf("\n  and %d more", rest)
	}
	r.notice(text)
}
