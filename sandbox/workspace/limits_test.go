package workspace_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

// sparse makes a file that takes no room, and no time unless it is read.
func sparse(t *testing.T, view *workspace.View, path string, size int64) {
	t.Helper()
	create(t, view, path)
	file, err := view.Open(path, workspace.Write)
	must(t, err)
	defer file.Close()
	must(t, unix.Ftruncate(file.FD, size))
}

func TestHugeSparseFilesAreNotRead(t *testing.T) {
	root := tree(t, map[string]string{".vscode/x": ""})
	view, err := workspace.New(workspace.Config{Project: workspace.Project{Root: root}, Tree: root, Held: t.TempDir(), Checkpoints: t.TempDir()})
	must(t, err)
	defer view.Close()
	call := history.Call{Limit: 4 << 30}

	end := view.Recorder().Begin(call)
	sparse(t, view, ".vscode/huge", 1<<40)
	sparse(t, view, "huge", 1<<40)
	_, err = view.Settle()
	must(t, err)
	end()
	changes, err := view.Held()
	must(t, err)
	if len(changes) != 1 || !strings.Contains(changes[0].Diff(), "larger than 32 MiB") {
		t.Errorf("the held changes are %v", changes)
	}

	defer view.Recorder().Begin(call)()
	if _, err := view.Rename("huge", ".vscode/moved", true); !errors.Is(err, unix.EXDEV) {
		t.Errorf("moving it under a rule gives %v", err)
	}
	if err := view.Remove("huge", false); err == nil || !strings.Contains(err.Error(), "limits.checkpoints") {
		t.Errorf("removing it gives %v", err)
	}
}

func TestHeldChangesAreReadUpToALimit(t *testing.T) {
	root := tree(t, map[string]string{".vscode/x": ""})
	view := writer(t, root, t.TempDir())
	for i := range 3 {
		sparse(t, view, fmt.Sprint(".vscode/", i), 17<<20)
	}
	changes, err := view.Held()
	must(t, err)
	last := changes[2]
	if err := last.Apply(); err == nil || !strings.Contains(err.Error(), "more than 32 MiB") || last.Kind() != "new" {
		t.Errorf("the last change is %s, and applying it gives %v", last.Kind(), err)
	}
	changes, err = view.Held(last.Path)
	must(t, errors.Join(err, changes[0].Apply()))
	if info, err := os.Stat(root + "/" + last.Path); err != nil || info.Size() != 17<<20 {
		t.Errorf("by its name, it arrives as %v, %v", info, err)
	}

	must(t, view.Put(".vscode/lines", unix.S_IFREG|0o644, unix.Timespec{}, strings.NewReader(strings.Repeat("\n", 1_000_001))))
	changes, err = view.Held(".vscode/lines")
	must(t, err)
	if err := changes[0].Apply(); err == nil || !strings.Contains(err.Error(), "more than 1000000 lines") {
		t.Errorf("applying too many lines gives %v", err)
	}
}
