package resource

import (
	"path/filepath"
	"slices"
	"strings"

	"pier/policy/ignore"
)

// Scope says whose a resource is.
type Scope string

// The scopes, by the names that RPC clients see.
const (
	ScopeUser    Scope = "user"
	ScopeProject Scope = "project"
	ScopeRun     Scope = "temporary" // named on the command line
)

// A Source is a file or folder to look in for skills or prompt templates.
type Source struct {
	Path  string
	Scope Scope
	Named bool // somebody asked for it, so its absence is worth a notice
	// Skip leaves out files that were found under Path.
	Skip func(path string) bool
}

// Skips reports whether the file at path is to be left out.
func (s Source) Skips(path string) bool { return s.Skip != nil && s.Skip(path) }

// Sources returns the usual folders and those that a settings list adds, with its paths resolved from base.
// In the list, !pattern and -path leave files out, and +path brings back one that a pattern left out.
// A pattern with no sign narrows what the list itself adds.
func Sources(scope Scope, base string, list []string, usual ...string) []Source {
	var sources []Source
	var signed, patterns []string
	for _, item := range list {
		switch {
		case Signed(item):
			signed = append(signed, item)
		case strings.ContainsAny(item, "*?"):
			patterns = append(patterns, item)
		default:
			sources = append(sources, Source{Path: Abs(base, item), Scope: scope, Named: true})
		}
	}
	for _, path := range usual {
		sources = append(sources, Source{Path: path, Scope: scope})
	}
	usualFilter, namedFilter := parseFilter(base, signed), parseFilter(base, slices.Concat(signed, patterns))
	for i, source := range sources {
		filter := usualFilter
		if source.Named {
			filter = namedFilter
		}
		sources[i].Skip = func(path string) bool { return !filter.selects(path) }
	}
	return sources
}

// Signed reports whether an item of a list starts with !, + or -.
func Signed(item string) bool { return strings.IndexAny(item, "!+-") == 0 }

// Selects applies a filter to a file. With no plain pattern it starts from all files; then !pattern leaves some out,
// +path brings one back, and -path leaves one out whatever else is said.
func Selects(base string, filter []string, path string) bool {
	return parseFilter(base, filter).selects(path)
}

type filter struct {
	base          string
	only, except  *ignore.File // nil for no patterns
	kept, dropped []string
}

func parseFilter(base string, list []string) filter {
	f := filter{base: base}
	var only, except []string
	for _, item := range list {
		switch {
		case !Signed(item):
			only = append(only, item)
		case item[0] == '!':
			except = append(except, item[1:])
		case item[0] == '-':
			f.dropped = append(f.dropped, Abs(base, item[1:]))
		default:
			f.kept = append(f.kept, Abs(base, item[1:]))
		}
	}
	f.only, f.except = anchored(only), anchored(except)
	return f
}

func anchored(patterns []string) *ignore.File {
	var lines []byte
	for _, pattern := range patterns {
		if strings.HasPrefix(pattern, "~") {
			pattern = Abs("/", pattern)
		}
		lines = append(lines, "/"+strings.TrimPrefix(filepath.Clean(pattern), "/")+"\n"...)
	}
	if lines == nil {
		return nil
	}
	return ignore.ParseFile(lines)
}

func (f filter) selects(path string) bool {
	// A skill goes by its folder's name as well as its file's.
	names := []string{path}
	if filepath.Base(path) == "SKILL.md" {
		names = append(names, filepath.Dir(path))
	}
	named := func(path string) bool { return slices.Contains(names, path) }
	return !slices.ContainsFunc(f.dropped, named) &&
		(slices.ContainsFunc(f.kept, named) || (f.only == nil || f.matches(f.only, names)) && (f.except == nil || !f.matches(f.except, names)))
}

// matches tries the patterns on each path in full, from the base, and by its last name.
func (f filter) matches(patterns *ignore.File, paths []string) bool {
	for _, path := range paths {
		rel, _ := filepath.Rel(f.base, path) // both are absolute
		for _, name := range []string{strings.TrimPrefix(path, "/"), rel, filepath.Base(path)} {
			if matched, _ := patterns.Match(name, false); matched {
				return true
			}
		}
	}
	return false
}
