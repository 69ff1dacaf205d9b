package session_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pier/agent/llm"
	"pier/agent/session"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryFollowsTheContext(t *testing.T) {
	const turns, mostPerTurn = 5000, 450
	store, _ := newStore(t)
	before, tree := liveHeap(), store.New("", "")
	for turn := 1; turn <= turns; turn++ {
		call := llm.Block{Type: llm.BlockToolCall, ID: "a", Name: "bash"}
		reply := must(tree.AddMessage(&llm.Message{Role: llm.RoleAssistant, Content: []llm.Block{call}}))
		must(tree.AddMessage(llm.ToolResult(call, false, llm.Text(strings.Repeat("output\n", 300)))))
		if turn%250 == 0 {
			must(0, tree.AddCompaction(session.Compaction{FirstKept: reply.ID}))
		}
	}
	check := func(what string) {
		if context, stats := tree.Context(), tree.Stats(); len(context.Messages) != 3 || stats.ToolCalls != turns || stats.ToolResults != turns {
			t.Errorf("%s has %d messages in its context, and %+v", what, len(context.Messages), stats)
		}
		runtime.GC() // what weak pointers lead to takes two collections
		perTurn := (liveHeap() - before) / turns
		if t.Log(what, perTurn); perTurn > mostPerTurn {
			t.Errorf("%s keeps %d bytes for each turn", what, perTurn)
		}
		tree.Close()
	}
	check("the session")
	tree = must(store.Open(tree.Path()))
	check("the reopened session")
	tree = must(store.Fork(tree.Path(), ""))
	check("a fork")
}

func TestPastTheLimits(t *testing.T) {
	store, notices := newStore(t)
	deep := `{"type":"custom","id":"deep","data":` + strings.Repeat("[", 8<<20) + "\n"
	nested := `{"type":"custom","id":"nested","parentId":null,"data":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + "}\n"
	tree := open(t, store, append(sample(), deep+nested...))
	if tree.Leaf() != "nested" || len(*notices) != 1 || !strings.Contains((*notices)[0], "skipped") {
		t.Errorf("the leaf is %s, with notices %q", tree.Leaf(), *notices)
	}
	tree.Close()
	must(0, os.Truncate(tree.Path(), session.MaxSize+1))
	if _, err := store.Open(tree.Path()); err == nil || !strings.Contains(err.Error(), "larger than 1 GiB") {
		t.Errorf("got %v", err)
	}
}

func TestWalks(t *testing.T) {
	store, _ := newStore(t)
	tree := store.New("", "")
	defer tree.Close()
	add := func(text string) string { return must(tree.AddMessage(llm.User(llm.Text(text)))).ID }
	texts := func(entries []*session.Entry) (all string) {
		for _, e := range entries {
			if e.Message != nil {
				all += e.Message.Text()
			}
		}
		return all
	}
	a, _, c := add("a"), add("b"), add("c")
	must(0, tree.Move(a))
	must(0, tree.SetName("named"))
	d := add("d")
	recent, earlier := tree.Recent(2)
	info := must(session.Stat(tree.Path()))
	got := fmt.Sprintln(texts(tree.Beyond(c, d)), texts(tree.Beyond(d, c)), texts(tree.Beyond(a, c)) == "", texts(recent), earlier,
		texts(slices.Collect(tree.Prompts())), must(info.Outline(true)), must(info.Outline(false)))
	if want := "bc d true d 1 abcd {named [a b c d]} { [a]}\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if stamp := recent[1].Timestamp; must(time.Parse(time.RFC3339, stamp)).Format("2006-01-02T15:04:05.000Z") != stamp {
		t.Errorf("the time is written as %s", stamp)
	}
}

func TestLatest(t *testing.T) {
	store, _ := newStore(t)
	for age, file := range [][2]string{{"damaged", "{"}, {"foreign", `"/other"}`}, {"wanted", `"/project"}`}, {"older", `"/project"}`}} {
		path, when := filepath.Join(store.Dir, file[0]+".jsonl"), time.Unix(int64(1e9-age*10), 0)
		must(0, os.WriteFile(path, []byte(`{"type":"session","id":"x","cwd":`+file[1]+"\n"), 0o600))
		must(0, os.Chtimes(path, when, when))
	}
	if got := must(store.Latest()); filepath.Base(got) != "wanted.jsonl" {
		t.Errorf("got %s", got)
	}
}
