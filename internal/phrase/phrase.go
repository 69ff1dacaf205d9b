// Package phrase words the counts, lists and long texts that go into a message.
package phrase

import (
	"fmt"
	"strings"
)

// Count words a number of things, such as "1 line" or "2 lines".
func Count[N int | int64](n N, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}

// List names the first few items, and counts the rest.
func List(items []string, most int) string {
	text := strings.Join(items[:min(len(items), most)], ", ")
	if len(items) > most {
		text += fmt.Sprintf(" and %d more", len(items)-most)
	}
	return text
}

// Clip cuts a text of more than limit bytes between two characters, and marks the cut.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
