package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"pier/internal/plain"
	"pier/sandbox/wire"
)

const maxTimeout = 24 * 24 * time.Hour

type bashArguments struct {
	Command string `json:"command"`
	Timeout number `json:"timeout"`
}

type bashDetails struct {
	Truncation      *truncation `json:"truncation,omitempty"`
	FullOutputPath  string      `json:"fullOutputPath,omitempty"`
	FullOutputError string      `json:"fullOutputError,omitempty"`
}

func (t *toolset) bash() Tool {
	return Tool{
		Tool: define("bash",
			"Run a command in a new shell, with no input. Returns the last 2000 lines or 50KB of stdout and stderr, "+
				"and a log's path if there was more. Processes started with & keep running; redirect their output to read it later.",
			`"command":{"type":"string"},"timeout":{"type":"number","description":"Seconds until it is killed"}`,
			"command"),
		Default: true,
		Prepare: t.prepareBash,
	}
}

func (t *toolset) prepareBash(arguments json.RawMessage) (Call, error) {
	args, err := decode[bashArguments](arguments)
	switch {
	case err != nil:
		return Call{}, err
	case strings.TrimSpace(args.Command) == "":
		return Call{}, missing("command")
	case args.Timeout < 0 || float64(args.Timeout) > maxTimeout.Seconds():
		return Call{}, fmt.Errorf("the timeout must be between 0 and %.0f seconds", maxTimeout.Seconds())
	}
	return Call{Command: args.Command, Run: func(ctx context.Context, box Box, update func(Result)) (Result, error) {
		request := wire.Exec{Command: args.Command, Dir: t.Dir, Timeout: time.Duration(float64(args.Timeout) * float64(time.Second))}
		if t.CommandPrefix != "" {
			request.Command = t.CommandPrefix + "\n" + request.Command
		}
		if t.Env != nil {
			request.Env = t.Env()
		}
		return t.runCommand(ctx, box, request, update)
	}}, nil
}

func (t *toolset) runCommand(ctx context.Context, box Box, request wire.Exec, update func(Result)) (Result, error) {
	var onOutput func(wire.Output)
	if update != nil {
		onOutput = func(output wire.Output) {
			text := plain.Text(output.Text)
			update(textResult(text, describeOutput(text, output)))
		}
	}
	started := time.Now()
	ran, err := box.Exec(ctx, request, onOutput)
	if errors.Is(err, context.Canceled) {
		err = interruptedError{}
	}
	if err != nil && ran.Text == "" {
		return Result{}, err
	}

	text := plain.Text(ran.Text)
	details := describeOutput(text, ran.Output)
	var notes []string
	if ran.Notice != "" {
		notes = append(notes, plain.Text(ran.Notice))
	}
	if ran.Truncated() {
		notes = append(notes, truncationNote(ran.Output, details))
	}
	switch {
	case err != nil:
	case ran.TimedOut:
		elapsed := cmp.Or(time.Since(started).Truncate(100*time.Millisecond), request.Timeout)
		notes = append(notes, fmt.Sprintf("The command timed out after %v, and all its processes were killed.", elapsed))
	case ran.ExitCode == 137:
		notes = append(notes, "Exit code 137: the command was killed, perhaps for lack of memory (limits.memory).")
	case ran.ExitCode != 0:
		notes = append(notes, fmt.Sprintf("Exit code %d.", ran.ExitCode))
	case strings.TrimSpace(text) == "" && len(notes) == 0:
		notes = append(notes, "No output.")
	}
	result := textResult(text, details, notes...)
	result.IsError = err != nil || ran.TimedOut || ran.ExitCode != 0
	if err == nil && !ran.TimedOut && t.structured() {
		result.Structured = structuredCommand(ctx, box, ran, time.Since(started))
	}
	return result, err
}

// interruptedError is a [context.Canceled] in words that mean something to the user and the model.
type interruptedError struct{}

func (interruptedError) Error() string { return "the command was interrupted" }
func (interruptedError) Unwrap() error { return context.Canceled }

func describeOutput(text string, output wire.Output) bashDetails {
	if !output.Truncated() {
		return bashDetails{}
	}
	cut := truncated(text, output.TotalLines, output.TotalBytes)
	cut.LastLinePartial = output.MidLine
	return bashDetails{cut, plain.Line(output.LogPath), plain.Line(output.LogError)}
}

func truncationNote(output wire.Output, details bashDetails) string {
	shown := fmt.Sprintf("This is the last %d of %d lines.", countLines(output.Text), output.TotalLines)
	if output.MidLine {
		shown = fmt.Sprintf("This is the last %s of %s.", size(int64(len(output.Text))), size(output.TotalBytes))
	}
	switch {
	case output.LogPath == "":
		return fmt.Sprintf("%s The rest could not be saved: %s", shown, details.FullOutputError)
	case output.LogBytes < output.TotalBytes:
		return fmt.Sprintf("%s The first %s of %s is in %s", shown, size(output.LogBytes), size(output.TotalBytes), details.FullOutputPath)
	}
	return fmt.Sprintf("%s All of it is in %s", shown, details.FullOutputPath)
}
