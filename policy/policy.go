package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Policy is the merged rules of all layers. It must not be changed, and is then safe for concurrent use.
type Policy struct {
	Paths    Paths
	Network  *Network
	Commands Commands
	Secrets  []Secret // by name
	// Env holds variables for every call: the env section, and those that point package managers at the user's mirrors.
	Env map[string]string
	// HomeFiles and AptMirrors point the other package managers there; see [preset.Mirrors].
	HomeFiles, AptMirrors map[string]string

	Limits  Limits
	Mounts  []Mount // by place in the sandbox
	Sandbox Sandbox

	Budget    Budget
	Telemetry Telemetry

	// Requests are what the project's policy asks for beyond restrictions. They apply only if Approved.
	Requests []Rule
	Approved bool
	// Notices tell the user of rules that were left out, and why.
	Notices []string
	// Files lists the policy files that were read.
	Files []string

	rules   []Rule
	runOnly []Rule // those of rules that are
	locks   []Rule
	only    []allowList
	watched []*watchedFile
}

// Default returns the policy that holds when there are no policy files.
func Default() *Policy {
	m := newMerger(Sources{})
	m.merge(nil)
	return m.Policy
}

// Rules lists the rules in force, by section. The user's mirrors and pier's defaults are among them.
func (p *Policy) Rules() []Rule {
	paths, bySection := p.Paths.indexed().rules, map[string][]*Rule{}
	add := func(r *Rule) { bySection[r.Section] = append(bySection[r.Section], r) }
	for i := range p.rules {
		add(&p.rules[i])
	}
	for i := range paths {
		add(&paths[i].Rule)
	}
	rules := make([]Rule, 0, len(p.rules)+len(paths))
	for _, section := range slices.Sorted(maps.Keys(bySection)) {
		for _, r := range bySection[section] {
			rules = append(rules, *r)
		}
	}
	return rules
}

// RunOnlyRules lists the rules of this run alone, but for paths.
func (p *Policy) RunOnlyRules() []Rule { return p.runOnly }

func (p *Policy) findRunOnly() {
	p.runOnly = nil
	for _, r := range p.rules {
		if r.RunOnly {
			p.runOnly = append(p.runOnly, r)
		}
	}
}

// Locked reports whether the organisation keeps a section, such as "network", to itself.
func (p *Policy) Locked(section string) bool { return p.lock(section) != nil }

func (p *Policy) lock(section string) *Rule {
	if i := slices.IndexFunc(p.locks, func(r Rule) bool { return r.Pattern == section }); i >= 0 {
		return &p.locks[i]
	}
	return nil
}

// Digest identifies the rules in force, whatever their order, comments and files.
// With sections, such as "paths" or "limits.memory", it covers only those.
func (p *Policy) Digest(sections ...string) string {
	var lines []string
	steps := 0
	for _, r := range p.Rules() {
		if len(sections) > 0 && !slices.Contains(sections, r.Section) && !slices.Contains(sections, r.topSection()) {
			continue
		}
		line := r.Section + "\x00" + r.Pattern + "\x00" + string(r.Layer)
		if r.Section == "sandbox.setup" {
			steps++
			line += fmt.Sprint(steps)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(slices.Compact(lines), "\x00")))
	return "sha256:" + hex.EncodeToString(sum[:])
}

func (r Rule) topSection() string {
	top, _, _ := strings.Cut(r.Section, ".")
	return top
}
