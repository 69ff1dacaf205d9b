package llm

import (
	"math/bits"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxDepth is how deeply JSON from a model may nest.
const MaxDepth = 1000

// ValidJSON is gjson.Valid for text of any origin. That function recurses, and enough brackets would end the process.
// It also reads strings byte by byte, and they are nearly all of a conversation, so it gets the text with those emptied.
func ValidJSON(text string) bool {
	outline := make([]byte, 0, 512)
	for i, depth := 0, 0; i < len(text); i++ {
		c := text[i]
		switch c {
		case '"':
			if i = stringEnd(text, i+1); i < 0 {
				return false
			}
			outline = append(outline, '"')
		case ']', '}':
			depth--
		case '[', '{':
			if depth++; depth > MaxDepth {
				return false
			}
		}
		outline = append(outline, c)
	}
	return gjson.ValidBytes(outline)
}

// stringEnd returns the place of the quote that ends a string, or -1 if JSON does not allow what comes before that.
func stringEnd(text string, i int) int {
	for {
		switch i = nextSpecial(text, i); {
		case i == len(text) || text[i] < ' ':
			return -1
		case text[i] == '"':
			return i
		case i+1 == len(text):
			return -1
		}
		switch text[i+1] {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			i += 2
		case 'u':
			if i += 6; i > len(text) || strings.Trim(text[i-4:i], "0123456789abcdefABCDEF") != "" {
				return -1
			}
		default:
			return -1
		}
	}
}

// nextSpecial finds a quote, a backslash or a control character, eight bytes at a time.
func nextSpecial(text string, i int) int {
	const each, tops = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		b := text[i : i+8]
		word := uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 | uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
		// A subtraction sets the top bit of an ASCII byte that is less than what is taken from it.
		if found := ((word - ' '*each) | ((word ^ '"'*each) - each) | ((word ^ '\\'*each) - each)) &^ word & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}
