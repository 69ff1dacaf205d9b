package runner

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"pier/images"
	"pier/internal/phrase"
	"pier/runner/audit"
	"pier/runner/egress"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

// maxRecorded bounds the approvals that wait for a record.
const maxRecorded = 1000

func (r *Runner) newRecord(call Call) audit.Record {
	record := audit.Record{Run: r.id, Call: call.ID, Tool: call.Tool, Command: call.Command, Path: call.Path}
	record.Begin()
	if call.Arguments != "" {
		record.Arguments = phrase.Clip(r.Mask(call.Arguments), 4000)
	}
	if session := r.session.Load(); session != nil {
		record.Session = *session
	}
	return record
}

func (p *passage) subject() string { return cmp.Or(p.Command, p.Tool+" "+p.Path) }

// under notes the policy that binds the call.
func (r *Runner) under(p *passage, rules *rules) {
	p.record.Policy, p.record.Engine, p.record.Image = rules.digest(), r.engineKind(rules.Policy), cmp.Or(rules.Sandbox.Image, images.Auto)
	if name := r.image.Load(); name != nil && p.record.Image == images.Auto {
		p.record.Image = *name
	}
}

// report puts what the filter and the proxy saw into the call's record and its notes.
func (p *passage) report(files workspace.Report, network egress.Report, approvals []audit.Approval) {
	record := &p.record
	record.Changed, record.Held, record.Reached, record.Secrets = files.Changed, files.Held, network.Reached, network.Secrets
	record.Approvals, record.Omitted = append(record.Approvals, approvals...), files.Omitted+network.Omitted

	// Each kind has its own share of the notes, so that a flood of one cannot push out the other.
	var hosts, paths []refusal
	for _, refused := range network.Refused {
		action := "connect to " + refused.Subject()
		if refused.Action != "" {
			action = refused.Action + " on " + refused.Subject()
		}
		hosts = append(hosts, refusal{action, refused.Decision})
		record.Refusals = append(record.Refusals,
			audit.Refusal{Kind: audit.HostRefusal, Subject: refused.Subject(), Action: refused.Action, Rule: refused.Decision.String()})
	}
	for _, refused := range files.Refused {
		// Where only the file itself may change, write and edit are refused their temporary file, and go on in place.
		if (p.Tool == "write" || p.Tool == "edit") && len(files.Changed) > 0 && strings.HasPrefix(path.Base(refused.Path), ".pier-write-") {
			continue
		}
		paths = append(paths, refusal{refused.Action + " " + refused.Path, refused.Decision})
		record.Refusals = append(record.Refusals,
			audit.Refusal{Kind: audit.PathRefusal, Subject: refused.Path, Action: refused.Action, Rule: refused.Decision.String()})
	}
	p.notes.addRefusals(hosts)
	p.notes.addRefusals(paths)
	for _, notices := range [][]string{network.Notices, files.Notices} {
		for _, notice := range notices[:min(len(notices), maxRefusalNotes)] {
			p.notes.add(notice)
		}
	}
	if rest := len(files.Notices) - maxRefusalNotes; rest > 0 {
		p.notes.add(fmt.Sprintf("%d more files met such trouble. Look for *.pier-conflict-* files.", rest))
	}
}

// write appends a record, with secrets masked in all text that came from the model or the sandbox.
func (r *Runner) write(record *audit.Record) error {
	if record.Outcome == audit.Lost && len(record.Changed) == 0 {
		r.listLost(record)
	}
	record.Refusals, record.Approvals = slices.Clone(record.Refusals), slices.Clone(record.Approvals)
	texts := []*string{&record.Call, &record.Command, &record.Path, &record.Error}
	for _, list := range []*[]string{&record.Changed, &record.Held, &record.Reached} {
		*list = slices.Clone(*list)
		for i := range *list {
			texts = append(texts, &(*list)[i])
		}
	}
	for i := range record.Refusals {
		refused := &record.Refusals[i]
		texts = append(texts, &refused.Subject, &refused.Action, &refused.Rule)
	}
	for i := range record.Approvals {
		texts = append(texts, &record.Approvals[i].Subject, &record.Approvals[i].Reason)
	}
	for _, text := range texts {
		*text = r.Mask(*text)
	}
	r.tally.add(record)
	return r.append(record)
}

// collectLate takes the report that no next call in this sandbox will.
func (b *berth) collectLate(a *attachment) {
	if !a.commanded.Load() || guestAlive(a.box.Guest()) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.runner.life), settleWait)
	defer cancel()
	if mark, err := a.box.Begin(history.WithCall(ctx, history.Call{Background: true})); err == nil {
		files, _ := a.box.End(ctx, mark) // a sandbox that has died has none
		late := &b.late
		late.Changed, late.Held = append(late.Changed, files.Changed...), append(late.Held, files.Held...)
		late.Refused, late.Omitted = append(late.Refused, files.Refused...), late.Omitted+files.Omitted
	}
}

// recordBackground records what servers did after the last call. The berth must be closed.
func (r *Runner) recordBackground() error {
	if !r.used.Load() {
		return nil
	}
	network, approvals := r.proxy.End(r.proxy.Begin(r.life)), r.approvals.drain()
	files := r.berth.late
	if len(network.Reached)+len(network.Refused)+len(approvals)+len(files.Changed)+len(files.Held)+len(files.Refused) == 0 {
		return nil
	}
	p := passage{record: r.newRecord(Call{Tool: "background"})}
	r.under(&p, r.policies.loaded.Load())
	p.report(files, network, approvals)
	p.record.Outcome = audit.Done
	return r.write(&p.record)
}
