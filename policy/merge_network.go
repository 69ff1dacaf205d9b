package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"pier/policy/preset"
)

func (m *merger) addNetRule(verdict Verdict, r *netRule) {
	if verdict == Allow {
		m.Network.allow.add(r)
	} else {
		m.Network.deny.add(r)
	}
}

func (m *merger) addPreset(p preset.Preset, rule Rule) {
	for _, grant := range p.Grants {
		m.addGrant(grant, rule, false)
	}
	// With the network locked, the user's own settings must not add hosts.
	if !m.Network.HasPreset(p.Name) && !m.Locked("network") {
		m.addMirrors(p, rule)
	}
	m.Network.presets = append(m.Network.presets, p.Name)
}

func (m *merger) addGrant(grant preset.Grant, rule Rule, vouched bool) {
	host, err := parseHostPattern(grant.Host)
	m.fail(err)
	r := netRule{rule: rule, host: host, methods: grant.Methods, vouched: vouched}
	for _, text := range grant.Paths {
		pattern, err := parsePathPattern(text)
		m.fail(err)
		r.paths = append(r.paths, pattern)
	}
	m.addNetRule(Allow, &r)
}

func (m *merger) addMirrors(p preset.Preset, rule Rule) {
	found := p.Mirrors(preset.Settings{Getenv: m.sources.getenv, ReadFile: func(name string) []byte {
		data, err := readHostFile(name, MaxFileSize)
		if err == nil {
			m.holdInProject(name, rule.RunOnly)
		}
		return data
	}, Usable: func(host string) bool {
		pattern, err := parseHostPattern(host)
		return err == nil && pattern.exact() && !namesLocal(pattern.name)
	}})
	for _, skipped := range found.Skipped {
		m.notice("%s does not follow your mirror on %s", p.Name, skipped)
	}
	for _, grant := range found.Grants {
		mirror := rule
		mirror.Pattern = p.Name + " mirror " + grant.Host
		m.addGrant(grant, mirror, true)
		if !slices.Contains(m.rules, mirror) {
			m.rules = append(m.rules, mirror)
		}
	}
	maps.Copy(m.HomeFiles, found.Files)
	maps.Copy(m.AptMirrors, found.Archives)
	for name, value := range found.Env {
		if _, written := m.Env[name]; !written && !m.Locked("env") {
			m.Env[name] = value
		}
	}
}

func (m *merger) finishNetwork() {
	n := m.Network
	n.otherwise = Decision{Verdict: Ask, Rule: Rule{Section: "network.otherwise", Pattern: "ask", Layer: BuiltIn}}
	if lock := m.lock("network"); lock != nil {
		// A question would let the user allow what the organisation has not, unless it chose so itself.
		n.locked = true
		if !slices.ContainsFunc(m.otherwise, func(d Decision) bool { return d.Rule.Layer == Organisation }) {
			n.otherwise = Decision{Rule: *lock}
			n.otherwise.Rule.Section, n.otherwise.Rule.Pattern = "network.otherwise", "deny"
		}
	}
	n.otherwise = slices.MinFunc(append(m.otherwise, n.otherwise), func(a, b Decision) int {
		return cmp.Or(cmp.Compare(a.Verdict, b.Verdict), compareRules(&a.Rule, &b.Rule))
	})
	m.rules = append(m.rules, n.otherwise.Rule)

	slices.SortFunc(m.Secrets, func(a, b Secret) int { return strings.Compare(a.Name, b.Name) })
	n.HostPorts = slices.DeleteFunc(sortedSet(n.HostPorts), func(port int) bool {
		denying := earlier(n.denying("localhost", port).first, n.denying("127.0.0.1", port).first)
		if denying != nil {
			m.notice("network.host_ports %d is ignored: %s covers it", port, denying.rule)
		}
		return denying != nil
	})
	n.Publish = sortedSet(n.Publish)
}

func sortedSet(ports []int) []int { return slices.Compact(slices.Sorted(slices.Values(ports))) }
