package tui

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"pier/agent"
	"pier/agent/mode"
	"pier/internal/interrupt"
	"pier/internal/plain"
)

const linesHelp = "Type a message, !command, /model NAME, /goal GOAL, /report, /new, /compact or /quit."

// runLines is the interface for screen readers and dumb terminals. It prints whole lines and never redraws.
// It reads only between prompts, which leaves the terminal to the Asker that it was given.
func runLines(ctx context.Context, c Config) (err error) {
	s, err := agent.New(c.Agent)
	if err != nil {
		return StartError{err}
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	prompts, err := c.Opening(s)
	if err != nil {
		return StartError{err}
	}
	out := c.Stdout
	var outcome error // of the latest prompt
	defer func() {
		if s.Unattended() {
			closeErr := s.Close()
			fmt.Fprint(out, s.Report(cmp.Or(outcome, closeErr)).Text())
			err = cmp.Or(err, closeErr)
		}
	}()
	s.Subscribe(func(event agent.Event) { mode.Narrate(out, event) })
	fmt.Fprintf(out, "pier, with %s. %s\n", plain.Line(s.Model().String()), linesHelp)
	for in := bufio.NewReader(c.Stdin); ; prompts = prompts[1:] {
		if len(prompts) == 0 {
			fmt.Fprint(out, "> ")
			typed, err := interrupt.Read(ctx, func() ([]byte, error) { return in.ReadBytes('\n') })
			line := strings.TrimSpace(string(typed))
			if errors.Is(err, io.EOF) || line == "/quit" {
				return nil
			} else if err != nil {
				return err
			}
			prompts = []mode.Prompt{{Text: line}}
		}
		if outcome = obey(ctx, s, out, prompts[0]); ctx.Err() != nil || errors.Is(outcome, agent.ErrNoSandbox) || errors.Is(outcome, agent.ErrBudget) {
			return cmp.Or(outcome, ctx.Err())
		} else if outcome != nil {
			fmt.Fprintln(out, "Error:", plain.Text(outcome.Error()))
		}
	}
}

func obey(ctx context.Context, s *agent.Session, out io.Writer, prompt mode.Prompt) (err error) {
	if err := s.Extensions().Ready(ctx); err != nil {
		return err
	}
	called, _ := s.Extensions().Command(prompt.Text)
	switch name, argument := splitCommand(prompt.Text); {
	case prompt.Text == "":
	case strings.HasPrefix(prompt.Text, "!"):
		command, private := strings.CutPrefix(prompt.Text[1:], "!")
		result, err := s.Bash(ctx, command, agent.BashOptions{ExcludeFromContext: private})
		if err != nil {
			return err
		}
		block := shellBlock(command, private)
		finishShell(block, result)
		mode.Say(out, "Output", block.Output)
	case called != "":
		_, err = s.Prompt(ctx, prompt.Text)
	case name == "new":
		err = s.Reset("")
	case name == "model":
		if argument != "" {
			err = s.SetModel(argument)
		}
		mode.Say(out, "Model", s.Model().String())
	case name == "report":
		fmt.Fprint(out, reportSoFar(s))
	case name == "compact":
		_, err = s.Compact(ctx, argument)
	case name != "" && (name != "goal" || argument == "") && s.Expand(prompt.Text) == prompt.Text:
		fmt.Fprintln(out, linesHelp)
	default:
		if _, err = s.Prompt(ctx, prompt.Text, prompt.Images...); ctx.Err() == nil {
			s.NotifyEnd(err)
		}
	}
	return err
}
