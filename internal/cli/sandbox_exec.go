package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pier/internal/plain"
	"pier/internal/screen"
	"pier/internal/shellquote"
	"pier/runner"
	"pier/runner/approve"
	"pier/runner/approve/terminal"
	"pier/sandbox/engines"
	"pier/sandbox/wire"
)

func sandboxExecCommand(app *app) *cobra.Command {
	var review string
	cmd := &cobra.Command{
		Use:   "exec PROGRAM [ARG...]",
		Short: "Run a program in the sandbox, under the project's policy",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, argv []string) error {
			return app.attach(cmd.Context(), review, "exec", argv, terminal.New(), app.onPipes(argv))
		},
	}
	return attachFlags(cmd, &review)
}

func attachFlags(cmd *cobra.Command, review *string) *cobra.Command {
	cmd.Flags().StringVar(review, "review", "", "in the sandbox of the review with this `id`")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func sandboxShellCommand(app *app) *cobra.Command {
	var review string
	cmd := &cobra.Command{
		Use:   "shell [PROGRAM [ARG...]]",
		Short: "Open a shell, or another interactive program, in the sandbox",
		Args:  cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, argv []string) error {
			// The program has the keyboard, so there is no asking the user anything.
			run := app.onTerminal(argv)
			if !isTerminal(app.stdin) {
				run = app.onPipes(argv)
			}
			return app.attach(cmd.Context(), review, "shell", argv, nil, run)
		},
	}
	return attachFlags(cmd, &review)
}

// An attachment runs a program in the sandbox to its end.
type attachment func(context.Context, *runner.Box) (exitCode int, err error)

// attach makes one call through the gate that the model's calls pass, and exits as the program did.
func (a *app) attach(ctx context.Context, review, tool string, argv []string, asker approve.Asker, run attachment) error {
	command, err := shellquote.Command(argv)
	if err != nil {
		return badSetup(err)
	}
	config := a.runnerConfig(asker)
	if config.Review.ID = review; review != "" {
		if _, _, err := a.chooseReview(reviewChoice{id: review}, nil); err != nil {
			return err
		}
	}
	if a.noProject == nil {
		// The point is to look into the sandbox that the last run used.
		last := engines.ReadLast(a.home, a.project.Root)
		if config.Engine == "" {
			config.Engine, config.Image = last.Engine, cmp.Or(config.Image, last.Image)
		}
	}
	r, err := runner.New(config)
	if err != nil {
		return badSetup(err)
	}
	var exitCode int
	notes, err := r.Call(ctx, runner.Call{Tool: tool, Command: command}, func(ctx context.Context, box *runner.Box) (err error) {
		exitCode, err = run(ctx, box)
		return err
	})
	for _, note := range notes {
		a.notice(note)
	}
	if err := errors.Join(err, r.Close()); err != nil || exitCode == 0 {
		return err
	}
	return silentExit(exitCode)
}

func (a *app) runnerConfig(asker approve.Asker) runner.Config {
	return runner.Config{
		Home: a.home, Cwd: a.cwd, Engine: a.engine, Image: a.image, Runtime: a.runtime,
		PolicyFiles: a.policyFiles, Allow: a.allow, ReadOnly: a.readOnly, Asker: asker, Progress: a.stderr,
	}
}

// onPipes passes bytes through unchanged, unless they would reach a terminal. It leaves the keyboard to pier's questions.
func (a *app) onPipes(argv []string) attachment {
	output := func(file *os.File) io.Writer {
		if isTerminal(file) {
			return plain.NewWriter(file)
		}
		return file
	}
	stdio := wire.Stdio{Stdout: output(a.stdout), Stderr: output(a.stderr)}
	if !isTerminal(a.stdin) {
		stdio.Stdin = a.stdin
	}
	return func(ctx context.Context, box *runner.Box) (int, error) {
		return box.Attach(ctx, wire.Exec{Argv: argv}, stdio)
	}
}

// onTerminal gives the program a terminal of its own, and never the user's.
func (a *app) onTerminal(argv []string) attachment {
	return func(ctx context.Context, box *runner.Box) (int, error) {
		keyboard := int(a.stdin.Fd())
		before, err := term.MakeRaw(keyboard)
		if err != nil {
			return 0, err
		}
		defer func() {
			_, _ = a.stdout.WriteString(screen.Reset)
			_ = term.Restore(keyboard, before)
		}()
		resizes, stop := watchSize(keyboard)
		defer stop()
		// The user's own kind of terminal may be unknown in the image, and has features that do not pass.
		request := wire.Exec{Argv: argv, Env: []string{"TERM=xterm-256color"}}
		return box.Attach(ctx, request, wire.Stdio{Stdin: a.stdin, Stdout: screen.NewWriter(a.stdout), Terminal: new(windowSize(keyboard)), Resize: resizes})
	}
}

func watchSize(fd int) (sizes <-chan wire.WindowSize, stop func()) {
	signals, resized := make(chan os.Signal, 1), make(chan wire.WindowSize, 1)
	signal.Notify(signals, syscall.SIGWINCH)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for range signals {
			select {
			case <-resized: // only the latest matters
			default:
			}
			resized <- windowSize(fd)
		}
	})
	return resized, func() {
		signal.Stop(signals)
		close(signals)
		watcher.Wait()
	}
}

func windowSize(fd int) wire.WindowSize {
	cols, rows, _ := term.GetSize(fd)
	return wire.WindowSize{Rows: uint16(cmp.Or(max(rows, 0), 24)), Cols: uint16(cmp.Or(max(cols, 0), 80))}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
