// Package report is the account that a run gives of itself when it ends, as text for people and JSON for programs.
package report

import (
	"context"
	"errors"
	"time"

	"pier/agent/budget"
	"pier/internal/hostfile"
	"pier/runner"
	"pier/sandbox"
)

// Version is the format that this package writes and reads.
const Version = 1

// MaxSize bounds a report that is read. A batch keeps its reports where it is told to, which may be in a project.
const MaxSize = 256 << 20

// An Outcome says how a run ended.
type Outcome string

// The outcomes.
const (
	Done        Outcome = "done"
	Failed      Outcome = "failed"
	Stuck       Outcome = "stuck" // it kept doing what failed
	NoSandbox   Outcome = "no-sandbox"
	OutOfBudget Outcome = "budget"
	Stopped     Outcome = "stopped" // by the user or a signal
)

// The errors that only a session can return, with an outcome of their own.
var (
	ErrStuck   = errors.New("the run is going round in circles")
	ErrAborted = errors.New("aborted")
)

// OutcomeOf returns the outcome of a run that ended with err.
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return Done
	case errors.Is(err, budget.ErrSpent):
		return OutOfBudget
	case errors.Is(err, context.Canceled), errors.Is(err, ErrAborted):
		return Stopped
	case errors.Is(err, sandbox.ErrUnavailable):
		return NoSandbox
	case errors.Is(err, ErrStuck):
		return Stuck
	}
	return Failed
}

// A Report sums up one run. Any text in it may come from the model or the sandbox.
type Report struct {
	Version int     `json:"version"`
	Outcome Outcome `json:"outcome"`
	Error   string  `json:"error,omitempty"`
	Reply   string  `json:"reply,omitempty"` // the model's last words

	Run     string    `json:"run"` // as in the audit log
	Session string    `json:"session"`
	Project string    `json:"project"`
	Model   string    `json:"model"`
	Ended   time.Time `json:"ended"`

	budget.Spent
	runner.Tally
	Held []string `json:"held"` // from this run and from earlier ones

	// Resume is a command that goes on with the session, and allows all that is Unanswered. It is empty if there is no need or no way.
	Resume []string `json:"resume,omitempty"`
}

// Write saves the report as JSON that only its owner can read. A reader finds the whole file or none.
func (r Report) Write(path string) error { return hostfile.WriteRecord(path, r) }

// Read returns the report that Write saved.
func Read(path string) (r Report, err error) {
	err = hostfile.ReadRecord(path, MaxSize, &r, &r.Version, Version)
	return r, err
}
