package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"pier/internal/phrase"
	"pier/policy"
	"pier/runner/approve"
	"pier/runner/audit"
)

// approvals puts the run's questions to the user, one at a time, and keeps the answers.
type approvals struct {
	runner *Runner
	memory approve.Memory
	turn   *semaphore.Weighted
	// presetTurn makes the hosts of a preset wait for the answer that the first of them gets.
	presetTurn *semaphore.Weighted

	// widened is set once the user has given this run something that other runs lack.
	widened atomic.Bool

	mu       sync.Mutex
	calls    []*passage       // those in progress
	pending  []audit.Approval // the proxy's questions, until a call ends
	commands []string         // commands.ask patterns that are allowed for the run
	ahead    []approve.Topic  // approved before they are asked
	waiting  waitingGrants
	offered  map[string]bool // what is asked only once a run
}

func newApprovals(r *Runner) *approvals {
	memory := approve.Memory(r.config.Home.Project(r.project.Root, "approvals.json"))
	return &approvals{runner: r, memory: memory, turn: semaphore.NewWeighted(1), presetTurn: semaphore.NewWeighted(1), offered: map[string]bool{}}
}

// ask returns a no for anything but a yes that the question offered.
func (a *approvals) ask(ctx context.Context, q approve.Question) (approve.Answer, audit.Approval, error) {
	entry := audit.Approval{Kind: q.Kind, Subject: q.Subject, Answer: "unanswered"}
	if err := a.turn.Acquire(ctx, 1); err != nil {
		return approve.Answer{}, entry, err
	}
	defer a.turn.Release(1)
	q.Command, q.Detail = a.runner.Mask(q.Command), a.runner.Mask(q.Detail)
	answer, err := a.answer(ctx, q)
	if err != nil {
		return approve.Answer{}, entry, err
	}
	if !q.Offers(answer.Scope) {
		answer.Scope = approve.No
	}
	answer.Reason = phrase.Clip(answer.Reason, 2000)
	entry.Answer, entry.Reason = cmp.Or(string(answer.Scope), "no"), answer.Reason
	return answer, entry, nil
}

// askIn asks on behalf of a call, and adds the answer to its record.
func (a *approvals) askIn(ctx context.Context, p *passage, q approve.Question) (approve.Answer, error) {
	if q.Ahead = p.Tool == aheadTool; !q.Ahead {
		q.Command = p.subject()
	}
	answer, entry, err := a.ask(ctx, q)
	p.record.Approvals = append(p.record.Approvals, entry)
	return answer, err
}

// during notes that a call is in progress until the returned function is called.
func (a *approvals) during(p *passage) (done func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, p)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.calls = slices.DeleteFunc(a.calls, func(other *passage) bool { return other == p })
	}
}

// inProgress describes what could be behind a connection.
func (a *approvals) inProgress() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	var subjects []string
	for _, p := range a.calls {
		subjects = append(subjects, p.subject())
	}
	return cmp.Or(strings.Join(subjects, "\n"), "none: a process that an earlier call left running")
}

// pend keeps a question of the proxy's for the next record.
func (a *approvals) pend(entry audit.Approval) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.pending) < maxRecorded {
		a.pending = append(a.pending, entry)
	}
}

func (a *approvals) drain() []audit.Approval {
	a.mu.Lock()
	defer a.mu.Unlock()
	pending := a.pending
	a.pending = nil
	return pending
}

// firstTime reports whether the run has yet to offer this.
func (a *approvals) firstTime(offer string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	first := !a.offered[offer]
	a.offered[offer] = true
	return first
}

// saved tells the user when a lasting answer could not be kept. It holds for the run all the same.
func (a *approvals) saved(err error) {
	if err != nil {
		a.runner.notice("the answer holds for this run only, as it could not be saved: " + err.Error())
	}
}

// command returns an error if commands.deny matches the call, or a match of commands.ask gets no yes.
func (a *approvals) command(ctx context.Context, p *passage, rules *policy.Policy) error {
	for _, decision := range rules.Commands.Matches(p.Command) {
		var answer approve.Answer
		if decision.Verdict == policy.Ask {
			var err error
			answer, err = a.askCommand(ctx, p, decision.Rule, rules.Locked("commands"))
			switch {
			case answer.Yes():
				continue
			case errors.Is(err, context.Canceled):
				return err
			case err != nil:
				decision.Reason = err.Error()
				decision.Remedy = "run pier in a terminal and answer, or change the rule at " + decision.Rule.Source()
			default:
				decision.Reason = "the user said no"
			}
		}
		p.record.Refusals = append(p.record.Refusals, audit.Refusal{Kind: audit.CommandRefusal, Subject: decision.Rule.Pattern, Rule: decision.Rule.String()})
		return errors.New(withReason(decision.Explain("this command, of which no part was run"), answer.Reason))
	}
	return nil
}

func (a *approvals) askCommand(ctx context.Context, p *passage, rule policy.Rule, locked bool) (approve.Answer, error) {
	a.mu.Lock()
	allowed := slices.Contains(a.commands, rule.Pattern)
	a.mu.Unlock()
	if allowed {
		return approve.Answer{Scope: approve.Run}, nil
	}
	q := approve.Question{Kind: approve.Command, Subject: rule.Pattern, Why: rule.String()}
	// The user cannot switch off for good a question that the organisation has set.
	if !locked && rule.Layer != policy.Organisation {
		remembered, err := a.memory.Read()
		if err != nil {
			a.runner.notice(err.Error())
		} else if slices.Contains(remembered.Commands, rule.Pattern) {
			return approve.Answer{Scope: approve.Always}, nil
		} else {
			q.Stores = fmt.Sprintf("%q under commands in %s", rule.Pattern, a.memory)
		}
	}
	answer, err := a.askIn(ctx, p, q)
	if answer.Scope == approve.Always {
		a.saved(a.memory.Add(approve.Remembered{Commands: []string{rule.Pattern}}))
	}
	if answer.Scope == approve.Run || answer.Scope == approve.Always {
		a.mu.Lock()
		a.commands = append(a.commands, rule.Pattern)
		a.mu.Unlock()
	}
	return answer, err
}
