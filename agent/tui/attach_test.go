package tui

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAQuotedPathIsOneWord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := "/" + rapid.StringOf(rapid.RuneFrom([]rune("a é\t\n'\"\\$*"))).Draw(t, "path")
		if got := shellWords(quotePath(path) + " " + quotePath(path)); !slices.Equal(got, []string{path, path}) {
			t.Fatalf("%q comes back as %q", path, got)
		}
	})
}
