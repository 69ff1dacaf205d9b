package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"pier/internal/phrase"
	"pier/policy"
	"pier/runner/audit"
	"pier/runner/egress"
	"pier/sandbox/workspace"
)

// A Remote is the gate for calls that pier makes from the host to a server, with credentials that the sandbox must not have.
// They obey the network policy and are recorded. A yes for them opens nothing to the sandbox, unless it is saved as a rule.
type Remote struct {
	runner *Runner
	proxy  *egress.Proxy
	alone  bool // the runner is its own
	// Transport returns the only way that such calls may take.
	Transport func() *egress.Transport
}

// Remote returns a gate under the run's policy. Close it when done.
func (r *Runner) Remote() *Remote {
	proxy := egress.New(egress.Config{Policy: r.Policy, Ask: hostAsker{r, true}, Home: r.config.Home, Project: r.project.Root})
	return &Remote{runner: r, proxy: proxy, Transport: sync.OnceValue(proxy.Transport)}
}

// Remote returns a gate for a command that has no run, and may have no project.
func (c Config) Remote() (*Remote, error) {
	_, noProject := workspace.Find(c.Cwd, c.Home)
	r, err := c.downloader(noProject == nil)
	if err != nil {
		return nil, err
	}
	remote := r.Remote()
	remote.alone = true
	return remote, nil
}

// Call is [Runner.Call] for work that uses the transport.
func (g *Remote) Call(ctx context.Context, call Call, work func(context.Context) error) (Notes, error) {
	r := g.runner
	rules, err := r.policies.fresh()
	if err != nil {
		return nil, brokenPolicy(err)
	}
	p := &passage{Call: call, record: r.newRecord(call)}
	r.under(p, rules)
	err = r.recordAround(ctx, p, g.proxy, func() error { return work(ctx) })
	if errors.Is(err, errUnrecorded) {
		return nil, err
	}
	if logErr := r.write(&p.record); logErr != nil {
		r.notice(logErr.Error())
	}
	if see := r.watcher.Load(); see != nil {
		(*see)(p.record)
	}
	return p.notes, err
}

// recordAround records the start of work that is not done in the project's sandbox, and fills in the record of its end.
func (r *Runner) recordAround(ctx context.Context, p *passage, proxy *egress.Proxy, work func() error) error {
	defer r.approvals.during(p)()
	started := p.record
	started.Outcome = audit.Started
	if err := r.write(&started); err != nil {
		return fmt.Errorf("%w: %w", errUnrecorded, err)
	}
	p.record.Start = started.Seq

	mark := proxy.Begin(ctx)
	err := work()
	p.report(workspace.Report{}, proxy.End(mark), r.approvals.drain())
	p.record.End(outcome(true, err))
	if err != nil {
		p.record.Error = phrase.Clip(err.Error(), 1000)
	}
	return err
}

// Conceal has all that the run shows, saves or passes to the sandbox lose a credential.
func (g *Remote) Conceal(value string) { g.runner.proxy.Conceal(value) }

// Mask is [Runner.Mask].
func (g *Remote) Mask(text string) string { return g.runner.Mask(text) }

// Close ends the idle connections.
func (g *Remote) Close() {
	if g.proxy.Close(); g.alone {
		g.runner.closeLog()
	}
}

// Asking reports whether a question of the run's awaits the user's answer.
func (g *Remote) Asking() bool {
	turn := g.runner.approvals.turn
	if !turn.TryAcquire(1) {
		return true
	}
	turn.Release(1)
	return false
}

// Lend returns a placeholder for one of the run's processes, which the proxy swaps for value in requests to the hosts.
func (r *Runner) Lend(name, value string, hosts []string) string {
	return r.proxy.Lend(name, value, hosts)
}

// Policy is [Runner.Policy].
func (g *Remote) Policy() *policy.Policy { return g.runner.Policy() }
