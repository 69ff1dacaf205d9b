package checkpoint

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"pier/sandbox/workspace/history"
)

// doubts names the changes that an undo of steps may wrongly take or leave, since several runs were at work.
func (c *Checkpoints) doubts(steps []*history.Step, alone bool, mine func(history.Call) bool) (doubts Conflicts, err error) {
	run, prompt, first := "", "", 0
	if len(steps) > 0 {
		run, prompt, first = steps[0].Run, steps[0].Prompt, steps[len(steps)-1].Number
	}
	undone := map[string]bool{}
	for step := c.Step(c.Head()); step != nil; step = c.Step(step.Parent) {
		if taken, ok := strings.CutPrefix(step.Prompt, reverts); ok {
			undone[taken] = true
		}
		if undone[step.Prompt] {
			continue
		}
		ours := func(other history.Call) bool {
			return other.Prompt != "" && other.Prompt == prompt ||
				step.Number > first && (other.Prompt == "" || mine != nil && mine(other) && !undone[other.Prompt])
		}
		var reason string
		switch {
		case step.Prompt == prompt && len(step.Also) > 0:
			reason = fmt.Sprintf("it would be undone, but %s was at work too and may have changed it", describe(step.Also[0]))
		case step.Prompt == prompt && step.Beside:
			reason = "it would be undone, but a process of another run may have changed it"
		case step.Prompt == prompt:
			continue
		case alone && step.Number > first && step.Background && step.Run != run:
			reason = fmt.Sprintf("it would be undone, but %s changed it in the background", describe(step.Call))
		case slices.ContainsFunc(step.Also, ours), step.Beside && len(steps) > 0 && !alone && step.Number > first && step.Run != run:
			reason = fmt.Sprintf("it would stay, but %s was not alone at work and may not have changed it", describe(step.Call))
		default:
			continue
		}
		changes, err := c.Differences(step.Parent, step.Number)
		if err != nil {
			return nil, err
		}
		for _, change := range changes {
			// The file that a write or an edit names is its own, with the folders that it made.
			if !strings.HasPrefix(step.Path+"/", change.Path+"/") && !strings.HasPrefix(path.Base(change.Path), history.DraftPrefix) {
				doubts = append(doubts, history.Conflict{Path: change.Path, Reason: reason})
			}
		}
	}
	return doubts, nil
}

func describe(call history.Call) string {
	if call.Title == "" {
		return "another run"
	}
	return fmt.Sprintf("the run of %q", call.Title)
}
