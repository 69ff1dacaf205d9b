package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"pier/internal/patch"
	"pier/runner"
	"pier/runner/checkpoint"
	"pier/sandbox/workspace"
)

func checkpointsCommand(app *app) *cobra.Command {
	var asJSON bool
	var choice reviewChoice
	cmd := &cobra.Command{
		Use: "checkpoints", Short: "List the states of the project's files that can be restored", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var list []checkpoint.Checkpoint
			err := app.withCheckpoints(choice, func(c *checkpoint.Checkpoints) (err error) {
				if _, killed := c.Pending(); killed {
					app.notice("a restore was cut off; finish it or roll it back, with `pier undo` or `pier redo`")
				}
				list, err = c.List()
				return err
			})
			switch {
			case err != nil:
			case len(list) == 0:
				app.notice("the agent has changed no file in this project")
			case !asJSON:
				err = checkpoint.Print(app.stdout, list)
			default:
				for _, point := range list {
					err = errors.Join(err, json.NewEncoder(app.stdout).Encode(point))
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "one JSON object to a line")
	return choice.addTo(cmd)
}

func undoCommand(app *app) *cobra.Command {
	return app.restoreCommand(&cobra.Command{
		Use: "undo [CHECKPOINT]", Short: "Take back the last prompt's changes to files, or go to a checkpoint", Args: cobra.MaximumNArgs(1),
	}, func(c *checkpoint.Checkpoints, args []string, force bool) (checkpoint.Result, error) {
		if len(args) == 0 {
			return c.Undo(nil, force)
		}
		numbers, ok := checkpointNumbers(args)
		if !ok {
			return checkpoint.Result{}, withExit(exitUsage, fmt.Errorf("%q is not a checkpoint's number; `pier checkpoints` lists them", args[0]))
		}
		return c.Go(numbers[0], force)
	})
}

func redoCommand(app *app) *cobra.Command {
	return app.restoreCommand(&cobra.Command{Use: "redo", Short: "Take back the last undo", Args: cobra.NoArgs},
		func(c *checkpoint.Checkpoints, _ []string, force bool) (checkpoint.Result, error) {
			return c.Redo(force)
		})
}

func (a *app) restoreCommand(cmd *cobra.Command, restore func(c *checkpoint.Checkpoints, args []string, force bool) (checkpoint.Result, error)) *cobra.Command {
	force := cmd.Flags().Bool("force", false, "go on in spite of conflicts; your own versions are saved as a checkpoint")
	var choice reviewChoice
	choice.addTo(cmd).RunE = func(_ *cobra.Command, args []string) error {
		if err := a.checkUndoTarget(choice); err != nil {
			return err
		}
		var result checkpoint.Result
		err := a.withCheckpoints(choice, func(c *checkpoint.Checkpoints) (err error) {
			result, err = restore(c, args, *force)
			return err
		})
		if _, stopped := errors.AsType[checkpoint.Conflicts](err); stopped {
			return fmt.Errorf("%w\nWith --force, pier saves your versions as a checkpoint and goes on, and `pier redo` takes that back", err)
		}
		if lines := checkpoint.Summary(result.Changes); len(lines) > 0 {
			fmt.Fprintln(a.stdout, strings.Join(lines, "\n"))
		}
		if err == nil {
			a.notice(result.String())
			a.mentionHeld()
		}
		return err
	}
	return cmd
}

// mentionHeld is for the held changes of a prompt that was undone, which `pier apply` would still make.
func (a *app) mentionHeld() {
	view, err := workspace.Open(a.project, a.home, workspace.Rules{})
	if err != nil {
		return
	}
	defer view.Close()
	if held, _ := view.HeldPaths(); len(held) > 0 { // `pier diff` reports a failure
		a.notice("held changes are as they were; see `pier diff`, and drop them with `pier discard`")
	}
}

func (a *app) withCheckpoints(choice reviewChoice, use func(*checkpoint.Checkpoints) error) error {
	if a.noProject != nil {
		return withExit(exitUsage, a.noProject)
	}
	config := a.runnerConfig(nil)
	config.Review.ID = choice.id
	view, err := runner.View(config)
	if err != nil {
		return withExit(exitUsage, err)
	}
	defer view.Close()
	if err = checkpoint.With(view, use); errors.Is(err, checkpoint.ErrUnknown) {
		return withExit(exitUsage, fmt.Errorf("%w; `pier checkpoints` lists those that there are", err))
	}
	return err
}

// checkpointNumbers is false unless there are one or two arguments, and all are numbers.
func checkpointNumbers(args []string) (numbers []int, ok bool) {
	for _, arg := range args {
		number, err := strconv.ParseUint(arg, 10, 31)
		if err != nil {
			return nil, false
		}
		numbers = append(numbers, int(number))
	}
	return numbers, len(args) == 1 || len(args) == 2
}

// diffCheckpoints shows the changes from one checkpoint to another, or to the files as they are. With none, it shows the last prompt's.
func (a *app) diffCheckpoints(choice reviewChoice, numbers []int) error {
	// A pager that waits must not hold up a run, so the diff is written once the checkpoints are closed.
	spool, err := newSpool()
	if err != nil {
		return err
	}
	defer spool.Close()
	var omitted []string
	err = a.withCheckpoints(choice, func(c *checkpoint.Checkpoints) (err error) {
		if numbers = append(numbers, checkpoint.Now); len(numbers) == 1 {
			from, to, mixed, err := c.LastPrompt()
			if err != nil {
				return err
			}
			what := "the last prompt's changes"
			if mixed {
				what += " and those that other runs made meanwhile"
			}
			a.notice(fmt.Sprintf("these are %s, from checkpoint %d to %d", what, from, to))
			numbers = []int{from, to}
		}
		text := bufio.NewWriter(spool)
		omitted, err = c.Diff(text, patch.Printer{Terminal: isTerminal(a.stdout)}, numbers[0], numbers[1])
		return errors.Join(err, text.Flush())
	})
	if err == nil {
		_, err = io.Copy(a.stdout, io.NewSectionReader(spool, 0, math.MaxInt64))
	}
	for _, line := range omitted {
		a.notice("left out: " + line)
	}
	return err
}

// newSpool returns a file that has no name.
func newSpool() (*os.File, error) {
	file, err := os.CreateTemp("", "pier-diff")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
