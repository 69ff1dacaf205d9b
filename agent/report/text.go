package report

import (
	"fmt"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"pier/internal/plain"
	"pier/internal/shellquote"
	"pier/runner/approve"
)

// maxListed is how much of a list the text shows. The JSON has it all.
const maxListed = 20

// Summary is the outcome and the cost, in one line that starts with pier's own words.
func (r Report) Summary() string {
	outcome := map[Outcome]string{
		Done: "is done", Failed: "failed", Stuck: "got stuck", NoSandbox: "lost its sandbox", OutOfBudget: "ran out of budget", Stopped: "was stopped",
	}[r.Outcome]
	return fmt.Sprintf("The run %s after %s.", outcome, r.Spending())
}

// Spending is the time taken and the cost.
func (r Report) Spending() string {
	took := time.Duration(r.Seconds * float64(time.Second)).Round(time.Second)
	return fmt.Sprintf("%v (turns: %d, tokens: %d, %s)", took, r.Turns, r.Tokens, r.CostText(4))
}

// Text lays the report out for a terminal, without the model's reply.
func (r Report) Text() string {
	var out strings.Builder
	fmt.Fprintln(&out, r.Summary())
	list := func(title string, items ...string) {
		for i, item := range items[:min(len(items), maxListed)] {
			if i > 0 {
				title = ""
			}
			if item != "" {
				fmt.Fprintf(&out, "  %-14s %s\n", title, plain.Line(item))
			}
		}
		if rest := len(items) - maxListed; rest > 0 {
			fmt.Fprintf(&out, "  %-14s and %d more\n", "", rest)
		}
	}
	var questions []string
	for _, topic := range r.Unanswered {
		questions = append(questions, approve.Question{Kind: topic.Kind, Subject: topic.Subject}.Title())
	}
	list("Why", strings.Split(r.Error, "\n")...)
	list("Changed", ownFirst(r.Changed)...)
	list("Held", r.Held...)
	list("Reached", r.Reached...)
	list("Refused hosts", r.RefusedHosts...)
	list("Refused paths", r.RefusedPaths...)
	list("Nobody to ask", questions...)
	if r.Partial {
		list("Note", "These lists were too long to keep whole. See `pier audit`.")
	}
	if len(questions) > 0 {
		list("Allow, go on", shellLine(r.Resume))
	} else {
		list("Go on", shellLine(r.Resume))
	}
	return out.String()
}

// ownFirst folds git's files into one line, after the files that a person wants to hear of.
func ownFirst(paths []string) (shown []string) {
	for _, path := range paths {
		if !strings.Contains("/"+path, "/.git/") {
			shown = append(shown, path)
		}
	}
	if inGit := len(paths) - len(shown); inGit > 0 {
		shown = append(shown, fmt.Sprintf("(%d in .git)", inGit))
	}
	return shown
}

// shellLine quotes words that the sandbox may have chosen, since the user will paste them into a shell.
func shellLine(words []string) string {
	var quoted []string
	for _, word := range words {
		text, err := syntax.Quote(word, syntax.LangBash)
		if err != nil {
			return "" // it holds a NUL, which no argument can
		}
		// An interactive shell expands "!" in double quotes, and Quote leaves it bare.
		if !strings.HasPrefix(text, "$'") && strings.Contains(word, "!") {
			text = shellquote.Word(word)
		}
		quoted = append(quoted, text)
	}
	return strings.Join(quoted, " ")
}
