package runner

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"

	"pier/policy"
	"pier/sandbox"
	"pier/sandbox/workspace"
)

func engineName(p *policy.Policy) string { return cmp.Or(p.Sandbox.Engine, "auto") }

// engineKind is what auto stands for, once that is known.
func (r *Runner) engineKind(p *policy.Policy) string {
	if kind := r.engine.Load(); kind != nil && engineName(p) == "auto" {
		return *kind
	}
	return engineName(p)
}

func (r *Runner) sandboxConfig(p *rules, progress io.Writer) (sandbox.Config, error) {
	paths, err := r.workspaceRules(p.Policy)
	var review *workspace.Project
	if r.visit != nil {
		review = &r.tree
	}
	return sandbox.Config{
		Review:   review,
		Home:     r.config.Home,
		Project:  r.project,
		Runtime:  p.Sandbox.Runtime,
		Limits:   limits(p.Policy),
		Mounts:   slices.Concat(mounts(p.Policy), r.config.Mounts),
		ShareKey: r.shareKey(p),
		Rules:    paths,
		Progress: progress,
	}, err
}

// sameContainer reports whether a container that was made under one policy fits the other.
func sameContainer(a, b *policy.Policy) bool {
	limitsA, limitsB := limits(a), limits(b)
	limitsA.Idle = limitsB.Idle
	return engineName(a) == engineName(b) && a.Sandbox.Image == b.Sandbox.Image && a.Sandbox.Runtime == b.Sandbox.Runtime &&
		slices.Equal(a.Sandbox.Setup, b.Sandbox.Setup) && limitsA == limitsB && slices.Equal(mounts(a), mounts(b))
}

func limits(p *policy.Policy) sandbox.Limits {
	l := p.Limits
	return sandbox.Limits{Memory: l.Memory, Pids: l.PIDs, CPUs: l.CPUs, Disk: l.Disk, Idle: l.Idle}
}

func mounts(p *policy.Policy) (list []sandbox.Mount) {
	for _, m := range p.Mounts {
		list = append(list, sandbox.Mount{Host: m.Host, At: m.At, Write: m.Write})
	}
	return list
}

// workspaceRules adds to the policy's paths what the user's own git config makes dangerous.
func (r *Runner) workspaceRules(p *policy.Policy) (rules workspace.Rules, err error) {
	git := r.git()
	if git.Err != nil {
		return rules, fmt.Errorf("cannot tell which hooks your git runs: %w", git.Err)
	}
	rules = workspace.Rules{Paths: p.Paths, HooksPaths: git.HooksPaths}
	var holds []policy.PathRule
	for _, file := range git.InProject {
		rule := policy.Rule{Pattern: policy.LiteralPattern(file), Layer: policy.User, File: "the user's git config"}
		holds = append(holds, policy.PathRule{Kind: policy.Hold, Rule: rule})
	}
	if len(holds) > 0 {
		rules.Paths, err = p.Paths.With(holds...)
	}
	return rules, err
}

// shareKey keeps runs with different rights apart: in one container, each could act through the other's processes.
func (r *Runner) shareKey(p *rules) string {
	if r.hasOwnGrants(p) {
		return p.digest() + "+" + r.id
	}
	// One rule can give each run another secret, or none.
	var values []string
	for _, secret := range p.Secrets {
		values = append(values, os.Getenv(secret.Variable))
	}
	if len(values) == 0 {
		return p.digest()
	}
	return fmt.Sprintf("%s+%x", p.digest(), sha256.Sum256(fmt.Appendf(nil, "%q", values)))
}
