package editor

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"pier/agent/tui/theme"
)

const tab = "    "

// A span is the bytes of one row.
type span struct{ from, to int }

// layout returns the rows of the draft. They are valid until it changes.
func (e *Editor) layout() []span {
	if e.laidOut.width != e.width {
		e.laidOut.width, e.laidOut.spans = e.width, nil
	} else if e.laidOut.text == e.text && e.laidOut.spans != nil {
		return e.laidOut.spans
	}
	// A change can move only the rows of its own line and those after it.
	same := 0
	for limit := min(len(e.text), len(e.laidOut.text)); same < limit && e.text[same] == e.laidOut.text[same]; {
		same++
	}
	line := strings.LastIndexByte(e.text[:same], '\n') + 1
	kept, found := slices.BinarySearchFunc(e.laidOut.spans, line, func(s span, at int) int { return s.from - at })
	if !found {
		kept, line = 0, 0
	}
	e.laidOut.text, e.laidOut.spans = e.text, e.wrap(e.laidOut.spans[:kept], line)
	return e.laidOut.spans
}

// wrap adds the rows from the start of a line on. It breaks between words where it can, and keeps the last cell free for the cursor.
func (e *Editor) wrap(spans []span, from int) []span {
	room := max(e.width-1, 2)
	used, afterSpace := 0, 0
	for at := from; at < len(e.text); {
		char, cells := character(e.text[at:])
		switch {
		case char == "\n":
			spans, from, used = append(spans, span{from, at}), at+1, 0
		case used+cells > room && at > from:
			if afterSpace > from {
				at = afterSpace
			}
			spans, from, used = append(spans, span{from, at}), at, 0
			continue
		case char == " ":
			afterSpace = at + 1
		}
		at, used = at+len(char), used+cells
	}
	return append(spans, span{from, len(e.text)})
}

func (e *Editor) shown(s span) string { return strings.ReplaceAll(e.text[s.from:s.to], "\t", tab) }

func (e *Editor) locate(spans []span) (x, y int) {
	for y+1 < len(spans) && spans[y+1].from <= e.cursor {
		y++
	}
	return ansi.StringWidth(e.shown(span{spans[y].from, e.cursor})), y
}

// A Frame is the part of the draft that is in view.
type Frame struct {
	Rows         []string
	X, Y         int // the cursor
	Above, Below int // rows out of view
}

// View lays the draft out, with the cursor in view.
func (e *Editor) View(t *theme.Theme, width, height int) Frame {
	e.width, height = width, max(height, 1)
	spans := e.layout()
	x, y := e.locate(spans)
	e.top = max(0, min(max(e.top, y-height+1), y, len(spans)-height))
	end := min(len(spans), e.top+height)
	frame := Frame{X: x, Y: y - e.top, Above: e.top, Below: len(spans) - end}
	for _, s := range spans[e.top:end] {
		row := e.shown(s)
		for _, chip := range e.chips {
			row = strings.ReplaceAll(row, chip, t.Paint(theme.Accent, chip))
		}
		frame.Rows = append(frame.Rows, row)
	}
	return frame
}
