package cli

import (
	"slices"
	"strings"
	"testing"
)

// However a line is rewritten, what follows "--" stays a message, and a rule that starts the line stays a flag.
func FuzzNormalise(f *testing.F) {
	f.Add("-p|diff|-nt|--motto|steady|-xt=bash|@a")
	f.Add("--model=a|-ctread|--=|-|--x")
	root := Commands()
	f.Fuzz(func(t *testing.T, line string) {
		args := slices.Concat([]string{"--read-only"}, strings.Split(line, "|"), []string{"word", "--", "--allow", "a"})
		got := normalise(root, slices.Clone(args))
		if end := slices.Index(got, "--"); got[0] != "--read-only" || end < 0 || !slices.Equal(got[len(got)-2:], []string{"--allow", "a"}) {
			t.Errorf("%q became %q", args, got)
		}
	})
}
