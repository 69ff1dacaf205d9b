// Package jsonw appends JSON to a byte slice without reflection, for the paths that run on every message and delta.
package jsonw

import (
	"math"
	"strconv"
	"unicode/utf8"
)

// A Writer appends JSON values to B and places the commas between them.
// Every method takes the member's name first; "" writes an array element or a top-level value.
type Writer struct {
	B []byte
}

// Object opens an object, which End closes.
func (w *Writer) Object(name string) { w.name(name); w.B = append(w.B, '{') }

// End closes an object.
func (w *Writer) End() { w.B = append(w.B, '}') }

// Array opens an array, which EndArray closes.
func (w *Writer) Array(name string) { w.name(name); w.B = append(w.B, '[') }

// EndArray closes an array.
func (w *Writer) EndArray() { w.B = append(w.B, ']') }

// String writes a string.
func (w *Writer) String(name, s string) { w.name(name); w.B = AppendString(w.B, s) }

// Optional writes a string unless it is empty.
func (w *Writer) Optional(name, s string) {
	if s != "" {
		w.String(name, s)
	}
}

// Int writes a whole number.
func (w *Writer) Int(name string, n int64) { w.name(name); w.B = strconv.AppendInt(w.B, n, 10) }

// Float writes a number. JSON has no NaN or infinity, so those become 0.
func (w *Writer) Float(name string, f float64) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		f = 0
	}
	w.name(name)
	w.B = strconv.AppendFloat(w.B, f, 'f', -1, 64)
}

// Bool writes true or false.
func (w *Writer) Bool(name string, b bool) { w.name(name); w.B = strconv.AppendBool(w.B, b) }

// Raw writes a value that is already JSON, or nothing if it is empty.
func (w *Writer) Raw(name string, value []byte) {
	if len(value) > 0 {
		w.name(name)
		w.B = append(w.B, value...)
	}
}

// Literal is Raw for JSON held in a string.
func (w *Writer) Literal(name, value string) {
	if value != "" {
		w.name(name)
		w.B = append(w.B, value...)
	}
}

// Next returns B, ready for a value that the caller appends.
func (w *Writer) Next(name string) []byte { w.name(name); return w.B }

// Member writes a member whose name, unlike the others', may be empty.
func (w *Writer) Member(name, value string) {
	w.name("")
	w.B = append(append(AppendString(w.B, name), ':'), value...)
}

func (w *Writer) name(name string) {
	if n := len(w.B); n > 0 {
		switch w.B[n-1] {
		case '{', '[', ':', ',', '\n':
		default:
			w.B = append(w.B, ',')
		}
	}
	if name != "" {
		w.B = append(AppendString(w.B, name), ':')
	}
}

// AppendString appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); {
		if i+8 <= len(s) && plainWord(s[i:i+8]) {
			i += 8
			continue
		}
		c := s[i]
		if c >= utf8.RuneSelf {
			r, size := utf8.DecodeRuneInString(s[i:])
			if r == utf8.RuneError && size == 1 {
				dst = append(append(dst, s[start:i]...), "\uFFFD"...)
				start = i + 1
			}
			i += size
			continue
		}
		i++
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst = append(dst, s[start:i-1]...)
		start = i
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, '\\', 'n')
		case '\r':
			dst = append(dst, '\\', 'r')
		case '\t':
			dst = append(dst, '\\', 't')
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, s[start:]...), '"')
}

// plainWord reports whether eight bytes are all ASCII that needs no escape.
func plainWord(s string) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	x := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
	return (x|(x-ones*' ')|((x^ones*'"')-ones)|((x^ones*'\\')-ones))&highs == 0
}
