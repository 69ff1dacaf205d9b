package policy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Servers disagree about what a path means, and pier forwards it as it came. So a path is read in each of these ways:
// a rule that allows must match them all, and a rule that denies needs only one.
const (
	asSent     = iota // split at slashes, then decoded once
	flattened         // decoded to the end, then split at slashes and backslashes; no case, ";parameters" or empty names
	cutShort          // the same, up to a decoded "?" or "#"
	readingsOf        // how many there are
)

const (
	maxRequestPath   = 16 << 10
	maxRequestEffort = 64 << 20
)

type readings [readingsOf][]string

// readPath reports false for a path that could lead anywhere: one with dot segments, control characters or bad escapes.
func readPath(path string) (r readings, plain bool) {
	if !strings.HasPrefix(path, "/") || strings.Contains(path, "#") || len(path) > maxRequestPath {
		return r, false
	}
	r[asSent] = strings.Split(path[1:], "/")
	for i, name := range r[asSent] {
		var err error
		if r[asSent][i], err = url.PathUnescape(name); err != nil {
			return r, false
		}
	}
	for round := 0; strings.Contains(path, "%"); round++ {
		decoded := decodeEscapes(path)
		if decoded == path {
			break
		}
		if path = decoded; round == 3 {
			return r, false
		}
	}
	if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) {
		return r, false
	}
	r[flattened] = flatten(path)
	r[cutShort] = r[flattened]
	if i := strings.IndexAny(path, "?#"); i >= 0 {
		r[cutShort] = flatten(path[:i])
	}
	dots := func(name string) bool { return strings.Trim(name, ". ") == "" }
	return r, !slices.ContainsFunc(r[flattened], dots) && !slices.ContainsFunc(r[cutShort], dots)
}

// decodeEscapes decodes the valid escapes and keeps the others, as lenient servers do.
func decodeEscapes(path string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(path, "%")
		if out.WriteString(before); !found {
			return out.String()
		}
		decoded, err := url.PathUnescape("%" + after[:min(2, len(after))])
		if err != nil {
			decoded, path = "%", after
		} else {
			path = after[2:]
		}
		out.WriteString(decoded)
	}
}

func flatten(path string) []string {
	names := make([]string, 0, strings.Count(path, "/"))
	for name := range strings.FieldsFuncSeq(strings.ToLower(path), func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ = strings.Cut(name, ";"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// parsePathPattern reads a pattern in which "*" is any part of a name and "**" is any number of names.
func parsePathPattern(text string) (readings, error) {
	pattern, plain := readPath(text)
	if !plain || strings.ContainsAny(text, "? ") {
		return pattern, fmt.Errorf(`%.80q is not a request path: start with "/", and leave out spaces, "..", the query and the fragment`, text)
	}
	for _, name := range pattern[asSent] {
		if name != "**" && strings.Contains(name, "**") {
			return pattern, fmt.Errorf(`%.80q: "**" must stand alone between slashes`, text)
		}
	}
	return pattern, nil
}

// agreement counts the readings in which the pattern matches the path.
func (pattern readings) agreement(path readings) (count int) {
	for i := range pattern {
		if matchNames(pattern[i], path[i]) {
			count++
		}
	}
	return count
}

// text joins the readings of a path. It contains the [pathLiterals] of every reading of a pattern that matches.
func (path readings) text() (text []byte) {
	for reading, names := range path {
		if reading == 0 || !slices.Equal(names, path[reading-1]) {
			for _, name := range names {
				text = append(append(text, '/'), name...)
			}
			text = append(text, '/')
		}
	}
	return text
}

func pathLiterals(names []string) []string {
	return strings.Split("/"+strings.Join(names, "/")+"/", "*")
}

// matchNames goes back to the last "**" only.
func matchNames(pattern, names []string) bool {
	p, i, afterStars, resume := 0, 0, -1, 0
	for p < len(pattern) || i < len(names) {
		switch {
		case p < len(pattern) && pattern[p] == "**":
			p++
			afterStars, resume = p, i
		case p < len(pattern) && i < len(names) && MatchStars(pattern[p], names[i]):
			p, i = p+1, i+1
		case afterStars >= 0 && resume < len(names):
			resume++
			p, i = afterStars, resume
		default:
			return false
		}
	}
	return true
}
