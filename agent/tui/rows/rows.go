// Package rows lays text out in rows of terminal cells.
package rows

import (
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"pier/internal/plain"
)

// narrowest leaves room for a wide character.
const narrowest = 2

// Clean makes any text safe to lay out. It loses its control sequences, and its tabs become spaces.
func Clean(text string) string { return strings.ReplaceAll(plain.Text(text), "\t", "    ") }

// Flat returns the start of any text as one clean line.
func Flat(text string) string {
	const enough = 1000
	return strings.Join(strings.Fields(plain.Text(text[:min(len(text), enough)])), " ")
}

// Wrap breaks clean or painted text between words. Each row has its own colours.
func Wrap(text string, width int) []string {
	width = max(width, narrowest)
	var rows []string
	for line := range strings.SplitSeq(text, "\n") {
		if len(line) <= width || ansi.StringWidth(line) <= width {
			rows = append(rows, line)
		} else {
			rows = append(rows, strings.Split(lipgloss.Wrap(line, width, ""), "\n")...)
		}
	}
	return rows
}

// Break is Wrap for code and output, which break at the edge and keep their spaces.
func Break(text string, width int) []string {
	broken := ansi.Hardwrap(text, max(width, narrowest), true)
	if len(broken) == len(text) || !strings.Contains(text, "\x1b") {
		return strings.Split(broken, "\n")
	}
	var out strings.Builder
	carrier := lipgloss.NewWrapWriter(&out)
	_, _ = carrier.Write([]byte(broken)) // a Builder takes everything
	carrier.Close()
	return strings.Split(out.String(), "\n")
}

// Indent puts first before the first row and rest before the others, in place.
func Indent(rows []string, first, rest string) []string {
	for i := range rows {
		rows[i], first = first+rows[i], rest
	}
	return rows
}

// Cut shortens a row to width.
func Cut(row string, width int) string { return ansi.Truncate(row, max(width, 1), "…") }

// Pad lengthens a row to width.
func Pad(row string, width int) string {
	return row + strings.Repeat(" ", max(0, width-ansi.StringWidth(row)))
}

// Spread puts left and right at the ends of one row. Where both do not fit, left is cut first.
func Spread(left, right string, width int) string {
	const gap, leastLeft = 2, 12
	right = Cut(right, max(width-gap-min(leastLeft, ansi.StringWidth(left)), width/2))
	room := width - ansi.StringWidth(right)
	return Cut(Pad(Cut(left, room-gap), room)+right, width)
}

// Trim is Cut with no mark, for a row whose end is padding.
func Trim(row string, width int) string { return ansi.Truncate(row, width, "") }
