package policy

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Table is a file of the decisions that a team expects of a policy.
type Table struct {
	// Organisation is the file to test as the organisation's, with no other. If it is empty, the policy in force is tested.
	Organisation string
	Cases        []Case
}

// A Case is one expected decision.
type Case struct {
	Source string // its file and line
	// Kind is "url", "path", "command" or "rule", or else List is set.
	Kind, Subject string
	List          List
	Method        string
	Expect        string

	user []*entry
}

// Load returns the policy for the case: that of the sources, and the rules that its user tries.
func (c Case) Load(sources Sources) (*Policy, error) { return load(sources, c.user) }

// ReadTable reads a table. A fault in it is an [*Error].
func ReadTable(file string) (t Table, err error) {
	data, err := readHostFile(file, MaxFileSize)
	if err != nil {
		return t, unreadable(file, err)
	}
	p := newParser(Rule{Layer: User, File: file})
	if root := p.root(data); root != nil {
		p.mapping(root, fields{
			"version": func(*yaml.Node) {},
			"organisation": func(n *yaml.Node) {
				if t.Organisation = p.text(n); !filepath.IsAbs(t.Organisation) {
					t.Organisation = filepath.Join(filepath.Dir(file), t.Organisation)
				}
				// To a run, a missing file is no policy.
				if _, err := readHostFile(t.Organisation, MaxFileSize); err != nil {
					p.check(n, unreadable(t.Organisation, err))
				}
			},
			"cases": p.each(func(n *yaml.Node) { t.Cases = append(t.Cases, p.tableCase(n)) }),
		})
	}
	if p.err == nil && len(t.Cases) == 0 {
		return t, &Error{File: file, Message: `it has no "cases"`}
	}
	return t, p.err
}

// sectionNames lists the sections whose rules no other kind of case can ask about.
func sectionNames() []string {
	names := strings.Fields(`mounts secrets env locked telemetry budget.cost budget.tokens budget.turns budget.time
		network.otherwise network.hosts network.host_ports network.publish
		sandbox.engine sandbox.image sandbox.runtime sandbox.registry sandbox.setup sandbox.services`)
	for _, kind := range limitKinds() {
		names = append(names, "limits."+kind.name)
	}
	return names
}

func (p *parser) tableCase(n *yaml.Node) Case {
	c := Case{Source: p.file + ":" + strconv.Itoa(n.Line)}
	verdicts := []string{"allow", "ask", "deny"}
	outcomes := map[string][]string{
		"url": verdicts, "command": verdicts, "rule": nil,
		"path": {"allow", string(Hide), string(ReadOnly), string(Hold), string(Private)},
	}
	listOf := map[string]List{}
	for _, list := range lists() {
		kind := strings.TrimSuffix(string(list), "s")
		outcomes[kind], listOf[kind] = []string{"allow", "deny"}, list
	}
	var expect *yaml.Node
	valid := fields{
		"expect": func(n *yaml.Node) { expect = n },
		"method": func(n *yaml.Node) { c.Method = p.oneOf(n, httpMethods()...) },
		"user": func(n *yaml.Node) {
			p.entries = nil
			if p.sections(n); len(p.bases) > 0 {
				p.fail(n, "a case's rules cannot extend a file")
			}
			c.user = p.entries
		},
	}
	for kind := range outcomes {
		valid[kind] = func(n *yaml.Node) {
			if c.Kind != "" {
				p.fail(n, "a case has one subject, and this one has both %q and %q", c.Kind, kind)
			}
			c.Kind, c.List, c.Subject = kind, listOf[kind], p.text(n)
		}
	}
	switch p.mapping(n, valid, "expect"); {
	case p.err != nil:
	case c.Kind == "":
		p.fail(n, "the case needs one of: %s", strings.Join(slices.Sorted(maps.Keys(outcomes)), ", "))
	case c.Method != "" && (c.Kind != "url" || !isURL(c.Subject)):
		p.fail(n, `"method" goes with an http or https "url"`)
	case c.Kind == "rule":
		if c.Expect = p.text(expect); !slices.Contains(sectionNames(), c.Subject) {
			p.check(n, unknown("section", c.Subject, sectionNames())) // a typo would always be "none"
		}
	default:
		c.Expect = p.oneOf(expect, outcomes[c.Kind]...)
	}
	return c
}
