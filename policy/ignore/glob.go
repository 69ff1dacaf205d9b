package ignore

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A glob matches one name in a path.
type glob struct {
	source string
	tokens []token
	// blind globs read characters and take folded names. The others read bytes, as git does.
	blind bool
}

// A token is literal text, a star, or one character of a class.
type token struct {
	text  string
	star  bool
	class *class
}

type class struct {
	negated bool
	ranges  [][2]rune
}

func (c *class) has(r rune) bool {
	for _, span := range c.ranges {
		if span[0] <= r && r <= span[1] {
			return !c.negated
		}
	}
	return c.negated
}

// anyDepth reports whether the glob is "**".
func (g *glob) anyDepth() bool {
	return len(g.source) > 1 && strings.Trim(g.source, "*") == ""
}

func (g *glob) literal() bool { return len(g.tokens) == 1 && g.tokens[0].text != "" }

// match goes back to the last star only, so no pattern costs more than its length times the name's.
func (g *glob) match(name []byte) bool {
	t, n := 0, 0
	afterStar, resume := -1, 0
	for t < len(g.tokens) || n < len(name) {
		if t < len(g.tokens) {
			if g.tokens[t].star {
				t++
				afterStar, resume = t, n
				continue
			}
			if width := g.take(&g.tokens[t], name[n:]); width > 0 {
				t, n = t+1, n+width
				continue
			}
		}
		if afterStar < 0 || resume == len(name) {
			return false
		}
		_, width := g.first(name[resume:])
		resume += width
		t, n = afterStar, resume
	}
	return true
}

// take returns how many bytes at the start of name the token matches.
func (g *glob) take(t *token, name []byte) int {
	if t.class == nil {
		if len(name) >= len(t.text) && string(name[:len(t.text)]) == t.text {
			return len(t.text)
		}
		return 0
	}
	if len(name) == 0 {
		return 0
	}
	r, width := g.first(name)
	if t.class.has(r) || g.blind && t.class.has(unicode.ToUpper(r)) {
		return width
	}
	return 0
}

func (g *glob) first(name []byte) (rune, int) {
	if g.blind {
		return utf8.DecodeRune(name)
	}
	return rune(name[0]), 1
}

// scanner reads a pattern, one glob at a time.
type scanner struct {
	rest   string
	blind  bool
	tokens []token // of all its globs so far
}

func (s *scanner) skip(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

var errUnfinished = errors.New(`it ends inside a [class] or after a \`)

// character takes the next character of a class, which a backslash may escape.
func (s *scanner) character() (rune, error) {
	if s.skip(`\`); s.rest == "" {
		return 0, errUnfinished
	}
	r, width := rune(s.rest[0]), 1
	if s.blind {
		r, width = utf8.DecodeRuneInString(s.rest)
	}
	s.rest = s.rest[width:]
	return r, nil
}

// text takes all up to the next wildcard or slash, and returns it without its escapes.
func (s *scanner) text() (string, error) {
	var unescaped []byte
	from, i := 0, 0
	for ; i < len(s.rest); i++ {
		if c := s.rest[i]; c == '/' || c == '*' || c == '?' || c == '[' || strings.HasPrefix(s.rest[i:], `\/`) {
			break
		} else if c == '\\' {
			if unescaped, from, i = append(unescaped, s.rest[from:i]...), i+1, i+1; i == len(s.rest) {
				return "", errUnfinished
			}
		}
	}
	text := s.rest[from:i]
	if s.rest = s.rest[i:]; from > 0 {
		text = string(unescaped) + text
	}
	return s.folded(text), nil
}

func (s *scanner) folded(text string) string {
	if s.blind {
		if folded := fold(make([]byte, 0, 64), text); string(folded) != text {
			return string(folded)
		}
	}
	return text
}

// glob reads up to the next slash, and reports whether there was one.
func (s *scanner) glob() (g glob, more bool, err error) {
	start, first := s.rest, len(s.tokens)
	for {
		g = glob{source: start[:len(start)-len(s.rest)], tokens: s.tokens[first:], blind: s.blind}
		var next token
		switch {
		case s.rest == "":
			return g, false, nil
		case s.skip("/") || s.skip(`\/`):
			return g, true, nil
		case s.skip("*"):
			next.star = true
		case s.skip("?"):
			next.class = &class{negated: true}
		case s.skip("["):
			next.class, err = s.class()
		default:
			next.text, err = s.text()
		}
		if err != nil {
			return g, false, err
		}
		if next != (token{}) {
			s.tokens = append(s.tokens, next)
		}
	}
}

func (s *scanner) class() (*class, error) {
	c := &class{negated: s.skip("!") || s.skip("^")}
	for len(c.ranges) == 0 || !s.skip("]") {
		if name, ok := s.className(); ok {
			bounds := namedClass(name)
			if bounds == "" {
				return nil, errors.New("there is no class [:" + name + ":]")
			}
			for i := 0; i < len(bounds); i += 2 {
				c.ranges = append(c.ranges, [2]rune{rune(bounds[i]), rune(bounds[i+1])})
			}
			continue
		}
		low, err := s.character()
		high := low
		if err == nil && !strings.HasPrefix(s.rest, "-]") && s.skip("-") {
			high, err = s.character()
		}
		if err != nil {
			return nil, err
		}
		c.ranges = append(c.ranges, [2]rune{low, max(low, high)})
	}
	return c, nil
}

func (s *scanner) className() (string, bool) {
	inner, ok := strings.CutPrefix(s.rest, "[:")
	if !ok {
		return "", false
	}
	inner, rest, closed := strings.Cut(inner, "]")
	name, named := strings.CutSuffix(inner, ":")
	if !closed || !named {
		return "", false
	}
	s.rest = rest
	return name, true
}

// namedClass returns the ranges of a POSIX class, as pairs of bounds.
func namedClass(name string) string {
	return map[string]string{
		"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f",
		"digit": "09", "graph": "!~", "lower": "az", "print": " ~", "punct": "!/:@[`{~",
		"space": "  \t\n\r\r", "upper": "AZ", "xdigit": "09AFaf",
	}[name]
}
