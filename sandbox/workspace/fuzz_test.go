package workspace_test

import (
	"os"
	"testing"

	"pier/sandbox/workspace"
)

// No record of a held change, however damaged, crashes or hangs what reads it.
func FuzzRecord(f *testing.F) {
	const record = "testdata/held-v1/b6d5281f2e97bd8507de6697c0d40a8d.json"
	sample, err := os.ReadFile(record)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	for _, path := range []string{"", "/", "/x", "a//b", "../x"} {
		f.Add([]byte(`{"version":1,"path":"\"` + path + `\"","state":"gone","rule":{}}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		root, held := t.TempDir(), tree(t, map[string]string{"stamp": "", "a.json": string(data)})
		view, err := workspace.New(workspace.Config{Project: workspace.Project{Root: root}, Tree: root, Held: held})
		if err != nil {
			return
		}
		defer view.Close()
		_, _ = view.Settle()
		changes, _ := view.Held()
		for _, change := range changes {
			change.Diff()
			_ = change.Discard()
		}
	})
}

// The files that lead git to its directories, and its lists of steps, come from the project and from the sandbox.
func FuzzGitFiles(f *testing.F) {
	for _, text := range []string{"gitdir: ../.git\n", "../..\r\n", "/workspace/.git/objects\n\"x\"", "exec true\n", "[include]\npath = config"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		files := map[string]string{".git/refs/x": "", "sub/.env": ""}
		names := []string{"sub/.git", ".git/commondir", ".git/config", ".git/worktrees/w/gitdir", ".git/objects/info/alternates", ".git/rebase-merge/git-rebase-todo"}
		for _, name := range names {
			files[name] = ""
		}
		root := tree(t, files)
		for _, name := range names {
			must(t, os.WriteFile(root+"/"+name, []byte(text), 0o644))
		}
		view := writer(t, root, t.TempDir())
		view.Survey(".", nil)
		for _, name := range names {
			if file, err := view.Open(name, workspace.Write); err == nil {
				file.Close()
			}
		}
		_, _ = view.Settle()
		if _, err := view.ReadFile("sub/.env", 1); err == nil {
			t.Error("a hidden file shows")
		}
	})
}
