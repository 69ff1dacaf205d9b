package policy

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxFileSize is the most bytes that one policy file can have.
const MaxFileSize = 1 << 20

const (
	maxValueSize   = 8 << 10 // one string
	maxPathPattern = 1024
)

// Limits on one file, with aliases expanded. A project may be hostile, so they hold for all of its files together.
const (
	maxText   = 16 << 20
	maxValues = 500_000
	maxRules  = 100_000
	maxParts  = 500_000 // in patterns of paths, requests and commands
)

// Limits on all layers together.
const (
	maxBases = 100 // files that are extended
	// maxCrowd bounds [ignore.Set.Crowd], and so the time that path rules add to a file lookup.
	maxCrowd = 32 << 10
)

// A tally counts what has been read of a policy's files.
type tally struct{ text, values, rules, parts int }

// count fails at n if the files have passed a limit.
func (r *reader) count(n *yaml.Node, counter *int, more, limit int, what string) {
	if *counter += more; *counter > limit {
		r.fail(n, "the policy is too large: a file, or all of a project's together, can have %d %s", limit, what)
	}
}

func (r *reader) countText(n *yaml.Node, size int) {
	r.count(n, &r.tally.text, size, maxText, "bytes")
}

// countParts counts what each takes memory of its own once a pattern is indexed.
func (r *reader) countParts(n *yaml.Node, pattern string) {
	parts := 1
	for i := range len(pattern) {
		switch pattern[i] {
		case '/', ' ', '*', '?', '[', '%', '\\':
			parts++
		}
	}
	r.count(n, &r.tally.parts, parts, maxParts, "names, words and wildcards in patterns")
}

// indexPaths joins the written path rules to the defaults.
func (m *merger) indexPaths() {
	if len(m.paths) == 0 {
		return
	}
	var err error
	if m.Paths, err = newPaths(m.paths, defaultPathRules()); err == nil && m.Paths.index.all.Crowd() > maxCrowd {
		err = &Error{File: strings.Join(m.Files, ", "), Message: fmt.Sprintf(
			"more than %d KiB of path patterns have no text of their own to be found by, which would slow every file lookup", maxCrowd>>10)}
	}
	m.fail(err)
}
