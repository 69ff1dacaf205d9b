// Package plain makes untrusted text safe to show on a terminal.
//
// Text from a model or a sandbox can carry sequences that move the cursor, retitle the window
// or write to the clipboard. [Text] and [Writer] remove them. [Visible] and [Line] spell them
// out instead, for text that a person must judge, where removal would hide part of it.
package plain

import (
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text returns s as valid UTF-8 with no escape sequences and no controls but newline and tab.
func Text(s string) string {
	clean := ordinary(s, true)
	if clean == len(s) {
		return s
	}
	var f filter
	out := append(make([]byte, 0, len(s)), s[:clean]...)
	for _, r := range s[clean:] {
		if f.keeps(r) {
			out = utf8.AppendRune(out, r)
		}
	}
	return string(out)
}

// Visible returns s with Go escapes for invalid bytes and for every character that cannot be
// seen for what it is, other than space, newline and tab.
func Visible(s string) string { return escape(s, true) }

// Line is like [Visible] but escapes newline and tab too, so that a name cannot forge a line.
func Line(s string) string { return escape(s, false) }

func escape(s string, lines bool) string {
	var out strings.Builder
	done := 0
	for at := ordinary(s, lines); at < len(s); at += ordinary(s[at:], lines) {
		r, size := utf8.DecodeRuneInString(s[at:])
		if invalid := r == utf8.RuneError && size == 1; invalid || invisible(r) {
			out.WriteString(s[done:at])
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[at:at+size]), `"`))
			done = at + size
		}
		at += size
	}
	if done == 0 {
		return s
	}
	return out.String() + s[done:]
}

// ordinary returns how many bytes at the start of s are printable ASCII or, with lines, newlines and tabs.
func ordinary(s string, lines bool) int {
	for i := range len(s) {
		if c := s[i]; (c < ' ' || c > '~') && (!lines || c != '\n' && c != '\t') {
			return i
		}
	}
	return len(s)
}

func invisible(r rune) bool {
	const brailleBlank = '\u2800'
	return !strconv.IsPrint(r) || r == brailleBlank || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// A Writer applies [Text] to a stream whose sequences and characters may be split across writes.
type Writer struct {
	w       io.Writer
	filter  filter
	partial []byte // the start of a character that the next write completes
	out     []byte
}

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

// Write writes the plain text of p.
func (w *Writer) Write(p []byte) (int, error) {
	rest := p
	if len(w.partial) > 0 {
		rest = append(w.partial, p...)
	}
	w.out = w.out[:0]
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		if w.filter.keeps(r) {
			w.out = utf8.AppendRune(w.out, r)
		}
		rest = rest[size:]
	}
	w.partial = append(w.partial[:0], rest...)
	if len(w.out) > 0 {
		if _, err := w.w.Write(w.out); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// A filter is the position within an ECMA-48 sequence.
type filter uint8

const (
	inText         filter = iota
	afterEscape           // ESC
	inIntermediate        // ESC ( B and the like
	inControl             // ESC [ … final byte
	inString              // ESC ] … BEL or ESC \, and likewise ESC P, X, ^ and _
)

func (f *filter) keeps(r rune) bool {
	was := *f
	*f = inText
	switch {
	case r == '\x1b':
		*f = afterEscape
	case r == '\n':
		// A newline ends any sequence, so that an unfinished one cannot swallow the rest.
		return true
	case was == inString:
		if r != '\a' && r != '\u009c' {
			*f = inString
		}
	case was == inText || r < ' ' || r > '~':
		return r == '\t' || !unicode.IsControl(r)
	case was == inControl:
		if r < '@' {
			*f = inControl
		}
	case r < '0':
		*f = inIntermediate
	case was == afterEscape && r == '[':
		*f = inControl
	case was == afterEscape && strings.ContainsRune("]PX^_", r):
		*f = inString
	}
	return false
}
