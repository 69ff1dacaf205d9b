// Package workspace shows a project as the policy lets it be seen.
//
// A [View] is a small file system over three places: the host's tree, the changes that are
// held back from it, and the sandbox's private folders. The filter serves a View to the
// sandbox, and the host reads project files through one, so both obey the same rules.
//
// Paths are clean, use slashes, start at the tree's root and never pass through a link.
// The root itself is ".". A View is not safe for concurrent use.
package workspace

import (
	"syscall"

	"pier/policy"
)

// Where the sandbox finds the project, and a git directory that lies outside it.
const (
	ProjectMount = "/workspace"
	GitMount     = "/git"
)

// Rules is all that a View needs to know of the policy and the user.
type Rules struct {
	Paths policy.Paths `json:"paths"`
	// HooksPaths are the values of the user's global core.hooksPath, which applies in every repository.
	HooksPaths []string `json:"hooksPaths,omitempty"`
}

// A Report tells what happened to the project's files during a call.
type Report struct {
	Changed []string  `json:"changed,omitempty"` // on the host
	Held    []string  `json:"held,omitempty"`    // changed during the call, and held back from the host
	Refused []Refusal `json:"refused,omitempty"`
	Notices []string  `json:"notices,omitempty"` // conflicts, and what a copy could not carry
	Omitted int       `json:"omitted,omitempty"` // entries that the lists had no room for
}

// A Refusal is an action on a path that a rule stopped.
type Refusal struct {
	Path     string          `json:"path"`
	Action   string          `json:"action"`
	Decision policy.Decision `json:"decision"`
	errno    syscall.Errno
}

func (r *Refusal) Error() string { return r.Decision.Explain(r.Action + " " + r.Path) }

// Unwrap returns the error that the program in the sandbox gets.
func (r *Refusal) Unwrap() error { return r.errno }

func refuse(action, path string, errno syscall.Errno, rule *policy.Rule, reason string) *Refusal {
	return &Refusal{Path: path, Action: action, errno: errno, Decision: policy.Decision{Rule: *rule, Reason: reason}}
}
