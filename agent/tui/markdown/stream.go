package markdown

import (
	"strings"

	"pier/agent/tui/theme"
)

// A Stream renders a document that only grows. It lays out each finished block once, so a piece costs only its own block.
// After a change of width or theme, start a new one.
type Stream struct {
	rows     []string // of the source up to settled
	settled  int
	scanned  int
	fence    string // of the code block that is open at scanned
	opener   string // the line with that fence
	afterGap bool   // the line before scanned is blank

	split  bool   // settled is inside a block
	reopen string // that block's opener, if it is code
}

// longestOpen bounds what is laid out again for each piece. A longer block is split, which can miscolour or misalign
// the rows near the split until the whole reply is rendered.
const longestOpen = 8 << 10

// Render returns the rows of all the source so far. They are valid until the next call.
func (s *Stream) Render(t *theme.Theme, source string, width int) []string {
	upTo := func(end int) []string {
		rows, more := s.rows, Render(t, s.reopen+source[s.settled:end], width)
		if len(rows) > 0 && len(more) > 0 && !s.split {
			rows = append(rows, "")
		}
		return append(rows, more...)
	}
	if cut := s.scan(source); cut > s.settled {
		s.rows = upTo(cut)
		s.settled, s.split, s.reopen = cut, false, ""
	}
	if s.scanned-s.settled > longestOpen && !s.afterGap {
		s.rows = upTo(s.scanned)
		s.settled, s.split, s.reopen = s.scanned, true, s.opener
	}
	return upTo(len(source))
}

// scan returns the start of the last whole line that nothing before it can reach into.
func (s *Stream) scan(source string) (cut int) {
	for {
		line, _, whole := strings.Cut(source[s.scanned:], "\n")
		if !whole {
			return cut
		}
		trimmed := strings.TrimSpace(line)
		if s.fence == "" && s.afterGap && trimmed != "" && !mayContinueList(line) {
			cut = s.scanned
		}
		switch run := trimmed[:len(trimmed)-len(strings.TrimLeft(trimmed, "`~"))]; {
		case s.fence == "" && len(run) >= 3:
			s.fence, s.opener = run, line+"\n"
		case s.fence != "" && run == trimmed && strings.HasPrefix(run, s.fence):
			s.fence, s.opener = "", ""
		}
		s.afterGap, s.scanned = trimmed == "", s.scanned+len(line)+1
	}
}

func mayContinueList(line string) bool {
	marker, _, _ := strings.Cut(line, " ")
	return line[0] == '\t' || strings.Trim(marker, "0123456789.)-+*") == ""
}
