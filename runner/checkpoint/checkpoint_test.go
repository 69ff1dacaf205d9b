package checkpoint_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pier/internal/patch"
	"pier/policy"
	"pier/runner/checkpoint"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func noise(seed, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data)
	return string(data)
}

func TestUndoAndRedoGoByPrompts(t *testing.T) {
	p := newProject(t, t.TempDir())
	wantError(t, p.undo(false), checkpoint.ErrNothingToUndo)
	p.save("a", "0")
	p.writes("first", "a", "1")
	p.writes("second", "a", "2")
	p.writes("second", "b", "2")
	p.writes("no change", "a", "2")
	p.save("mine", "mine")

	p.must(p.undo(false))
	p.has("a", "1", "b", "", "mine", "mine")
	p.must(p.undo(false))
	p.has("a", "0")
	wantError(t, p.undo(false), checkpoint.ErrNothingToUndo)
	p.must(p.redo())
	p.has("a", "1", "b", "")
	p.must(p.redo())
	p.has("a", "2", "b", "2")
	wantError(t, p.redo(), checkpoint.ErrNothingToRedo)

	p.must(p.undo(false))
	p.writes("another branch", "c", "3")
	wantError(t, p.redo(), checkpoint.ErrNothingToRedo)
	p.must(p.goTo(3))
	p.has("a", "2", "b", "2", "c", "")
}

func TestTheUsersEditsAreNeverLost(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.save("a", "0")
	p.writes("first", "a", "1", "b", "1", "same", "1")
	p.save("a", "mine")
	p.save("same", "1") // saved again as it was
	p.conflicts(func() error { return p.undo(false) }, "a")
	p.must(p.undo(true))
	p.has("a", "0", "b", "")
	p.must(p.redo())
	p.has("a", "mine", "b", "1")
	p.conflicts(func() error { return p.undo(false) }, "a")

	// An edit between two prompts comes back with the undo of the second, and stands in the way of the first.
	p.save("b", "mine")
	p.writes("second", "b", "2")
	p.conflicts(func() error { return p.goTo(0) }, "a", "b")
	p.must(p.undo(false))
	p.has("b", "mine")

	// So does one in the middle of a long call.
	p.call("long", func() {
		p.must(p.write("c", "3"))
		p.view.Rest()
		p.save("c", "mine")
		p.must(p.write("c", "4"))
	})
	p.conflicts(func() error { return p.undo(false) }, "c")
	p.must(p.goTo(p.head() - 1))
	p.has("c", "mine")
}

func TestFoldersKeepWhatTheUserPutThere(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.save("file", "0")
	p.call("first", func() {
		p.must(errors.Join(p.view.Remove("file", false), p.view.Mkdir("file", 0o755), p.view.Mkdir("new", 0o755), p.write("new/theirs", "1")))
	})
	p.save("new/mine", "mine")
	p.save("file/mine", "mine")
	p.conflicts(func() error { return p.undo(false) }, "file/mine")
	p.must(p.undo(true))
	p.has("file", "0", "new/mine", "mine", "new/theirs", "")
	p.must(p.redo())
	p.has("file/mine", "mine", "new/theirs", "1")
}

func TestARestoreFollowsNoLink(t *testing.T) {
	p, outside := newProject(t, t.TempDir()), t.TempDir()
	p.save("dir/a", "0")
	p.call("swap", func() {
		p.must(errors.Join(p.view.Remove("dir/a", false), p.view.Remove("dir", true), p.view.Symlink("dir", outside)))
	})
	p.must(p.undo(false))
	p.has("dir/a", "0")

	p.call("remove", func() { p.must(p.view.Remove("dir/a", false)) })
	p.must(errors.Join(os.Remove(p.path("dir")), os.Symlink(outside, p.path("dir"))))
	p.conflicts(func() error { return p.undo(false) }, "dir")
	p.must(p.undo(true))
	p.has("dir/a", "0")
	if files, _ := os.ReadDir(outside); len(files) > 0 {
		t.Errorf("%s was written outside the project", files[0].Name())
	}
}

func TestARestorePlantsNothingThatIsHeldNow(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.save("hooks/README", "")
	p.writes("first", "task", "theirs", "hooks/pre-commit", "theirs")
	p.must(p.undo(false))
	p.rule(policy.Hold, "task")
	p.save(".git/config", "[core]\n\thooksPath = hooks\n")
	p.conflicts(p.redo, "hooks/pre-commit", "task")

	// What the user has approved comes and goes like any other change.
	p.writes("second", "task", "approved")
	view := p.open()
	changes, err := view.Held()
	p.must(errors.Join(err, changes[0].Apply()))
	view.Close()
	p.must(p.undo(false))
	p.has("task", "")
	p.must(p.redo())
	p.has("task", "approved")
}

func TestDiffShowsNoSecret(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.save("app/.env", "canary\n")
	p.save("app/main", "old\n")
	p.save("later", "canary\n")
	p.save("big", strings.Repeat("line\n", 60<<10))
	p.call("move", func() {
		_, err := p.view.Rename("app", "web", false)
		_, errToo := p.view.Rename("big", "moved", false)
		p.must(errors.Join(err, errToo, p.write("web/main", "new\n"), p.write("later", "canary too\n")))
	})
	p.rule(policy.Hide, "later")
	var text strings.Builder
	var omitted []string
	p.must(p.with(func(c *checkpoint.Checkpoints) (err error) {
		omitted, err = c.Diff(&text, patch.Printer{}, 0, checkpoint.Now)
		return err
	}))
	if got := text.String(); strings.Contains(got, "canary") || !strings.Contains(got, "\n-old\n") || !strings.Contains(got, "\n+new\n") || !strings.Contains(got, "\n-line\n") || len(omitted) != 3 {
		t.Errorf("it leaves out %q, and shows:\n%.2000s", omitted, got)
	}
	p.must(p.undo(false))
	p.has("app/.env", "canary\n", "web/.env", "")
}

func TestAGitConfigStaysSecretWhereverItWasMoved(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.save(".git/config", "[remote \"origin\"]\n\turl = https://me:canary@example.com/r\n")
	rename := func(from, to string) {
		p.call(to, func() { _, err := p.view.Rename(from, to, false); p.must(err) })
	}
	rename(".git", "first")
	rename("first", "second")
	rename("second", "third")
	var diff strings.Builder
	p.must(p.with(func(c *checkpoint.Checkpoints) error { _, err := c.Diff(&diff, patch.Printer{}, 0, 1); return err }))
	if strings.Contains(diff.String(), "canary") {
		t.Errorf("the diff is:\n%s", &diff)
	}
	for _, back := range []struct {
		checkpoint int
		config     string
	}{{2, "second/config"}, {0, ".git/config"}, {1, "first/config"}} {
		p.must(p.goTo(back.checkpoint))
		p.reopen()
		if seen, err := p.view.ReadFile(back.config, 1<<10); !strings.Contains(string(seen), "https://example.com/r") {
			t.Errorf("the sandbox reads %q in %s: %v", seen, back.config, err)
		}
	}
}

func TestLargeFilesThatTheUserChangesAfterwards(t *testing.T) {
	p := newProject(t, t.TempDir())
	original, made := noise(1, 1<<20), noise(2, 1<<20)
	p.save("data", original)
	p.call("move", func() {
		_, err := p.view.Rename("data", "junk", false)
		p.must(errors.Join(err, p.write("made", made)))
	})
	p.must(os.Remove(p.path("junk")))
	p.save("made", made+"mine")
	p.conflicts(func() error { return p.undo(false) }, "made")
	p.must(p.undo(true))
	p.has("data", original, "made", "")
	p.must(p.redo())
	p.has("data", "", "made", made+"mine")
}

func TestOneSessionsUndoLeavesAnothersWork(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.writes("mine 1", "a", "1")
	p.writes("mine 2", "a", "2")
	p.writes("other", "x", "1")
	p.writes("mine 2", "b", "2")
	p.writes("other", "y", "1")
	undo := func() error {
		return p.with(func(c *checkpoint.Checkpoints) error {
			_, err := c.Undo(func(call history.Call) bool { return strings.HasPrefix(call.Prompt, "mine") }, false)
			return err
		})
	}
	p.must(undo())
	p.has("a", "1", "b", "", "x", "1", "y", "1")
	p.must(undo())
	p.has("a", "", "x", "1")
	wantError(t, undo(), checkpoint.ErrNothingToUndo)
	p.must(errors.Join(p.redo(), p.redo()))
	p.has("a", "2", "b", "2", "x", "1", "y", "1")
	p.must(p.undo(false))
	p.has("a", "2", "b", "2", "x", "", "y", "")
}

func TestABusyServerDoesNotBlockUndoOrRedo(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.writes("first", "a", "1")
	p.writes("second", "a", "2")
	for i, step := range []struct {
		redo bool
		want string
	}{{false, "1"}, {false, ""}, {true, "1"}, {true, "2"}} {
		p.must(p.write("server.log", fmt.Sprint(i)))
		if p.view.Rest(); step.redo {
			p.must(p.redo())
		} else {
			p.must(p.undo(false))
		}
		p.has("a", step.want)
	}
}

// Its step is still open when the checkpoints are read or restored.
func TestAServerThatNeverPausesIsNotTakenForTheUser(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.writes("first", "a", "1", "server.log", "started")
	p.writes("second", "a", "2")
	p.must(p.write("server.log", "before a look"))
	p.must(p.with(func(c *checkpoint.Checkpoints) error { _, err := c.Changes(0, c.Head()); return err }))
	p.must(p.write("server.log", "before the undo"))
	p.must(p.undo(false))
	p.has("a", "1", "server.log", "started")
	p.must(p.write("server.log", "after the undo"))
	p.must(p.redo())
	p.has("a", "2", "server.log", "before the undo")
}

// Two containers of one project write to one store, and each prunes it under the other.
func TestTwoRunsAtOnce(t *testing.T) {
	first := newProject(t, t.TempDir())
	first.limit = 400 << 10
	first.save("run", "start")
	first.save("other", "start")
	second := *first
	second.view, second.run = first.open(), "other"
	defer second.view.Close()
	var runs sync.WaitGroup
	for _, p := range []*project{first, &second} {
		release, err := history.Pin(p.config.Checkpoints, p.run)
		p.must(err)
		defer release()
		runs.Go(func() {
			for i := range 60 {
				p.writes(p.run, p.run, noise(i, 10<<10)+p.run)
			}
		})
	}
	runs.Wait()
	head := first.head()
	first.must(first.goTo(0))
	first.has("run", "start", "other", "start")
	first.must(first.goTo(head))
	first.has("run", noise(59, 10<<10)+"run", "other", noise(59, 10<<10)+"other")
}

func TestAKilledCallCanBeUndone(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.save("a", "0")
	p.save("b", "0")
	killed := p.view
	t.Cleanup(killed.Close)
	killed.Recorder().Begin(history.Call{Run: "killed"})
	p.must(errors.Join(p.write("a", "1"), p.write("b", "1"), p.write("new", "1")))
	p.view = p.open()
	// It dies in the middle of a line, and of a chunk.
	for name, rest := range map[string]string{"log": `b X {"path":"b","mo`, "pack-0": "half"} {
		file, err := os.OpenFile(filepath.Join(p.config.Checkpoints, name), os.O_WRONLY|os.O_APPEND, 0)
		p.must(err)
		_, err = file.WriteString(rest)
		p.must(errors.Join(err, file.Close()))
	}
	p.writes("next", "a", "2")
	p.save("b", "mine, much later")
	p.must(os.Chtimes(p.path("b"), time.Time{}, time.Now().Add(time.Hour)))

	p.must(p.undo(false))
	p.has("a", "1")
	p.conflicts(func() error { return p.undo(false) }, "b")
	p.must(p.undo(true))
	p.has("a", "0", "b", "0", "new", "")
}

// dying ends its goroutine after so many changes, as a kill would.
type dying struct {
	history.Files
	left *int
}

func (d dying) tick() {
	if *d.left--; *d.left < 0 {
		runtime.Goexit()
	}
}

func (d dying) Put(path string, state history.State, content io.Reader) error {
	d.tick()
	return d.Files.Put(path, state, content)
}

func (d dying) Remove(path string, folder bool) error {
	d.tick()
	return d.Files.Remove(path, folder)
}

func (p *project) undoUntilKilled(changes int) (finished bool) {
	var restore sync.WaitGroup
	restore.Go(func() {
		if timeline, err := history.Open(p.config.Checkpoints, dying{p.view.Files(), &changes}); err == nil {
			defer timeline.Close()
			_, err = timeline.Restore(history.Restore{To: 0})
			finished = err == nil
		}
	})
	restore.Wait()
	return finished
}

func TestAKilledRestoreIsFinishedOrRolledBack(t *testing.T) {
	p := newProject(t, t.TempDir())
	for _, name := range []string{"a", "dir/b", "dir/c", "file"} {
		p.save(name, "0")
	}
	before := p.snapshot()
	p.call("first", func() {
		_, err := p.view.Rename("dir", "moved", false)
		p.must(errors.Join(err, p.write("a", "1"), p.write("dir", "1"), p.view.Remove("file", false), p.view.Mkdir("file", 0o700), p.write("file/big", noise(1, 1<<20))))
	})
	after := p.snapshot()
	for attempt := 0; ; attempt++ {
		if p.undoUntilKilled(attempt / 2) {
			if p.is(before); attempt < 20 {
				t.Fatalf("it was killed only %d times", attempt)
			}
			return
		}
		p.save(".pier-restore", "half a file")
		if err := p.write("other", "1"); !strings.Contains(fmt.Sprint(err), "pier undo") {
			t.Fatalf("a change in the middle of a restore gave %v", err)
		}
		if attempt%2 == 0 {
			p.must(p.undo(false))
			p.is(before)
		}
		p.must(p.redo())
		p.is(after)
	}
}

// A restore that only brings files back has nothing to save, and must be noticed all the same.
func TestAKilledRestoreStopsARunThatIsGoingOn(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.save("a", "0")
	p.call("first", func() { p.must(p.view.Remove("a", false)) })
	if p.undoUntilKilled(0) || p.write("other", "1") == nil {
		t.Fatal("the run went on")
	}
}

func TestPruningKeepsTheStartOfCurrentRuns(t *testing.T) {
	p := newProject(t, t.TempDir())
	const size = 200 << 10
	p.limit = 12 * size
	p.save("a", noise(0, size))
	starts, turn := map[string]int{}, 0
	run := func(name string, calls int) {
		p.run, starts[name] = name, p.head()
		for range calls {
			turn++
			p.writes(fmt.Sprint(turn), "a", noise(turn, size))
			if stored := p.stored(); stored > p.limit+size/10 {
				t.Fatalf("the store has %d bytes", stored)
			}
		}
	}
	run("old", 4)
	release, err := history.Pin(p.config.Checkpoints, "running")
	p.must(err)
	defer release()
	run("running", 3)
	run("latest", 6)
	wantError(t, p.goTo(starts["old"]+1), history.ErrPruned)
	for number := starts["running"]; number <= turn; number++ {
		if err := p.goTo(number); err != nil && number > starts["latest"] {
			t.Fatalf("the latest run lost checkpoint %d: %v", number, err)
		}
	}
	p.must(p.goTo(turn))

	run("long", 40)
	for _, name := range []string{"long", "running", "old"} {
		p.must(p.goTo(starts[name]))
		p.has("a", noise(starts[name], size))
	}
	p.must(p.goTo(turn - 1))
	p.has("a", noise(turn-1, size))
}

func TestAChangeTooLargeToSaveIsRefused(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.limit = 2 << 20
	huge := noise(0, 3<<20)
	p.save("dir/huge", huge)
	p.save("one", noise(1, 1200<<10))
	p.save("two", noise(2, 1200<<10))
	p.writes("old", "small", "1")
	p.run = "new"
	p.call("first", func() {
		p.must(p.view.Remove("one", false))
		for _, err := range []error{p.view.Remove("dir/huge", false), p.write("dir/huge", ""), p.view.Remove("two", false)} {
			if _, refused := errors.AsType[*workspace.Refusal](err); !refused || !strings.Contains(err.Error(), "limits.checkpoints") {
				t.Fatalf("got %v", err)
			}
		}
		// To move it loses nothing, but to remove it then would.
		_, err := p.view.Rename("dir", "moved", false)
		if p.must(err); p.view.Remove("moved/huge", false) == nil {
			t.Fatal("it was removed under its new name")
		}
	})
	if stored := p.stored(); stored > 1300<<10 {
		t.Errorf("the store has %d bytes", stored)
	}
	p.must(p.goTo(0)) // nothing was pruned in vain
	p.has("dir/huge", huge, "one", noise(1, 1200<<10), "small", "")
}

func TestAGrowingFileIsStoredOnce(t *testing.T) {
	p := newProject(t, t.TempDir())
	text := noise(0, 4<<20)
	p.save("log", text)
	for i := range 5 {
		text += "more"
		p.writes(fmt.Sprint(i), "log", text)
		p.reopen()
	}
	if stored := p.stored(); stored > 4<<20+100<<10 {
		t.Errorf("the store has %d bytes", stored)
	}
}

func TestACallThatChangesNothingStoresNothing(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.call("read", func() {})
	if _, err := os.Stat(p.config.Checkpoints); err == nil {
		t.Error("the store was made")
	}
}

func TestDamagedContentIsNotRestored(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.save("a", "old")
	p.writes("first", "a", "new")
	p.must(os.WriteFile(filepath.Join(p.config.Checkpoints, "pack-0"), []byte("badnew"), 0o600))
	if err := p.undo(false); !strings.Contains(fmt.Sprint(err), "damaged") {
		t.Errorf("got %v", err)
	}
	p.has("a", "new")
}

// The sample was written by the first release that had checkpoints.
func TestStoredSampleOpens(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.must(os.CopyFS(p.config.Checkpoints, os.DirFS("testdata/checkpoints-v1")))
	p.save("a.txt", "third\n")
	p.must(os.Chmod(p.path("a.txt"), 0o644))
	p.must(p.goTo(2))
	p.has("a.txt", "second\n", "dir/b\xff", "new\n", "link", "second\n")
	p.must(p.goTo(0))
	p.has("a.txt", "start\n", "dir/b\xff", "", "link", "")

	p.must(os.WriteFile(filepath.Join(p.config.Checkpoints, "log"), []byte(`{"version":2}`+"\n"), 0o600))
	if err := p.undo(false); !strings.Contains(fmt.Sprint(err), "version 2") {
		t.Errorf("a later version gave %v", err)
	}
}

// No log, however damaged, crashes or hangs what reads it, or leads a restore out of the project.
func FuzzLog(f *testing.F) {
	sample, err := os.ReadFile("testdata/checkpoints-v1/log")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Add([]byte(strings.ReplaceAll(string(sample), `"a.txt"`, `"../a.txt"`)))
	f.Add([]byte(strings.ReplaceAll(string(sample), `"a.txt"`, `"out/a.txt"`)))
	f.Fuzz(func(t *testing.T, log []byte) {
		p := newProject(t, t.TempDir())
		p.must(os.CopyFS(p.config.Checkpoints, os.DirFS("testdata/checkpoints-v1")))
		p.must(os.WriteFile(filepath.Join(p.config.Checkpoints, "log"), log, 0o600))
		p.must(os.Symlink("..", filepath.Join(p.config.Project.Root, "out")))
		outside := filepath.Dir(p.config.Project.Root) + "/*"
		before, _ := filepath.Glob(outside)
		_ = p.with(func(c *checkpoint.Checkpoints) error {
			_, _ = c.List()
			_, _ = c.Diff(io.Discard, patch.Printer{}, c.Root(), c.Head())
			_, _ = c.Go(2, true)
			_, err := c.Go(c.Root(), true)
			return err
		})
		if after, _ := filepath.Glob(outside); !slices.Equal(before, after) {
			t.Errorf("beside the project were %q, and now are %q", before, after)
		}
	})
}
