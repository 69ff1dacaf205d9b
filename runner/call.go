package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"pier/runner/audit"
	"pier/runner/egress"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

// settleWait bounds the wait for the filter's report, which is wanted even of a call that was cancelled.
const settleWait = 30 * time.Second

// A Call is one use of a tool.
type Call struct {
	ID      string // the model's name for it
	Tool    string
	Command string // the shell script, if it runs one
	Path    string // the file or folder, if it names one
	// Arguments is the JSON that an MCP tool gets. The record keeps its start.
	Arguments string
	// Unlimited lifts limits.call, for a command that the user typed.
	Unlimited bool
}

// A passage is one call's way through the gate.
type passage struct {
	Call
	record  audit.Record
	notes   Notes
	prelude string // shell text that goes before the command
}

// Call runs work in the sandbox if the policy lets it, and records what came of it.
//
// The notes belong in the call's result, with an error too. The error is work's own, or says why work did not run
// or was cut off. If it wraps [sandbox.ErrUnavailable], the run cannot go on. Work is never run twice.
func (r *Runner) Call(ctx context.Context, call Call, work func(context.Context, *Box) error) (Notes, error) {
	r.open.RLock()
	defer r.open.RUnlock()
	return r.call(ctx, call, work)
}

func (r *Runner) call(ctx context.Context, call Call, work func(context.Context, *Box) error) (Notes, error) {
	if r.life.Err() != nil {
		return nil, errors.New("the run has ended")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()

	p := &passage{Call: call, record: r.newRecord(call)}
	defer r.approvals.during(p)()
	err := r.pass(ctx, p, work)

	record := &p.record
	record.End(outcome(record.Start != 0, err))
	if err != nil {
		record.Error = err.Error()
	}
	if logErr := r.write(record); logErr != nil && !errors.Is(err, errUnrecorded) {
		r.notice(logErr.Error())
	}
	if see := r.watcher.Load(); see != nil {
		(*see)(*record)
	}
	for i, note := range p.notes {
		p.notes[i] = r.Mask(note)
	}
	return p.notes, err
}

var errUnrecorded = errors.New("the call did not run, because it could not be recorded")

func (r *Runner) pass(ctx context.Context, p *passage, work func(context.Context, *Box) error) error {
	rules, err := r.policies.fresh()
	if r.under(p, rules); err != nil {
		return brokenPolicy(err)
	}
	if p.Command != "" {
		if err := r.approvals.command(ctx, p, rules.Policy); err != nil {
			return err
		}
		r.offerPresets(ctx, p)
	}
	if p.Tool != createTool {
		if err := r.installPackages(ctx, p, rules); err != nil {
			return err
		}
	}
	if p.Tool != createTool && p.Path == "" {
		if err := r.create(ctx, &p.notes); err != nil {
			return err
		}
	}

	stay, err := r.berth.enter(r.checkpointed(ctx, p, rules), &p.notes)
	if err != nil {
		return err
	}
	files, network, err := r.run(ctx, p, stay, work)
	r.berth.leave()
	r.keepCheckpoints(files, err)

	p.report(files, network, r.approvals.drain())
	if errors.Is(err, wire.ErrLost) {
		p.notes.add(lostDuringCall)
		return lostError{r.berth.lost(stay.attachment)}
	}
	hintAtPackages(p)
	r.settleHeld(ctx, p, files.Held)
	return err
}

func (r *Runner) run(ctx context.Context, p *passage, stay stay, work func(context.Context, *Box) error) (files workspace.Report, network egress.Report, err error) {
	r.under(p, stay.rules)
	started := p.record
	started.Outcome = audit.Started
	if err := r.write(&started); err != nil {
		_, _ = stay.box.End(ctx, stay.mark) // nothing has run, so there is nothing to report
		return files, network, fmt.Errorf("%w: %w", errUnrecorded, err)
	}
	p.record.Start = started.Seq

	r.used.Store(true)
	if p.Path == "" {
		stay.commanded.Store(true)
	}
	mark := r.proxy.Begin(ctx)
	box := &Box{Client: stay.box.Guest(), dir: r.Dir(), prelude: p.prelude, env: func() []string { return slices.Concat(r.proxy.Env(), stay.rules.env) }}
	box.disk = r.diskBounds(stay.rules)
	if !p.Unlimited {
		box.limit = stay.rules.Limits.Call
	}
	if p.Tool != createTool { // a repository's own command is no reason to bring out the user's login
		r.offerLogin(ctx, p, box)
	}
	err = box.lend(ctx, p.Call, work)
	p.record.ExitCode = box.exitCode.Load()
	if box.capped.Load() {
		p.notes.add(overLimit(box.limit))
	}

	settle, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleWait)
	defer cancel()
	files, endErr := stay.box.End(settle, stay.mark)
	if endErr != nil {
		// With no report, nothing can be said of what the call did to the project.
		err = errors.Join(wire.ErrLost, err)
	}
	return files, r.proxy.End(mark), err
}

// A lostError says that the sandbox died under a call.
type lostError struct{ why string }

func (e lostError) Error() string { return "the sandbox ended during this call: " + e.why }

func (lostError) Unwrap() error { return wire.ErrLost }

func brokenPolicy(err error) error {
	return fmt.Errorf("the policy has changed and cannot be read, so no call can run: %w. A retry will not help until the user has fixed it", err)
}

func outcome(ran bool, err error) audit.Outcome {
	switch {
	case err == nil:
		return audit.Done
	case errors.Is(err, context.Canceled):
		return audit.Cancelled
	case !ran:
		return audit.Refused
	case errors.Is(err, wire.ErrLost):
		return audit.Lost
	}
	return audit.Failed
}
