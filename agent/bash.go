package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"pier/agent/llm"
	"pier/internal/plain"
	"pier/runner"
	"pier/sandbox/wire"
)

// BashOptions adjust [Session.Bash].
type BashOptions struct {
	ExcludeFromContext bool               // save the command, but do not show it to the model
	Output             func(delta string) // gets output as it comes; of a flood, only the ends
	Whole              bool               // Output gets the middle of a flood too, within its first 8 MiB
}

// Bash runs a command of the user's in the sandbox, under the same policy as the model's, and adds it to the
// conversation. A command that fails, or that ctx ends, is no error: the message says so.
func (s *Session) Bash(ctx context.Context, command string, options BashOptions) (*llm.Message, error) {
	if strings.TrimSpace(command) == "" {
		return nil, errors.New("the command is empty")
	}
	_ = s.extensions.Ready(ctx) // the user's own command runs without them too
	feed := s.newOutputFeed(options)
	var ran wire.ExecResult
	notes, err := s.runner.Call(ctx, runner.Call{Tool: "bash", Command: command, Unlimited: true}, func(ctx context.Context, box *runner.Box) (err error) {
		var handled bool
		if ran, handled, err = s.extensions.userBash(ctx, command, options.ExcludeFromContext); handled {
			feed.report(ctx, box, ran.Output, true)
			return err
		}
		request := wire.Exec{Command: s.prefixed(command), Dir: s.runner.Dir()}
		ran, err = box.Exec(ctx, request, func(output wire.Output) { feed.report(ctx, box, output, false) })
		feed.report(ctx, box, ran.Output, true)
		return err
	})
	if err != nil && ctx.Err() == nil {
		return nil, err
	}
	m := &llm.Message{
		Role: llm.RoleBashExecution, Timestamp: time.Now().UnixMilli(), ExcludeFromContext: options.ExcludeFromContext,
		Command: command, Output: plain.Text(ran.Text), Cancelled: err != nil || ran.TimedOut,
		Truncated: ran.Truncated(), FullOutputPath: plain.Line(ran.LogPath),
	}
	if ran.Notice != "" {
		notes = append(notes, plain.Line(ran.Notice))
	}
	if len(notes) > 0 {
		m.Output += "\n" + notes.String()
	}
	m.Output = s.runner.Mask(m.Output)
	if !m.Cancelled {
		m.ExitCode = &ran.ExitCode
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.work != nil {
		// In the middle of a run, it could come between a call and its result.
		s.deferred = append(s.deferred, m)
		return m, nil
	}
	if err := closeOpenCalls(s.tree); err != nil {
		return nil, err
	}
	_, err = s.tree.AddMessage(m)
	return m, err
}

func (s *Session) prefixed(command string) string {
	return strings.TrimPrefix(s.settings.ShellCommandPrefix+"\n"+command, "\n")
}

// saveDeferred is called with s.mu held.
func (s *Session) saveDeferred() {
	for _, m := range s.deferred {
		if _, err := addTo(s.tree, m); err != nil {
			s.notice(fmt.Sprintf("the output of %q is lost: %v", m.Command+m.CustomType, err))
		} else if m.Role == llm.RoleCustom {
			s.events.post(MessageStart{m})
			s.events.post(MessageEnd{m})
		}
	}
	s.deferred = nil
}
