package patch_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pier/internal/patch"
)

type file struct {
	mode uint32
	data string
}

const (
	plainFile, program, link = 0o100644, 0o100755, 0o120777
)

func (f file) side() patch.Side {
	if f.mode == 0 {
		return patch.Side{}
	}
	return patch.Bytes(f.mode, []byte(f.data))
}

func TestGitAppliesEveryKindOfChangeBothWays(t *testing.T) {
	var noise []byte
	for i := range 3000 {
		noise = append(noise, byte(i*i>>3))
	}
	versions := []file{
		{}, {plainFile, ""}, {plainFile, "a\nb\n"}, {program, "a\nb\n"}, {plainFile, "a\nb"}, {program, "a\r\nc\r\n"}, {plainFile, "a\n\xfc\n"},
		{plainFile, "a\n\x1b]0;title\a\rb\n"}, {plainFile, "-- a\n++ b\n@@ -1 +1 @@\n"}, {plainFile, string(noise)}, {program, "\x00"}, {link, "a"}, {link, "../b c"},
	}
	names := []string{"plain", "dir/a space", "tab\t\"quote\\", "naïve\nline", "\xff "}
	before, after := map[string]file{}, map[string]file{}
	var text bytes.Buffer
	for i, from := range versions {
		for j, to := range versions {
			name := fmt.Sprintf("%d-%d%s", i, j, names[(i+j)%len(names)])
			before[name], after[name] = from, to
			if err := (patch.Printer{}).Write(&text, patch.File{Path: name, Old: from.side(), New: to.side()}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if bytes.ContainsAny(text.Bytes(), "\x1b\a\x00") || !strings.Contains(text.String(), `# +\x1b]0;title\a\rb`) {
		t.Error("control characters are not spelled out")
	}
	dir := t.TempDir()
	writeTree(t, dir, before)
	git := func(want map[string]file, args ...string) {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Stdin, cmd.Env = dir, bytes.NewReader(text.Bytes()), []string{"GIT_CONFIG_NOSYSTEM=1"}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		for name, f := range want {
			if got := readFile(filepath.Join(dir, name)); got != f {
				t.Errorf("git %v: %q is %v, want %v", args, name, got, f)
			}
		}
	}
	git(after, "apply")
	// Git gives a file that comes back the mode that it likes, and cannot reverse a change of type.
	text.Reset()
	maps.DeleteFunc(before, func(name string, f file) bool { return f.mode != plainFile || after[name].mode != plainFile })
	for name, f := range before {
		_ = patch.Printer{}.Write(&text, patch.File{Path: name, Old: f.side(), New: after[name].side()})
	}
	git(before, "apply", "--reverse")
}

func writeTree(t *testing.T, dir string, files map[string]file) {
	for name, f := range files {
		name = filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(name), 0o755)
		if f.mode == link {
			err = os.Symlink(f.data, name)
		} else if f.mode != 0 {
			err = os.WriteFile(name, []byte(f.data), fs.FileMode(f.mode&0o777))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func readFile(name string) file {
	if target, err := os.Readlink(name); err == nil {
		return file{link, target}
	}
	info, err := os.Stat(name)
	if err != nil {
		return file{}
	}
	data, _ := os.ReadFile(name)
	if info.Mode()&0o100 != 0 {
		return file{program, string(data)}
	}
	return file{plainFile, string(data)}
}

func TestMerge(t *testing.T) {
	for _, c := range [][4]string{
		{"a b c d e ", "A b c d e ", "a b c d E ", "A b c d E "},
		{"a b c ", "a B c ", "a B c d ", "a B c d "},
		{"a b c ", "b c ", "a b c", "b c"},
		{"a b c ", "a X c ", "a Y c ", "a <<<<<<<_us X ======= Y >>>>>>>_them c "},
		{"a b c ", "a c ", "a Y c ", "a <<<<<<<_us ======= Y >>>>>>>_them c "},
		{"", "X", "Y", "<<<<<<<_us X ======= Y >>>>>>>_them "},
	} {
		lines := func(i int) []byte { return []byte(strings.NewReplacer(" ", "\n", "_", " ").Replace(c[i])) }
		got, clean := patch.Merge(lines(0), lines(1), lines(2), "us", "them")
		if !bytes.Equal(got, lines(3)) || clean == strings.Contains(c[3], "===") {
			t.Errorf("%q gives %q, clean: %v", c, got, clean)
		}
	}
}

func TestMergeLosesNoNewLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SliceOfN(rapid.StringMatching(`[a-k]\n`), 0, 25).Draw(t, "base")
		var added []string
		change := func() []byte {
			var out []byte
			for _, line := range base {
				switch rapid.IntRange(0, 9).Draw(t, "edit") {
				case 8:
				case 9:
					added = append(added, fmt.Sprintf("new %d\n", len(added)))
					out = append(out, added[len(added)-1]+line...)
				default:
					out = append(out, line...)
				}
			}
			return out
		}
		original, ours, theirs := []byte(strings.Join(base, "")), change(), change()
		for _, pair := range [][2][]byte{{ours, original}, {original, ours}, {ours, ours}} {
			if got, clean := patch.Merge(original, pair[0], pair[1], "", ""); !clean || !bytes.Equal(got, ours) {
				t.Fatalf("one change gives %q, want %q", got, ours)
			}
		}
		merged, _ := patch.Merge(original, ours, theirs, "", "")
		for _, line := range added {
			if bytes.Count(merged, []byte(line)) != 1 {
				t.Fatalf("%q is not once in %q", line, merged)
			}
		}
	})
}

func FuzzMerge(f *testing.F) {
	f.Add([]byte("a\nb\nc\n"), []byte("A\nb\nc"), []byte("a\r\n+++ b\n@@ -1 +1 @@\n"))
	f.Fuzz(func(t *testing.T, base, ours, theirs []byte) {
		patch.Merge(base, ours, theirs, "", "")
		if got, clean := patch.Merge(base, base, theirs, "", ""); !clean || !bytes.Equal(got, theirs) {
			t.Errorf("%q to %q alone gives %q", base, theirs, got)
		}
	})
}

func TestTooManyLinesCountAsBinary(t *testing.T) {
	var out strings.Builder
	err := patch.Printer{Terminal: true}.Write(&out, patch.File{Path: "a", New: patch.Bytes(plainFile, bytes.Repeat([]byte("\n"), 1_000_001))})
	if err != nil || !strings.HasSuffix(out.String(), "Binary files /dev/null and b/a differ\n") {
		t.Errorf("%.200q, %v", out.String(), err)
	}
}
