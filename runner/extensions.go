package runner

import (
	"context"
	"fmt"
	"slices"

	"pier/internal/phrase"
	"pier/runner/approve"
	"pier/runner/audit"
)

// TrustExtensions reports whether the project's own extensions may run, as they are now. It asks unless the user has
// trusted this very content before, or has just said yes to the project as a whole.
func (r *Runner) TrustExtensions(ctx context.Context, digest, files string, justTrusted bool) (bool, error) {
	a := r.approvals
	remembered, err := a.memory.Read()
	if err != nil || slices.Contains(remembered.Extensions, digest) {
		return err == nil, err
	}
	if !justTrusted {
		answer, entry, err := a.ask(ctx, approve.Question{
			Kind: approve.Confirm, Subject: "Run this project's extensions? They are new, or have changed.", Detail: files,
			Why: "They run in the sandbox, but can read and change the conversation, and spend on your models.",
		})
		if a.pend(entry); !answer.Yes() {
			return false, err
		}
	}
	a.saved(a.memory.Add(approve.Remembered{Extensions: []string{digest}}))
	return true, nil
}

// Record puts in the audit log something that pier does on the host for the sandbox. That runs only once its start is
// recorded, and returns what to add to the call's Command.
func (r *Runner) Record(call Call, do func() (detail string, err error)) error {
	r.open.RLock()
	defer r.open.RUnlock()
	if err := r.life.Err(); err != nil {
		return err
	}
	p := passage{record: r.newRecord(call)}
	r.under(&p, r.policies.loaded.Load())
	started, record := p.record, &p.record
	started.Outcome = audit.Started
	if err := r.write(&started); err != nil {
		return fmt.Errorf("%w: %w", errUnrecorded, err)
	}
	detail, err := do()
	record.Start, record.Command = started.Seq, record.Command+detail
	if record.End(outcome(true, err)); err != nil {
		record.Error = err.Error()
	}
	if logErr := r.write(record); logErr != nil {
		r.notice(logErr.Error())
	}
	return err
}

// Refuse records a call that something before the gate has stopped.
func (r *Runner) Refuse(call Call, why error) {
	r.open.RLock()
	defer r.open.RUnlock()
	p := passage{record: r.newRecord(call)}
	r.under(&p, r.policies.loaded.Load())
	p.record.Outcome, p.record.Error = audit.Refused, phrase.Clip(why.Error(), 2000)
	if err := r.write(&p.record); err != nil && r.life.Err() == nil {
		r.notice(err.Error())
	}
}
