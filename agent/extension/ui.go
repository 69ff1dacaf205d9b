package extension

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"pier/internal/plain"
)

// The bounds on what an extension can show.
const (
	maxLine    = 2000
	maxText    = 1 << 20
	maxRows    = 1000
	maxRowSize = 16 << 10
	maxListed  = 1000
)

// A UI is a front end that can show what extensions draw, and ask what they ask. All the text that it gets is clean.
type UI interface {
	// Screen describes the front end as it is now.
	Screen() Screen
	// Ask puts a dialog, and must never present it as one of pier's own questions.
	Ask(context.Context, Dialog) (answer string, answered bool)
	// Show must not block.
	Show(Update)
	// Carry calls run, which does work that an extension has started and keeps the session busy. It must not block.
	Carry(run func() error)
}

// A Screen is what extensions can learn of a front end.
type Screen struct {
	Mode     string              `json:"mode"` // tui or rpc
	Width    int                 `json:"width"`
	Height   int                 `json:"height"`
	Light    bool                `json:"light"`
	Themes   []string            `json:"themes"`
	Keys     map[string][]string `json:"keys"` // by action
	Expanded bool                `json:"expanded"`
	Draft    string              `json:"draft"`
	Era      string              `json:"era"` // changes when a footer may be out of date
	Branch   string              `json:"branch"`
}

// A Dialog's members are those of Pi's extension_ui_request.
type Dialog struct {
	Method      string   `json:"method"` // select, confirm, input, editor or [Custom]
	Title       string   `json:"title"`
	Message     string   `json:"message,omitempty"`
	Options     []string `json:"options,omitempty"`
	Placeholder string   `json:"placeholder,omitempty"`
	Prefill     string   `json:"prefill,omitempty"`
	Timeout     int64    `json:"timeout,omitempty"` // milliseconds
}

// Custom is the method of a dialog in which a component takes the keys, and draws on the surface of that name.
const Custom = "custom"

// Yes is the answer of a confirm dialog that was confirmed.
const Yes = "Yes"

// Clean bounds the dialog and makes its text plain.
func (d Dialog) Clean() Dialog {
	d.Title, d.Message, d.Placeholder, d.Prefill = Text(clip(d.Title, 8*maxLine)), Text(clip(d.Message, 8*maxLine)), Line(d.Placeholder), Text(d.Prefill)
	d.Options = each(d.Options, maxListed, Line)
	return d
}

// A Kind is a kind of [Update].
type Kind string

// What the bridge can send.
const (
	Notice    Kind = "notify"          // Text, at the level in Key
	Status    Kind = "setStatus"       // Lines[0], or none, under Key
	Widget    Kind = "setWidget"       // Lines under Key, placed as Text says
	Title     Kind = "setTitle"        // Text
	SetDraft  Kind = "set_editor_text" // Text
	Paste     Kind = "paste"           // Text
	Surface   Kind = "surface"         // Lines for the place in Key: header, footer, editor or [Custom]; nil gives it back
	Label     Kind = "label"           // Lines for what Key names: working, indicator or thinking; nil for pier's own
	Theme     Kind = "theme"           // Text
	Expand    Kind = "expand"          // Text is "true" or "false"
	Edited    Kind = "edited"          // an extension's editor now holds Text
	EditorKey Kind = "editorKey"       // that editor has passed on the key for the action in Key
	Redraw    Kind = "redraw"          // what was drawn for the tool call in Key is stale
	Quit      Kind = "quit"
)

// What only pier sends.
const (
	Failure  Kind = "error"    // Text went wrong in the extension Key, during the event in Lines[0]
	Alert    Kind = "alert"    // an extension wants the user's attention
	Cleared  Kind = "cleared"  // all that extensions had drawn is void
	Loaded   Kind = "loaded"   // they are ready
	Switched Kind = "switched" // an extension has changed the session or its branch
	Reload   Kind = "reload"   // an extension asks for /reload
)

// An Update changes what is shown. Lines may have colours, and nothing else has.
type Update struct {
	Kind  Kind     `json:"kind"`
	Key   string   `json:"key"`
	Text  string   `json:"text"`
	Lines []string `json:"lines"`
}

// Clean bounds an update of the bridge's, and reports whether it may send such a one.
func (u Update) Clean() (Update, bool) {
	allowed := []Kind{Notice, Status, Widget, Title, SetDraft, Paste, Surface, Label, Theme, Expand, Edited, EditorKey, Redraw, Quit}
	return Update{u.Kind, Line(u.Key), Text(u.Text), Rows(u.Lines)}, slices.Contains(allowed, u.Kind)
}

func clip(text string, limit int) string { return text[:min(len(text), limit)] }

func each(texts []string, limit int, clean func(string) string) []string {
	texts = slices.Clone(texts[:min(len(texts), limit)])
	for i := range texts {
		texts[i] = clean(texts[i])
	}
	return texts
}

// Text returns the start of any text, with no control sequences.
func Text(text string) string { return plain.Text(clip(text, maxText)) }

// Line is [Text] for one short line.
func Line(text string) string {
	return strings.TrimSpace(strings.NewReplacer("\n", " ", "\t", " ").Replace(plain.Text(clip(text, maxLine))))
}

// Rows makes each line one row that has no control sequence but colours and styles, which end with it.
func Rows(lines []string) []string {
	if len(lines) == 0 {
		return lines
	}
	style := regexp.MustCompile(`\x1b\[[0-9;:]{0,80}m`)
	spaces := strings.NewReplacer("\n", " ", "\t", "   ")
	return each(lines, maxRows, func(line string) string {
		line = clip(line, maxRowSize)
		var row strings.Builder
		at := 0
		for _, found := range style.FindAllStringIndex(line, -1) {
			row.WriteString(spaces.Replace(plain.Text(line[at:found[0]])) + line[found[0]:found[1]])
			at = found[1]
		}
		if row.WriteString(spaces.Replace(plain.Text(line[at:]))); at > 0 {
			row.WriteString("\x1b[m")
		}
		return row.String()
	})
}
