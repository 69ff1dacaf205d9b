package checkpoint_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pier/runner/checkpoint"
	"pier/sandbox/workspace/history"
)

func (p *project) begin(call history.Call) (end func()) {
	call.Prompt, call.Title = call.Run, call.Run
	return p.view.Recorder().Begin(call)
}

func (p *project) undoRun(run string, force bool) error {
	return p.with(func(c *checkpoint.Checkpoints) error {
		_, err := c.Undo(func(call history.Call) bool { return call.Run == run }, force)
		return err
	})
}

func TestUndoStopsAtChangesOfCallsThatOverlap(t *testing.T) {
	p := newProject(t, t.TempDir())
	endA := p.begin(history.Call{Run: "A"})
	p.must(p.write("alone", "A"))
	endB := p.begin(history.Call{Run: "B"})
	p.must(errors.Join(p.write("a", "A"), p.write("b", "B")))
	endA()
	p.must(p.write("late", "B"))
	endB()

	p.save("late", "mine")
	p.conflicts(func() error { return p.undo(false) }, "a", "b", "late")
	p.conflicts(func() error { return p.undoRun("A", false) }, "a", "b", "late")
	p.must(p.undo(true))
	p.has("alone", "A", "a", "", "b", "")
	p.must(p.undo(false)) // nothing that is left is in doubt
	p.has("alone", "")
}

func TestReadsAndNamedFilesRaiseNoDoubt(t *testing.T) {
	p := newProject(t, t.TempDir())
	endBuild := p.begin(history.Call{Run: "build"})
	endRead := p.begin(history.Call{Run: "edit", Reads: true})
	p.must(p.write("built", "1"))
	endRead()
	endEdit := p.begin(history.Call{Run: "edit", Path: "src/a"})
	p.must(errors.Join(p.view.Mkdir("src", 0o755), p.write("src/a", "1")))
	endEdit()
	endBuild()
	p.must(p.undoRun("build", false))
	p.has("built", "", "src/a", "1")
	p.must(p.undo(false))
	p.has("src/a", "")
}

func TestUndoStopsAtWhatAnotherRunsProcessMayHaveDone(t *testing.T) {
	t.Run("left by a command that ended meanwhile", func(t *testing.T) {
		p := newProject(t, t.TempDir())
		end := p.begin(history.Call{Run: "A"})
		p.must(p.write("early", "A"))
		p.begin(history.Call{Run: "B"})()
		p.must(p.write("late", "B's server"))
		end()
		p.must(p.write("later", "B's server"))
		p.reopen()
		p.conflicts(func() error { return p.undo(false) }, "late", "later")
	})
	t.Run("the only change of its prompt", func(t *testing.T) {
		p := newProject(t, t.TempDir())
		p.writes("first", "a", "1")
		p.begin(history.Call{Run: "B"})()
		p.must(p.write("b", "B's job"))
		p.reopen()
		p.conflicts(func() error { return p.undo(false) }, "b")
	})
	t.Run("its own, during a later call of another run", func(t *testing.T) {
		p := newProject(t, t.TempDir())
		end := p.begin(history.Call{Run: "A"})
		p.must(p.write("a", "A"))
		end()
		end = p.begin(history.Call{Run: "B", Beside: true, Path: "b"})
		p.must(errors.Join(p.write("b", "B"), p.write("generated", "A's job")))
		end()
		p.conflicts(func() error { return p.undoRun("A", false) }, "generated")
		p.must(p.undoRun("A", true))
		p.has("a", "", "b", "B", "generated", "A's job")
	})
}

// The calls of other sessions have only a time, which is weighed against those of this session's calls around them.
func TestCheckpointAtAMomentAfterTheClockWasSetBack(t *testing.T) {
	p := newProject(t, t.TempDir())
	const hour = 3600_000
	for i, call := range []history.Call{{Run: "before", Time: 9 * hour}, {Run: "other", Time: 11 * hour}, {Run: "other", Time: 2 * hour}, {Run: "after", Time: 4 * hour}} {
		end := p.begin(call)
		p.must(p.write("f", fmt.Sprint(i)))
		end()
	}
	order := func(call history.Call) history.Order {
		return map[string]history.Order{"before": history.Earlier, "after": history.Later}[call.Run]
	}
	for moment, want := range map[int64]int{10: 1, 12: 2, 1: 2, 3: 3} {
		p.must(p.with(func(c *checkpoint.Checkpoints) error {
			got, err := c.At(moment*hour, order)
			if got != want {
				t.Errorf("at %d o'clock: checkpoint %d, want %d", moment, got, want)
			}
			return err
		}))
	}
}

func TestOneCallKeepsOnlySoManyPaths(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.limit = 200 << 10
	p.call("churn", func() {
		var err error
		for i := 0; i < 2000 && err == nil; i++ {
			name := fmt.Sprint("passing", i)
			if err = p.write(name, ""); err == nil {
				p.must(p.view.Remove(name, false))
			}
		}
		if !strings.Contains(fmt.Sprint(err), "too many files") {
			t.Errorf("got %v", err)
		}
	})
	p.writes("next", "a", "1")
	p.must(p.undo(false))
	p.has("a", "")
}

func TestOneRunCannotPushOutThoseBefore(t *testing.T) {
	const size = 100 << 10
	for name, files := range map[string]int{"a small run": 1, "a run of more than half the store": 14} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, t.TempDir())
			p.limit = 20 * size
			for i := range files {
				p.save(fmt.Sprint("mine", i), noise(i, size))
			}
			for i := range 30 {
				p.save(fmt.Sprint("other", i), noise(100+i, size))
			}
			before := p.snapshot()
			p.call("harm", func() {
				for i := range files {
					p.must(p.view.Remove(fmt.Sprint("mine", i), false))
				}
			})

			// One run churns, which takes little once its calls are merged. The next deletes until it is refused.
			p.run = "churn"
			for i := range 60 {
				p.writes("churn", "junk", noise(200+i, size/2))
			}
			if files == 1 {
				p.run = "delete"
			}
			var refusal error
			for i := 0; refusal == nil; i++ {
				p.call(p.run, func() { refusal = p.view.Remove(fmt.Sprint("other", i), false) })
			}
			p.refusedForSize(refusal)
			p.must(p.goTo(0))
			p.is(before)
		})
	}
}

func TestOldRunsNeverStopNewWork(t *testing.T) {
	p := newProject(t, t.TempDir())
	const size = 100 << 10
	p.limit = 20 * size
	for run := range 8 {
		p.run = fmt.Sprint(run)
		name := "data" + p.run
		p.save(name, noise(run, 9*size))
		p.call(p.run, func() { p.must(p.view.Remove(name, false)) })
	}
	p.must(errors.Join(p.undo(false), p.undo(false)))
	p.has("data7", noise(7, 9*size), "data6", noise(6, 9*size))
	wantError(t, p.goTo(0), history.ErrPruned)
}

func TestARunThatChurnedLeavesRoomForTheNext(t *testing.T) {
	p := newProject(t, t.TempDir())
	const size = 100 << 10
	p.limit = 20 * size
	p.save("data", noise(100, 12*size))
	p.save("a", noise(0, size))
	before := p.snapshot()
	for i := range 15 {
		p.writes(fmt.Sprint(i), "a", noise(i+1, size))
	}
	p.run = "next"
	p.call("next", func() { p.must(p.view.Remove("data", false)) })
	p.must(p.goTo(0))
	p.is(before)
}

func TestAMergedPromptThatEndedInTheBackgroundIsUndoneByItself(t *testing.T) {
	p := newProject(t, t.TempDir())
	const size = 100 << 10
	p.limit = 20 * size
	p.save("data", noise(100, 14*size))
	p.writes("first", "kept", "1")
	p.run = "server"
	for i := range 15 {
		p.writes("second", "a", noise(i, size))
	}
	p.must(p.write("server.log", "in the background"))
	p.run = "next"
	p.call("next", func() { p.must(p.view.Remove("data", false)) })
	p.must(errors.Join(p.undo(false), p.undo(false)))
	p.has("a", "", "server.log", "", "kept", "1")
}

func TestManyFilesPushNoRecentRunOutOfTheLog(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.limit = 4 << 30
	p.save("mine", "precious")
	p.call("harm", func() { p.must(p.view.Remove("mine", false)) })
	p.run = "flood"
	deep := strings.Repeat(strings.Repeat("\x01", 200)+"/", 4) // each byte takes five in the log
	p.save(deep+"first", "")
	p.call("flood", func() {
		for i := range 4500 {
			p.must(p.write(fmt.Sprint(deep, i), ""))
		}
	})
	p.writes("flood", "a", "1")
	p.run = "next"
	p.reopen()
	p.writes("next", "a", "2")
	if size := p.stored(); size < 32<<20 {
		t.Fatalf("the log has only %d bytes", size)
	}
	p.must(p.goTo(0))
	p.has("mine", "precious")
}

func (p *project) refusedForSize(err error) {
	if p.t.Helper(); !strings.Contains(fmt.Sprint(err), "limits.checkpoints") {
		p.t.Fatalf("got %v", err)
	}
}
