package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pier/agent"
	"pier/agent/detached"
	"pier/agent/mode"
	"pier/agent/tui"
	"pier/internal/plain"
	"pier/runner/approve/terminal"
)

// runDetached is --detach, in the process that the user started and in the one that stays.
func (f *runFlags) runDetached(ctx context.Context, app *app, args []string) error {
	host := detached.Launched()
	if host == nil {
		code, err := detached.Launch(ctx)
		if code != 0 {
			return silentExit(code)
		}
		return err
	}
	in, err := readInput(ctx, app, args, f.impliedTask(app))
	if err != nil {
		return withExit(exitUsage, err)
	}
	f.Resources.AskTrust = trustQuestion(ctx, app)
	c := f.config(ctx, app)
	leave := host.Join(c.Asker, io.Discard)
	c.Asker, c.Stderr = host, host
	s, err := agent.New(c)
	if err != nil {
		return withExit(exitUsage, err)
	}
	defer s.Close()
	prompts, err := in.prompts(s)
	if err != nil {
		return withExit(exitUsage, err)
	}
	// What can go wrong at the start should do so while the user is still here.
	if err = s.Runner().Started(ctx); err == nil && terminal.Present() {
		err = s.Runner().AskAhead(ctx)
	}
	if err == nil {
		err = s.Extensions().Ready(ctx)
	}
	if leave(); err != nil {
		return err
	}
	return host.Serve(ctx, s, detached.Config{
		Home: app.home, Dir: app.cwd, Prompts: prompts,
		Announce: func(run detached.Run) (err error) {
			app.notice(fmt.Sprintf("detached; see `pier logs -f %s`, `pier attach %[1]s` and `pier stop %[1]s`", run.ID))
			if f.mode == "json" {
				return mode.WriteLine(app.stdout, "", run)
			}
			_, err = fmt.Fprintln(app.stdout, run.ID)
			return err
		},
		Show: func(ctx context.Context, stdin, stdout *os.File) error {
			visit := f.screen(app, agent.Config{Dir: c.Dir, Home: c.Home})
			visit.Stdin, visit.Stdout, visit.Detached = stdin, stdout, host
			return tui.Run(ctx, visit)
		},
	})
}

func psCommand(app *app) *cobra.Command {
	var asJSON, all bool
	cmd := &cobra.Command{
		Use:   "ps",
		Short: "List the detached runs",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			const recent = 10
			runs, err := detached.List(app.home)
			if len(runs) == 0 && err == nil {
				app.notice("there are no detached runs")
				return nil
			}
			table, ended := tabwriter.NewWriter(app.stdout, 0, 0, 2, ' ', 0), 0
			if !asJSON {
				fmt.Fprintln(table, "RUN\tSTATE\tSTARTED\tPROJECT\tTASK")
			}
			for _, run := range runs {
				if run.State != detached.Running {
					ended++
				}
				if asJSON {
					err = errors.Join(err, mode.WriteLine(app.stdout, "", run))
				} else if all || ended <= recent || run.State == detached.Running {
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.60s\n", run.ID, run.State, run.Started.Local().Format("2006-01-02 15:04"),
						plain.Line(run.Project), plain.Line(strings.Join(strings.Fields(run.Task), " ")))
				}
			}
			return errors.Join(err, table.Flush())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line, with the report of a run that has ended")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list every run that has ended, not only the last ten")
	return cmd
}

// runCommand makes a command about the run that its argument names, or about the project's.
func runCommand(app *app, name, short string, do func(context.Context, detached.Run) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " [RUN]", Short: short, Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			run, err := detached.Find(app.home, strings.Join(args, ""), app.project.Root)
			if err != nil {
				return withExit(exitUsage, err)
			}
			return do(cmd.Context(), run)
		},
	}
}

func logsCommand(app *app) *cobra.Command {
	var asJSON, follow bool
	cmd := runCommand(app, "logs", "Show what a detached run has done, and its report", func(ctx context.Context, run detached.Run) error {
		var out io.Writer = app.stdout
		if !asJSON {
			out = plain.NewWriter(out)
		}
		if err := run.Log(ctx, out, asJSON, follow); err != nil || !follow && run.State == detached.Running {
			return err
		}
		run, err := run.Wait(ctx)
		if err == nil && run.Report == nil {
			app.notice(epitaph(run))
		}
		return err
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the run ends")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print events as JSON lines, of which the last is the report")
	return cmd
}

func stopCommand(app *app) *cobra.Command {
	return runCommand(app, "stop", "Stop a detached run, and show its report", func(ctx context.Context, run detached.Run) error {
		run, err := run.Stop(ctx)
		if err == nil {
			_, err = fmt.Fprintln(app.stdout, epitaph(run))
		}
		return err
	})
}

func attachCommand(app *app) *cobra.Command {
	return runCommand(app, "attach", "Open a detached run in the terminal interface", func(ctx context.Context, run detached.Run) error {
		if run.State != detached.Running {
			return fmt.Errorf("run %s has ended, so there is nothing to attach to.\n%s", run.ID, epitaph(run))
		}
		before, err := term.GetState(int(app.stdin.Fd()))
		if err != nil || !isTerminal(app.stdout) || tui.LinesOnly() {
			return withExit(exitUsage, errors.New("pier attach needs a full-screen terminal; `pier logs -f` does not"))
		}
		ending, err := run.Attach(ctx, app.stdin, app.stdout)
		// A crash leaves the terminal raw, and so may an editor that was ended with the run.
		restoreErr := term.Restore(int(app.stdin.Fd()), before)
		if errors.Is(err, detached.ErrCrashed) {
			fmt.Fprint(app.stdout, tui.ResetScreen)
			return errors.Join(fmt.Errorf("%w; see `pier logs %s`", err, run.ID), restoreErr)
		}
		switch {
		case err != nil:
		case !ending:
			app.notice(fmt.Sprintf("detached; run %s goes on until it is done, or until `pier stop`", run.ID))
		default:
			if run, err = run.Wait(ctx); err == nil {
				_, err = fmt.Fprintln(app.stdout, epitaph(run))
			}
		}
		return err
	})
}

// epitaph says how a run ended.
func epitaph(run detached.Run) string {
	if run.Report != nil {
		return strings.TrimSuffix(run.Report.Text(), "\n")
	}
	return fmt.Sprintf("Run %s was killed, and left no report. To go on, in %s: pier --session %s", run.ID, plain.Line(run.Dir), plain.Line(run.Session))
}
