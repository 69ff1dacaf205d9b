package ignore

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func patterns() *rapid.Generator[string] {
	pieces := []string{"a", "b", "a", "B", ".x", "*", "*", "?", "[ab]", "[!a]", "[a-c]", "[]-b]", "[[:upper:]]", `\*`, `\ `, " ", "[", "é"}
	name := rapid.OneOf(rapid.SampledFrom([]string{"a", "b", "**"}), rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 3), func(p []string) string {
		// Git before 2.52 takes "a**/b" for "a*/**/b", against its manual.
		return strings.ReplaceAll(strings.ReplaceAll(strings.Join(p, ""), "**", "*"), "**", "*")
	}))
	edge := rapid.SampledFrom([]string{"", "", "/"})
	return rapid.Custom(func(t *rapid.T) string {
		return edge.Draw(t, "start") + strings.Join(rapid.SliceOfN(name, 1, 3).Draw(t, "names"), "/") + edge.Draw(t, "end")
	})
}

// tree makes a repository, and returns whether each path in it is a folder.
func tree(t testing.TB) (dir string, paths map[string]bool) {
	dir, paths = t.TempDir(), map[string]bool{}
	for _, folder := range []string{"", "a", "a/a", "a/b", "a/b/a", "ba", "ba/b"} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, folder := range []string{"", "a", "a/a", "a/b", "a/b/a", "ba", "ba/b"} {
		for _, file := range []string{"a", "b", "ab", "aB", "a.x", ".x", "*", "a ", "]", "é"} {
			_ = os.WriteFile(filepath.Join(dir, folder, file), nil, 0o644) // fails where a folder has the name
		}
	}
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		paths[name] = d.IsDir()
		return err
	}); err != nil {
		t.Fatal(err)
	}
	delete(paths, ".")
	if err := exec.Command("git", "init", "-q", dir).Run(); err != nil {
		t.Fatal(err)
	}
	return dir, paths
}

func gitIgnores(t *testing.T, dir, text string, paths map[string]bool) map[string]bool {
	if err := os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	var input strings.Builder
	for name := range paths {
		input.WriteString(name + "\x00")
	}
	cmd := exec.Command("git", "-c", "core.ignorecase=false", "-c", "core.excludesfile=", "check-ignore", "--no-index", "--stdin", "-z")
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input.String())
	out, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != 1 {
		t.Fatal(err)
	}
	ignored := map[string]bool{}
	for name := range strings.SplitSeq(string(out), "\x00") {
		ignored[name] = true
	}
	return ignored
}

func TestFileAgreesWithGit(t *testing.T) {
	dir, paths := tree(t)
	for seed := range 300 {
		text := fmt.Sprintf("\ufeff%s\r\n#a\n\n!%s\n%s", patterns().Example(3*seed), patterns().Example(3*seed+1), patterns().Example(3*seed+2))
		agreesWithGit(t, dir, text, paths)
	}
}

func agreesWithGit(t *testing.T, dir, text string, paths map[string]bool) {
	want, file := gitIgnores(t, dir, text, paths), ParseFile([]byte(text))
	for name := range paths {
		got := false
		for at := name; at != "." && !got; at = path.Dir(at) {
			got, _ = file.Match(at, paths[at])
		}
		if got != want[name] {
			t.Fatalf("%q on %q: got %v", text, name, got)
		}
	}
}

func FuzzFileAgainstGit(f *testing.F) {
	for seed := range 5 {
		f.Add(patterns().Example(2*seed) + "\n!" + patterns().Example(2*seed+1))
	}
	f.Add("[[:alpha:]-b][^\\]]\r\n\\#\n/**/b/ \n")
	dir, paths := tree(f)
	starsAfterText := regexp.MustCompile(`[^/*\n]\*\*`) // see patterns
	f.Fuzz(func(t *testing.T, text string) {
		if !starsAfterText.MatchString(text) {
			agreesWithGit(t, dir, text, paths)
		}
	})
}

func covers(s *Set, name string, isDir bool) (found bool) {
	s.Each(name, isDir, func(Match) { found = true })
	return found
}

// A set matches what git does. Where case or accents are in play, it may match more.
func TestSetAgreesWithGit(t *testing.T) {
	dir, paths := tree(t)
	for seed := range 300 {
		text := patterns().Example(seed)
		want := gitIgnores(t, dir, text, paths)
		var set Set
		_ = set.Add(text, 0) // what is refused here must match nothing in git
		for name, isDir := range paths {
			got := covers(&set, name, isDir)
			blind := strings.ContainsAny(text+name, "B:") || strings.Contains(text, "[!") || strings.Contains(text, "]-") || strings.Contains(text, "[[")
			if got != want[name] && !strings.Contains(name, "é") && (want[name] || !blind) || got != covers(&set, strings.ToUpper(name), isDir) {
				t.Fatalf("%q on %q: got %v", text, name, got)
			}
		}
	}
}

func TestPatternsThatBacktrack(t *testing.T) {
	var set Set
	for _, text := range []string{strings.Repeat("*a", 100) + "b", strings.Repeat("**/a/", 100) + "b"} {
		if err := set.Add(text, 0); err != nil {
			t.Fatal(err)
		}
	}
	if covers(&set, strings.Repeat("a", 255), false) || covers(&set, strings.Repeat("a/", 2000)+"c", false) || !covers(&set, strings.Repeat("a/", 2000)+"b", false) {
		t.Error("wrong match")
	}
}

func FuzzPattern(f *testing.F) {
	f.Add("a/**/[!b-c[:digit:]]?*\\ ", "a/É [x]*/\xff ")
	f.Add("*.a\n*b.a\nab*\na/*/ab.a\n**/b/\n/a/b/**\n?b.[a]\n*b*", "a/b/ab.a")
	f.Fuzz(func(t *testing.T, text, name string) {
		// Patterns that share an index match as each does alone.
		var set Set
		var alone, together []int
		for id, line := range strings.Split(text, "\n") {
			var own Set
			if own.Add(line, id) == nil && set.Add(line, id) == nil && covers(&own, name, true) {
				alone = append(alone, id)
			}
		}
		set.Each(name, true, func(m Match) { together = append(together, m.ID) })
		if slices.Sort(together); !slices.Equal(slices.Compact(together), alone) {
			t.Errorf("%v match together, and %v alone", together, alone)
		}
		set.Leads(name)
		if folded := string(fold(nil, name)); !fs.ValidPath(name) || !fs.ValidPath(folded) || folded == "." {
			return
		}
		set = Set{}
		if err := set.Add(Literal(name), 0); err != nil || !covers(&set, name, false) {
			t.Errorf("%q does not match itself (%v)", name, err)
		}
	})
}
