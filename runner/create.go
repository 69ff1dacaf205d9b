package runner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"pier/images"
	"pier/internal/phrase"
	"pier/sandbox"
	"pier/sandbox/wire"
)

// create runs the recipe's create commands before the run's first command, unless this sandbox has had them.
// Each passes the gate as a call of its own. A failure is told, and tried again in the next run.
func (r *Runner) create(ctx context.Context, notes *Notes) error {
	if r.created.Load() {
		return nil
	}
	if err := r.creating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.creating.Release(1)
	a, err := r.berth.ready(ctx)
	if err != nil || r.created.Load() {
		return err
	}
	if t := a.toolchain; len(t.Create) > 0 {
		// In the home folder, the mark goes when what the commands installed does.
		mark := fmt.Sprintf("%s/.local/state/pier/created-%.8x", images.Home, sha256.Sum256(fmt.Appendf(nil, "%q %q", t.Ref, t.Create)))
		if _, err := a.box.Guest().ReadFile(ctx, mark); errors.Is(err, wire.ErrLost) {
			return nil // the call gets a new container, and the next one looks again
		} else if err != nil {
			if err := r.runCreate(ctx, t.Recipe, mark, notes); err != nil {
				return err
			}
		}
	}
	r.created.Store(true)
	return nil
}

func (r *Runner) runCreate(ctx context.Context, recipe images.Recipe, mark string, notes *Notes) error {
	for i, command := range recipe.Create {
		r.notice(fmt.Sprintf("for %s, running: %s", recipe.Why, phrase.Clip(command, maxName)))
		said, err := r.call(ctx, Call{Tool: createTool, Command: command}, func(ctx context.Context, box *Box) error {
			result, err := box.Exec(ctx, wire.Exec{Command: command, Dir: sandbox.Workspace}, nil)
			if err == nil && result.ExitCode != 0 {
				err = fmt.Errorf("exit status %d%s", result.ExitCode, lastLines(result.Text))
			}
			if err == nil && i == len(recipe.Create)-1 {
				err = box.WriteFile(ctx, mark, nil)
			}
			return err
		})
		if ctx.Err() != nil || errors.Is(err, sandbox.ErrUnavailable) {
			return errors.Join(ctx.Err(), err)
		}
		if err != nil {
			r.notice("that command failed; the next run tries it again")
			notes.add(fmt.Sprintf("Before this call pier ran `%s` for %s, and it failed: %v", phrase.Clip(command, maxName), recipe.Why, err))
		}
		for _, note := range said {
			notes.add(note)
		}
		if err != nil {
			break
		}
	}
	return nil
}

// createTool names a create command in the audit log.
const createTool = "create"
