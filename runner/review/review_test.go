package review_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pier/internal/home"
	"pier/runner/review"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/gitmeta"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sh has w, which writes a file by a rename as the mirror does.
func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", `w() { mkdir -p "$(dirname "$1")"; printf "$2" >.new; mv .new "$1"; }; `+script)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func storeOf(t *testing.T, dir string, pier home.Dir) review.Store {
	project, err := workspace.Find(dir, pier)
	must(t, err)
	return review.Store{
		Home: pier, Project: project,
		Rules: func() (workspace.Rules, error) { return workspace.Rules{}, nil },
		Git: func() gitmeta.Settings {
			return gitmeta.Settings{Values: map[string]string{"user.name": "Me", "user.email": "me@example.com"}}
		},
	}
}

// play makes a project, starts a review, and lets the agent and then the user work.
func play(t *testing.T, before, agent, user string) (dir string, c *review.Comparison) {
	t.Helper()
	dir = t.TempDir()
	sh(t, dir, before)
	visit, err := storeOf(t, dir, home.Dir(t.TempDir())).Enter(t.Context(), "", nil)
	must(t, err)
	sh(t, visit.Tree().Root, agent)
	_, err = visit.Leave()
	must(t, err)
	sh(t, dir, user)
	c, err = visit.Compare()
	must(t, err)
	t.Cleanup(c.Close)
	return dir, c
}

const listing = `find . -name .git -prune -o -mindepth 1 -printf '%P:%y' \( -type f \( -perm -100 -printf x -o -true \) -printf = -exec cat {} \; -o -type l -printf '=%l' -o -true \) -printf '|' | tr '\n\0|' ',0\n' | sort | xargs -d'\n'`

func TestApply(t *testing.T) {
	for name, c := range map[string]struct{ before, agent, user, outcomes, want string }{
		"every kind": {`w a 1; w d/b 2; w e 3; ln -s a l`, `rm -r d e l; w d 4; w e/f 5; w l 6; chmod +x a; ln -s d n`, ``,
			"applied applied applied applied applied applied applied", "a:fx=1 d:f=4 e/f:f=5 e:d l:f=6 n:l=d"},
		"apart":            {`w a '1\n2\n3\n'`, `w a 'A\n2\n3\n'`, `w a '1\n2\nU\n'; chmod +x a`, "merged", "a:fx=A,2,U,"},
		"mode and bytes":   {`w a '\0'`, `chmod +x a`, `w a '\0U'`, "merged", "a:fx=0U"},
		"the same lines":   {`w a '1\n'`, `w a 'A\n'`, `w a 'U\n'`, "conflict", "a:f=<<<<<<< yours,U,=======,A,>>>>>>> review,"},
		"the same change":  {`w a 1`, `w a 2`, `w a 2`, "applied", "a:f=2"},
		"binary":           {`w a '\0'`, `w a '\0A'`, `w a '\0U'`, "refused", "a:f=0U"},
		"removed, changed": {`w a 1; w b 1`, `rm a; w b A`, `w a U; rm b`, "refused refused", "a:f=U"},
		"a folder":         {`w k 1`, `w a A`, `w a/b U`, "refused", "a/b:f=U a:d k:f=1"},
		"through a link":   {`w d/a 1; w o/k 1`, `w d/b A`, `rm -r d; ln -s o d`, "refused", "d:l=o o/k:f=1 o:d"},
		"a hidden file":    {`w d/.env U; w d/a 1`, `test ! -e d/.env; w d/.env A; rm d/a`, ``, "applied refused", "d/.env:f=U d:d"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, comparison := play(t, c.before, c.agent, c.user)
			results, err := comparison.Apply(comparison.Changes, review.Options{})
			must(t, err)
			var outcomes []string
			for _, result := range results {
				outcomes = append(outcomes, string(result.Outcome))
			}
			if got := sh(t, dir, listing); got != c.want || strings.Join(outcomes, " ") != c.outcomes {
				t.Errorf("%v leaves %s\nwant %s, %s", results, got, c.outcomes, c.want)
			}
			left, err := comparison.Compare()
			must(t, err)
			defer left.Close()
			if len(left.Changes) != strings.Count(c.outcomes, "refused") {
				t.Errorf("the review is left with %s", left.Summary())
			}
		})
	}
}

func TestOnlyTheBytesThatWereShownAreApplied(t *testing.T) {
	dir, c := play(t, `w a 1`, `w a 2`, ``)
	sh(t, c.Tree().Root, `w a 3`)
	if results, _ := c.Apply(c.Changes, review.Options{}); results[0].Outcome != review.Refused || sh(t, dir, listing) != "a:f=1" {
		t.Errorf("%v leaves %s", results, sh(t, dir, listing))
	}
}

func TestALinkOutOfTheProjectNeedsAYes(t *testing.T) {
	dir, c := play(t, `w a 1`, `ln -s a inside; ln -s ../other outside`, ``)
	ordinary, held := review.Split(c.Changes)
	if len(ordinary) != 1 || len(held) != 1 || held[0].Path != "outside" {
		t.Fatalf("the review has %s", c.Summary())
	}
	if results, _ := c.Apply(c.Changes, review.Options{}); sh(t, dir, listing) != "a:f=1 inside:l=a outside:l=../other" {
		t.Errorf("%v leaves %s", results, sh(t, dir, listing))
	}
}

func TestBranch(t *testing.T) {
	const repo = `w a '1\n2\n3\n'; w d/b 1; w d.c 1; w .gitignore out; git add -A; git commit -qm first; git gc -q; `
	for name, c := range map[string]struct{ before, agent, user, log, want string }{
		"files": {`git init -q; ` + repo, `rm -r d; w d 2; w e/f 3; chmod +x d.c; ln -s a l; w out/x 1`, `w a U; git commit -qam moved`,
			"m first", ".gitignore:f=out a:f=1,2,3, d.c:fx=1 d:f=2 e/f:f=3 e:d l:l=a"},
		"uncommitted work stays out": {`git init -q --object-format=sha256; ` + repo + `w a 'U\n2\n3\n'; w mine 1`, `w a 'U\n2\nA\n'`, ``,
			"m first", ".gitignore:f=out a:f=1,2,A, d.c:f=1 d/b:f=1 d:d"},
		"commits are kept": {`git init -q; ` + repo, `w d/b 2; git commit -qam one; w n/n 1; git add -A; git commit -qm two; git gc -q; w a 4`, ``,
			"m two one first", ".gitignore:f=out a:f=4 d.c:f=1 d/b:f=2 d:d n/n:f=1 n:d"},
		"a held file is in no commit": {`git init -q; ` + repo, `w a 2; w .vscode/tasks.json x; git add -A; git commit -qm one`, ``,
			"m first", ".gitignore:f=out a:f=2 d.c:f=1 d/b:f=1 d:d"},
		"nor in one on the way": {`git init -q; ` + repo, `w a 2; w .husky/post-checkout x; git add -A; git commit -qm one; git rm -qr .husky; git commit -qm two`, ``,
			"m first", ".gitignore:f=out a:f=2 d.c:f=1 d/b:f=1 d:d"},
		"nor a link out of the project": {`git init -q; ` + repo, `w a 2; ln -s /etc l; git add -A; git commit -qm one; git rm -q l; git commit -qm two`, ``,
			"m first", ".gitignore:f=out a:f=2 d.c:f=1 d/b:f=1 d:d"},
		"but an ordinary one may be": {`git init -q; ` + repo, `w a 2; w d/scratch x; git add -A; git commit -qm one; git rm -q d/scratch; git commit -qm two`, ``,
			"two one first", ".gitignore:f=out a:f=2 d.c:f=1 d/b:f=1 d:d"},
		"converted line ends": {`git init -q; git config core.autocrlf true; w a '1\r\n'; git add a; git commit -qm first`, `w a '1\r\n2\r\n'`, ``, "m first", "a:f=1,2,"},
		"no commit yet":       {`git init -q`, `w a 1`, ``, "m", "a:f=1"},
		"a linked worktree": {`git init -q "$PWD.main"; git -C "$PWD.main" commit -q --allow-empty -m first; git -C "$PWD.main" worktree add -q "$PWD"`,
			`w a 1; git add a; git commit -qm one`, `test "$(git log --format=%s)" = first`, "one first", "a:f=1"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, comparison := play(t, c.before, c.agent, c.user)
			const state = `git status --porcelain --branch; ` + listing
			before := sh(t, dir, state)
			ordinary, _ := review.Split(comparison.Changes)
			_, err := comparison.Branch("new/work", "m", ordinary)
			must(t, err)
			if after := sh(t, dir, state); after != before {
				t.Errorf("the checkout went from %s to %s", before, after)
			}
			out := t.TempDir()
			log := sh(t, dir, `git fsck --strict --no-dangling >/dev/null 2>&1; git -c core.autocrlf=false archive new/work | tar -xC `+out+`; git log --format=%s new/work | xargs`)
			if got := sh(t, out, listing); got != c.want || log != c.log {
				t.Errorf("the branch has %q with %s\nwant %q with %s", log, got, c.log, c.want)
			}
			for _, name := range []string{"new/work", "new", "new/work/more", "../x", "a b", "x.lock", ""} {
				if _, err := comparison.Branch(name, "", ordinary); err == nil {
					t.Errorf("made the branch %q", name)
				}
			}
		})
	}
}

func TestABranchHasOnlyTheHeldContentThatWasApproved(t *testing.T) {
	const commit = `w .vscode/tasks.json %s; w a %s; git add -A; git commit -qm %[2]s; `
	for first, want := range map[string]string{"shown": "two one first", "unseen": "m first"} {
		dir, c := play(t, `git init -q; git commit -q --allow-empty -m first`, fmt.Sprintf(commit, first, "one")+fmt.Sprintf(commit, "shown", "two"), ``)
		_, err := c.Branch("work", "m", c.Changes)
		must(t, err)
		if log := sh(t, dir, `git log --format=%s work | xargs`); log != want || strings.Contains(sh(t, dir, `git log -p work`), "unseen") {
			t.Errorf("with %s in the first commit, the branch has %q", first, log)
		}
	}
}

func TestWorkThatNoFileShowsKeepsTheReview(t *testing.T) {
	for _, agent := range []string{`w a 2; git stash -q`, `git switch -qc side; w a 2; git commit -qam side; git switch -q -`} {
		_, c := play(t, `git init -q; w a 1; git add a; git commit -qm first`, agent, ``)
		if text, err := c.Finish(t.Context()); c.Empty || err != nil || !strings.Contains(text, "stays") {
			t.Errorf("after %s: %q, %v", agent, text, err)
		}
	}
}

func TestStoredSampleOpens(t *testing.T) {
	dir, pier := t.TempDir(), home.Dir(t.TempDir())
	store := storeOf(t, dir, pier)
	sample, _ := filepath.Abs("testdata/v1")
	must(t, os.CopyFS(pier.Project(store.Project.Root, "reviews"), os.DirFS(sample)))
	id, err := store.Of("a-session")
	must(t, err)
	r, err := store.Find(id)
	must(t, err)
	c, err := r.Compare()
	must(t, err)
	defer c.Close()
	var diff bytes.Buffer
	must(t, c.Diff(&diff, c.Changes, false))
	sh(t, dir, `w notes 'old\n'; w gone 'old\n'; w taken 'new\n'`)
	must(t, os.WriteFile(dir+".patch", diff.Bytes(), 0o600))
	if got := sh(t, dir, `git apply "$PWD.patch"; `+listing); got != "notes:f=new, taken:f=new," {
		t.Errorf("%s gives %s", &diff, got)
	}

	must(t, os.WriteFile(filepath.Join(c.Tree().Root, "../review.json"), []byte(`{"version":2}`), 0o600))
	if _, err := store.Open(); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a later format gives %v", err)
	}
}

// No list of a review's first files, however damaged, crashes what reads it.
func FuzzBase(f *testing.F) {
	sample, err := os.ReadFile("testdata/v1/rsampl/base.txt")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Add([]byte(`100644 -9999 x 0 0 "notes"`))
	store := review.Store{Home: home.Dir(f.TempDir()), Project: workspace.Project{Root: f.TempDir()}, Rules: func() (workspace.Rules, error) { return workspace.Rules{}, nil }}
	reviews := store.Home.Project(store.Project.Root, "reviews")
	if err := os.CopyFS(reviews, os.DirFS("testdata/v1")); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, list []byte) {
		must(t, os.WriteFile(reviews+"/rsampl/base.txt", list, 0o600))
		r, err := store.Find("rsampl")
		must(t, err)
		if c, err := r.Compare(); err == nil {
			defer c.Close()
			_ = c.Diff(io.Discard, c.Changes, false)
		}
	})
}
