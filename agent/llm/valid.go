package llm

import (
	"strings"

	"github.com/tidwall/gjson"
)

// MaxDepth is how deeply JSON from a model may nest.
const MaxDepth = 1000

// ValidJSON is gjson.Valid for text of any origin. That function recurses, and enough brackets would end the process.
func ValidJSON(text string) bool {
	if strings.Count(text, "[")+strings.Count(text, "{") <= MaxDepth {
		return gjson.Valid(text)
	}
	quoted := false
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == ']' || c == '}':
			depth--
		case c == '[' || c == '{':
			if depth++; depth > MaxDepth {
				return false
			}
		}
	}
	return gjson.Valid(text)
}
