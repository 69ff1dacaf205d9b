package transcript

import (
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/tui/highlight"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/internal/phrase"
	"pier/internal/plain"
	"pier/runner/audit"
	"pier/sandbox"
)

// How much shows until the user expands it.
const (
	titleRows, outputRows, fileRows, diffRows = 4, 6, 10, 30
	refusalsShown                             = 4
)

// State is how far a call has come.
type State int

// The states.
const (
	Running State = iota
	Done
	Failed
)

// A Tool is a call of the model's, or a command of the user's. Call Changed after setting a field.
type Tool struct {
	Cache
	Name      string // "!" and "!!" are the user's
	Arguments string // JSON; the user's command as it is
	State     State
	Took      time.Duration

	Output  string
	Images  []llm.Block
	Details string // JSON
	Draw    Drawer // an extension's, or nil

	// What the gate recorded. Unlike the notes in the output, the sandbox cannot forge it.
	Refusals []audit.Refusal
	Held     []string
	Standing string // who can change a rule that no key lifts
	Remedy   string // what the allow key does, such as "allows example.com:443"
}

func (c *Tool) isShell() bool { return c.Name == "bash" || c.Name == "!" || c.Name == "!!" }

func (c *Tool) argument(name string) string { return gjson.Get(c.Arguments, name).String() }

func (c *Tool) layOut(l Look) []string {
	t := l.Theme
	mark, role, panel := " ○ ", theme.Warning, theme.ToolPendingBg
	switch c.State {
	case Done:
		mark, role, panel = " ✓ ", theme.Success, theme.ToolSuccessBg
	case Failed:
		mark, role, panel = " ✗ ", theme.Error, theme.ToolErrorBg
	}
	bar := t.Paint(theme.Border, gutter)
	title, body := c.parts(l)
	out := append(rows.Indent(title, t.Paint(role, mark), bar), rows.Indent(body, bar, bar)...)
	out = append(out, c.verdicts(l)...)
	for i := range out {
		out[i] = t.Fill(panel, out[i], l.Width)
	}
	return append(out, l.images(c.Images)...)
}

func (c *Tool) title(l Look) []string {
	t := l.Theme
	name, role := plain.Line(c.Name), theme.ToolTitle
	subject := strings.TrimPrefix(c.argument("path"), sandbox.Workspace+"/")
	switch c.Name {
	case "!", "!!":
		subject, role = c.Arguments, theme.Shell
	case "bash":
		name, subject = "$", c.argument("command")
	case "read":
		if from := c.argument("offset"); from != "" {
			subject += ":" + from
		}
	case "grep", "find":
		subject = strings.TrimSuffix(c.argument("pattern")+" in "+subject, " in ")
	case "write", "edit", "ls":
	default:
		subject = c.Arguments
	}
	out := l.head(plain.Visible(strings.TrimSpace(subject)), titleRows, func(text string) []string {
		lines := t.PaintAll(role, strings.Split(text, "\n"))
		return rows.Break(t.Paint(role, theme.Bold(name))+" "+strings.Join(lines, "\n"), l.inner())
	})
	var asides []string
	if c.Name == "read" && c.State == Done && len(c.Images) == 0 {
		asides = append(asides, phrase.Count(strings.Count(strings.TrimSuffix(c.Output, "\n"), "\n")+1, "line"))
	}
	if c.Took >= time.Second {
		asides = append(asides, c.Took.Round(100*time.Millisecond).String())
	}
	if last := len(out) - 1; len(asides) > 0 {
		out[last] = rows.Trim(out[last]+t.Paint(theme.Dim, "  "+strings.Join(asides, " · ")), max(l.inner(), 2))
	}
	return out
}

func (c *Tool) body(l Look) []string {
	output := strings.TrimRight(c.Output, "\n")
	if !l.Expanded && len(c.Refusals)+len(c.Held) > 0 {
		// The verdicts below say the same in fewer words.
		for at := strings.LastIndexByte(output, '\n') + 1; strings.HasPrefix(output[at:], "[pier] "); at = strings.LastIndexByte(output, '\n') + 1 {
			output = strings.TrimRight(output[:at], "\n")
		}
	}
	code := func(text string) (out []string) {
		for _, line := range highlight.Code(l.Theme, strings.TrimPrefix(path.Ext(c.argument("path")), "."), text) {
			out = append(out, rows.Break(line, l.inner())...)
		}
		return out
	}
	text := func(text string) (out []string) {
		for line := range strings.SplitSeq(text, "\n") {
			if strings.HasPrefix(line, "[pier] ") {
				out = append(out, rows.Wrap(line, l.inner())...)
			} else {
				out = append(out, rows.Break(line, l.inner())...)
			}
		}
		return l.Theme.PaintAll(theme.ToolOutput, out)
	}
	switch diff := gjson.Get(c.Details, "diff").Str; {
	case c.State != Failed && c.Name == "write":
		return l.head(strings.TrimRight(c.argument("content"), "\n"), fileRows, code)
	case c.State != Failed && diff != "":
		return l.head(strings.TrimRight(diff, "\n"), diffRows, l.diff)
	case output == "" || c.State == Done && c.Name == "read" && !l.Expanded:
		return nil
	case c.State == Done && c.Name == "read":
		return l.head(output, fileRows, code)
	case c.isShell() && !l.Expanded:
		limit := outputRows
		if c.Name != "bash" {
			limit *= 3 // the user ran it to see it
		}
		return l.tail(output, limit, text)
	}
	return l.head(output, outputRows, text)
}

// tail returns the rows of the end of text.
func (l Look) tail(text string, limit int, layOut func(string) []string) []string {
	from := len(text)
	for n := 0; n < limit && from >= 0; n++ {
		from = strings.LastIndexByte(text[:from], '\n')
	}
	from = max(from+1, len(text)-4*(limit+1)*max(l.Width, 1))
	out := layOut(rows.Clean(text[from:]))
	if hidden := max(len(out)-limit, 0) + strings.Count(text[:from], "\n"); hidden > 0 {
		return append([]string{l.more(hidden, "earlier")}, out[max(len(out)-limit, 0):]...)
	}
	return out
}

func (c *Tool) verdicts(l Look) (out []string) {
	t := l.Theme
	add := func(role theme.Role, mark, verdict, rest string) {
		out = append(out, rows.Indent(rows.Wrap(t.Paint(role, plain.Line(verdict))+rest, l.inner()), t.Paint(role, mark), "   ")...)
	}
	for i, refused := range c.Refusals {
		if i == refusalsShown && !l.Expanded {
			out = append(out, "   "+l.more(len(c.Refusals)-i, "more"))
			break
		}
		add(theme.Error, " ⊘ ", strings.Join(strings.Fields("Refused "+refused.Action+" "+refused.Subject), " "), t.Paint(theme.Muted, " · "+plain.Line(refused.Grounds())))
	}
	if c.Standing != "" {
		add(theme.Muted, "   ", c.Standing, "")
	}
	if n := len(c.Held); n > 0 {
		what := c.Held[0]
		if n > 1 {
			what += fmt.Sprintf(" and %d more", n-1)
		}
		add(theme.Warning, " ◇ ", "Held "+what, t.Paint(theme.Muted, " · /diff shows it, /apply makes it"))
	}
	if c.Remedy != "" {
		add(theme.Accent, "   ", l.AllowKey, " "+plain.Line(c.Remedy))
	}
	return out
}
