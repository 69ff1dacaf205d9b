package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"pier/images"
	"pier/internal/phrase"
	"pier/internal/plain"
	"pier/policy"
	"pier/runner/audit"
	"pier/runner/egress"
	"pier/sandbox"
	"pier/sandbox/wire"
)

// A setUp runs the steps of a Dockerfile and of sandbox.setup. It has a proxy of its own, which knows
// the policy's hosts but none of its secrets, ports or services.
type setUp struct {
	*Runner
	rules   *rules
	network atomic.Pointer[policy.Policy]
	proxy   *egress.Proxy
}

// plan lists the steps that go on top of the toolchain.
func (r *Runner) plan(t toolchain, p *rules, commands []string) (plan images.Plan, err error) {
	if t.Ref == images.Host && len(commands) > 0 {
		return plan, fmt.Errorf("%w: sandbox.setup cannot change the host's toolchain; use --image auto, or name an image", sandbox.ErrUnavailable)
	}
	plan, err = t.Plan(approvedFiles{r, p}, t.prepared.Base(), commands)
	if err != nil {
		return plan, unusable(err)
	}
	return plan, nil
}

// setUp returns the toolchain with its recipe and the commands applied, from the cache where it can.
func (r *Runner) setUp(ctx context.Context, t toolchain, p *rules, commands []string) (*sandbox.Prepared, error) {
	plan, err := r.plan(t, p, commands)
	if err != nil {
		return nil, err
	}
	s := &setUp{Runner: r, rules: p}
	defer func() {
		if s.proxy != nil {
			s.proxy.Close()
		}
	}()
	work := sandbox.SetUp{Plan: plan, Run: s.runLayer}
	if len(plan.Layers) > 0 {
		// Projects share the cache, so one that redirects a host must not fill it for the others.
		work.Inputs = fmt.Sprintf("%q %s", p.env, p.Digest("network.hosts"))
	}
	for _, layer := range plan.Layers {
		if network, err := s.networkOf(layer); err == nil && len(network.AptMirrors) > 0 {
			work.Inputs += fmt.Sprint(network.AptMirrors) // the image's sources will name them
			break
		}
	}
	return t.prepared.SetUp(ctx, work)
}

func (s *setUp) networkOf(layer images.Layer) (*policy.Policy, error) {
	if layer.Packages {
		return s.policies.with(images.PackagePresets())
	}
	return s.rules.Policy, nil
}

func (s *setUp) runLayer(ctx context.Context, guest *wire.Client, layer images.Layer) (err error) {
	network, err := s.networkOf(layer)
	if err != nil {
		return err
	}
	s.network.Store(network)
	if s.proxy == nil {
		s.proxy = egress.New(egress.Config{Policy: s.network.Load, Ask: hostAsker{s.Runner, true}, Home: s.config.Home, Project: s.project.Root, HostsOnly: true})
	}
	if err := s.proxy.Attach(ctx, guest); err != nil {
		return err
	}
	if len(network.AptMirrors) > 0 {
		layer.Steps = append([]images.Step{images.PointApt(network.AptMirrors)}, layer.Steps...)
	}
	for _, step := range layer.Sequence() {
		if step.Title == "" {
			err = s.execute(ctx, guest, step)
		} else {
			s.notice("setting up: " + step.Title)
			err = s.recorded(ctx, Call{Tool: "setup", Command: step.Title}, func() error { return s.execute(ctx, guest, step) })
		}
		if err != nil {
			return fmt.Errorf("the set-up failed at %s: %s\nNothing of that step was kept", plain.Line(cmp.Or(step.Title, "one of pier's own steps")), visible(err))
		}
	}
	return nil
}

// recorded runs a step and records it, as a call would be.
func (s *setUp) recorded(ctx context.Context, call Call, step func() error) error {
	p := &passage{Call: call}
	p.record = s.newRecord(p.Call)
	s.under(p, s.rules)
	err := s.recordAround(ctx, p, s.proxy, step)
	if errors.Is(err, errUnrecorded) {
		return err
	}
	if err == nil && len(p.record.Refusals) > 0 {
		s.notice("the step succeeded, though it was refused " + enumerateRefusals(p.record.Refusals))
	} else if err != nil {
		p.record.Error, _, _ = strings.Cut(err.Error(), "\n")
		err = errors.New(strings.Join(append([]string{err.Error()}, p.notes...), "\n"))
	}
	return errors.Join(err, s.write(&p.record))
}

func enumerateRefusals(refusals []audit.Refusal) string {
	var subjects []string
	for _, refusal := range refusals {
		subjects = append(subjects, refusal.Subject)
	}
	return enumerate(slices.Compact(subjects))
}

func (s *setUp) execute(ctx context.Context, guest *wire.Client, step images.Step) error {
	for _, file := range step.Files {
		if err := guest.WriteFile(ctx, path.Join(images.Staging, file.Name), file.Data); err != nil {
			return err
		}
	}
	return s.runToEnd(ctx, guest, wire.Exec{
		Argv: sandbox.AsUser(step.User, step.Argv), Dir: step.Dir,
		Env: slices.Concat([]string{"DEBIAN_FRONTEND=noninteractive"}, step.Env, s.proxy.Env(), s.rules.env),
	})
}

func (s *setUp) runToEnd(ctx context.Context, guest *wire.Client, request wire.Exec) error {
	request.Timeout = s.rules.Limits.Call
	result, err := guest.Exec(ctx, request, nil)
	switch {
	case err != nil:
		return err
	case result.TimedOut:
		return fmt.Errorf("it ran past limits.call (%v)%s", s.rules.Limits.Call, lastLines(result.Text))
	case result.ExitCode != 0:
		return fmt.Errorf("exit status %d%s", result.ExitCode, lastLines(result.Text))
	}
	return nil
}

// lastLines is the end of a program's output, to follow a message.
func lastLines(output string) string {
	const most = 15
	lines := strings.Split(strings.TrimSpace(plain.Text(output)), "\n")
	var out strings.Builder
	for _, line := range lines[max(len(lines)-most, 0):] {
		if line != "" {
			out.WriteString("\n  | " + phrase.Clip(line, 300))
		}
	}
	return out.String()
}

// visible words an error that may quote a project's file.
func visible(err error) string { return plain.Visible(err.Error()) }
