package session

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/internal/jsonw"
)

// KindCustom is an entry in which an extension keeps state. The model never sees it.
const KindCustom Kind = "custom"

// AddCustomMessage adds an extension's message.
func (t *Tree) AddCustomMessage(m *llm.Message) (*Entry, error) {
	return t.addMembers(KindCustomMessage, gjson.ParseBytes(m.AppendJSON(nil)))
}

// AddDraft adds an entry that an extension has written, with an id, a place and a time of the tree's choosing.
// It cannot be of a kind that would choose the model for a later run.
func (t *Tree) AddDraft(draft json.RawMessage) (*Entry, error) {
	var line bytes.Buffer
	if err := json.Compact(&line, draft); err != nil {
		return nil, err
	}
	members := gjson.Parse(strings.ToValidUTF8(line.String(), "\uFFFD"))
	return t.addMembers(Kind(members.Get("type").Str), members)
}

func (t *Tree) addMembers(kind Kind, members gjson.Result) (*Entry, error) {
	names, allowed := map[Kind][]string{
		KindCustom:        {"customType", "data"},
		KindCustomMessage: {"customType", "content", "display", "details"},
		KindMessage:       {"message"},
		KindUsage:         {"kind", "provider", "model", "usage", "note"},
		KindContextEdit:   {"targetId", "replacement"},
		KindCompaction:    {"summary", "firstKeptEntryId", "details", "usage"},
		KindInfo:          {"name"},
	}[kind]
	if !allowed {
		return nil, fmt.Errorf("an extension cannot add an entry of the type %.40q", kind)
	}
	return t.add(kind, func(w *jsonw.Writer) {
		for _, name := range names {
			if value := members.Get(name); value.Exists() {
				w.Literal(name, value.Raw)
			}
		}
	})
}
