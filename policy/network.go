package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Network decides what may leave the sandbox. The zero value refuses everything.
type Network struct {
	// HostPorts are the ports of the host's loopback that appear at the sandbox's. Publish is the reverse.
	HostPorts, Publish []int

	allow, deny ruleIndex
	otherwise   Decision
	locked      bool
	routes      map[hostPattern]hostPattern
	presets     []string
}

// WithoutPorts returns the same rules, with no port shared with the host.
func (n *Network) WithoutPorts() *Network {
	return &Network{
		allow: ruleIndex{rules: n.allow.rules}, deny: ruleIndex{rules: n.deny.rules},
		otherwise: n.otherwise, locked: n.locked, routes: n.routes, presets: n.presets,
	}
}

func (n *Network) allowing(host string, port int) hostRules {
	return n.allow.find(host, port, hostPattern.grantsPort)
}

func (n *Network) denying(host string, port int) hostRules {
	return n.deny.find(host, port, hostPattern.coversPort)
}

// A HostDecision is the decision on a connection, before anything is known of what it carries.
type HostDecision struct {
	Decision
	// Limited is set when method or path rules apply, even after the user's yes. Every request must then
	// pass [Network.DecideRequest], and traffic that is not HTTP must be refused.
	Limited bool
}

// Decide decides on a connection, before any lookup. The host is normalised first.
func (n *Network) Decide(host string, port int) HostDecision {
	host, err := NormalizeHost(host)
	if err != nil {
		return HostDecision{Decision: Decision{Reason: err.Error()}}
	}
	if port < 1 || port > 65535 {
		return HostDecision{Decision: Decision{Reason: fmt.Sprintf("%d is not a port", port)}}
	}
	denying, allowing := n.denying(host, port), n.allowing(host, port)
	if r := denying.unlimited; r != nil {
		return HostDecision{Decision: Decision{Rule: r.rule}}
	}
	if refusal, refused := n.refuseByName(host, port); refused {
		return HostDecision{Decision: refusal}
	}
	d := HostDecision{Limited: denying.first != nil}
	switch r := allowing.unlimited; {
	case r != nil:
		d.Decision = Decision{Verdict: Allow, Rule: r.rule}
	case allowing.first != nil:
		d.Decision, d.Limited = Decision{Verdict: Allow, Rule: allowing.first.rule}, true
	default:
		d.Decision = n.unmatched(host, port, "no rule allows this host and port")
	}
	return d
}

func (n *Network) unmatched(host string, port int, reason string) Decision {
	d := n.otherwise
	d.Reason = reason
	if !n.locked {
		d.Remedy = fmt.Sprintf("run pier with `--allow %s`, or list that under network.allow in their policy", HostRule(host, port))
	}
	return d
}

// DecideRequest decides on one HTTP request. The path is as it will be sent, with its escapes; a query is passed over.
// A request that no rule covers gets the verdict of network.otherwise, even on a host that is allowed for others.
func (n *Network) DecideRequest(host string, port int, method, path string) Decision {
	connection := n.Decide(host, port)
	if connection.Verdict == Deny || !connection.Limited {
		return connection.Decision
	}
	host, _ = NormalizeHost(host)
	path, _, _ = strings.Cut(path, "?")
	q := request{method: strings.ToUpper(method), effort: maxRequestEffort}
	q.path, q.plain = readPath(cmp.Or(path, "/"))
	const unclear = "the path has dot segments or escapes that servers read in different ways"
	denying, allowing := n.denying(host, port), n.allowing(host, port)
	if r := denying.covering(&q, 1); r != nil {
		return Decision{Rule: r.rule}
	}
	if r := denying.withPaths(q.method); r != nil && !q.plain {
		return Decision{Rule: r.rule, Reason: unclear}
	}
	q.method = method
	switch r := allowing.covering(&q, readingsOf); {
	case q.effort < 0:
		return Decision{Reason: "too many rules would have to be compared with this path", Remedy: "give this host fewer rules with wildcards"}
	case r != nil:
		return Decision{Verdict: Allow, Rule: r.rule}
	case allowing.first == nil:
		return connection.Decision
	case !q.plain:
		return n.unmatched(host, port, unclear)
	}
	return n.unmatched(host, port, allowing.first.rule.String()+" does not cover this method and path")
}

// Ports lists the ports that rules name for host, in order. A bare name or ":*" adds 80 and 443.
func (n *Network) Ports(host string) []int {
	host, err := NormalizeHost(host)
	if err != nil {
		return nil
	}
	var ports []int
	eachName(host, func(name string) {
		for _, port := range n.allow.ready().ports[name] {
			if port > 0 {
				ports = append(ports, port)
			} else {
				ports = append(ports, 80, 443)
			}
		}
	})
	slices.Sort(ports)
	return slices.Compact(ports)
}

// AllowsEveryPort reports whether a rule ending in ":*" covers a normalised host.
func (n *Network) AllowsEveryPort(host string) bool { return n.allowing(host, anyPort).first != nil }

// Otherwise returns the verdict on what no rule covers: Ask or Deny.
func (n *Network) Otherwise() Verdict { return n.otherwise.Verdict }

// HasPreset reports whether a preset, such as "@npm", is allowed.
func (n *Network) HasPreset(name string) bool { return slices.Contains(n.presets, name) }

// Route returns where network.hosts says to dial for a normalised host and port. It does not allow the host.
// The place is the user's own choice, so [Network.DecideAddress] does not apply to it.
func (n *Network) Route(host string, port int) (toHost string, toPort int, ok bool) {
	to, ok := n.routes[hostPattern{host, port}]
	if !ok {
		to, ok = n.routes[hostPattern{host, noPort}]
	}
	if !ok {
		return "", 0, false
	}
	return to.name, cmp.Or(to.port, port), true
}

// A Secret is a value that the sandbox knows only by a placeholder.
type Secret struct {
	Name string
	// One of Variable and Command says where the value comes from: the host's environment, or a host command's output.
	Variable, Command string
	// Hosts are the patterns of the hosts that may receive it, as in network.allow.
	Hosts []string
	Rule  Rule
}

// For reports whether the secret is meant for a normalised host and port.
func (s Secret) For(host string, port int) bool {
	return slices.ContainsFunc(s.Hosts, func(text string) bool {
		pattern, err := parseHostPattern(text)
		return err == nil && pattern.matchesName(host) && pattern.grantsPort(port)
	})
}
