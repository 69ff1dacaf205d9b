package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"pier/internal/interrupt"
	"pier/policy"
	"pier/runner/approve"
	"pier/runner/audit"
	"pier/sandbox"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

const (
	// aheadTool names in the audit log the questions that are asked before the user leaves.
	aheadTool = "ahead"
	// engineOutage is how long a patient run waits for an engine that has worked and is gone.
	engineOutage = time.Hour
)

// AskAhead puts now the questions that the project and its policy are bound to raise: its package registries,
// each pattern under commands.ask, and the login for a git remote that may be reached. A yes holds for the run.
func (r *Runner) AskAhead(ctx context.Context) error {
	call := Call{Tool: aheadTool, Path: "."}
	p := &passage{Call: call, record: r.newRecord(call)}
	r.offerPresets(ctx, p)
	rules := r.Policy()
	for _, rule := range rules.Rules() {
		if rule.Section == "commands.ask" && rules.Commands.Decide(rule.Pattern).Verdict == policy.Ask {
			_, _ = r.approvals.askCommand(ctx, p, rule, rules.Locked("commands")) // what gets no yes is refused if it comes up
		}
	}
	_, err := r.Call(ctx, call, func(ctx context.Context, box *Box) error {
		p.Command = "git push"
		if slices.ContainsFunc(loginHosts(ctx, p.Command, box), func(host string) bool { return r.Policy().Network.Decide(host, 443).Allowed() }) {
			r.offerLogin(ctx, p, box)
		}
		for _, entry := range p.record.Approvals {
			r.approvals.pend(entry)
		}
		return nil
	})
	return err
}

// Approve gives a yes, for the rest of the run, to a question that went unanswered.
func (r *Runner) Approve(ctx context.Context, topic approve.Topic) error {
	if topic.Kind == approve.Host {
		host, port, err := splitSubject(topic.Subject)
		if err != nil {
			return err
		}
		return r.Allow(ctx, policy.HostRule(host, port), approve.Run)
	}
	if !topic.Foreseeable() {
		return fmt.Errorf("%s cannot be approved before it is asked", topic)
	}
	a := r.approvals
	a.mu.Lock()
	a.ahead = append(a.ahead, topic)
	delete(a.offered, "login "+topic.Subject)
	a.mu.Unlock()
	r.tally.answered(audit.Approval{Kind: topic.Kind, Subject: topic.Subject, Answer: string(approve.Run)})
	return nil
}

// answer is the yes that was given ahead of the question, or else the user's answer.
func (a *approvals) answer(ctx context.Context, q approve.Question) (approve.Answer, error) {
	a.mu.Lock()
	given := q.Topic().Foreseeable() && (slices.Contains(a.ahead, q.Topic()) || slices.Contains(a.runner.config.Yes, q.Topic()))
	a.mu.Unlock()
	switch {
	case !given:
		return a.runner.config.Asker.Ask(ctx, q)
	case q.Offers(approve.Run):
		return approve.Answer{Scope: approve.Run}, nil
	}
	return approve.Answer{Scope: approve.Once}, nil
}

// BePatient makes calls wait for an engine that has gone, as when its daemon restarts, in place of ending the run.
func (r *Runner) BePatient() { r.patient.Store(true) }

// outlast opens a sandbox. In a patient run that has had one, it keeps trying.
func (b *berth) outlast(a *attachment, found func()) error {
	r, began := b.runner, time.Now()
	for tries := 0; ; tries++ {
		err := b.open(a, found)
		if !errors.Is(err, sandbox.ErrUnavailable) || !r.patient.Load() || b.last.Load() == nil || time.Since(began) > engineOutage {
			return err
		}
		if tries == 0 {
			r.notice(fmt.Sprintf("waiting up to %v for the sandbox to come back: %v", engineOutage, err))
		}
		if err := interrupt.Sleep(r.life, min(time.Second/4<<min(tries, 8), 30*time.Second)); err != nil {
			return err
		}
	}
}

// diskBounds tells the guest how much a run may write, and where it can besides the usual places.
func (r *Runner) diskBounds(rules *rules) *wire.Disk {
	disk := &wire.Disk{Limit: rules.Limits.Disk}
	for _, mount := range rules.Mounts {
		if mount.Write {
			disk.Folders = append(disk.Folders, mount.At)
		}
	}
	if r.project.GitDir != "" {
		disk.Folders = append(disk.Folders, workspace.GitMount)
	}
	return disk
}
