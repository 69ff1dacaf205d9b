package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"

	"pier/policy/ignore"
)

// A PathKind is what a path rule does.
type PathKind string

// The kinds of path rule, named by their keys in a policy file.
const (
	Hide     PathKind = "hide"
	ReadOnly PathKind = "read_only"
	Hold     PathKind = "hold"
	Private  PathKind = "private"
	Expose   PathKind = "expose"
)

// Section returns the name that rules of this kind go by.
func (k PathKind) Section() string {
	for _, known := range [...]string{"paths.hide", "paths.read_only", "paths.hold", "paths.private", "paths.expose"} {
		if known[len("paths."):] == string(k) {
			return known // shared by all rules
		}
	}
	return "paths." + string(k)
}

func (k PathKind) restricts() bool { return k == Hide || k == ReadOnly || k == Hold }

// A PathRule applies a kind to the gitignore pattern in its Rule.
type PathRule struct {
	Kind PathKind
	Rule Rule
}

// Paths decides about files in the project. It is immutable, safe for concurrent use, and survives a JSON round trip.
// The zero value holds the built-in defaults.
type Paths struct{ index *pathIndex }

type pathIndex struct {
	rules    []PathRule // written rules before defaults; the first that matches is the one reported
	hides    bool       // by a written rule
	all      ignore.Set
	guarding func() *ignore.Set // hide, read_only and hold; few processes need it
}

// A PathDecision holds the rule of each kind that covers a path or one of its ancestors, or nil.
// Where a written rule and a default both do, it holds the written one. The rules must not be changed.
type PathDecision struct {
	Hide, ReadOnly, Hold, Private *Rule
	// PrivateRoot reports that a private rule names the path itself, and not only an ancestor.
	PrivateRoot bool
}

// NewPaths returns Paths with just these rules, and no defaults.
func NewPaths(rules ...PathRule) (Paths, error) { return newPaths(rules) }

func newPaths(lists ...[]PathRule) (Paths, error) {
	index := &pathIndex{rules: slices.Concat(lists...)}
	for i := range index.rules {
		r := &index.rules[i]
		r.Rule.Section = r.Kind.Section()
	}
	sort.Sort(inOrder(index.rules))
	index.rules = slices.Compact(index.rules)
	for id, r := range index.rules {
		if err := cmp.Or(r.check(), index.all.Add(r.Rule.Pattern, id)); err != nil {
			return Paths{}, fmt.Errorf("%s: %w", r.Rule, err)
		}
		index.hides = index.hides || r.Kind == Hide && !r.Rule.Default()
	}
	index.guarding = sync.OnceValue(func() *ignore.Set {
		set := new(ignore.Set)
		for id, r := range index.rules {
			if r.Kind.restricts() {
				_ = set.Add(r.Rule.Pattern, id) // it was added above
			}
		}
		return set
	})
	return Paths{index}, nil
}

func (r PathRule) check() error {
	switch {
	case strings.HasPrefix(r.Rule.Pattern, "!"):
		return errNegation
	case !r.Kind.restricts() && r.Kind != Private && r.Kind != Expose:
		return errors.New("unknown kind of rule")
	}
	return nil
}

var errNegation = errors.New(`a "!" pattern cannot undo a rule: narrow that rule, or use paths.expose to lift a built-in default`)

// inOrder compares rules where they lie. [slices.SortFunc] would copy both each time.
type inOrder []PathRule

func (s inOrder) Len() int           { return len(s) }
func (s inOrder) Less(i, j int) bool { return compareRules(&s[i].Rule, &s[j].Rule) < 0 }
func (s inOrder) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }

// compareRules puts first the rules that are hardest to change, as those are the ones to tell the user of.
func compareRules(a, b *Rule) int {
	if a.Layer != b.Layer {
		order := []Layer{Organisation, User, Project, BuiltIn}
		return cmp.Or(cmp.Compare(slices.Index(order, a.Layer), slices.Index(order, b.Layer)), cmp.Compare(a.Layer, b.Layer))
	}
	if a.RunOnly != b.RunOnly {
		if a.RunOnly {
			return 1
		}
		return -1
	}
	switch {
	case a.File != b.File:
		return strings.Compare(a.File, b.File)
	case a.Line != b.Line:
		return a.Line - b.Line
	case a.Section != b.Section:
		return strings.Compare(a.Section, b.Section)
	}
	return strings.Compare(a.Pattern, b.Pattern)
}

// LiteralPattern returns the pattern that matches just the path rel.
func LiteralPattern(rel string) string { return ignore.Literal(rel) }

func (p Paths) indexed() *pathIndex {
	if p.index == nil {
		return defaultPaths()
	}
	return p.index
}

// With returns Paths that have these rules as well.
func (p Paths) With(rules ...PathRule) (Paths, error) {
	return newPaths(p.indexed().rules, rules)
}

// Rules lists the rules, the defaults last.
func (p Paths) Rules() []PathRule { return slices.Clone(p.indexed().rules) }

// HidesByWrittenRule reports whether there is a hide rule beyond the defaults.
func (p Paths) HidesByWrittenRule() bool { return p.indexed().hides }

// Decide finds the rules that cover rel, a clean path from the project's root with slashes.
// It is blind to case and Unicode form, and allocates nothing for ASCII paths of ordinary length.
func (p Paths) Decide(rel string, isDir bool) PathDecision {
	x := p.indexed()
	none := len(x.rules)
	hide, readOnly, hold, private := none, none, none, none
	var exposedAt, privateAt int
	var privateRoot, ownFolder bool
	x.all.Each(rel, isDir, func(m ignore.Match) {
		switch r := &x.rules[m.ID]; r.Kind {
		case Hide:
			hide = min(hide, m.ID)
		case ReadOnly:
			readOnly = min(readOnly, m.ID)
		case Hold:
			hold = min(hold, m.ID)
			ownFolder = ownFolder || r.Rule.Pattern == projectFolder
		case Private:
			private = min(private, m.ID)
			privateAt = cmp.Or(privateAt, m.Depth)
			privateRoot = privateRoot || m.Whole
		case Expose:
			exposedAt = cmp.Or(exposedAt, m.Depth)
		}
	})
	d := PathDecision{Hide: x.rule(hide), ReadOnly: x.rule(readOnly), Hold: x.rule(hold), Private: x.rule(private)}
	if exposedAt > 0 {
		// To show a file such as .envrc is not to let the sandbox plant one, and no rule hands it pier's own policy.
		if d.Hide == nil && !ownFolder {
			d.Hold = written(d.Hold)
		}
		d.Hide = written(d.Hide)
		// A private folder is the sandbox's own as a whole.
		if exposedAt <= privateAt {
			d.Private = written(d.Private)
		}
	}
	d.PrivateRoot = privateRoot && d.Private != nil
	return d
}

func (x *pathIndex) rule(id int) *Rule {
	if id == len(x.rules) {
		return nil
	}
	return &x.rules[id].Rule
}

func written(r *Rule) *Rule {
	if r == nil || r.Default() {
		return nil
	}
	return r
}

// Shelters reports whether a hide, read_only or hold pattern passes through rel on its way to something deeper.
// A link or a rename at such a place would get round the rule.
func (p Paths) Shelters(rel string) bool { return p.indexed().guarding().Leads(rel) }

// Exposed reports whether an expose rule covers rel, taken as a file or as a folder.
func (p Paths) Exposed(rel string) bool {
	x, exposed := p.indexed(), false
	x.all.Each(rel, true, func(m ignore.Match) { exposed = exposed || x.rules[m.ID].Kind == Expose })
	return exposed
}
