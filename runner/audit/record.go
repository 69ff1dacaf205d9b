// Package audit keeps a project's hash-chained record of tool calls.
//
// The log is a file of JSON lines. A call is written twice: before it runs, so that one that is cut off still leaves
// a trace, and in full when it ends. Each line holds the hash of the one before it. A small head file holds the last
// hash and the log's length, so an append never reads the log and a cut tail shows.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"pier/runner/approve"
)

// Version is the format that this package writes and reads.
const Version = 1

// Outcome says how a call ended.
type Outcome string

// The outcomes.
const (
	Started   Outcome = "started" // no end is recorded: the call is running, or pier was killed
	Done      Outcome = "done"    // the tool ran to its end, whatever its exit code
	Failed    Outcome = "failed"
	Refused   Outcome = "refused" // it never ran
	Cancelled Outcome = "cancelled"
	Lost      Outcome = "lost" // the sandbox died under it
)

// A Record describes one call. [Log.Append] sets the fields that make the chain.
type Record struct {
	Version int       `json:"version"`
	Seq     uint64    `json:"seq"`
	Start   uint64    `json:"start,omitempty"` // the Seq of the Started record that this one completes
	Time    time.Time `json:"time"`            // when the call began
	Millis  int64     `json:"ms"`

	Run     string `json:"run"`
	Session string `json:"session,omitempty"`
	Call    string `json:"call,omitempty"`
	Tool    string `json:"tool"`
	Command string `json:"command,omitempty"`
	Path    string `json:"path,omitempty"`
	Engine  string `json:"engine"`
	Image   string `json:"image,omitempty"`
	Policy  string `json:"policy"` // the digest of the policy in force

	Arguments string `json:"arguments,omitempty"` // the start of an MCP tool's, as JSON

	Outcome   Outcome    `json:"outcome"`
	ExitCode  *int       `json:"exitCode,omitempty"`
	Error     string     `json:"error,omitempty"`
	Changed   []string   `json:"changed,omitempty"`
	Held      []string   `json:"held,omitempty"`
	Reached   []string   `json:"reached,omitempty"`
	Refusals  []Refusal  `json:"refused,omitempty"`
	Secrets   []string   `json:"secrets,omitempty"` // names, never values
	Approvals []Approval `json:"approvals,omitempty"`
	Omitted   int        `json:"omitted,omitempty"` // entries left out of lists that grew too long

	Torn     int    `json:"torn,omitempty"`     // how many cut-off lines come just before this one
	HeadLost bool   `json:"headLost,omitempty"` // the head file had to be rebuilt from the log
	Prev     string `json:"prev"`
	Hash     string `json:"hash,omitempty"` // SHA-256 of the line without this field

	began time.Time // Time on the clock that is never set
}

// Begin sets Time to now.
func (r *Record) Begin() {
	r.began = time.Now()
	r.Time = r.began.UTC()
}

// End sets the outcome, and the time since [Record.Begin].
func (r *Record) End(outcome Outcome) {
	r.Outcome, r.Millis = outcome, time.Since(r.began).Milliseconds()
}

// RefusalKind says what a refusal's Subject is.
type RefusalKind string

// The kinds of refusal.
const (
	PathRefusal    RefusalKind = "path"
	HostRefusal    RefusalKind = "host"
	CommandRefusal RefusalKind = "command"
)

// A Refusal is something that a call tried and policy stopped.
type Refusal struct {
	Kind    RefusalKind `json:"kind"`
	Subject string      `json:"subject"`          // a path in the project, host:port, or a command
	Action  string      `json:"action,omitempty"` // what was tried on a path, or a request's method and path
	Rule    string      `json:"rule"`
}

// An Approval is a question that the call raised, with its answer.
type Approval struct {
	Kind    approve.Kind `json:"kind"`
	Subject string       `json:"subject"`
	Answer  string       `json:"answer"` // once, run, always, no or unanswered
	Reason  string       `json:"reason,omitempty"`
}

const (
	hashOpen  = `,"hash":"`
	hashClose = `"}`
	hashField = len(hashOpen) + 2*sha256.Size + len(hashClose)
)

var errDamaged = errors.New("it is not a record that matches its hash")

// seal sets r.Hash and returns r's line, without a newline.
func (r *Record) seal() ([]byte, error) {
	r.Hash = ""
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return nil, err
	}
	open := escapeUnprintable(bytes.TrimSuffix(buf.Bytes(), []byte("}\n")))
	r.Hash = digest(open)
	return append(open, hashOpen+r.Hash+hashClose...), nil
}

// parse checks the line's own bytes against its hash, so fields that a later pier adds are covered too.
func parse(line []byte) (r Record, err error) {
	if len(line) <= hashField || json.Unmarshal(line, &r) != nil {
		return Record{}, errDamaged
	}
	// A later format may seal its lines otherwise, which is no sign of tampering.
	if r.Version != Version {
		return Record{}, fmt.Errorf("it has version %d, and this pier reads version %d", r.Version, Version)
	}
	open, field := line[:len(line)-hashField], line[len(line)-hashField:]
	if string(field) != hashOpen+digest(open)+hashClose {
		return Record{}, errDamaged
	}
	return r, nil
}

// digest hashes a JSON object that lacks its closing brace.
func digest(open []byte) string {
	h := sha256.New()
	h.Write(open)
	h.Write([]byte{'}'})
	return hex.EncodeToString(h.Sum(nil))
}

// escapeUnprintable makes JSON safe to print: the encoder leaves C1 controls and bidi overrides as they are.
func escapeUnprintable(text []byte) []byte {
	out := make([]byte, 0, len(text)+hashField+1)
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if strconv.IsPrint(r) {
			out = append(out, text[:size]...)
		} else {
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
		text = text[size:]
	}
	return out
}
