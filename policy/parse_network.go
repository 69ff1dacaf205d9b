package policy

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"pier/policy/preset"
)

func (p *parser) network(n *yaml.Node) {
	p.mapping(n, fields{
		"allow":     p.each(func(n *yaml.Node) { p.hostRule(n, Allow) }),
		"deny":      p.each(func(n *yaml.Node) { p.hostRule(n, Deny) }),
		"otherwise": p.otherwise,
		"hosts":     func(n *yaml.Node) { p.pairs(n, p.route) },
		"host_ports": p.each(func(n *yaml.Node) {
			port := p.port(n)
			p.add(entry{rule: p.rule(n, "network.host_ports", strconv.Itoa(port)), apply: func(m *merger) {
				m.Network.HostPorts = append(m.Network.HostPorts, port)
			}})
		}),
		"publish": p.each(func(n *yaml.Node) {
			port := p.port(n)
			p.add(entry{rule: p.rule(n, "network.publish", strconv.Itoa(port)), apply: func(m *merger) {
				m.Network.Publish = append(m.Network.Publish, port)
			}})
		}),
	})
}

func (p *parser) port(n *yaml.Node) int {
	port, err := parsePort(p.text(n))
	p.check(n, err)
	return port
}

func (p *parser) host(n *yaml.Node) hostPattern {
	text := p.text(n)
	if strings.HasPrefix(text, "!") {
		p.fail(n, `a "!" pattern cannot undo a rule: use network.deny, which always wins`)
	}
	host, err := parseHostPattern(text)
	p.check(n, err)
	return host
}

func (p *parser) hostRule(n *yaml.Node, verdict Verdict) {
	value := p.enter(n)
	if value == nil {
		return
	}
	var r netRule
	var paths []string
	switch {
	case value.Kind == yaml.MappingNode:
		p.mapping(value, fields{
			"host": func(n *yaml.Node) { r.host = p.host(n) },
			"methods": p.some(func(n *yaml.Node) {
				method := strings.ToUpper(p.text(n))
				if !slices.Contains(httpMethods(), method) {
					p.check(n, unknown("method", method, httpMethods()))
				}
				r.methods = append(r.methods, method)
			}),
			"paths": p.some(func(n *yaml.Node) {
				text := p.text(n)
				pattern, err := parsePathPattern(text)
				p.check(n, err)
				p.countParts(n, text)
				r.paths, paths = append(r.paths, pattern), append(paths, text)
			}),
		}, "host")
	case strings.HasPrefix(value.Value, "@"):
		p.preset(n, value.Value, verdict)
		return
	default:
		r.host = p.host(value)
	}
	r.rule = p.rule(n, "network.deny", strings.Join(slices.Concat([]string{r.host.String()}, r.methods, paths), " "))
	if verdict == Allow {
		r.rule.Section = "network.allow"
	}
	r.vouched = r.host.exact() && p.origin.Layer != Project
	p.add(entry{rule: r.rule, restricts: verdict == Deny, apply: func(m *merger) { m.addNetRule(verdict, &r) }})
}

func httpMethods() []string {
	return []string{
		"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY",
		"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT",
	}
}

// some reads a list that may not be empty, where an empty one could be taken for "all" as well as "none".
func (p *parser) some(item func(*yaml.Node)) func(*yaml.Node) {
	return func(n *yaml.Node) {
		count := 0
		p.list(n, func(n *yaml.Node) { count++; item(n) })
		if count == 0 {
			p.fail(n, "the list is empty")
		}
	}
}

func (p *parser) preset(n *yaml.Node, name string, verdict Verdict) {
	found, ok := preset.Find(name)
	if !ok {
		p.check(n, unknown("preset", name, preset.Names()))
	}
	if verdict == Deny {
		p.fail(n, "presets can only be allowed; name the hosts to deny")
	}
	rule := p.rule(n, "network.allow", name)
	p.add(entry{rule: rule, apply: func(m *merger) { m.addPreset(found, rule) }})
}

func (p *parser) otherwise(n *yaml.Node) {
	d := Decision{Rule: p.rule(n, "network.otherwise", p.oneOf(n, "ask", "deny"))}
	if d.Rule.Pattern == "ask" {
		d.Verdict = Ask
	}
	// "ask" widens nothing either: it is the default, and loses to any "deny".
	p.add(entry{rule: d.Rule, restricts: true, apply: func(m *merger) { m.otherwise = append(m.otherwise, d) }})
}

func (p *parser) route(_ string, key, value *yaml.Node) {
	from, to := p.host(key), p.host(value)
	if !from.exact() || !to.exact() || from.port == anyPort || to.port == anyPort {
		p.fail(key, `network.hosts takes no "*"`)
	}
	rule := p.rule(key, "network.hosts", from.String()+" at "+to.String())
	p.add(entry{rule: rule, key: from.String(), apply: func(m *merger) { m.Network.routes[from] = to }})
}

func (p *parser) secrets(n *yaml.Node) {
	p.pairs(n, func(_ string, key, value *yaml.Node) {
		s := Secret{Name: p.variableName(key)}
		var from string
		p.mapping(value, fields{
			"from": func(n *yaml.Node) {
				from = p.text(n)
				switch variable := strings.Trim(strings.TrimPrefix(from, "$"), "{}"); {
				case strings.HasPrefix(from, "!") && strings.TrimSpace(from[1:]) != "":
					s.Command = from[1:]
				case strings.HasPrefix(from, "$") && isVariableName(variable):
					s.Variable = variable
				default: // The value is not shown: it may be the secret itself.
					p.fail(n, `"from" is $VARIABLE or "!command"; a policy file holds no secret itself`)
				}
			},
			"hosts": p.some(func(n *yaml.Node) {
				host := p.host(n)
				if !host.exact() && strings.Count(host.name, ".") < 2 {
					p.fail(n, "%q is too wide for a secret", host)
				}
				s.Hosts = append(s.Hosts, host.String())
			}),
		}, "from", "hosts")
		s.Rule = p.rule(key, "secrets", s.Name+" for "+strings.Join(s.Hosts, ",")+" from "+from)
		p.add(entry{rule: s.Rule, key: s.Name, apply: func(m *merger) { m.Secrets = append(m.Secrets, s) }})
	})
}
