package policy

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"pier/internal/bounded"
	"pier/policy/ignore"
)

// formatVersion is the version of the policy format. A file that names none has this one.
const formatVersion = 1

// Schema is the JSON Schema of a policy file, for editors.
//
//go:embed policy.schema.json
var Schema string

// An entry is one rule of a policy file, ready to be merged.
type entry struct {
	// The rule's Pattern spells out the entry's whole value, because approvals and digests are tied to it.
	rule Rule
	// restricts marks a rule that can only tighten. It needs no approval, and holds in a locked section.
	restricts bool
	// Of the entries with one key in a section, the one from the last file counts. Those with no key all do.
	key string
	// limit is the value of an entry in the limits section.
	limit float64
	// only is the value of an entry in the only section.
	only *allowList
	// uses is what the entry names of a kind that the organisation may limit.
	uses  use
	apply func(*merger)
}

type use struct {
	kind    List
	subject string
}

// A parser turns one file into entries.
type parser struct {
	reader
	origin  Rule // the layer and file
	entries []*entry
	locks   []Rule
	bases   []base
	checker ignore.Set
}

func newParser(origin Rule) *parser {
	return &parser{reader: reader{file: origin.File, tally: new(tally)}, origin: origin}
}

// Check reports the first fault in the text of a policy file for the given layer.
func Check(file string, data []byte, layer Layer) error {
	p, m := newParser(Rule{Layer: layer, File: file}), newMerger(Sources{})
	if m.Files, m.err = []string{file}, p.parse(data); m.err == nil {
		for _, e := range p.entries {
			if e.rule.topSection() == "paths" {
				e.apply(m)
			}
		}
		m.indexPaths()
	}
	return m.err
}

func (p *parser) parse(data []byte) error {
	if root := p.root(data); root != nil {
		p.sections(root)
	}
	return p.err
}

// root returns the top of a file, or nil, and checks its size and version.
func (p *parser) root(data []byte) *yaml.Node {
	if len(data) > MaxFileSize {
		p.err = unreadable(p.file, bounded.TooLargeError(MaxFileSize))
		return nil
	}
	p.countText(new(yaml.Node), len(data))
	root := p.document(data)
	if root == nil {
		return nil
	}
	// A newer file's other keys would only give misleading errors.
	p.pairs(root, func(name string, _, value *yaml.Node) {
		if name == "version" && p.text(value) != strconv.Itoa(formatVersion) {
			p.fail(value, "this pier reads version %d of the policy format, not %.20q", formatVersion, value.Value)
		}
	})
	return root
}

func (p *parser) sections(root *yaml.Node) {
	p.mapping(root, fields{
		"version": func(*yaml.Node) {}, "paths": p.paths, "mounts": p.each(p.mount), "network": p.network, "secrets": p.secrets,
		"env": p.env, "commands": p.commands, "limits": p.limits, "sandbox": p.sandbox, "extends": p.each(p.extends),
		"locked": p.organisations("locked", p.locked), "only": p.organisations("only", p.onlyLists),
		"budget": p.organisations("budget", p.budget), "telemetry": p.organisations("telemetry", p.telemetry),
	})
}

func (p *parser) each(item func(*yaml.Node)) func(*yaml.Node) {
	return func(n *yaml.Node) { p.list(n, item) }
}

func (p *parser) rule(n *yaml.Node, section, pattern string) Rule {
	rule := p.origin
	rule.Section, rule.Pattern, rule.Line = section, pattern, n.Line
	return rule
}

func (p *parser) add(e entry) *entry {
	if p.count(&yaml.Node{Line: e.rule.Line}, &p.tally.rules, 1, maxRules, "rules"); p.err == nil {
		p.entries = append(p.entries, &e)
	}
	return &e
}

func (p *parser) paths(n *yaml.Node) {
	valid := fields{}
	for _, kind := range []PathKind{Hide, ReadOnly, Hold, Private, Expose} {
		valid[string(kind)] = p.each(func(n *yaml.Node) { p.pathRule(n, kind, p.item(n, " ")) })
	}
	p.mapping(n, valid)
}

func (p *parser) pathRule(n *yaml.Node, kind PathKind, pattern string) {
	r := PathRule{kind, p.rule(n, kind.Section(), pattern)}
	if err := p.checkPathPattern(r); err != nil {
		p.fail(n, "bad pattern %.80q: %v", pattern, err)
	}
	p.countParts(n, pattern)
	e := p.add(entry{rule: r.Rule, restricts: kind.restricts()})
	e.apply = func(m *merger) { m.paths = append(m.paths, PathRule{kind, e.rule}) }
}

// checkPathPattern also refuses what gitignore would take literally when the writer meant something else.
func (p *parser) checkPathPattern(r PathRule) error {
	pattern := r.Rule.Pattern
	switch {
	case len(pattern) > maxPathPattern:
		return fmt.Errorf("it is longer than %d bytes", maxPathPattern)
	case strings.HasPrefix(pattern, "~/") || strings.HasPrefix(pattern, "$HOME"):
		return errors.New("patterns start at the project's root; the sandbox sees nothing else of the host")
	case strings.HasPrefix(pattern, " "):
		return errors.New("it starts with a space")
	case strings.Contains(pattern, ", "):
		return errors.New(`give each pattern its own list item, or write "\ " for a space after a comma`)
	}
	for i := 0; i < len(pattern)-1; i++ {
		switch rest := pattern[i+1:]; {
		case pattern[i] == '\\' && !strings.ContainsAny(rest[:1], `\*?[]{}!#~$ -^`):
			return errors.New(`separate folders with "/"`)
		case pattern[i] == '\\':
			i++
		case pattern[i] == '{' && strings.Contains(rest, ",") && strings.Contains(rest, "}"):
			return errors.New(`patterns have no {a,b} lists: give each its own list item`)
		}
	}
	return cmp.Or(r.check(), p.checker.Check(pattern))
}

func (p *parser) commands(n *yaml.Node) {
	valid := fields{}
	for _, verdict := range []Verdict{Ask, Deny} {
		section := "commands." + verdict.String()
		valid[verdict.String()] = p.each(func(n *yaml.Node) {
			text := p.item(n, " - ")
			r, err := parseCommandPattern(text)
			p.check(n, err)
			p.countParts(n, text)
			r.verdict, r.rule = verdict, p.rule(n, section, text)
			p.add(entry{rule: r.rule, restricts: true, apply: func(m *merger) { m.commands = append(m.commands, &r) }})
		})
	}
	p.mapping(n, valid)
}

func (p *parser) limits(n *yaml.Node) {
	valid := fields{}
	for _, kind := range limitKinds() {
		valid[kind.name] = func(n *yaml.Node) { p.limit(n, kind, p.text(n)) }
	}
	p.mapping(n, valid)
}

func (p *parser) limit(n *yaml.Node, kind limitKind, text string) {
	value, err := kind.parse(text)
	p.check(n, err)
	rule := p.rule(n, "limits."+kind.name, text)
	p.add(entry{
		rule: rule, restricts: value <= kind.initialValue() && (kind.name != checkpointsLimit || rule.Layer != Project), limit: value,
		apply: func(m *merger) { kind.set(&m.Limits, value) },
	})
}
