package policy

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"pier/internal/hostpath"
)

// A merger builds a Policy from the entries of all layers, and keeps the first error.
type merger struct {
	*Policy
	sources   Sources
	err       error
	paths     []PathRule
	commands  []*commandRule
	otherwise []Decision
	mounts    []Mount
	// projectTally counts all of the project's files as one.
	projectTally tally
	// trusted lists the host's files that the policy was read from.
	trusted []string
	// extending lists the files that lead to the one being read, and bases counts all that were extended.
	extending []string
	bases     int
}

func newMerger(sources Sources) *merger {
	return &merger{sources: sources, Policy: &Policy{
		Network: &Network{routes: map[hostPattern]hostPattern{}},
		Env:     map[string]string{}, HomeFiles: map[string]string{}, AptMirrors: map[string]string{},
		Sandbox: Sandbox{Services: map[string]Service{}},
	}}
}

func (m *merger) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

func (m *merger) notice(format string, args ...any) {
	const most = 20
	if len(m.Notices) < most {
		m.Notices = append(m.Notices, fmt.Sprintf(format, args...))
	} else if len(m.Notices) == most {
		m.Notices = append(m.Notices, "more rules are ignored; `pier policy show` lists those in force")
	}
}

// merge applies entries, which come from the most general file to the most particular.
func (m *merger) merge(entries []*entry) {
	var limits []*entry
	rules := entries[:0]
	paths := 0
	for _, e := range entries {
		if e.only != nil {
			m.only = append(m.only, *e.only)
		}
		if e.rule.topSection() == "paths" {
			paths++
		}
	}
	m.paths, m.rules = slices.Grow(m.paths, paths), slices.Grow(m.rules, len(entries)-paths+len(limitKinds())+1)
	for _, e := range entries {
		switch {
		case e.limit > 0:
			limits = append(limits, e)
		case m.admits(e) && m.listed(e):
			rules = append(rules, e)
		}
	}
	for _, e := range append(lastOfEachKey(rules), m.lowestLimits(limits)...) {
		e.apply(m)
		// Rules of these sections are listed once it is known that they hold.
		if top := e.rule.topSection(); top != "paths" && top != "mounts" && top != "budget" && e.rule.Section != "network.otherwise" {
			m.rules = append(m.rules, e.rule)
		}
	}
	m.rules = append(m.rules, m.locks...)
	m.finishNetwork()
	m.finishMounts()
	m.finishSandbox()
	m.Commands = newCommands(m.commands)
	m.indexPaths()
	m.findRunOnly()
}

// admits reports whether an entry's layer has the right to it.
func (m *merger) admits(e *entry) bool {
	if e.restricts || e.rule.Layer == Organisation {
		return true
	}
	if e.rule.Layer == Project && !m.Approved {
		return false
	}
	lock := m.lock(e.rule.topSection())
	if lock != nil {
		m.notice("%s is ignored: %s locks %q", e.rule, lock.Source(), lock.Pattern)
	}
	return lock == nil
}

// listed reports whether the organisation's lists have what an entry names.
func (m *merger) listed(e *entry) bool {
	err := m.Permit(e.uses.kind, e.uses.subject)
	if err != nil {
		m.notice("%s is ignored: %v", e.rule, err)
	}
	return err == nil
}

func lastOfEachKey(entries []*entry) []*entry {
	type key struct{ section, name string }
	last := map[key]int{}
	for i, e := range entries {
		if e.key != "" {
			last[key{e.rule.Section, e.key}] = i
		}
	}
	kept := entries[:0]
	for i, e := range entries {
		if e.key == "" || last[key{e.rule.Section, e.key}] == i {
			kept = append(kept, e)
		}
	}
	return kept
}

// lowestLimits picks each limit: the lowest that a layer sets, where a layer's last file speaks for it.
// To go above the default takes the right to widen.
func (m *merger) lowestLimits(entries []*entry) (chosen []*entry) {
	for _, kind := range limitKinds() {
		byLayer := map[Layer]*entry{}
		for _, e := range entries {
			if e.rule.Section == "limits."+kind.name {
				byLayer[e.rule.Layer] = e
			}
		}
		best := &entry{limit: math.Inf(1)}
		if kind.initial != "" {
			p := newParser(Rule{Layer: BuiltIn})
			p.limit(&yaml.Node{}, kind, kind.initial)
			best = p.entries[0]
		}
		for _, layer := range []Layer{Organisation, User, Project} {
			if e, ok := byLayer[layer]; ok && (e.limit < best.limit && (kind.name != checkpointsLimit || layer != Project || m.Approved) || best.rule.Default() && m.admits(e)) {
				best = e
			}
		}
		if best.apply != nil {
			chosen = append(chosen, best)
		}
	}
	return chosen
}

func (m *merger) addMount(mount Mount) { m.mounts = append(m.mounts, mount) }

func (m *merger) finishMounts() {
	for _, mount := range m.mounts {
		if rest, ok := strings.CutPrefix(mount.Host, "~/"); ok {
			mount.Host = filepath.Join(m.sources.getenv("HOME"), rest)
		}
		if fault := m.mountFault(mount); fault != "" {
			m.notice("%s is ignored: %s", mount.Rule, fault)
			continue
		}
		mount.Host = hostpath.Real(mount.Host)
		m.Mounts, m.rules = append(m.Mounts, mount), append(m.rules, mount.Rule)
	}
	slices.SortFunc(m.Mounts, func(a, b Mount) int { return strings.Compare(a.At, b.At) })
}

// mountFault says why a mount cannot be made, if it would go round the filter or hand over pier's own files.
func (m *merger) mountFault(mount Mount) string {
	if info, err := os.Stat(mount.Host); err != nil || !filepath.IsAbs(mount.Host) {
		return "the host path does not exist or cannot be reached"
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return "the host path is neither a folder nor a regular file"
	}
	touches := func(path string) bool {
		return path != "" && len(hostpath.Through(mount.Host, path))+len(hostpath.Through(path, mount.Host)) > 0
	}
	switch {
	case touches(m.sources.Root):
		return "it overlaps the project, which the sandbox sees only as the path rules allow"
	case touches(string(m.sources.Home)):
		return "it overlaps PIER_HOME, which holds credentials and policy"
	case mount.Write && slices.ContainsFunc(m.trusted, touches):
		return "it would let the sandbox write a file that its policy comes from"
	}
	return ""
}
