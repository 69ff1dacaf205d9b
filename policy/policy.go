package policy

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"slices"
	"strconv"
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
	rules := make([]Rule, 0, len(p.rules)+len(p.Paths.indexed().rules))
	for _, section := range p.sections() {
		rules = slices.AppendSeq(rules, p.Section(section))
	}
	return rules
}

// Section yields those of [Policy.Rules] that are in a section, such as "network.allow".
func (p *Policy) Section(name string) iter.Seq[Rule] {
	return func(yield func(Rule) bool) {
		for r := range p.all {
			if r.Section == name && !yield(*r) {
				return
			}
		}
	}
}

func (p *Policy) all(yield func(*Rule) bool) {
	for i := range p.rules {
		if !yield(&p.rules[i]) {
			return
		}
	}
	paths := p.Paths.indexed().rules
	for i := range paths {
		if !yield(&paths[i].Rule) {
			return
		}
	}
}

// sections names those that have rules, in order.
func (p *Policy) sections() (names []string) {
	for r := range p.all {
		if len(names) == 0 || names[len(names)-1] != r.Section {
			names = append(names, r.Section)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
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
	type line struct{ pattern, layer string }
	var lines []line
	sum, separator := sha256.New(), ""
	text := bufio.NewWriter(sum)
	for _, section := range p.sections() {
		if len(sections) > 0 && !slices.Contains(sections, section) && !slices.Contains(sections, Rule{Section: section}.topSection()) {
			continue
		}
		lines = lines[:0]
		for r := range p.Section(section) {
			if lines = append(lines, line{r.Pattern, string(r.Layer)}); section == "sandbox.setup" {
				lines[len(lines)-1].layer += strconv.Itoa(len(lines)) // here the order counts
			}
		}
		slices.SortFunc(lines, func(a, b line) int {
			if a.pattern != b.pattern {
				return strings.Compare(a.pattern, b.pattern)
			}
			return strings.Compare(a.layer, b.layer)
		})
		for _, l := range slices.Compact(lines) {
			for _, part := range [...]string{section, l.pattern, l.layer} {
				_, _ = text.WriteString(separator) // a hash takes all
				_, _ = text.WriteString(part)
				separator = "\x00"
			}
		}
	}
	_ = text.Flush()
	return "sha256:" + hex.EncodeToString(sum.Sum(nil))
}

func (r Rule) topSection() string {
	top, _, _ := strings.Cut(r.Section, ".")
	return top
}
