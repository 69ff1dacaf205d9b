package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An Error is a fault in a policy file.
type Error struct {
	File    string
	Line    int // 0 if unknown
	Message string
}

func (e *Error) Error() string { return Rule{File: e.File, Line: e.Line}.Source() + ": " + e.Message }

// A reader walks a YAML document strictly, and keeps the first error.
type reader struct {
	file  string
	err   error
	tally *tally
	// bangs holds the line and column of each "! ", a tag of which the YAML parser leaves no trace.
	bangs map[[2]int]bool
}

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	if r.err == nil {
		r.err = &Error{r.file, n.Line, fmt.Sprintf(format, args...)}
	}
}

// check records err, and reports whether all is still well.
func (r *reader) check(n *yaml.Node, err error) bool {
	if err != nil {
		r.fail(n, "%v", err)
	}
	return r.err == nil
}

// document returns the file's one document, or nil.
func (r *reader) document(data []byte) (root *yaml.Node) {
	r.bangs = map[[2]int]bool{}
	text, line, column := strings.TrimPrefix(string(data), "\ufeff"), 1, 0
	if !strings.Contains(text, "! ") {
		text = ""
	}
	for i, c := range text {
		if column++; c == '\n' {
			line, column = line+1, 0
		} else if strings.HasPrefix(text[i:], "! ") {
			r.bangs[[2]int{line, column}] = true
		}
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for r.err == nil {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			r.err = syntaxError(r.file, data, err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			r.fail(&doc, `a second document starts here; remove the "---" and merge the two`)
		default:
			root = doc.Content[0]
		}
	}
	return nil
}

func syntaxError(file string, data []byte, err error) error {
	e := &Error{File: file, Message: strings.TrimPrefix(err.Error(), "yaml: ")}
	if rest, ok := strings.CutPrefix(e.Message, "line "); ok {
		number, message, _ := strings.Cut(rest, ": ")
		e.Line, _ = strconv.Atoi(number)
		e.Message = message
	} else if strings.HasPrefix(e.Message, "found ") || strings.HasPrefix(e.Message, "did not ") || strings.HasPrefix(e.Message, "mapping ") {
		e.Line = 1 // the parser names every line but the first
	}
	hint := ""
	switch anchor, isAlias := strings.CutPrefix(e.Message, "unknown anchor '"); {
	case isAlias:
		anchor, _, _ = strings.Cut(anchor, "'")
		before, _, _ := bytes.Cut(data, []byte("*"+anchor))
		e.Line = bytes.Count(before, []byte("\n")) + 1
		fallthrough
	case strings.Contains(e.Message, "alphabetic or numeric"):
		hint = ` (put a value that starts with "*" in quotes)`
	case strings.Contains(e.Message, "cannot start any token"):
		hint = ` (indent with spaces, and put a value that starts with "@" in quotes)`
	}
	e.Message = "not valid YAML: " + e.Message + hint
	return e
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// enter follows an alias, and returns nil after an error.
func (r *reader) enter(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	r.count(n, &r.tally.values, 1, maxValues, "values")
	r.countText(n, len(n.Value))
	// YAML would read `!gh auth token` as "auth token" with a tag.
	if n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" || r.bangs[[2]int{n.Line, n.Column}] {
		r.fail(n, `put a value that starts with "!" in quotes`)
	}
	if r.err != nil {
		return nil
	}
	return n
}

// scalar returns a value's text, which may be empty.
func (r *reader) scalar(n *yaml.Node) string {
	switch n = r.enter(n); {
	case n == nil:
	case n.Kind != yaml.ScalarNode:
		r.fail(n, `expected a single value (put it in quotes if it has ": ", "[" or "{" in it)`)
	case isNull(n):
		r.fail(n, `a value is missing (put it in quotes if it starts with "#" or is "~" or "null")`)
	case len(n.Value) > maxValueSize:
		r.fail(n, "the value is longer than %d bytes", maxValueSize)
	case strings.Contains(n.Value, "\x00"):
		r.fail(n, "the value has a NUL character in it")
	case n.Style == 0 && strings.IndexAny(n.Value, "“”‘’„«") == 0:
		r.fail(n, "YAML knows only straight quotes")
	default:
		return n.Value
	}
	return ""
}

func (r *reader) text(n *yaml.Node) string {
	text := r.scalar(n)
	if strings.TrimSpace(text) == "" {
		r.fail(n, "the value is empty")
	}
	return text
}

// item reads a list item. YAML joins a wrongly indented line to the item above, which then matches nothing,
// so a value that has the mark of such a joint must be in quotes.
func (r *reader) item(n *yaml.Node, joint string) string {
	text := r.text(n)
	if n.Style == 0 && strings.Contains(n.Value, joint) {
		r.fail(n, "%.80q: check how the next line is indented, or put the value in quotes if it is one item", text)
	}
	if strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsPrint(c) }) {
		r.fail(n, "%+.80q has a character that cannot be seen", text)
	}
	return text
}

func (r *reader) oneOf(n *yaml.Node, valid ...string) string {
	text := r.text(n)
	if !slices.Contains(valid, text) {
		r.check(n, unknown("value", text, valid))
	}
	return text
}

func (r *reader) list(n *yaml.Node, item func(*yaml.Node)) {
	if n = r.enter(n); n == nil || isNull(n) {
		return
	}
	if n.Kind != yaml.SequenceNode {
		r.fail(n, "expected a list, such as [a, b]")
	}
	for i := 0; i < len(n.Content) && r.err == nil; i++ {
		item(n.Content[i])
	}
}

// pairs visits a mapping whose keys are the user's to choose.
func (r *reader) pairs(n *yaml.Node, pair func(name string, key, value *yaml.Node)) {
	if n = r.enter(n); n == nil || isNull(n) {
		return
	}
	if n.Kind != yaml.MappingNode {
		r.fail(n, "expected `key: value` pairs")
	}
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content) && r.err == nil; i += 2 {
		key := n.Content[i]
		name := r.text(key)
		if line, twice := seen[name]; twice {
			r.fail(key, "the key %.80q is already on line %d", name, line)
		}
		if seen[name] = key.Line; r.err == nil {
			pair(name, key, n.Content[i+1])
		}
	}
}

// fields holds the reader of each valid key of a mapping.
type fields map[string]func(*yaml.Node)

func (r *reader) mapping(n *yaml.Node, valid fields, required ...string) {
	missing := slices.Clone(required)
	r.pairs(n, func(name string, key, value *yaml.Node) {
		missing = slices.DeleteFunc(missing, func(m string) bool { return m == name })
		if read, ok := valid[name]; ok {
			read(value)
		} else {
			r.check(key, unknown("key", name, slices.Sorted(maps.Keys(valid))))
		}
	})
	if len(missing) > 0 {
		r.fail(n, "the key %q is missing", missing[0])
	}
}

// unknown suggests the nearest valid word, or lists them all if none is near.
func unknown(what, word string, valid []string) error {
	short := strings.ToLower(word[:min(len(word), 80)])
	nearest := slices.MinFunc(valid, func(a, b string) int { return distance(short, a) - distance(short, b) })
	if distance(short, nearest) <= max(2, len(nearest)/3) {
		return fmt.Errorf("unknown %s %.80q (did you mean %q?)", what, word, nearest)
	}
	return fmt.Errorf("unknown %s %.80q (valid here: %s)", what, word, strings.Join(valid, ", "))
}

// distance counts the edits that turn a into b in lower case.
func distance(a, b string) int {
	b = strings.ToLower(b)
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
