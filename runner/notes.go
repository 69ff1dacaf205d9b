package runner

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"pier/internal/phrase"
	"pier/internal/plain"
	"pier/policy"
	"pier/sandbox"
)

// The bounds on what one call's notes can add to the model's context.
const (
	maxRefusalNotes = 5   // of each kind
	maxNamed        = 6   // subjects in one note
	maxName         = 200 // bytes in one subject
)

// Notes tell the model what the gate saw or did during a call.
type Notes []string

// String gives one marked line for each note, and "" for none.
func (n Notes) String() string {
	if len(n) == 0 {
		return ""
	}
	return "[pier] " + strings.Join(n, "\n[pier] ")
}

func (n *Notes) add(note string) {
	if note = plain.Line(note); !slices.Contains(*n, note) {
		*n = append(*n, note)
	}
}

const (
	whatWasLost = "Background processes and /tmp are gone; the project and " + sandbox.HomeDir + " are kept."

	lostDuringCall = "The next call gets a new container. " + whatWasLost +
		" This call was not run again, and may have done part of its work: check before you repeat it."
	reopened = "The policy changed, so this call runs in a new container. " + whatWasLost
)

func lostBetweenCalls(why string) string {
	return "The sandbox ended before this call (" + why + "), and the call runs in a new container. " + whatWasLost
}

func overLimit(limit time.Duration) string {
	return fmt.Sprintf("The call was ended by limits.call (%v), and a retry will end the same way. "+
		"Run long work in the background with &, or the user can raise limits.call in their policy.", limit)
}

// A refusal is something that the sandbox tried, as in "read .env", with the decision that stopped it.
type refusal struct {
	action   string
	decision policy.Decision
}

// addRefusals writes one note for each decision, however often a program ran into it.
func (n *Notes) addRefusals(refusals []refusal) {
	var order []policy.Decision
	actions := map[policy.Decision][]string{}
	seen := map[refusal]bool{}
	for _, r := range refusals {
		if seen[r] {
			continue
		}
		if seen[r] = true; actions[r.decision] == nil {
			order = append(order, r.decision)
		}
		actions[r.decision] = append(actions[r.decision], r.action)
	}
	for _, decision := range order[:min(len(order), maxRefusalNotes)] {
		n.add(decision.Explain(enumerate(actions[decision])))
	}
	var rest []string
	for _, decision := range order[min(len(order), maxRefusalNotes):] {
		rest = append(rest, actions[decision]...)
	}
	if len(rest) > 0 {
		n.add("Also refused: " + enumerate(rest) + ". A retry will not help. `pier audit` shows the user each rule.")
	}
}

// enumerate lists the first few names, and counts the rest.
func enumerate(names []string) string {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = phrase.Clip(name, maxName)
	}
	return phrase.List(names, maxNamed)
}

func withReason(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + " The user said: " + reason
}
