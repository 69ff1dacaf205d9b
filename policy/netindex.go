package policy

import (
	"slices"
	"strings"
	"sync"

	"pier/policy/internal/grams"
)

// A netRule is an entry of network.allow or network.deny, or one host of a preset.
type netRule struct {
	rule    Rule
	host    hostPattern
	methods []string   // all, if empty
	paths   []readings // all, if empty
	// vouched is set where the user or the organisation gave this very name, which may then be on a private network.
	vouched bool
}

// earlier returns the rule that should be reported. Either may be nil.
func earlier(a, b *netRule) *netRule {
	if a == nil || b != nil && compareRules(&b.rule, &a.rule) < 0 {
		return b
	}
	return a
}

// A ruleIndex holds rules by their host and port. The zero value is empty.
type ruleIndex struct {
	rules []*netRule

	// The rest waits for the first lookup, which many runs never make.
	built  sync.Once
	byHost map[hostPattern]*hostRules
	ports  map[string][]int // by the name in the pattern
}

// hostRules are those of one host pattern, or all that cover one host and port.
type hostRules struct {
	first, unlimited *netRule
	vouched          bool
	limited          []*requestRules // one for each pattern that has any
}

// requestRules are those with methods or paths.
type requestRules struct {
	// These have the first rule without paths and the first with, for each method and, under "", for all.
	everyPath, somePaths map[string]*netRule
	paths                grams.Index[pathRule]
}

type pathRule struct {
	*netRule
	pattern *readings
}

func (x *ruleIndex) add(r *netRule) { *x = ruleIndex{rules: append(x.rules, r)} }

func (x *ruleIndex) remove(rule Rule) {
	*x = ruleIndex{rules: slices.DeleteFunc(x.rules, func(r *netRule) bool { return r.rule == rule })}
}

// ready must come before each use of the maps.
func (x *ruleIndex) ready() *ruleIndex {
	x.built.Do(func() {
		x.byHost, x.ports = map[hostPattern]*hostRules{}, map[string][]int{}
		for _, r := range x.rules {
			x.file(r)
		}
	})
	return x
}

func (x *ruleIndex) file(r *netRule) {
	h := x.byHost[r.host]
	if h == nil {
		h = new(hostRules)
		x.byHost[r.host], x.ports[r.host.name] = h, append(x.ports[r.host.name], r.host.port)
	}
	h.first, h.vouched = earlier(h.first, r), h.vouched || r.vouched
	if len(r.methods)+len(r.paths) == 0 {
		h.unlimited = earlier(h.unlimited, r)
		return
	}
	if h.limited == nil {
		h.limited = []*requestRules{{everyPath: map[string]*netRule{}, somePaths: map[string]*netRule{}}}
	}
	h.limited[0].add(r)
}

func (x *requestRules) add(r *netRule) {
	byMethod := x.everyPath
	if len(r.paths) > 0 {
		byMethod = x.somePaths
	}
	if len(r.methods) == 0 {
		byMethod[""] = earlier(byMethod[""], r)
	}
	for _, method := range r.methods {
		byMethod[method] = earlier(byMethod[method], r)
	}
	for i, pattern := range r.paths {
		for reading, names := range pattern {
			if reading == 0 || !slices.Equal(names, pattern[reading-1]) {
				x.paths.Add(pathRule{r, &r.paths[i]}, pathLiterals(names)...)
			}
		}
	}
}

// eachName visits the names that a pattern for a normalised host can have.
func eachName(host string, visit func(name string)) {
	visit(host)
	visit("*")
	for _, parent, ok := strings.Cut(host, "."); ok; _, parent, ok = strings.Cut(parent, ".") {
		visit("*." + parent)
	}
}

// find joins the rules for a normalised host whose port fits, by [hostPattern.grantsPort] or [hostPattern.coversPort].
func (x *ruleIndex) find(host string, port int, fits func(hostPattern, int) bool) (found hostRules) {
	if len(x.rules) == 0 {
		return found
	}
	byHost := x.ready().byHost
	eachName(host, func(name string) {
		for _, pattern := range [...]hostPattern{{name, port}, {name, noPort}, {name, anyPort}} {
			if h := byHost[pattern]; h != nil && fits(pattern, port) {
				found.first, found.unlimited = earlier(found.first, h.first), earlier(found.unlimited, h.unlimited)
				found.vouched, found.limited = found.vouched || h.vouched, append(found.limited, h.limited...)
			}
		}
	})
	return found
}

// A request is what method and path rules are matched against.
type request struct {
	method string
	path   readings
	plain  bool // see readPath
	effort effort
}

// covering returns the first rule for the request's method that has no paths, or one that matches in enough readings.
func (h hostRules) covering(q *request, enough int) *netRule {
	found := h.unlimited
	for _, x := range h.limited {
		if found = earlier(found, earlier(x.everyPath[""], x.everyPath[q.method])); !q.plain || len(x.somePaths) == 0 {
			continue
		}
		text := q.path.text()
		for r := range x.paths.Candidates(text) {
			if !q.effort.spend(len(r.pattern[asSent])+len(r.pattern[flattened]), len(text)) {
				return nil
			}
			if (len(r.methods) == 0 || slices.Contains(r.methods, q.method)) && r.pattern.agreement(q.path) >= enough {
				found = earlier(found, r.netRule)
			}
		}
	}
	return found
}

// withPaths returns the first rule for a method that has paths.
func (h hostRules) withPaths(method string) (found *netRule) {
	for _, x := range h.limited {
		found = earlier(found, earlier(x.somePaths[""], x.somePaths[method]))
	}
	return found
}
