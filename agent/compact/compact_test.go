package compact_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pier/agent/compact"
	"pier/agent/llm"
	"pier/agent/session"
)

func contextOf(messages ...*llm.Message) session.Context {
	tree := session.Store{}.New("", "")
	for _, m := range messages {
		_, _ = tree.AddMessage(m) // in memory, it cannot fail
	}
	return tree.Context()
}

func TestCutNeverPartsACallFromItsResult(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		var messages []*llm.Message
		for _, role := range rapid.SliceOf(rapid.SampledFrom([]llm.Role{llm.RoleUser, llm.RoleAssistant, llm.RoleToolResult})).Draw(t, "roles") {
			messages = append(messages, &llm.Message{Role: role, Content: []llm.Block{llm.Text(strings.Repeat("four", rapid.IntRange(1, 100).Draw(t, "size")))}})
		}
		keep := rapid.IntRange(0, 300).Draw(t, "keep")
		cut, err := compact.Cut(contextOf(messages...), keep)
		if err == nil && (cut == 0 || messages[cut].Role == llm.RoleToolResult || compact.Estimate(messages...) <= keep) {
			t.Fatalf("cut at %d", cut)
		}
	})
}

func TestLongRecordIsSummarisedInParts(t *testing.T) {
	var messages []*llm.Message
	for i := range 40 {
		messages = append(messages, llm.User(llm.Text(fmt.Sprintf("fact-%d %s", i, strings.Repeat("é", 500)))))
	}
	var read strings.Builder
	parts := 0
	summariser := compact.Summariser{Complete: func(_ context.Context, request llm.Request) (*llm.Message, error) {
		text := request.Messages[0].Text()
		if len(text) > 15000 {
			return nil, &llm.Error{Overflow: true}
		}
		if parts > 0 && !strings.Contains(text, fmt.Sprint("notes ", parts)) {
			t.Errorf("part %d lacks the notes so far", parts+1)
		}
		parts++
		_, record, _ := strings.Cut(text, "<record>\n")
		record, _, _ = strings.Cut(record, "</record>")
		read.WriteString(record)
		return &llm.Message{Content: []llm.Block{llm.Text(fmt.Sprint("notes ", parts))}, Usage: llm.Usage{Output: 1}}, nil
	}}
	summary, err := summariser.Summarise(t.Context(), messages, nil)
	if err != nil || parts < 3 || summary.Text != fmt.Sprint("notes ", parts) || summary.Usage.Output != parts {
		t.Fatalf("%d parts: %+v, %v", parts, summary, err)
	}
	for i, m := range messages {
		if !strings.Contains(read.String(), m.Text()) {
			t.Errorf("message %d was never read", i)
		}
	}
}

func TestShortConversationHasNothingToCompact(t *testing.T) {
	if _, err := compact.Cut(contextOf(llm.User(llm.Text("hello"))), 0); !errors.Is(err, compact.ErrNothing) {
		t.Errorf("got %v", err)
	}
}

func TestSummaryListsABoundedNumberOfFiles(t *testing.T) {
	reply := &llm.Message{Role: llm.RoleAssistant}
	for i := range 5000 {
		reply.Content = append(reply.Content, llm.Block{Type: llm.BlockToolCall, Name: "read", Arguments: fmt.Appendf(nil, `{"path":"src/%d.go"}`, i)})
	}
	summariser := compact.Summariser{Complete: func(context.Context, llm.Request) (*llm.Message, error) { return llm.User(llm.Text("notes")), nil }}
	summary, err := summariser.Summarise(t.Context(), []*llm.Message{reply}, nil)
	if err != nil || len(summary.Files.Read) != 5000 || strings.Count(summary.Text, "src/") != 200 || !strings.Contains(summary.Text, "(and 4800 more)") {
		t.Errorf("%d files, %d bytes, %v", len(summary.Files.Read), len(summary.Text), err)
	}
}
