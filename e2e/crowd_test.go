package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"pier/internal/scripted"
	"pier/runner/audit"
)

// Twenty runs start together in a project that has no sandbox yet. None of them calls before all have asked the model.
func TestTwentyRunsInOneProject(t *testing.T) {
	t.Parallel()
	const runs = 20
	w := newWorld(t)
	w.put(t, "shared", "")
	w.put(t, "list", "")
	for i := range runs {
		w.put(t, fmt.Sprint("own/", i), "old\n")
	}
	original := filesUnder(t, w.Project)

	var asked, ended sync.WaitGroup
	arrive := map[string]func(){}
	for i := range runs {
		asked.Add(1)
		arrive[fmt.Sprint(i)] = sync.OnceFunc(asked.Done)
	}
	w.serveModel(t, always(func(request scripted.Request) scripted.Step {
		run := promptOf(request)
		switch len(request.Results()) {
		case 0:
			arrive[run]()
			asked.Wait()
			return scripted.Calls(
				scripted.Tool("edit", "path", "own/"+run, "oldText", "old", "newText", "edited by "+run),
				scripted.Tool("write", "path", "new/"+run, "content", "written by "+run))
		case 2:
			return scripted.Bash(fmt.Sprintf("echo line %s >>shared; mkdir -p .vscode; echo held %[1]s >.vscode/%[1]s.json; cat own/%[1]s new/%[1]s", run))
		}
		return scripted.Text(request.Results()[2])
	})...)
	for run := range arrive {
		ended.Go(func() {
			defer arrive[run]()
			if status, out := w.attempt("--session-id", "s"+run, "-p", run); status != 0 || !strings.Contains(out, fmt.Sprintf("edited by %s\nwritten by %[1]s", run)) {
				t.Errorf("run %s: status %d\n%s", run, status, out)
			}
		})
	}
	ended.Wait()

	changedBy := map[string]string{}
	records := slices.DeleteFunc(w.audited(t), func(r audit.Record) bool { return r.Tool == "background" })
	for _, record := range records {
		changedBy[record.Session] += strings.Join(record.Changed, " ") + " "
	}
	sessions, _ := filepath.Glob(w.PierHome + "/sessions/*/*.jsonl")
	if containers := strings.Fields(w.containers(t).text); len(records) != 3*runs || len(sessions) != runs || len(containers) != 2 {
		t.Errorf("%d calls in the log, %d sessions and the containers %q", len(records), len(sessions), containers)
	}
	held := w.pier(t, 0, "diff")
	for run := range arrive {
		told{t, changedBy["s"+run]}.has("own/"+run+" ", "new/"+run+" ", "shared ")
		held.has("+held " + run + "\n")
		w.onHost(t, "shared").has("line " + run + "\n")
	}
	for _, session := range sessions {
		if got := strings.Count(w.run(t, "cat", session), `"role":"toolResult"`); got != 3 {
			t.Errorf("%s has %d results", session, got)
		}
	}

	finished := filesUnder(t, w.Project)
	w.pier(t, 0, "undo", "0")
	w.wantTree(t, original)
	w.pier(t, 0, "redo")
	w.wantTree(t, finished)

	// Prompt by prompt, undo leaves no draft of a write, and checkpoint 0 is still in reach.
	for range runs {
		if status, out := w.attempt("undo", "--force"); status != 0 {
			told{t, out}.has("nothing to undo")
			break
		}
	}
	told{t, w.run(t, "find")}.lacks(".pier-write")
	w.pier(t, 0, "undo", "--force", "0")
	w.wantTree(t, original)
}

func TestUndoTakesNoOtherRunsChangeUnasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a, b := w.puppet(t, nil), w.puppet(t, nil)
	a.start(`touch begun; until [ -e /tmp/go ]; do sleep .02; done; echo a >of-a`)
	w.awaitOnHost(t, "begun")

	t.Log("a write names its file, so it is undone though another run is at work")
	b.tool("write", "path", "dir/written", "content", "b")
	w.pier(t, 0, "undo").has("deleted dir/written").lacks("begun")

	b.bash(`touch /tmp/go; until [ -e of-a ]; do sleep .02; done; echo b >of-b`)
	a.result()
	a.finish("done")
	b.finish("done")
	w.pier(t, 1, "undo").has("of-a: it would", "may have changed it", "--force")
	w.wantFiles(t, map[string]string{"of-a": "a\n", "of-b": "b\n"})
	w.pier(t, 0, "undo", "--force")
	w.pier(t, 0, "redo")
	w.wantFiles(t, map[string]string{"of-a": "a\n", "of-b": "b\n"})
}

func TestUndoOfRunsInTurnNeedsNoForce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	inTurn := func(command string) {
		for _, name := range []string{"first", "second"} {
			run := w.puppet(t, nil)
			run.bash(command)
			run.bash("echo >" + name)
			run.finish("done")
		}
		w.pier(t, 0, "undo").has("deleted second").lacks("first")
		w.pier(t, 0, "undo").has("deleted first")
	}
	inTurn("sleep 600 >/dev/null 2>&1 &")

	t.Log("nor does a session that is open, but does nothing, raise a doubt")
	idle := w.puppet(t, nil)
	idle.bash("true")
	inTurn("true")
	idle.finish("done")
}

func TestDiffSaysThatItHasAnotherRunsChanges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a, b := w.puppet(t, nil), w.puppet(t, nil)
	a.bash("echo >first")
	a.bash("echo >second")
	w.pier(t, 0, "diff").lacks("other runs")
	b.bash("echo >of-b")
	a.bash("echo >third")
	a.finish("done")
	b.finish("done")
	w.pier(t, 0, "diff").has("of-b", "other runs made meanwhile")
}

func TestARunThatOnlyLeavesRaisesNoDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a, b := w.puppet(t, nil), w.puppet(t, nil)
	b.bash("true")
	a.start(`touch begun; until [ -e go ]; do sleep .02; done; echo a >of-a`)
	w.awaitOnHost(t, "begun")
	b.finish("done")
	w.put(t, "go", "")
	a.result()
	a.finish("done")
	w.pier(t, 0, "undo").has("deleted of-a")
}

func (w *world) wantTree(t *testing.T, want map[string]string) {
	t.Helper()
	w.wantFiles(t, want)
	for name := range filesUnder(t, w.Project) {
		if _, ok := want[name]; !ok {
			t.Errorf("%s is left", name)
		}
	}
}
