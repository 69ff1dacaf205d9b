// Package mode has the front ends that need no screen: print, JSON and RPC. Each consumes a session's one event stream.
package mode

import (
	"context"
	"errors"
	"io"
	"strings"

	"pier/agent"
	"pier/agent/llm"
	"pier/internal/plain"
)

// A Prompt is a message from the user.
type Prompt struct {
	Text   string
	Images []llm.Block
	// Screened says that the extensions have had their say on it.
	Screened bool
}

// Print runs the prompts in turn and writes the text of the last reply to stdout.
func Print(ctx context.Context, s *agent.Session, prompts []Prompt, stdout io.Writer, notice func(string)) error {
	s.ForgetCompacted()
	defer s.Subscribe(func(event agent.Event) {
		if text := trouble(event); text != "" {
			notice(text)
		}
	})()
	reply, err := PromptAll(ctx, s, prompts)
	if reply == nil || err != nil && !errors.Is(err, agent.ErrCutOff) {
		return err
	}
	if text := plain.Text(reply.Text()); text != "" {
		_, writeErr := io.WriteString(stdout, strings.TrimSuffix(text, "\n")+"\n")
		err = errors.Join(err, writeErr)
	}
	return err
}

// PromptAll runs the prompts in turn. It stops at the first failure, since a later prompt builds on the ones before it.
func PromptAll(ctx context.Context, s *agent.Session, prompts []Prompt) (reply *llm.Message, err error) {
	for _, p := range prompts {
		if reply, err = s.Prompt(ctx, p.Text, p.Images...); err != nil {
			break
		}
	}
	return reply, err
}
