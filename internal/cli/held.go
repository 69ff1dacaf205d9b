package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"pier/internal/plain"
	"pier/runner/approve"
	"pier/runner/approve/terminal"
	"pier/runner/checkpoint"
	"pier/sandbox/workspace"
)

func diffCommand(app *app) *cobra.Command {
	var choice reviewChoice
	return choice.addTo(&cobra.Command{
		Use:   "diff [PATH… | FROM [TO]]",
		Short: "Show a review, held changes, or the changes between checkpoints",
		Long: "Show the open review, or else the held changes, or else the last prompt's changes.\n" +
			"Numbers name checkpoints: the changes from FROM to TO, or to the files as they are now.",
		RunE: func(_ *cobra.Command, args []string) error {
			if numbers, ok := checkpointNumbers(args); ok {
				return app.diffCheckpoints(choice, numbers)
			}
			r, paths, err := app.chooseReview(choice, args)
			if err != nil {
				return err
			} else if r != nil {
				return app.diffReview(r, paths)
			}
			held := false
			err = app.withHeld(paths, func(changes []workspace.Change, _ []string) error {
				held = true
				return app.diffHeld(changes)
			})
			if err != nil || held {
				return err
			}
			if err = app.diffCheckpoints(choice, nil); errors.Is(err, checkpoint.ErrNothingToUndo) {
				return nil
			}
			return err
		},
	})
}

func (a *app) diffHeld(changes []workspace.Change) error {
	diffs, separator := map[string]string{}, ""
	for _, change := range changes {
		diffs[change.Path] = change.Diff()
		if _, err := fmt.Fprint(a.stdout, separator, plain.Visible(diffs[change.Path])); err != nil {
			return err
		}
		separator = "\n"
	}
	a.noteShown(a.project, diffs)
	return nil
}

func applyCommand(app *app) *cobra.Command {
	var choice reviewChoice
	var flags applyFlags
	return choice.addTo(flags.addTo(&cobra.Command{
		Use:   "apply [PATH…]",
		Short: "Make a review's changes, or held changes, in the project",
		Long: "Make the open review's changes in the project, or else the held changes: all of them, or those at or below each PATH.\n" +
			"On a terminal pier shows held changes and asks first. With none, it makes those that `pier diff` has shown, or that are named.\n" +
			"What you have changed since is merged, or left alone.",
		RunE: func(cmd *cobra.Command, args []string) error {
			r, paths, err := app.chooseReview(choice, args)
			if err := cmp.Or(err, withExit(exitUsage, flags.check(cmd, r))); err != nil {
				return err
			} else if r != nil {
				return app.applyReview(cmd.Context(), r, paths, flags)
			}
			return app.withHeld(paths, func(changes []workspace.Change, named []string) error {
				changes, refusals := app.approved(cmd.Context(), changes, named, flags.held)
				return errors.Join(app.eachChange(changes, "applied", workspace.Change.Apply), refusals)
			})
		},
	}))
}

// approved returns the changes that have a yes, and why the others have none.
func (a *app) approved(ctx context.Context, changes []workspace.Change, named []string, all bool) (yes []workspace.Change, refusals error) {
	if all {
		return changes, nil
	}
	answer, err := terminal.New().Ask(ctx, approve.Question{Kind: approve.Confirm, Subject: "Apply these changes?", Detail: describeChanges(changes)})
	if err == nil && answer.Yes() {
		return changes, nil
	} else if !errors.Is(err, approve.ErrNobody) {
		return nil, cmp.Or(err, errors.New("nothing was applied"))
	}
	seen := a.readShown(a.project)
	for _, change := range changes {
		err := seen.check(change.Path, change.Diff())
		if err != nil && change.Conflict {
			err = workspace.ErrConflict
		}
		if err == nil || errors.Is(err, errNotShown) && slices.Contains(named, change.Path) {
			yes = append(yes, change)
		} else {
			refusals = errors.Join(refusals, fmt.Errorf("%s was not applied: %w", plain.Line(change.Path), err))
		}
	}
	return yes, refusals
}

func discardCommand(app *app) *cobra.Command {
	var choice reviewChoice
	return choice.addTo(&cobra.Command{
		Use:   "discard [PATH…]",
		Short: "Drop a review or held changes, so that the sandbox sees the project's files again",
		RunE: func(cmd *cobra.Command, args []string) error {
			r, paths, err := app.chooseReview(choice, args)
			if err != nil {
				return err
			} else if r != nil {
				return app.discardReview(cmd.Context(), r, paths)
			}
			return app.withHeld(paths, func(changes []workspace.Change, _ []string) error {
				return app.eachChange(changes, "discarded", workspace.Change.Discard)
			})
		},
	})
}

func (a *app) eachChange(changes []workspace.Change, done string, act func(workspace.Change) error) error {
	var failures error
	settled := map[string]string{}
	for _, change := range changes {
		if err := act(change); err != nil {
			failures = errors.Join(failures, err)
		} else {
			settled[change.Path] = ""
			fmt.Fprintln(a.stdout, done, plain.Line(change.Path))
		}
	}
	a.noteShown(a.project, settled)
	return failures
}

func describeChanges(changes []workspace.Change) string {
	var text []string
	for _, change := range changes {
		text = append(text, change.Diff())
	}
	return strings.Join(text, "\n")
}

// withHeld calls use with the held changes at or below the paths, if there are any, and with those paths from the project's root.
func (a *app) withHeld(paths []string, use func([]workspace.Change, []string) error) error {
	if a.noProject != nil {
		return withExit(exitUsage, a.noProject)
	}
	// The defaults will do, since each change carries its rule. So a policy that does not parse locks nobody out.
	view, err := workspace.Open(a.project, a.home, workspace.Rules{})
	if err != nil {
		return err
	}
	defer view.Close()
	var within []string
	for _, given := range paths {
		path, err := a.heldPath(view, given)
		if err != nil {
			return err
		}
		within = append(within, path)
	}
	changes, err := view.Held(within...)
	if err != nil {
		return err
	}
	if len(changes) == 0 {
		a.notice("no changes are held")
		return nil
	}
	return use(changes, within)
}

func (a *app) heldPath(view *workspace.View, given string) (string, error) {
	for _, path := range a.readings(given) {
		if held, err := view.HeldPaths(path); err != nil || len(held) > 0 {
			return path, err
		}
	}
	return "", withExit(exitUsage, fmt.Errorf("no change is held at %s; `pier diff` shows those that are", given))
}
