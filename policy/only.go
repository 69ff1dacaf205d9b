package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A List is a key of the only section, in which the organisation names all that may be used of one kind.
type List string

// The lists.
const (
	Models     List = "models"      // provider/id
	ModelURLs  List = "model_urls"  // a provider's base URL
	Engines    List = "engines"     // by kind
	Runtimes   List = "runtimes"    // by name
	Images     List = "images"      // by digest
	Extensions List = "extensions"  // an entry point's path, or its package's source
	Packages   List = "packages"    // a source, as `pier list` prints it
	MCPServers List = "mcp_servers" // a URL, or a command line
)

func lists() []List {
	return []List{Models, ModelURLs, Engines, Runtimes, Images, Extensions, Packages, MCPServers}
}

// An allowList is one file's list of one kind.
type allowList struct {
	kind     List
	patterns []string
	rule     Rule
}

// Lists reports whether the organisation limits a kind.
func (p *Policy) Lists(kind List) bool {
	return slices.ContainsFunc(p.only, func(l allowList) bool { return l.kind == kind })
}

// Permit returns an error unless every list of the kind, of which there may be none, has the subject.
func (p *Policy) Permit(kind List, subject string) error {
	for _, list := range p.only {
		if list.kind == kind && !slices.ContainsFunc(list.patterns, func(pattern string) bool { return kind.matches(pattern, subject) }) {
			return fmt.Errorf("the organisation's %s does not allow it", list.rule)
		}
	}
	return nil
}

// firstPermitted returns the first entry that every list of the kind has and that fits, or "".
func (p *Policy) firstPermitted(kind List, fits func(string) bool) string {
	for _, list := range p.only {
		for _, entry := range list.patterns {
			if list.kind == kind && fits(entry) && p.Permit(kind, entry) == nil {
				return entry
			}
		}
	}
	return ""
}

// OfficialImage returns what to use for an image that pier chooses itself, such as "node:24".
// Where the organisation lists images, that is the first of the same name.
func (p *Policy) OfficialImage(ref string) (string, error) {
	if !p.Lists(Images) {
		return path.Join(p.Sandbox.Registry, ref), nil
	}
	nameOf := func(ref string) string {
		name, _, _ := strings.Cut(strings.ReplaceAll(path.Base(ref), "@", ":"), ":")
		return name
	}
	if listed := p.firstPermitted(Images, func(entry string) bool { return nameOf(entry) == nameOf(ref) }); listed != "" {
		return listed, nil
	}
	return "", fmt.Errorf("this needs an image called %s, and the organisation's only.images has none", nameOf(ref))
}

func (kind List) matches(pattern, subject string) bool {
	switch {
	case pattern == subject:
		return true
	case kind == Engines || kind == Runtimes || kind == Images:
		return false
	case kind == ModelURLs || kind == MCPServers && isURL(pattern):
		return urlWithin(pattern, subject)
	case kind == MCPServers && isURL(subject) && pattern != "*":
		return false
	case slices.Contains(strings.Split(subject, "/"), ".."):
		return false
	case kind == Models:
		return MatchStars(strings.ToLower(pattern), strings.ToLower(subject))
	case strings.HasPrefix(subject, "npm:"):
		// In place of a version npm takes another package's name or an address, which a star must not cover.
		_, version, _ := strings.Cut(strings.TrimPrefix(subject, "npm:@"), "@")
		return !strings.ContainsAny(version, ":/") && MatchStars(pattern, subject)
	}
	return MatchStars(pattern, subject)
}

func isURL(text string) bool {
	text = strings.ToLower(text)
	return strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "http://")
}

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || !isURL(text) || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "* #") {
		return nil, errors.New(`expected an http or https URL with no login, "#" or "*" in it`) // it is not shown, for the login's sake
	}
	return u, nil
}

// urlWithin reports whether subject is the URL base, or lies below it however a server reads its path.
func urlWithin(base, subject string) bool {
	b, errBase := parseURL(base)
	s, errSubject := parseURL(subject)
	if errBase != nil || errSubject != nil {
		return false
	}
	origin := func(u *url.URL) string {
		return strings.ToLower(u.Scheme+"://"+u.Hostname()) + ":" + cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	pattern, err := parsePathPattern(strings.TrimSuffix(b.EscapedPath(), "/") + "/**")
	target, plain := readPath(cmp.Or(s.EscapedPath(), "/"))
	return err == nil && plain && origin(b) == origin(s) && pattern.agreement(target) == readingsOf
}

func (p *parser) onlyLists(n *yaml.Node) {
	valid := fields{}
	for _, kind := range lists() {
		valid[string(kind)] = func(n *yaml.Node) {
			if isNull(n) {
				p.fail(n, "write [] to allow none, or leave the key out to allow all")
			}
			each := p.each
			if kind == Engines || kind == Runtimes || kind == Images {
				each = p.some // with none of these, nothing could run
			}
			list := allowList{kind: kind}
			each(func(n *yaml.Node) { list.patterns = append(list.patterns, p.listed(n, kind)) })(n)
			list.rule = p.rule(n, "only."+string(kind), cmp.Or(strings.Join(list.patterns, ", "), "none"))
			p.add(entry{rule: list.rule, only: &list, apply: func(*merger) {}})
		}
	}
	p.mapping(n, valid)
}

// listed reads an item of a list, and refuses one that could never match.
func (p *parser) listed(n *yaml.Node, kind List) string {
	switch kind {
	case Engines:
		return p.oneOf(n, engineKinds()...)
	case Runtimes:
		return p.word(n)
	case ModelURLs:
		return p.url(n)
	}
	text := p.item(n, " - ")
	form := map[List][2]string{
		Models:     {`^[^/\s]+/\S+$`, `PROVIDER/MODEL, such as "anthropic/*"`},
		Images:     {`^([^-@\s][^@\s]*@)?sha256:[0-9a-f]{64}$`, "NAME@sha256:DIGEST, since a tag can be moved"},
		Extensions: {`^(/|npm:|git:)\S`, "an absolute path, npm:NAME@VERSION or git:HOST/OWNER/NAME@REF"},
	}
	form[Packages] = form[Extensions]
	if want, ok := form[kind]; ok && !regexp.MustCompile(want[0]).MatchString(text) {
		p.fail(n, "%.80q must be %s", text, want[1])
	} else if kind == MCPServers && isURL(text) {
		p.url(n)
	}
	return text
}

func (p *parser) url(n *yaml.Node) string {
	text := p.text(n)
	_, err := parseURL(text)
	p.check(n, err)
	return text
}

// finishSandbox fills in from the lists what would otherwise be left to the machine or the project.
func (m *merger) finishSandbox() {
	for _, setting := range []struct {
		kind  List
		value *string
	}{{Engines, &m.Sandbox.Engine}, {Runtimes, &m.Sandbox.Runtime}, {Images, &m.Sandbox.Image}} {
		if !m.Lists(setting.kind) || m.Permit(setting.kind, *setting.value) == nil {
			continue
		}
		if *setting.value = m.firstPermitted(setting.kind, func(string) bool { return true }); *setting.value == "" {
			m.fail(&Error{File: m.only[0].rule.File, Message: fmt.Sprintf("the lists under only.%s have nothing in common", setting.kind)})
		}
		chosen := m.only[slices.IndexFunc(m.only, func(l allowList) bool { return l.kind == setting.kind })].rule
		chosen.Section, chosen.Pattern = "sandbox."+strings.TrimSuffix(string(setting.kind), "s"), *setting.value
		m.rules = append(slices.DeleteFunc(m.rules, func(r Rule) bool { return r.Section == chosen.Section }), chosen)
	}
}
