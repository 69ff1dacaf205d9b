// Package editor is the text field in which prompts are written: several lines, history, undo, and pastes that fold.
package editor

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"pier/agent/tui/keys"
	"pier/agent/tui/rows"
	"pier/internal/phrase"
	"pier/internal/plain"
)

const (
	// A paste past either size is folded.
	foldLines, foldBytes  = 10, 1000
	maxUndo, maxUndoBytes = 200, 32 << 20
)

// An Editor holds one draft.
type Editor struct {
	keys     *keys.Map
	handlers keys.Handlers

	state
	undo       []state
	last, this change // what the last key did, and what the present one does
	jump       keys.Action
	cuts       []string // the latest last

	history  []string
	browsing int // how far back in history; 0 is the draft
	draft    string

	chips  []string          // labels that move and are deleted as one character
	pastes map[string]string // what the labels of folded pastes stand for

	width, top int
	laidOut    struct {
		text  string
		width int
		spans []span
	}
}

type state struct {
	text   string
	cursor int // in bytes
}

// A change is a kind of edit that joins with the one before it.
type change int

const (
	other change = iota
	typed
	cut
	yanked
)

// New returns an empty editor.
func New(bound *keys.Map) *Editor {
	e := &Editor{keys: bound, pastes: map[string]string{}, width: 80}
	e.handlers = keys.Handlers{
		keys.NewLine:         func() { e.Insert("\n") },
		keys.Left:            func() { e.cursor = e.before(e.cursor) },
		keys.Right:           func() { e.cursor = e.after(e.cursor) },
		keys.WordLeft:        func() { e.cursor = e.wordStart() },
		keys.WordRight:       func() { e.cursor = e.wordEnd() },
		keys.LineStart:       func() { e.cursor = e.lineStart() },
		keys.LineEnd:         func() { e.cursor = e.lineEnd() },
		keys.Up:              func() { e.vertical(-1) },
		keys.Down:            func() { e.vertical(1) },
		keys.HistoryPrevious: func() { e.browse(1) },
		keys.HistoryNext:     func() { e.browse(-1) },
		keys.JumpForward:     func() { e.jump = keys.JumpForward },
		keys.JumpBackward:    func() { e.jump = keys.JumpBackward },
		keys.Backspace:       func() { e.Replace(e.before(e.cursor), e.cursor, "") },
		keys.Delete:          func() { e.Replace(e.cursor, e.after(e.cursor), "") },
		keys.DeleteWordLeft:  func() { e.cutOut(e.wordStart(), e.cursor) },
		keys.DeleteWordRight: func() { e.cutOut(e.cursor, e.wordEnd()) },
		keys.DeleteToStart:   func() { e.cutOut(min(e.lineStart(), e.before(e.cursor)), e.cursor) },
		keys.DeleteToEnd:     func() { e.cutOut(e.cursor, max(e.lineEnd(), e.after(e.cursor))) },
		keys.Yank:            func() { e.yank(false) },
		keys.YankPop:         func() { e.yank(true) },
		keys.Undo:            e.revert,
	}
	return e
}

// Text returns the draft as it is shown, with pastes folded.
func (e *Editor) Text() string { return e.text }

// BeforeCursor returns the draft up to the cursor.
func (e *Editor) BeforeCursor() string { return e.text[:e.cursor] }

// Browsing reports whether the draft is an earlier prompt, as yet unchanged.
func (e *Editor) Browsing() bool { return e.browsing > 0 }

// SetText replaces the draft. Undo brings the old one back.
func (e *Editor) SetText(text string) { e.Replace(0, len(e.text), plain.Text(text)) }

// Insert adds text at the cursor.
func (e *Editor) Insert(text string) { e.Replace(e.cursor, e.cursor, plain.Text(text)) }

// Replace puts clean text in the place of a range of bytes, and the cursor after it.
func (e *Editor) Replace(from, to int, text string) {
	if from == to && text == "" {
		return
	}
	if e.this != typed || e.last != typed || text == " " {
		steps := min(maxUndo, maxUndoBytes/(len(e.text)+1)+1)
		e.undo = append(slices.Delete(e.undo, 0, max(0, len(e.undo)-steps)), e.state)
	}
	e.state, e.browsing, e.last = state{e.text[:from] + text + e.text[to:], from + len(text)}, 0, other
}

// Key acts on a key, and reports whether it meant anything to the editor.
func (e *Editor) Key(key tea.KeyPressMsg) bool {
	defer func() { e.last, e.this = e.this, other }()
	jump := e.jump
	e.jump = ""
	switch {
	case jump != "" && key.Text != "":
		e.jumpTo(key.Text, jump == keys.JumpForward)
	case e.keys.Dispatch(key, e.handlers):
	case key.Text != "":
		e.this = typed
		e.Insert(key.Text)
	default:
		return false
	}
	return true
}

// Paste inserts text, or a label for it if it is long.
func (e *Editor) Paste(text string) {
	// Terminals send a pasted line end as a carriage return.
	text = plain.Text(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"))
	switch lines := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1; {
	case lines > foldLines:
		e.pastes[e.Chip("paste", phrase.Count(lines, "line"))] = text
	case len(text) > foldBytes:
		e.pastes[e.Chip("paste", phrase.Count(utf8.RuneCountInString(text), "character"))] = text
	default:
		e.Insert(text)
	}
}

// Chip inserts a label that stands for something else, and returns it. No two are alike.
func (e *Editor) Chip(kind, about string) string {
	label := fmt.Sprintf("[%s #%d: %s]", kind, len(e.chips)+1, rows.Flat(about))
	e.chips = append(e.chips, label)
	e.Insert(label)
	return label
}

// Unfold puts the folded pastes back into a draft's text.
func (e *Editor) Unfold(text string) string {
	var pairs []string
	for label, paste := range e.pastes {
		pairs = append(pairs, label, paste)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// Remember adds a prompt to the history.
func (e *Editor) Remember(text string) {
	if n := len(e.history); text != "" && (n == 0 || e.history[n-1] != text) {
		e.history = append(e.history, text)
	}
}

func (e *Editor) browse(back int) {
	next := e.browsing + back
	if next < 0 || next > len(e.history) {
		return
	}
	if e.browsing == 0 {
		e.draft = e.text
	}
	text := e.draft
	if next > 0 {
		text = e.history[len(e.history)-next]
	}
	e.SetText(text)
	e.browsing = next
}

func (e *Editor) revert() {
	if n := len(e.undo); n > 0 {
		e.state, e.undo, e.browsing = e.undo[n-1], e.undo[:n-1], 0
	}
}

// cutOut deletes a range and keeps it for yank. Cuts in a row are kept as one.
func (e *Editor) cutOut(from, to int) {
	switch text, latest := e.text[from:to], len(e.cuts)-1; {
	case text == "":
		return
	case e.last != cut:
		e.cuts = append(e.cuts, text)
	case from < e.cursor:
		e.cuts[latest] = text + e.cuts[latest]
	default:
		e.cuts[latest] += text
	}
	e.Replace(from, to, "")
	e.this = cut
}

func (e *Editor) yank(earlier bool) {
	latest, from := len(e.cuts)-1, e.cursor
	if latest < 0 || earlier && e.last != yanked {
		return
	}
	if earlier {
		from -= len(e.cuts[latest])
		e.cuts = slices.Concat(e.cuts[latest:], e.cuts[:latest])
	}
	e.Replace(from, e.cursor, e.cuts[latest])
	e.this = yanked
}
