// Package shellquote writes text so that a shell takes it as it is.
package shellquote

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Word puts text in single quotes, which any shell reads, an interactive one included.
func Word(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Command joins a program and its arguments for bash, and quotes only those that need it. It fails on a NUL.
func Command(argv []string) (_ string, err error) {
	words := make([]string, len(argv))
	for i, arg := range argv {
		if words[i], err = syntax.Quote(arg, syntax.LangBash); err != nil {
			return "", err
		}
	}
	return strings.Join(words, " "), nil
}
