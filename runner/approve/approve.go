// Package approve defines the questions that pier puts to the user, and remembers the answers that last.
//
// It knows no screen. Each front end supplies an [Asker]; package terminal has the one for a plain terminal.
package approve

import (
	"context"
	"errors"
	"slices"
)

// An Asker puts a question to the user. It returns [ErrNobody] at once when there is no one to answer,
// and the context's error when that ends first. With any error, the answer is no.
type Asker interface {
	Ask(context.Context, Question) (Answer, error)
}

// ErrNobody means that no person can be asked.
var ErrNobody = errors.New("there is nobody to ask")

// Nobody is the Asker of an unattended run.
type Nobody struct{}

// Ask refuses.
func (Nobody) Ask(context.Context, Question) (Answer, error) { return Answer{}, ErrNobody }

// Kind says what a question is about, and so what its Subject is.
type Kind string

// The kinds of question.
const (
	Host     Kind = "host"     // a host and port that no rule covers
	Change   Kind = "change"   // the path of a held change
	Command  Kind = "command"  // the commands.ask pattern that matched
	Presets  Kind = "presets"  // the presets that the project's lockfiles imply
	Login    Kind = "login"    // a host for which the user has a git or gh login
	Packages Kind = "packages" // system packages that the model asks for
	Trust    Kind = "trust"    // a folder whose own settings, skills and prompts await a decision
	Confirm  Kind = "confirm"  // a question in pier's own words, answered yes or no
)

// A Question may hold text from the sandbox in any field but Kind. Show it through plain.Visible.
type Question struct {
	Kind    Kind   `json:"kind"`
	Subject string `json:"subject"`
	Command string `json:"command,omitempty"` // the call that raised it
	Why     string `json:"why,omitempty"`     // the rule that makes it a question
	Detail  string `json:"detail,omitempty"`  // the diff or policy text that a yes covers
	Stores  string `json:"stores,omitempty"`  // what Always saves, and where; without it, Always is not offered
	Ahead   bool   `json:"ahead,omitempty"`   // no call has raised it yet, so there is no yes for once
}

// Scope is how far a yes reaches.
type Scope string

// The scopes. The zero value refuses.
const (
	No     Scope = ""
	Once   Scope = "once"
	Run    Scope = "run"
	Always Scope = "always" // in this project
)

// An Answer's zero value is no.
type Answer struct {
	Scope  Scope  `json:"scope,omitempty"`
	Reason string `json:"reason,omitempty"` // with a no: the user's words for the model
}

// Yes reports whether the answer allows what was asked.
func (a Answer) Yes() bool { return a.Scope == Once || a.Scope == Run || a.Scope == Always }

// A Choice is one answer on offer.
type Choice struct {
	Scope Scope
	Label string
}

// Title is the question in one sentence.
func (q Question) Title() string {
	switch q.Kind {
	case Host:
		return "Let the sandbox connect to " + q.Subject + "?"
	case Change:
		return "Apply the held change to " + q.Subject + " on the host?"
	case Command:
		return "Run a command that matches \"" + q.Subject + "\"?"
	case Presets:
		return "Let the sandbox download packages from " + q.Subject + "?"
	case Packages:
		return "Install " + q.Subject + " in this project's sandbox?"
	case Trust:
		return "Trust the project in " + q.Subject + "?"
	case Login:
		return "Use your login for " + q.Subject + "? The sandbox gets only a placeholder."
	}
	return q.Subject
}

// Choices lists the answers that fit the question. The first is no, and is the default.
func (q Question) Choices() []Choice {
	no := Choice{No, "No"}
	lasting := []Choice{{Run, "Yes, for this run"}}
	if q.Stores != "" {
		lasting = append(lasting, Choice{Always, "Yes, always in this project"})
	}
	if q.Ahead {
		return append([]Choice{no}, lasting...)
	}
	switch q.Kind {
	case Host, Command:
		return append([]Choice{no, {Once, "Yes, once"}}, lasting...)
	case Presets, Login, Trust:
		return append([]Choice{no}, lasting...)
	case Change:
		// A yes covers only the bytes shown, so it cannot last.
		return []Choice{{No, "No, keep it held"}, {Once, "Yes, apply this change"}}
	}
	return []Choice{no, {Once, "Yes"}}
}

// Offers reports whether scope is among the question's choices.
func (q Question) Offers(scope Scope) bool {
	return slices.ContainsFunc(q.Choices(), func(choice Choice) bool { return choice.Scope == scope })
}

// TakesReason reports whether a model is waiting to hear why the answer was no.
func (q Question) TakesReason() bool {
	return !q.Ahead && q.Kind != Confirm && q.Kind != Presets && q.Kind != Trust
}
