package cli

import (
	"context"
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"pier/internal/plain"
	"pier/sandbox"
	"pier/sandbox/engines"
)

func sandboxCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "sandbox", Short: "Look into and manage the project's container", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	// These read no policy, so that a mistake in one never stands in the way of cleaning up.
	manage := func(use, short string, run func(context.Context, []sandbox.Engine) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			// ls and prune work outside a project too
			found, missing := engines.Reachable(cmd.Context(), engines.Request{Home: app.home, Root: app.project.Root, Engine: app.engine})
			if len(found) == 0 && missing != nil {
				return badSetup(missing)
			}
			return errors.Join(run(cmd.Context(), found), missing)
		}}
	}
	thisProject := func(act func(sandbox.Project, context.Context) error) func(context.Context, []sandbox.Engine) error {
		return func(ctx context.Context, found []sandbox.Engine) error {
			if app.noProject != nil {
				return badSetup(app.noProject)
			}
			var err error
			roots := append(app.reviewStore().Roots(), app.project.Root)
			for _, engine := range found {
				for _, root := range roots {
					err = errors.Join(err, act(sandbox.Project{Engine: engine, Home: app.home, Root: root}, ctx))
				}
			}
			return err
		}
	}
	cmd.AddCommand(
		manage("ls", "List every project's sandbox", app.listSandboxes),
		sandboxShellCommand(app),
		sandboxExecCommand(app),
		manage("stop", "Stop this project's containers; their home and caches stay", thisProject(sandbox.Project.Stop)),
		manage("rm", "Remove this project's containers, home, private folders and services' data; held changes and reviews stay", thisProject(sandbox.Project.Remove)),
		manage("prune", "Remove stopped containers, unused set-ups, and the sandboxes of projects that are gone", app.pruneSandboxes),
	)
	return cmd
}

// badSetup gives exit code 2 to any failure but the lack of a sandbox.
func badSetup(err error) error {
	if errors.Is(err, sandbox.ErrUnavailable) {
		return err
	}
	return withExit(exitUsage, err)
}

func (a *app) sandboxes(ctx context.Context, found []sandbox.Engine) (all []sandbox.Summary, err error) {
	for _, engine := range found {
		summaries, failed := sandbox.List(ctx, engine, a.home)
		all, err = append(all, summaries...), errors.Join(err, failed)
	}
	return all, err
}

func (a *app) listSandboxes(ctx context.Context, found []sandbox.Engine) error {
	summaries, err := a.sandboxes(ctx, found)
	if len(summaries) == 0 {
		return err
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PROJECT\tSTATE\tIMAGE\tCONTAINER\tENGINE")
	for _, summary := range summaries {
		if len(summary.Running) == 0 {
			fmt.Fprintf(table, "%s\tstopped\t-\t-\t%s\n", plain.Line(summary.Root), sandbox.Kind(summary.Engine))
		}
		for _, container := range summary.Running {
			fmt.Fprintf(table, "%s\trunning\t%s\t%s\t%s\n", plain.Line(summary.Root), plain.Line(container.Image), container.Name, sandbox.Kind(summary.Engine))
		}
	}
	return errors.Join(err, table.Flush())
}

func (a *app) pruneSandboxes(ctx context.Context, found []sandbox.Engine) error {
	summaries, err := a.sandboxes(ctx, found)
	for _, summary := range summaries {
		err = errors.Join(err, summary.Prune(ctx))
	}
	for _, engine := range found {
		err = errors.Join(err, sandbox.PruneLayers(ctx, engine, a.home, time.Now().AddDate(0, 0, -14)))
	}
	return err
}
