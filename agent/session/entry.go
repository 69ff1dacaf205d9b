// Package session stores a conversation as a tree of entries, in version 3 of Pi's format.
//
// A file has a header and then one entry to a line. It is only ever appended to, each entry by one write as it
// happens, so a process that is killed leaves a session that opens, and what pier does not understand stays as it was.
package session

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/internal/jsonw"
)

// Version is the version of the format that pier writes.
const Version = 3

// timestamp writes a time to the millisecond. A layout of its own would be interpreted anew for each entry.
func timestamp(when time.Time) string {
	text := when.UTC().AppendFormat(make([]byte, 0, 32), time.RFC3339)
	ms := when.Nanosecond() / 1e6
	return string(append(text[:len(text)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z'))
}

// A Header is the first line of a session.
type Header struct {
	Type      string `json:"type"`
	Version   int    `json:"version"`
	ID        string `json:"id"`
	Timestamp string `json:"timestamp"`
	Cwd       string `json:"cwd"`
	Parent    string `json:"parentSession,omitempty"` // the file that this one was forked from
}

// A Kind is a type of entry. A file may hold others than these.
type Kind string

// The kinds of entry that pier acts on.
const (
	KindMessage       Kind = "message"
	KindModel         Kind = "model_change"
	KindThinking      Kind = "thinking_level_change"
	KindCompaction    Kind = "compaction"
	KindContextEdit   Kind = "context_edit"
	KindBranchSummary Kind = "branch_summary"
	KindCustomMessage Kind = "custom_message"
	KindLabel         Kind = "label"
	KindInfo          Kind = "session_info"
	KindUsage         Kind = "usage"
)

// An Entry is one node of the tree. It never changes.
type Entry struct {
	Kind      Kind
	ID        string
	ParentID  string // "" for a root
	Timestamp string
	// Message is what the entry adds to the conversation, if anything.
	Message *llm.Message

	// line is the stored form. A message added by this process does without, to halve its memory.
	line string
	// storedClass is that of a message that has not been parsed.
	storedClass class
}

// Get returns a member of an entry that is not a message.
func (e *Entry) Get(path string) gjson.Result { return gjson.Get(e.line, path) }

// MarshalJSON implements json.Marshaler.
func (e *Entry) MarshalJSON() ([]byte, error) { return e.AppendJSON(nil), nil }

// AppendJSON appends the entry as it is stored.
func (e *Entry) AppendJSON(dst []byte) []byte {
	if e.line != "" {
		return append(dst, e.line...)
	}
	w := e.open(dst)
	return append(e.Message.AppendJSON(append(w.B, `,"message":`...)), '}')
}

// open writes the members that every entry has.
func (e *Entry) open(dst []byte) *jsonw.Writer {
	w := &jsonw.Writer{B: append(dst, '{')}
	w.String("type", string(e.Kind))
	w.String("id", e.ID)
	writeID(w, "parentId", e.ParentID)
	w.String("timestamp", e.Timestamp)
	return w
}

func writeID(w *jsonw.Writer, name, id string) {
	if id == "" {
		w.Literal(name, "null")
	}
	w.Optional(name, id)
}

// valid takes deep nesting as far as encoding/json does. The faster check stops sooner.
func valid(line string) bool { return llm.ValidJSON(line) || json.Valid([]byte(line)) }

func parseEntry(line string) (*Entry, error) {
	e, err := parseHead(line)
	if err != nil {
		return nil, err
	}
	return e, e.parseMessage()
}

// parseMessage completes what parseHead has begun.
func (e *Entry) parseMessage() (err error) {
	if e.Kind == KindMessage && e.Message == nil {
		e.Message, err = llm.ParseMessage(e.Get("message").Raw)
	}
	return err
}

func (e *Entry) class() class {
	switch {
	case e.Kind != KindMessage:
		return notMessage
	case e.Message != nil:
		return classOf(e.Message.Role, extra(e.Message, "usage") != "")
	}
	return e.storedClass
}

// mayHaveUsage goes from quote to quote. A search for the word would stop at every "u" of a tool's output.
func mayHaveUsage(line string) bool {
	for part := range strings.SplitSeq(line, `"`) {
		if part == "usage" {
			return true
		}
	}
	return false
}

// readCommon reads the members that every entry has. They come first, so the rest of a long line is not passed over.
func (e *Entry) readCommon() {
	missing := [...]string{"type", "id", "parentId", "timestamp"}
	into, left := [...]*string{(*string)(&e.Kind), &e.ID, &e.ParentID, &e.Timestamp}, len(missing)
	gjson.Parse(e.line).ForEach(func(key, value gjson.Result) bool {
		if i := slices.Index(missing[:], key.Str); i >= 0 && key.Str != "" {
			*into[i], missing[i], left = value.Str, "", left-1
		}
		return left > 0
	})
}

// parseHead leaves out the Message of a [KindMessage], which is most of the work and in a long session seldom wanted.
func parseHead(line string) (e *Entry, err error) {
	if !strings.HasPrefix(line, "{") || !valid(line) {
		return nil, errors.New("not a JSON object")
	}
	e = &Entry{line: line}
	e.readCommon()
	if e.ID == "" || !utf8.ValidString(e.ID) {
		return nil, errors.New("an entry with no usable id")
	}
	switch e.Kind {
	case KindMessage:
		role := e.Get("message.role")
		if role.Type != gjson.String {
			err = errors.New("a message must be an object with a role")
		}
		e.storedClass = classOf(llm.Role(role.Str), llm.Role(role.Str) == llm.RoleToolResult && mayHaveUsage(line))
	case KindCompaction:
		e.Message = &llm.Message{Role: llm.RoleCompactionSummary, Summary: e.Get("summary").Str, TokensBefore: int(e.Get("tokensBefore").Int())}
	case KindBranchSummary:
		e.Message = &llm.Message{Role: llm.RoleBranchSummary, Summary: e.Get("summary").Str, FromID: e.Get("fromId").Str}
	case KindCustomMessage:
		e.Message, err = llm.ParseMessage(`{"role":"custom",` + line[1:])
		if err == nil {
			e.Message.Extra = nil // the entry's own members
		}
	}
	if e.Message != nil && e.Kind != KindMessage {
		if when, err := time.Parse(time.RFC3339, e.Timestamp); err == nil {
			e.Message.Timestamp = when.UnixMilli()
		}
	}
	return e, err
}
