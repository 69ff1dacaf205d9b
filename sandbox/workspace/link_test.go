package workspace_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"pier/sandbox/workspace"
)

func TestLinksOutOfTheProjectAreHeld(t *testing.T) {
	root := tree(t, map[string]string{"a/b/file": "", "c/d/file": "", "data": "-> /mnt/data", "up": "-> ../sibling"})
	view := writer(t, root, t.TempDir())
	for name, to := range map[string]string{
		"near": "a/b/file", "a/b/top": "../..", "a/b/over": "./../../c", "c/d/top": "../..",
		"absolute": "/etc/passwd", "a/above": "../../x", "detour": "a/b/top/..", "through": "data/x",
	} {
		must(t, view.Symlink(name, to))
	}
	must(t, view.Put("put", unix.S_IFLNK|0o777, unix.Timespec{}, strings.NewReader("../x")))
	for from, to := range map[string]string{"a/b/over": "lifted", "c/d": "d", "up": "dist"} {
		_, err := view.Rename(from, to, true)
		must(t, err)
	}
	_, err := view.Settle()
	must(t, err)
	wantHeld(t, view, "a/above absolute d/top detour dist lifted put through")
	if to, err := os.Readlink(root + "/a/b/top"); to != "../.." {
		t.Errorf("a link that stays inside leads to %q, %v", to, err)
	}
}

func TestTheUsersOwnLinkCanBePutBack(t *testing.T) {
	root := tree(t, map[string]string{"data": "-> /mnt/data", "up": "-> ../sibling", "near": "-> file"})
	view := writer(t, root, t.TempDir())
	for _, name := range []string{"data", "up", "near"} {
		must(t, view.Remove(name, false))
	}
	for name, to := range map[string]string{"data": "/mnt/data", "up": "../other", "near": "/mnt/data", "copy": "../sibling"} {
		must(t, view.Symlink(name, to))
	}
	_, err := view.Settle()
	must(t, err)
	wantHeld(t, view, "copy near up")
	if to, err := os.Readlink(root + "/data"); to != "/mnt/data" {
		t.Errorf("the link leads to %q, %v", to, err)
	}
}

func TestALinkThatIsAboutToBePutBackStillLeadsOut(t *testing.T) {
	view := writer(t, tree(t, map[string]string{"data": "-> /mnt/data", "latest": "-> data/latest"}), t.TempDir())
	must(t, view.Remove("data", false))
	must(t, view.Remove("latest", false))
	must(t, view.Symlink("notes", "data/key"))
	must(t, view.Symlink("data", "/mnt/data"))
	must(t, view.Symlink("latest", "data/latest"))
	_, err := view.Settle()
	must(t, err)
	wantHeld(t, view, "notes")
}

func TestAnEnvironmentsPythonStaysInTheSandbox(t *testing.T) {
	root := tree(t, map[string]string{"env/pyvenv.cfg": "", "env/bin/activate": "", "plain/bin/tool": ""})
	view := writer(t, root, t.TempDir())
	for _, name := range []string{"env/bin/python3", "env/bin/other", "plain/bin/python3"} {
		must(t, view.Symlink(name, "/usr/bin/python3"))
	}
	_, err := view.Settle()
	must(t, err)
	wantHeld(t, view, "env/bin/other plain/bin/python3")
	if _, err := os.Lstat(root + "/env/bin/python3"); err == nil {
		t.Error("the link reached the host")
	}
	must(t, view.Remove("env/bin/python3", false)) // the sandbox has it
}

func TestNoStepsLeaveALinkThatLeadsOut(t *testing.T) {
	path := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
	}
	for seed := range 150 {
		root := tree(t, map[string]string{"a/a/x": "", "a/b/x": "", "b/x": ""})
		view := writer(t, root, t.TempDir())
		for step := range 12 {
			draw := func(n int, parts ...string) string { return path(parts...).Example(seed<<8 | step<<2 | n) }
			name, other := draw(0, "a", "b", "c"), draw(1, "a", "b", "c")
			if !inFolder(view, name) {
				continue
			}
			// Most steps fail, as they would anywhere.
			if step%2 == 0 {
				_ = view.Symlink(name, draw(2, "..", "..", "a", "c"))
			} else if inFolder(view, other) && !strings.HasPrefix(other+"/", name+"/") && !strings.HasPrefix(name, other+"/") {
				_, _ = view.Rename(name, other, true)
			}
		}
		_, _ = view.Settle()
		must(t, filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
			if end, err := filepath.EvalSymlinks(name); err == nil && !strings.HasPrefix(end+"/", root+"/") {
				t.Errorf("seed %d: %s leads to %s", seed, name, end)
			}
			return err
		}))
	}
}

func inFolder(view *workspace.View, name string) bool {
	entry, err := view.Reach(filepath.Dir(name))
	return err == nil && entry.FullMode()&unix.S_IFMT == unix.S_IFDIR
}
