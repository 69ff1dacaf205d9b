package gitmeta

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// An edit replaces a span of a config's text.
type edit struct {
	span
	text string
}

// apply makes the edits, and leaves every other byte as it is. Of two that overlap, the earlier wins.
func (c *config) apply(edits []edit) []byte {
	if len(edits) == 0 {
		return c.data
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	var out []byte
	at := 0
	for _, e := range edits {
		if e.start > at {
			out = append(out, c.data[at:e.start]...)
		}
		if e.start >= at || e.start == e.end {
			out = append(out, e.text...)
		}
		at = max(at, e.end)
	}
	return append(out, c.data[at:]...)
}

// remove deletes a span, with its line if nothing else is on it.
func (c *config) remove(s span) edit {
	before := bytes.TrimRight(c.data[:s.start], " \t")
	after := bytes.TrimLeft(c.data[s.end:], " \t\r")
	if (len(before) == 0 || before[len(before)-1] == '\n') && (len(after) == 0 || after[0] == '\n') {
		s = span{len(before), min(len(c.data), len(c.data)-len(after)+1)}
	}
	return edit{span: s}
}

// rewrite gives a setting another value, and keeps the spelling of its name.
func (c *config) rewrite(s setting, e ConfigEntry) edit {
	e.Name = string(c.data[s.start : s.start+len(s.Name)])
	text := formatEntry(e)
	if rest := (configScanner{config: *c, at: s.end}); e.Bare && rest.peek() != '\n' {
		text += "\n" // git takes nothing after a bare name, not even a comment
	}
	return edit{s.span, text}
}

func formatEntry(e ConfigEntry) string {
	if e.Bare {
		return e.Name
	}
	value := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`, "\b", `\b`).Replace(e.Value)
	if strings.ContainsAny(value, "#;\r") || strings.Trim(value, " ") != value {
		value = `"` + value + `"`
	}
	return e.Name + " = " + value
}

func formatHeader(section string) string {
	name, subsection, ok := strings.Cut(section, ".")
	if !ok {
		return "[" + name + "]"
	}
	return "[" + name + ` "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(subsection) + `"]`
}
