package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pier/agent"
	"pier/agent/batch"
	"pier/agent/mode"
	"pier/agent/report"
)

// batchCommand shares the run's own flags, but for those that choose a session or a screen.
func batchCommand(app *app, f *runFlags, ofRun *pflag.FlagSet) *cobra.Command {
	var config batch.Config
	cmd := &cobra.Command{
		Use:   "batch TASKS.yaml",
		Short: "Run many tasks at once, each in its own sandbox and copy",
		Long: "Run the tasks in a file, and leave each one's patch, report, session and audit log in a folder.\n" +
			"Run again, it does only what is unfinished. The budgets are the total for all tasks.",
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&config.Parallel, "parallel", 4, "run this `number` of tasks at once")
	flags.StringVar(&config.Out, "out", "", "keep the results in this `folder` (required)")
	ofRun.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains([]string{
			"print", "use-theme", "list-models", "continue", "resume", "session", "session-id", "fork", "session-dir", "no-session",
			"name", "export", "share", "detach", "report", "review",
		}, flag.Name) {
			flags.AddFlag(new(*flag))
		}
	})
	flags.Lookup("mode").Usage = "output `mode`: text or json"
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if config.Out == "" {
			return withExit(exitUsage, errors.New("a batch needs a folder for its results: add --out FOLDER"))
		}
		if f.mode == "rpc" {
			return withExit(exitUsage, errors.New("a batch has no RPC mode: use --mode text or json"))
		}
		if err := errors.Join(f.check(nil), f.planUnattended(flags)); err != nil {
			return withExit(exitUsage, err)
		}
		if config.Tasks, err = batch.Load(args[0]); err != nil {
			return withExit(exitUsage, err)
		}
		config.Session = f.config(cmd.Context(), app)
		progress := newBatchProgress(app.stderr, config.Session.Unattended.Budget)
		if config.Watch = progress.see; f.mode == "json" {
			config.Watch = func(event batch.Event) { _ = mode.WriteLine(app.stdout, "batch", event) } // the files have the results
		}
		ended, err := batch.Run(cmd.Context(), config)
		if progress.close(); ended != nil && f.mode == "text" {
			err = errors.Join(err, printBatch(app.stdout, ended))
		}
		return batchExit(ended, config.Out, err)
	}
	return cmd
}

// batchExit gives the code of the failure that most needs the user.
func batchExit(ended []batch.Event, out string, err error) error {
	code := exitFailed
	failed := slices.ContainsFunc(ended, func(e batch.Event) bool {
		return e.State == batch.State(report.Failed) || e.State == batch.State(report.Stuck)
	})
	switch {
	case errors.Is(err, agent.ErrNoSandbox):
		code = exitNoSandbox
	case errors.Is(err, batch.ErrSetUp), errors.Is(err, agent.ErrExtensions):
		code = exitUsage
	case errors.Is(err, agent.ErrBudget) && !failed:
		code = exitBudget
	}
	if left := len(slices.DeleteFunc(slices.Clone(ended), func(e batch.Event) bool { return e.State == batch.Done })); left > 0 {
		err = fmt.Errorf("%d of %d tasks are not done; see the reports in %s, and run the same command to go on", left, len(ended), out)
	}
	return withExit(code, err)
}
