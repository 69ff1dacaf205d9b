package tui

import (
	"context"
	"fmt"
	"strings"

	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
	"pier/runner/review"
)

// withChanges calls use with the review's changes at or below some paths, if there are any. The comparison lasts until use calls done.
func (m *model) withChanges(paths []string, use func(c *review.Comparison, changes []review.Change, done func())) {
	r := m.runner.Review()
	m.spawn(func(context.Context) func() {
		c, err := r.Compare()
		return func() {
			if m.failed(err) {
				return
			}
			done := func() {
				c.Close()
				m.lookAtProject()
			}
			if changes := c.Select(paths...); len(changes) > 0 {
				use(c, changes, done)
				return
			}
			done()
			m.note(theme.Muted, strings.TrimSuffix("The review has no changes at "+strings.Join(paths, ", "), " at ")+".")
		}
	})
}

func (m *model) reviewDiff(c *review.Comparison, changes []review.Change) string {
	var diff strings.Builder
	if err := c.Diff(&diff, changes, true); err != nil {
		fmt.Fprintln(&diff, "The rest cannot be shown:", rows.Flat(err.Error()))
	}
	return m.runner.Mask(strings.TrimLeft(diff.String(), "\n"))
}

func (m *model) showReview(paths []string) {
	m.withChanges(paths, func(c *review.Comparison, changes []review.Change, done func()) {
		defer done()
		m.report("Review "+c.ID+", which your checkout does not have (/apply, /discard)", m.reviewDiff(c, changes), transcript.Diff)
	})
}

func labels(changes []review.Change) string {
	var text strings.Builder
	for _, change := range changes {
		fmt.Fprintln(&text, rows.Flat(change.Label()))
	}
	return text.String()
}

func (m *model) applyReview(paths []string) {
	m.withChanges(paths, func(c *review.Comparison, changes []review.Change, done func()) {
		ordinary, held := review.Split(changes)
		askHeld := done
		if len(held) > 0 {
			askHeld = func() {
				m.confirmThen("Apply these held changes to your checkout?", m.reviewDiff(c, held), func() { m.takeChanges(c, held) }, done)
			}
		}
		if len(ordinary) == 0 {
			askHeld()
			return
		}
		m.confirmThen("Apply these changes to your checkout?", labels(ordinary), func() { m.takeChanges(c, ordinary) }, askHeld)
	})
}

func (m *model) takeChanges(c *review.Comparison, changes []review.Change) {
	results, err := c.Apply(changes, review.Options{})
	m.failed(err)
	for _, result := range results {
		if !m.failed(result.Err) {
			m.note(theme.Success, map[review.Outcome]string{review.Applied: "Applied ", review.Merged: "Merged "}[result.Outcome]+rows.Flat(result.Path))
		}
	}
}

func (m *model) discardReview(paths []string) {
	m.withChanges(paths, func(c *review.Comparison, changes []review.Change, done func()) {
		m.confirmThen("Drop these changes from the review?", labels(changes), func() {
			if !m.failed(c.Discard(changes)) {
				m.note(theme.Success, "Dropped the changes. The sandbox sees those files as they were.")
			}
		}, done)
	})
}
