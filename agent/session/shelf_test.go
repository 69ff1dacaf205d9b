package session_test

import (
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"weak"

	"pgregory.net/rapid"

	"pier/agent/llm"
	"pier/agent/session"
)

func stored(entries []*session.Entry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, string(e.AppendJSON(nil)))
	}
	return lines
}

// Whatever has been shelved, a tree answers as one does that has its whole file in memory.
func TestShelvingChangesNoAnswer(t *testing.T) {
	store, _ := newStore(t)
	rapid.Check(t, func(t *rapid.T) {
		tree := store.New("", "")
		defer func() { tree.Close() }()
		must(tree.AddMessage(llm.User(llm.Text("first"))))
		pick := func(from []*session.Entry) string {
			return from[rapid.IntRange(0, len(from)-1).Draw(t, "entry")].ID
		}
		for i := range rapid.IntRange(1, 25).Draw(t, "steps") {
			var err error
			switch rapid.IntRange(0, 7).Draw(t, "step") {
			case 0, 1:
				_, err = tree.AddMessage(llm.User(llm.Text(fmt.Sprint("é ", i))))
			case 2, 3:
				_, err = tree.AddMessage(&llm.Message{Role: llm.RoleAssistant, Model: fmt.Sprint(i), StopReason: llm.StopDone, Usage: llm.Usage{Input: i}})
			case 4:
				err = tree.AddCompaction(session.Compaction{FirstKept: pick(tree.Branch(tree.Leaf()))})
			case 5:
				err = tree.AddCompaction(session.Compaction{})
			case 6:
				err = tree.Move(pick(tree.Entries()))
			case 7:
				tree.Close()
				tree, err = store.Open(tree.Path())
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if rapid.Bool().Draw(t, "closed") {
			tree.Close()
		}
		runtime.GC()
		whole := must(session.Read(tree.Path(), nil))
		if err := whole.Move(tree.Leaf()); err != nil {
			t.Fatal(err)
		}
		answers := func(tree *session.Tree) []any {
			c := tree.Context()
			return []any{c.Model, c.Fresh, stored(c.Entries), tree.Stats(), tree.Sketches(), stored(tree.Branch(tree.Leaf())), stored(tree.Entries())}
		}
		if got, want := answers(tree), answers(whole); !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
	})
}

func TestCompactedMessagesLeaveMemory(t *testing.T) {
	store, _ := newStore(t)
	tree := store.New("", "")
	defer tree.Close()
	first := must(tree.AddMessage(llm.User(llm.Text("the old words"))))
	id, message := first.ID, weak.Make(first.Message)
	kept := must(tree.AddMessage(&llm.Message{Role: llm.RoleAssistant, StopReason: llm.StopDone}))
	if err := tree.AddCompaction(session.Compaction{FirstKept: kept.ID}); err != nil {
		t.Fatal(err)
	}
	if must(tree.Entry(id)) != first {
		t.Error("an entry that is still held has a second pointer")
	}
	tree.Context()
	if runtime.GC(); message.Value() != nil {
		t.Error("the message is still in memory")
	}
	if err := os.Truncate(tree.Path(), 0); err != nil {
		t.Fatal(err)
	}
	if text := must(tree.Entry(id)).Message.Text(); !strings.Contains(text, "cannot be read again") {
		t.Errorf("with its file emptied, the message reads %q", text)
	}
}

// The start of a long file is only skimmed, in memory that is used again. No answer may show it.
func TestALongFileOpensAsAShortOneDoes(t *testing.T) {
	store, notices := newStore(t)
	var file strings.Builder
	file.WriteString(`{"type":"session","version":3,"id":"long","cwd":"/project"}` + "\n")
	for i := range 3000 {
		members := fmt.Sprintf(`"type":"message","message":{"role":"user","content":"%s"}`, strings.Repeat(fmt.Sprint(i, " "), 500))
		parent := i - 1
		switch i % 100 {
		case 10:
			members = fmt.Sprintf(`"type":"session_info","name":"name %d"`, i)
		case 20:
			members = fmt.Sprintf(`"type":"label","targetId":"e%d","label":"label %d"`, i-1, i)
		case 30:
			members += ` damaged`
		case 40:
			members = `"type":"message","message":{"role":"toolResult","content":[],"usage":{"input":1}}`
		case 50:
			members = `"type":"message","message":{"role":"assistant","content":[{"type":"toolCall","id":"a","name":"bash"}]}`
		case 60:
			parent = i - 5
		case 70:
			members = fmt.Sprintf(`"type":"message","message":{"role":"user","content":"%s"}`, strings.Repeat("long ", 30_000))
		}
		if i == 280 {
			members = `"type":"compaction","summary":"so far","firstKeptEntryId":"e275"`
		}
		fmt.Fprintf(&file, `{"id":"e%d","parentId":"e%d","timestamp":"t%[1]d",%[3]s}`+"\r\n", i, parent, members)
	}
	tree := open(t, store, []byte(file.String()))
	defer tree.Close()
	whole := must(session.Read(tree.Path(), store.Notice))
	if len(*notices) != 2 || (*notices)[0] != (*notices)[1] || !strings.Contains((*notices)[0], ":32: skipped") {
		t.Errorf("the notices are %q", *notices)
	}
	answers := func(tree *session.Tree) (all []any) {
		for e := range tree.All(0) {
			all = append(all, e.ID, e.ParentID, e.Timestamp)
		}
		return append(all, tree.Name(), tree.Labels(), tree.Sketches(), tree.Stats(), stored(tree.Context().Entries), stored(tree.Entries()))
	}
	if !reflect.DeepEqual(answers(tree), answers(whole)) {
		t.Error("the answers differ")
	}
	if s := tree.Sketches()[49]; s != (session.Sketch{ID: "e50", Parent: 48, Role: llm.RoleAssistant, Silent: true}) || tree.Stats().Usage.Input != 30 {
		t.Errorf("got %+v, and %+v", s, tree.Stats())
	}

	must(0, os.Truncate(tree.Path(), 0))
	must(0, tree.Move(tree.Leaf()))
	if runtime.GC(); !reflect.DeepEqual(stored(tree.Context().Entries), stored(whole.Context().Entries)) {
		t.Error("the context was lost with the file")
	}
}
