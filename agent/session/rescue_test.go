package session_test

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"slices"
	"testing"

	"pier/agent/llm"
	"pier/agent/session"
)

func TestAFileThatAnotherProgramChangesLosesNothing(t *testing.T) {
	const foreign = `{"type":"session_info","id":"ffffffff","parentId":null,"name":"theirs"}` + "\n"
	changes := map[string]func(path string, data []byte) error{
		"removed":     func(path string, _ []byte) error { return os.Remove(path) },
		"appended to": func(path string, data []byte) error { return os.WriteFile(path, append(data, foreign...), 0o600) },
		"replaced": func(path string, data []byte) error {
			return errors.Join(os.WriteFile(path+"~", data, 0o600), os.Rename(path+"~", path))
		},
		"rewritten": func(path string, data []byte) error {
			return os.WriteFile(path, bytes.Replace(data, []byte("\n"), []byte("\n"+foreign), 1), 0o600)
		},
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			store, notices := newStore(t)
			tree := store.New("", "")
			defer tree.Close()
			sayAndCompact := func(text string) {
				must(tree.AddMessage(llm.User(llm.Text(text))))
				if err := tree.AddCompaction(session.Compaction{}); err != nil {
					t.Fatal(err)
				}
				runtime.GC()
			}
			holdsAll := func(what, path string, want ...string) {
				var got []string
				for e := range must(session.Read(path, store.Notice)).Prompts() {
					got = append(got, e.Message.Text())
				}
				if !slices.Equal(got, want) {
					t.Errorf("%s has %q, want %q", what, got, want)
				}
			}
			fork := func() string {
				defer runtime.GC()
				fork := must(store.Extract(tree, tree.Leaf()))
				defer fork.Close()
				return fork.Path()
			}
			sayAndCompact("before")
			first := tree.Path()
			if err := change(first, must(os.ReadFile(first))); err != nil {
				t.Fatal(err)
			}
			theirs, _ := os.ReadFile(first)
			holdsAll("a fork made at once", fork(), "before")
			sayAndCompact("after")
			holdsAll("the session", tree.Path(), "before", "after")
			holdsAll("a later fork", fork(), "before", "after")
			if theirs != nil && !bytes.Equal(must(os.ReadFile(first)), theirs) {
				t.Error("the other program's file was changed")
			}
			if len(*notices) != 1 {
				t.Errorf("notices: %q", *notices)
			}
		})
	}
}
