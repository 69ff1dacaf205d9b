// Package ignore matches paths against gitignore patterns.
//
// A [File] is a plain .gitignore: case-sensitive, with negation, the last match winning.
// A [Set] holds the patterns of a policy: blind to case and Unicode form, in no order.
// Both are indexed, so a lookup costs about the same for ten patterns as for ten thousand.
//
// Paths are relative, clean and separated by slashes.
package ignore

import (
	"errors"
	"strings"
)

type pattern struct {
	globs   []glob
	dirOnly bool
}

// A parser reads one pattern after another into the same memory.
type parser struct {
	globs  []glob
	tokens []token
}

// parse reads a pattern that has no leading "!". Patterns that can never match are errors.
// The result lasts until the next call.
func (r *parser) parse(text string, blind bool) (pattern, error) {
	p := pattern{globs: r.globs[:0]}
	text, p.dirOnly = strings.CutSuffix(trimSpaces(text), "/")
	anyDepth := glob{source: "**"}
	if !strings.Contains(text, "/") {
		p.globs = append(p.globs, anyDepth)
	}
	s := scanner{rest: strings.TrimPrefix(text, "/"), blind: blind, tokens: r.tokens[:0]}
	for {
		g, more, err := s.glob()
		switch {
		case err != nil:
			return p, err
		case len(g.tokens) == 0:
			return p, errors.New("it has an empty name")
		case g.literal() && (g.tokens[0].text == "." || g.tokens[0].text == ".."):
			return p, errors.New(`no path has "." or ".." in it; start with "/" for the project's root`)
		}
		if last := len(p.globs) - 1; last < 0 || !g.anyDepth() || !p.globs[last].anyDepth() {
			p.globs = append(p.globs, g)
		}
		if more {
			continue
		}
		if g.anyDepth() {
			// "a/**" is all that is inside a, but not a itself.
			s.tokens = append(s.tokens, token{star: true})
			p.globs = append(p.globs, glob{source: "*", tokens: s.tokens[len(s.tokens)-1:], blind: blind})
		}
		r.globs, r.tokens = p.globs, s.tokens
		return p, nil
	}
}

// trimSpaces drops trailing spaces that no backslash protects.
func trimSpaces(text string) string {
	trimmed := strings.TrimRight(text, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && len(trimmed) < len(text) {
		return text[:len(trimmed)+1]
	}
	return trimmed
}

// Literal returns the pattern that matches just this path.
func Literal(path string) string {
	escaped := []byte{'/'}
	for i := range len(path) {
		if strings.IndexByte(`\*?[ {`, path[i]) >= 0 {
			escaped = append(escaped, '\\')
		}
		escaped = append(escaped, path[i])
	}
	return string(escaped)
}
