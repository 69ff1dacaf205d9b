package transcript

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"pier/agent/llm"
	"pier/agent/tui/highlight"
	"pier/agent/tui/markdown"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/internal/phrase"
	"pier/internal/plain"
)

const (
	promptMark = " › "
	// gutter marks text from the sandbox.
	gutter = " │ "
	// A longer prompt is mostly a paste or a skill.
	promptRows = 12
)

// inner is the width that is left beside a mark or gutter.
func (l Look) inner() int { return l.Width - 4 }

func (l Look) more(count int, which string) string {
	return l.Theme.Paint(theme.Dim, fmt.Sprintf("… %s (%s)", phrase.Count(count, which+" line"), l.ExpandKey))
}

// head returns the rows of the start of text, or of all of it when expanded.
func (l Look) head(text string, limit int, layOut func(string) []string) []string {
	if l.Expanded {
		return layOut(rows.Clean(text))
	}
	lines := strings.SplitN(text, "\n", limit+1)
	shown := strings.Join(lines[:min(len(lines), limit)], "\n")
	// Enough to fill the rows, however long the lines are.
	clipped := shown[:min(len(shown), 4*(limit+1)*max(l.Width, 1))]
	out := layOut(rows.Clean(clipped))
	if hidden := max(len(out)-limit, 0) + strings.Count(text[len(clipped):], "\n"); hidden > 0 {
		return append(out[:min(len(out), limit)], l.more(hidden, "more"))
	}
	return out
}

// A Prompt is a message from the user.
type Prompt struct {
	Cache
	Message *llm.Message
}

func (p *Prompt) layOut(l Look) []string {
	t := l.Theme
	out := l.head(p.Message.Text(), promptRows, func(text string) []string { return t.PaintAll(theme.UserText, rows.Wrap(text, l.inner())) })
	rows.Indent(out, t.Paint(theme.Accent, theme.Bold(promptMark)), "   ")
	for i := range out {
		out[i] = t.Fill(theme.UserBg, out[i], l.Width)
	}
	return append(out, l.images(p.Message.Content)...)
}

// A Reply is the model's words, or its thinking.
type Reply struct {
	Cache
	Thinking bool

	text     string
	growing  strings.Builder
	stream   markdown.Stream
	streamed Look // what the stream's rows were made for
}

// Append adds a piece of a reply that is still coming.
func (r *Reply) Append(piece string) {
	r.growing.WriteString(piece)
	r.text = r.growing.String()
	r.Changed()
}

// Finish gives the reply its whole text.
func (r *Reply) Finish(text string) *Reply {
	*r = Reply{Thinking: r.Thinking, text: text}
	return r
}

func (r *Reply) layOut(l Look) []string {
	t := l.Theme
	var out []string
	switch {
	case strings.TrimSpace(r.text) == "":
		return nil
	case r.Thinking && l.FoldThinking:
		return []string{" " + t.Paint(theme.Thinking, theme.Italic(rows.Cut(cmp.Or(l.ThinkingLabel, "Thinking…"), l.Width-2)))}
	case r.growing.Len() == 0:
		out = markdown.Render(t, r.text, l.Width-2)
	default:
		if r.streamed != l {
			r.stream, r.streamed = markdown.Stream{}, l
		}
		out = slices.Clone(r.stream.Render(t, r.text, l.Width-2))
	}
	for i := 0; r.Thinking && i < len(out); i++ {
		out[i] = t.Paint(theme.Thinking, theme.Italic(out[i]))
	}
	return rows.Indent(out, " ", " ")
}

// A Note is a remark of pier's.
type Note struct {
	Cache
	Role theme.Role
	Text string
}

func (n *Note) layOut(l Look) []string {
	mark := " · "
	if n.Role == theme.Error || n.Role == theme.Warning {
		mark = " ! "
	}
	if n.Text == "" {
		return nil
	}
	return l.Theme.PaintAll(n.Role, rows.Indent(rows.Wrap(rows.Clean(n.Text), l.inner()), mark, "   "))
}

// Format says what a [Report]'s body is.
type Format int

// The formats.
const (
	Verbatim Format = iota // with what cannot be seen spelt out
	Diff                   // likewise, in colour
	Markdown
	Summary // Markdown that shows only when expanded
)

// A Report is longer text under a title: a command's answer, or a summary.
type Report struct {
	Cache
	Title, Body string
	Format      Format
}

func (r *Report) layOut(l Look) []string {
	t := l.Theme
	title := t.Paint(theme.Label, theme.Bold(rows.Flat(r.Title)))
	var body []string
	switch {
	case r.Format == Summary && !l.Expanded:
		title += t.Paint(theme.Dim, " ("+l.ExpandKey+")")
	case r.Format == Summary || r.Format == Markdown:
		body = markdown.Render(t, r.Body, l.inner())
	case r.Format == Diff:
		body = l.diff(rows.Clean(plain.Visible(strings.TrimRight(r.Body, "\n"))))
	default:
		body = rows.Break(rows.Clean(plain.Visible(strings.TrimRight(r.Body, "\n"))), l.inner())
	}
	bar := t.Paint(theme.Label, gutter)
	return append(rows.Indent(rows.Wrap(title, l.inner()), t.Paint(theme.Label, " ◆ "), "   "), rows.Indent(body, bar, bar)...)
}

func (l Look) diff(text string) (out []string) {
	for line := range strings.SplitSeq(text, "\n") {
		out = append(out, l.Theme.PaintAll(highlight.DiffRole(line), rows.Break(line, l.inner()))...)
	}
	return out
}

// A Header opens the transcript.
type Header struct {
	Cache
	Version string
	Hints   string
	Loaded  [][2]string // a kind of resource, and the names of those in use
}

func (h *Header) layOut(l Look) []string {
	column := 9
	for _, kind := range h.Loaded {
		column = max(column, len(kind[0])+1)
	}
	t := l.Theme
	out := []string{rows.Cut(t.Paint(theme.Accent, theme.Bold("pier"))+" "+t.Paint(theme.Dim, h.Version), l.Width-2)}
	out = append(out, t.PaintAll(theme.Muted, rows.Wrap(h.Hints, l.Width-2))...)
	for _, kind := range h.Loaded {
		names := rows.Wrap(plain.Line(kind[1]), l.Width-2-column)
		out = append(out, rows.Indent(names, t.Paint(theme.Dim, rows.Pad(kind[0], column)), rows.Pad("", column))...)
	}
	return rows.Indent(out, " ", " ")
}
