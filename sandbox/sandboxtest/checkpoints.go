package sandboxtest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pier/sandbox"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

// Snapshot describes all below root by type, mode and content.
func Snapshot(root string) (map[string]string, error) {
	tree := map[string]string{}
	return tree, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		text := info.Mode().String()
		if info.Mode().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			text += fmt.Sprintf(" %d %.6x", len(data), sha256.Sum256(data))
		} else if info.Mode().Type() == fs.ModeSymlink {
			text, err = os.Readlink(path)
		}
		tree[path[len(root)+1:]] = text
		return err
	})
}

// Differences lists how one snapshot differs from another, but for git objects that only the first has, and the folders that hold them.
func Differences(got, want map[string]string) (lines []string) {
	all := maps.Clone(got)
	maps.Copy(all, want)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		spare := want[path] == "" && (strings.Contains(path+"/", ".git/objects/") || strings.HasSuffix(path, ".git"))
		if got[path] != want[path] && !spare {
			lines = append(lines, fmt.Sprintf("%q is %q, want %q", path, got[path], want[path]))
		}
	}
	return lines
}

func (p *Project) timeline(t testing.TB, use func(*history.Timeline) error) error {
	t.Helper()
	view, err := workspace.Open(p.Config.Project, p.Config.Home, p.Config.Rules)
	must(t, err)
	defer view.Close()
	timeline, err := view.Timeline()
	must(t, err)
	return errors.Join(use(timeline), timeline.Close())
}

// A point is a checkpoint, with the tree that it stands for.
type point struct {
	number int
	tree   map[string]string
}

func (p *Project) point(t testing.TB) (now point) {
	t.Helper()
	must(t, p.timeline(t, func(timeline *history.Timeline) (err error) {
		now.number = timeline.Head()
		now.tree, err = Snapshot(p.Root)
		return err
	}))
	return now
}

func (p *Project) restore(t testing.TB, to point) {
	t.Helper()
	must(t, p.timeline(t, func(timeline *history.Timeline) error {
		_, err := timeline.Restore(history.Restore{To: to.number})
		return err
	}))
	if wrong := Differences(p.point(t).tree, to.tree); len(wrong) > 0 {
		t.Fatalf("at checkpoint %d:\n%s", to.number, strings.Join(wrong, "\n"))
	}
}

// Checkpoints brings back the tree of each call, up to the removal of everything.
func (s Suite) Checkpoints(t *testing.T) {
	p := s.NewRepository(t, map[string]string{"src/a": "a\n", "src/b": "b\n", "run": "run\n", ".gitignore": "out\n"})
	p.Host(t, `git config maintenance.auto false; mkdir out; head -c 700000 /dev/urandom >out/big; echo untracked >notes; echo `+canary+` >src/.env; ln -s src/a link`)
	box := p.OpenGit(t)
	points := []point{p.point(t)}
	for _, script := range []string{
		`echo more >>src/a; chmod +x run; ln -sfn src/b link; rm notes; mkdir -p empty/inner; echo x >>out/big`,
		`ln run twin; echo both >>twin; mv out built; git add run src/a; git commit -qm one; git branch other; git config branch.other.remote origin`,
		`python3 -c 'import mmap; f = open("src/a", "r+b"); m = mmap.mmap(f.fileno(), 0); f.close(); m[0:1] = b"M"'; grep -q M src/a`,
		`mv built/big big; rmdir built; echo file >built; rm src/b; mkdir src/b; git gc -q --prune=now`,
		`find . -mindepth 1 -delete`,
	} {
		box.Sh(t, script)
		points = append(points, p.point(t))
	}
	p.WantHost(t, `find . -type f`, "./src/.env")
	if points[2].tree["src/a"] == points[3].tree["src/a"] {
		t.Error("the write through a mapping had not reached the host when its call ended")
	}
	for _, i := range []int{4, 0, 3, 2, 1} {
		p.restore(t, points[i])
		const look = `git fsck --no-dangling --no-progress; git log --format=%s; cat src/a run; readlink link; ls . src`
		box.Want(t, look, p.Host(t, look))
	}
	box.Blind(t, searchAll)

	// An index that git has only refreshed is no conflict.
	p.restore(t, points[2])
	p.Host(t, `touch -d 2001-01-01 run; git status -s`)
	p.restore(t, points[0])
}

// CheckpointsOfLongWork covers a file that stays open across calls, and a call whose container is removed under it.
func (s Suite) CheckpointsOfLongWork(t *testing.T) {
	p := s.NewProject(t, map[string]string{"log": "start\n", "a": "a\n"})
	box := p.Open(t)
	points := []point{p.point(t)}
	box.Sh(t, `mkfifo /tmp/in /tmp/out; (while read line </tmp/in; do echo $line >&3; echo >/tmp/out; done) 3>>log >/dev/null 2>&1 &`)
	for _, line := range []string{"one", "two"} {
		box.Sh(t, `echo `+line+` >/tmp/in; read </tmp/out`)
		points = append(points, p.point(t))
	}
	// Between calls.
	_, err := box.Guest().Exec(t.Context(), wire.Exec{Command: `echo three >/tmp/in; read </tmp/out`}, nil)
	must(t, err)
	box.Sh(t, `true`)
	points = append(points, p.point(t))
	p.WantHost(t, `xargs <log`, "start one two three")

	_, err = box.Begin(t.Context())
	must(t, err)
	_, err = box.Guest().Exec(t.Context(), wire.Exec{Command: `echo half >log; rm a; mkdir made; touch made/file`, Dir: sandbox.Workspace}, nil)
	must(t, err)
	must(t, RemoveAll(s.Engine, p.Config.Home))
	box.Close()
	for _, point := range slices.Backward(points) {
		p.restore(t, point)
	}
}

// ChangesBesideAnotherRun are marked, since nothing tells whose process made them.
func (s Suite) ChangesBesideAnotherRun(t *testing.T) {
	p := s.NewProject(t, nil)
	boxes := map[string]Box{"A": p.Open(t), "B": p.Open(t)}
	begin := func(run, script string) (end func()) {
		mark, err := boxes[run].Begin(history.WithCall(t.Context(), history.Call{Run: run, Prompt: run}))
		must(t, err)
		_, err = boxes[run].Guest().Exec(t.Context(), wire.Exec{Command: script, Dir: sandbox.Workspace}, nil)
		must(t, err)
		return func() {
			_, err := boxes[run].End(t.Context(), mark)
			must(t, err)
		}
	}
	begin("A", `echo >alone`)()
	begin("B", `echo >in-turn`)()
	end := begin("A", `true`)
	begin("B", `echo >overlap`)()
	end()
	begin("A", `mkfifo /tmp/in /tmp/out; (read </tmp/in; echo >served; echo >/tmp/out) >/dev/null 2>&1 &`)()
	begin("B", `echo >/tmp/in; read </tmp/out`)()

	doubted := map[string]bool{}
	must(t, p.timeline(t, func(timeline *history.Timeline) error {
		for _, step := range timeline.Steps() {
			changes, err := timeline.Changes(step.Parent, step.Number)
			must(t, err)
			for _, change := range changes {
				doubted[change.Path] = step.Beside || len(step.Also) > 0
			}
		}
		return nil
	}))
	if want := map[string]bool{"alone": false, "in-turn": false, "overlap": true, "served": true}; !maps.Equal(doubted, want) {
		t.Errorf("in doubt: %v, want %v", doubted, want)
	}
}

// TooLargeToUndo is refused.
func (s Suite) TooLargeToUndo(t *testing.T) {
	p := s.NewProject(t, nil)
	p.Host(t, `head -c 2000000 /dev/urandom >big`)
	box, start := p.Open(t), p.point(t)
	mark, err := box.Begin(history.WithCall(t.Context(), history.Call{Run: "run", Limit: 1 << 20}))
	must(t, err)
	_, err = box.Guest().Exec(t.Context(), wire.Exec{Command: `: >big; rm -f big`, Dir: sandbox.Workspace}, nil)
	must(t, err)
	report, err := box.End(t.Context(), mark)
	must(t, err)
	if len(report.Refused) == 0 || !strings.Contains(report.Refused[0].Error(), "limits.checkpoints") {
		t.Errorf("got %+v", report)
	}
	if wrong := Differences(p.point(t).tree, start.tree); len(wrong) > 0 {
		t.Error(wrong)
	}
	box.Want(t, `wc -c <big`, "2000000")
}
