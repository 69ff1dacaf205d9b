package editor

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// character returns the first character of text as a person sees it, and the cells that it takes.
func character(text string) (string, int) {
	switch text[0] {
	case '\t':
		return "\t", len(tab)
	case '\n':
		return "\n", 0
	}
	if text[0] < utf8.RuneSelf && (len(text) == 1 || text[1] < utf8.RuneSelf) {
		return text[:1], 1 // a draft has no controls
	}
	return ansi.FirstGraphemeCluster(text, ansi.GraphemeWidth)
}

func (e *Editor) after(at int) int {
	if at == len(e.text) {
		return at
	}
	for _, chip := range e.chips {
		if strings.HasPrefix(e.text[at:], chip) {
			return at + len(chip)
		}
	}
	char, _ := character(e.text[at:])
	return at + len(char)
}

func (e *Editor) before(at int) int {
	if at == 0 {
		return 0
	}
	// Characters can only be told apart going forward, and no character spans a space or line end before it.
	const longestCharacter = 128
	start := max(0, at-longestCharacter)
	for start += strings.LastIndexAny(e.text[start:at-1], " \n") + 1; !utf8.RuneStart(e.text[start]); {
		start--
	}
	for _, chip := range e.chips {
		if strings.HasSuffix(e.text[:at], chip) {
			return at - len(chip)
		}
	}
	for {
		char, _ := character(e.text[start:])
		if start+len(char) >= at {
			return start
		}
		start += len(char)
	}
}

// outsideChips moves an offset that lies within a chip to that chip's start.
func (e *Editor) outsideChips(at int) int {
	for _, chip := range e.chips {
		from := max(0, at-len(chip)+1)
		if i := strings.Index(e.text[from:], chip); i >= 0 && from+i < at {
			return from + i
		}
	}
	return at
}

func (e *Editor) lineStart() int { return strings.LastIndexByte(e.text[:e.cursor], '\n') + 1 }

func (e *Editor) lineEnd() int {
	line, _, _ := strings.Cut(e.text[e.cursor:], "\n")
	return e.cursor + len(line)
}

type class int

const (
	space class = iota
	letter
	punctuation
)

func (e *Editor) classAt(at int) class {
	switch r, _ := utf8.DecodeRuneInString(e.text[at:]); {
	case unicode.IsSpace(r):
		return space
	case r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
		return letter
	}
	return punctuation
}

func (e *Editor) wordStart() int {
	at, within := e.cursor, space
	for at > 0 {
		previous := e.before(at)
		if within != space && e.classAt(previous) != within {
			break
		}
		at, within = previous, e.classAt(previous)
	}
	return at
}

func (e *Editor) wordEnd() int {
	at, within := e.cursor, space
	for at < len(e.text) && (within == space || e.classAt(at) == within) {
		at, within = e.after(at), e.classAt(at)
	}
	return at
}

func (e *Editor) jumpTo(char string, forward bool) {
	from := e.after(e.cursor)
	if i := strings.Index(e.text[from:], char); forward && i >= 0 {
		e.cursor = e.outsideChips(from + i)
	} else if i := strings.LastIndex(e.text[:e.cursor], char); !forward && i >= 0 {
		e.cursor = e.outsideChips(i)
	}
}

// vertical moves by a row on the screen, and past the first or last into the history.
func (e *Editor) vertical(by int) {
	spans := e.layout()
	x, y := e.locate(spans)
	if y += by; y < 0 || y >= len(spans) || e.browsing > 0 && e.cursor == len(e.text) {
		e.browse(-by)
		return
	}
	at := spans[y].from
	for at < spans[y].to {
		char, cells := character(e.text[at:])
		// The end of a wrapped row is the start of the next.
		if x -= cells; x < 0 || y+1 < len(spans) && at+len(char) == spans[y+1].from {
			break
		}
		at += len(char)
	}
	e.cursor = e.outsideChips(at)
}
