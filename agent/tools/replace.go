package tools

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

const byteOrderMark = "\ufeff"

// Each edit is a pass over the file, and a view can take many times the memory of its text.
const (
	maxEdits       = 1000
	maxEditedLines = 2_000_000
	maxLooseBytes  = 8 << 20
)

type edit struct{ oldText, newText string }

// A replacement is an edit that has found its place.
type replacement struct {
	start, end int
	text       string
	index      int // among the call's edits
}

// A plan is a set of edits, matched to a file but not yet made.
type plan struct {
	mark         string // the file's byte order mark, if any
	body         string // the rest of the file
	lines        view   // body with "\n" for every line end
	replacements []replacement
}

// planEdits finds each edit's one place. Line ends never matter to a match. Only if there is no
// exact match are look-alike characters and trailing spaces overlooked.
func planEdits(content string, edits []edit) (*plan, error) {
	if len(edits) > maxEdits {
		return nil, fmt.Errorf("one call takes at most %d edits, and this has %d", maxEdits, len(edits))
	}
	if max(strings.Count(content, "\n"), strings.Count(content, "\r")) > maxEditedLines {
		return nil, fmt.Errorf("it is over the limit of %d lines; use bash to change it", maxEditedLines)
	}
	p := &plan{body: strings.TrimPrefix(content, byteOrderMark)}
	p.mark = content[:len(content)-len(p.body)]
	lineEnd := "\r\n"
	if strings.Contains(p.body, "\r") && !strings.Contains(p.body, "\n") {
		lineEnd = "\r"
	}
	p.lines = withPlainLineEnds(p.body, lineEnd)
	loose := sync.OnceValue(func() view { return loosened(p.lines.text) })
	normalise := func(text string) string {
		return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), lineEnd, "\n")
	}

	changes := false
	for i, e := range edits {
		oldText, newText := normalise(e.oldText), normalise(e.newText)
		if rest, ok := strings.CutPrefix(oldText, p.mark); ok && rest != "" {
			oldText = rest
		}
		places := view{text: p.lines.text}.find(oldText)
		if len(places) == 0 && max(len(content), len(oldText)) <= maxLooseBytes {
			places = loose().find(loosened(oldText).text)
		}
		if len(places) != 1 {
			return nil, fmt.Errorf("edits[%d].oldText %s", i, p.explain(oldText, places))
		}
		r := replacement{places[0].start, places[0].end, newText, i}
		if r.start == 0 {
			r.text = strings.TrimPrefix(r.text, p.mark)
		}
		changes = changes || p.lines.text[r.start:r.end] != r.text
		p.replacements = append(p.replacements, r)
	}

	slices.SortStableFunc(p.replacements, func(a, b replacement) int { return cmp.Compare(a.start, b.start) })
	for i, r := range p.replacements[1:] {
		if previous := p.replacements[i]; r.start < previous.end {
			return nil, fmt.Errorf("edits[%d] and edits[%d] overlap; make them one edit", previous.index, r.index)
		}
	}
	if !changes {
		return nil, errors.New("the new text is the same as the old")
	}
	return p, nil
}

func (p *plan) explain(oldText string, places []span) string {
	switch {
	case len(places) > 1:
		line := func(place span) int { return strings.Count(p.lines.text[:place.start], "\n") + 1 }
		return fmt.Sprintf("occurs more than once, first on lines %d and %d; add enough of the text around it to tell them apart",
			line(places[0]), line(places[1]))
	case strings.Contains(oldText, "\ufffd"):
		return "is not in the file; \ufffd stands for bytes that are not UTF-8, so match the text beside it"
	}
	return "is not in the file; read the file again and copy the text exactly, with its indentation"
}

// apply returns the new file. Every byte outside the matches is the old file's.
func (p *plan) apply() []byte {
	out := append(make([]byte, 0, len(p.mark)+len(p.body)), p.mark...)
	copied := 0
	for _, r := range p.replacements {
		place, _ := p.lines.source(span{r.start, r.end}) // a line end is one byte in the view, so it cannot be split
		out = append(out, p.body[copied:place.start]...)
		out = append(out, strings.ReplaceAll(r.text, "\n", lineEndAt(p.body, place.start))...)
		copied = place.end
	}
	return append(out, p.body[copied:]...)
}

// lineEndAt returns the ending of the line at an offset or, if that has none, of the one before.
func lineEndAt(text string, offset int) string {
	newline := strings.IndexByte(text[offset:], '\n')
	if newline >= 0 {
		newline += offset
	} else {
		newline = strings.LastIndexByte(text, '\n')
	}
	switch {
	case newline > 0 && text[newline-1] == '\r':
		return "\r\n"
	case newline < 0 && strings.Contains(text, "\r"):
		return "\r"
	}
	return "\n"
}
