package resource_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pier/agent/resource"
)

func TestLimits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.md")
	for text, want := range map[string]string{
		"---\n" + strings.Repeat("a: 1\n", 10_000) + "---\n": "front matter is larger than 32 KiB",
		strings.Repeat("x", resource.MaxText+1):              "a.md is larger than 1 MiB",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := (resource.Files{}).Markdown(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	var total resource.Total
	body := strings.Repeat("x", 1<<20)
	for n := 1; n <= 129; n++ {
		if err := total.Add(resource.Front{}, body); (err != nil) != (n > 128) {
			t.Fatalf("at %d MiB: %v", n, err)
		}
	}
}

func TestFollowStopsAtTheProject(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err = errors.Join(err, os.Mkdir(dir+"/project", 0o700), os.Symlink("project", dir+"/in"), os.Symlink(dir+"/else", dir+"/aside"),
		os.Symlink("/", dir+"/project/out")); err != nil {
		t.Fatal(err)
	}
	files := resource.Files{Root: dir + "/project"}
	remembering := files.Remembering()
	for _, files := range []resource.Files{files, remembering, remembering} {
		for path, want := range map[string]string{"/in/out/etc": "out/etc", "/aside/a": dir + "/else/a", "/project": "."} {
			if got, inside := files.Follow(dir + path); got != want || inside == filepath.IsAbs(want) {
				t.Errorf("%s leads to %s (in the project: %v), want %s", path, got, inside, want)
			}
		}
	}
}

func FuzzMarkdown(f *testing.F) {
	f.Add("---\nname: a\ndescription: >\n  b\ndisable-model-invocation: \"true\"\n---\ntext\n")
	f.Add("\n--- \na: &x [*x]\n---")
	path := filepath.Join(f.TempDir(), "a.md")
	read := func(t *testing.T, text string) (resource.Front, string, bool) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		front, body, err := resource.Files{}.Markdown(path)
		return front, body, err == nil
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.NewReplacer("\r", "", "\ufeff", "").Replace(string([]rune(text)))
		front, body, ok := read(t, text)
		if front2, body2, ok2 := read(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")); front2 != front || body2 != body || ok2 != ok {
			t.Errorf("with a BOM and CRLF: %+v, %q, %v; without: %+v, %q, %v", front2, body2, ok2, front, body, ok)
		}
	})
}
