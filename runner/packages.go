package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"pier/images"
	"pier/policy"
	"pier/policy/store"
	"pier/runner/approve"
	"pier/runner/audit"
	"pier/sandbox"
)

const (
	howToInstall = "To get a system package, start a command with `" + images.InstallCommand + " NAME...`, which asks the user."
	// installed stands in for the request in the sandbox, so that the rest of its script runs.
	installed = "pier() { :; }; "
)

// installPackages serves a call that starts with a request for packages. After a yes and a set-up that has worked,
// the request is in the user's policy, and so the call finds a container that has them.
func (r *Runner) installPackages(ctx context.Context, p *passage, rules *rules) error {
	names, _ := images.PackageRequest(p.Command)
	if names == nil {
		return nil
	}
	command, list := images.InstallCommand+" "+strings.Join(names, " "), strings.Join(names, ", ")
	if p.prelude = installed; slices.Contains(rules.Sandbox.Setup, command) {
		p.notes.add("Already installed: " + list + ".")
		return nil
	}
	a, err := r.berth.ready(ctx)
	if err != nil {
		return err
	}
	file := policy.UserProjectFile(r.config.Home, r.project.Root)
	decision := policy.Decision{
		Verdict: policy.Ask,
		Remedy:  fmt.Sprintf("list %q under sandbox.setup in their policy", command),
	}
	var answer approve.Answer
	switch {
	case rules.Locked("sandbox"):
		decision.Reason, decision.Remedy = "the organisation has locked the sandbox's set-up", "ask whoever keeps "+policy.OrganisationFile
	case a.toolchain.Ref == images.Host:
		decision.Reason, decision.Remedy = "the sandbox has the host's toolchain, read-only", "install it on the host, or run pier with `--image auto`"
	default:
		answer, err = r.approvals.askIn(ctx, p, approve.Question{
			Kind: approve.Packages, Subject: list,
			Detail: fmt.Sprintf("Adds %q to sandbox.setup in %s.\nIt runs as root in a container without the project, and may download from %s.\nThe sandbox then restarts.",
				command, file, strings.Join(images.PackagePresets(), " and ")),
		})
		if decision.Reason = "the user said no"; errors.Is(err, context.Canceled) {
			return err
		} else if err != nil {
			decision.Reason = err.Error()
		}
	}
	if !answer.Yes() {
		p.record.Refusals = append(p.record.Refusals, audit.Refusal{Kind: audit.CommandRefusal, Subject: command, Rule: decision.Reason})
		return errors.New(withReason(decision.Explain("install "+list), answer.Reason))
	}
	// A name that does not exist must not get into the policy, where it would fail every later start.
	if _, err := r.setUp(ctx, a.toolchain, rules, append(slices.Clip(rules.Sandbox.Setup), command)); err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// Not wrapped: the sandbox is as good as it was.
		return fmt.Errorf("nothing was installed, and the command did not run: %s", strings.TrimPrefix(err.Error(), sandbox.ErrUnavailable.Error()+": "))
	}
	if err := store.AddSetup(r.config.Home, r.project.Root, command); err != nil {
		return err
	}
	p.notes.add("The user agreed, and the sandbox now has " + list + ".")
	return nil
}

// hintAtPackages follows a failed attempt to install something as root.
func hintAtPackages(p *passage) {
	if code := p.record.ExitCode; code == nil || *code == 0 || p.prelude != "" {
		return
	}
	if policy.Runs(p.Command, "apt-get install", "apt install", "apk add", "dnf install", images.InstallCommand) {
		p.notes.add("The sandbox has no root. " + howToInstall)
	}
}
