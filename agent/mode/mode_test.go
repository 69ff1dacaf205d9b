package mode

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pier/agent"
	"pier/agent/llm"
	"pier/agent/session"
)

func decoded(t *testing.T, line []byte) (value map[string]any) {
	t.Helper()
	if err := json.Unmarshal(line, &value); err != nil || bytes.Count(line, []byte("\n")) != 1 || bytes.ContainsAny(line, "\r\u2028\u009b") {
		t.Fatalf("not one plain line of JSON: %v\n%.300s", err, line)
	}
	return value
}

func TestEventsAreWrittenAsTheirTagsSay(t *testing.T) {
	m := llm.User(llm.Text("a \"line\"\n\u2028\u009b<é>"), llm.Image("image/png", "AAAA"))
	call := agent.ToolStart{CallID: "c", Name: "bash", Arguments: []byte("{\r\n \"command\": \"ls\"\r\n}")}
	full := agent.Result{Content: m.Content, Details: []byte("{\n}"), Structured: []byte(`[1]`), IsError: true, Terminate: true}
	for _, event := range []agent.Event{
		agent.TurnStart{}, agent.MessageStart{Message: m}, agent.MessageEnd{Message: m}, call, agent.ToolStart{},
		agent.ToolUpdate{ToolStart: call, Partial: agent.Text("so far")},
		agent.ToolEnd{CallID: "c", Name: "bash", Result: full, IsError: true, DurationMs: new(int64(0))},
		agent.ToolEnd{Result: agent.Result{Content: []llm.Block{}}},
		agent.TurnEnd{Message: m, ToolResults: []*llm.Message{m, m}}, agent.AgentEnd{Messages: []*llm.Message{}, WillRetry: true},
	} {
		var fast, reflected bytes.Buffer
		out := newLines(&fast)
		if out.event(event); out.flush() != nil || WriteLine(&reflected, event.Type(), event) != nil {
			t.Fatal("a buffer has failed")
		}
		if !reflect.DeepEqual(decoded(t, fast.Bytes()), decoded(t, reflected.Bytes())) {
			t.Errorf("got  %s\nwant %s", &fast, &reflected)
		}
	}
}

func streamedBytes(members streamed) []byte {
	var out bytes.Buffer
	newLines(&out).stream(command{ID: []byte(`"1"`), Type: "query"}, members)
	return out.Bytes()
}

func TestHistoryIsStreamedWhole(t *testing.T) {
	tree := session.Store{}.New("", "")
	add := func(text string) string {
		entry, err := tree.AddMessage(llm.User(llm.Text(text + strings.Repeat(" é", 20_000))))
		if err != nil {
			t.Fatal(err)
		}
		return entry.ID
	}
	root, left := add("root"), add("left")
	if err := tree.Move(root); err != nil {
		t.Fatal(err)
	}
	right := add("right")
	if err := tree.SetLabel(left, "mark"); err != nil {
		t.Fatal(err)
	}
	type node struct {
		Entry    struct{ ID string }
		Label    string
		Children []node
	}
	var reply struct {
		Data struct {
			LeafID  string
			Tree    []node
			Entries []struct{ ID string }
		}
	}
	for _, members := range []streamed{treeOf(tree), entriesOf(tree, 2)} {
		if err := json.Unmarshal(streamedBytes(members), &reply); err != nil {
			t.Fatal(err)
		}
	}
	data := reply.Data
	forks := data.Tree[0].Children
	got := []string{data.LeafID, data.Tree[0].Entry.ID, forks[0].Entry.ID, forks[0].Label, forks[1].Entry.ID, forks[1].Children[0].Entry.ID, data.Entries[0].ID}
	if want := []string{tree.Leaf(), root, left, "mark", right, tree.Leaf(), right}; !reflect.DeepEqual(got, want) || len(data.Entries) != 2 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTreeOfAnyDepth(t *testing.T) {
	const depth = 50_000
	tree, message := session.Store{}.New("", ""), llm.User(llm.Text("hi"))
	for range depth {
		if _, err := tree.AddMessage(message); err != nil {
			t.Fatal(err)
		}
	}
	if line := streamedBytes(treeOf(tree)); !bytes.HasSuffix(line, []byte(`"children":[`+strings.Repeat("]}", depth)+"]}}\n")) {
		t.Errorf("it ends in %s", line[len(line)-100:])
	}
}
