package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"pier/agent/extension"
	"pier/internal/shellquote"
	"pier/runner"
	"pier/sandbox/wire"
)

// An execResult is Pi's ExecResult.
type execResult struct {
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	Code   int    `json:"code"`
	Killed bool   `json:"killed"`
}

// exec serves pi.exec in the sandbox, as a call. Beside the extensions, a mere `git status` would run whatever
// the model has put in the repository's config.
func (x *Extensions) exec(ctx context.Context, wanted struct {
	Argv    []string
	Cwd     string
	Timeout float64
}) (result execResult, err error) {
	command, err := shellquote.Command(wanted.Argv)
	if err != nil {
		return result, err
	} else if command == "" {
		return result, errors.New("there is no program to run")
	}
	var stdout, stderr boundedBuffer
	_, err = x.s.runner.Call(runner.Beside(ctx), runner.Call{Tool: "exec", Command: command}, func(ctx context.Context, box *runner.Box) (err error) {
		for _, limit := range []time.Duration{time.Duration(min(wanted.Timeout, 1<<31)) * time.Millisecond, x.s.runner.Policy().Limits.Call} {
			if limit > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, limit)
				defer cancel()
			}
		}
		result.Code, err = box.Attach(ctx, wire.Exec{Argv: wanted.Argv, Dir: wanted.Cwd}, wire.Stdio{Stdout: &stdout, Stderr: &stderr})
		result.Killed = ctx.Err() != nil
		return err
	})
	if err != nil && !result.Killed {
		result.Code = 1
		stderr.WriteString(err.Error())
	}
	result.Stdout, result.Stderr = x.s.runner.Mask(stdout.String()), x.s.runner.Mask(stderr.String())
	return result, nil
}

type boundedBuffer struct{ bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.Len()+len(p) > extension.MaxMessage {
		return 0, fmt.Errorf("the output is over the limit of %d MiB", extension.MaxMessage>>20)
	}
	return b.Buffer.Write(p)
}
