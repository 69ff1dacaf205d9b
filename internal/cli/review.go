package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"pier/internal/plain"
	"pier/runner"
	"pier/runner/review"
)

// A reviewChoice tells the commands for changes what to work on.
type reviewChoice struct {
	id   string
	none bool
}

func (c *reviewChoice) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&c.id, "review", "", "work on the review with this `id`")
	cmd.Flags().BoolVar(&c.none, "no-review", false, "work on the checkout, though a review is open")
	cmd.MarkFlagsMutuallyExclusive("review", "no-review")
	return cmd
}

// reviewStore reads no policy, so that a mistake in one never stands in the way of listing or dropping a review.
func (a *app) reviewStore() review.Store { return review.Store{Home: a.home, Project: a.project} }

// chooseReview returns nil if there is none to work on, and the arguments that are left. The first may be a review's id.
func (a *app) chooseReview(choice reviewChoice, args []string) (*review.Review, []string, error) {
	if a.noProject != nil || choice.none {
		return nil, args, withExit(exitUsage, a.noProject)
	}
	store := a.reviewStore()
	if choice.id != "" {
		r, err := store.Find(choice.id)
		return r, args, withExit(exitUsage, err)
	}
	if len(args) > 0 {
		if r, err := store.Find(args[0]); err == nil {
			return r, args[1:], nil
		}
	}
	open, err := store.Open()
	switch {
	case err != nil || len(open) == 0:
		return nil, args, err
	case len(open) == 1:
		return open[0], args, nil
	}
	return nil, nil, withExit(exitUsage, fmt.Errorf("%d reviews are open; name one with --review ID:\n%s", len(open), strings.TrimSpace(describeReviews(open))))
}

// checkUndoTarget keeps an undo that was meant for a review's work from taking back older work in the checkout.
func (a *app) checkUndoTarget(choice reviewChoice) error {
	if choice != (reviewChoice{}) || a.noProject != nil {
		return nil
	}
	open, _ := a.reviewStore().Open() // one that cannot be read must not stand in the way
	for _, r := range slices.Backward(open) {
		if r.ChangedLast() {
			return withExit(exitUsage, fmt.Errorf("the latest changes are in review %[1]s, and not in your checkout; add --review %[1]s, or --no-review for the checkout", r.ID))
		}
	}
	return nil
}

// A changesFunc gets a review's changes at or below some paths, and those paths from the project's root.
type changesFunc func(c *review.Comparison, changes []review.Change, paths []string) error

func (a *app) withChanges(r *review.Review, given []string, use changesFunc) error {
	store, err := runner.Reviews(a.runnerConfig(nil))
	if err == nil {
		r, err = store.Find(r.ID)
	}
	if err != nil {
		return withExit(exitUsage, err)
	}
	c, err := r.Compare()
	if err != nil {
		return err
	}
	defer c.Close()
	var paths []string
	for _, name := range given {
		candidates := a.readings(name)
		i := slices.IndexFunc(candidates, func(path string) bool { return len(c.Select(path)) > 0 })
		if i < 0 {
			return withExit(exitUsage, fmt.Errorf("review %s has no change at %s; `pier diff` shows those that it has", r.ID, name))
		}
		paths = append(paths, candidates[i])
	}
	return use(c, c.Select(paths...), paths)
}

// readings takes a path from the current folder, or else from the project's root, as pier lists them.
func (a *app) readings(given string) []string {
	if inside, err := filepath.Rel(a.project.Root, given); err == nil {
		return []string{inside, filepath.Clean(given)}
	}
	return []string{filepath.Join(a.project.Sub, given), filepath.Clean(given)}
}

func (a *app) diffReview(r *review.Review, paths []string) error {
	return a.withChanges(r, paths, func(c *review.Comparison, changes []review.Change, _ []string) error {
		if len(changes) == 0 {
			a.notice("review " + r.ID + " has " + c.Summary())
		}
		if c.OthersHeld() {
			a.notice("the project has held changes of its own too; see `pier diff --no-review`")
		}
		// Taken first, so that a file which changes meanwhile does not count as shown.
		_, held := review.Split(changes)
		diffs := map[string]string{}
		for _, change := range held {
			diffs[change.Path] = heldDiff(c, change)
		}
		if err := c.Diff(a.stdout, changes, isTerminal(a.stdout)); err != nil {
			return err
		}
		a.noteShown(r.Tree(), diffs)
		return nil
	})
}

func heldDiff(c *review.Comparison, change review.Change) string {
	var diff strings.Builder
	_ = c.Diff(&diff, []review.Change{change}, true) // the text says why a held change cannot be shown
	return strings.TrimLeft(diff.String(), "\n")
}

func (a *app) discardReview(ctx context.Context, r *review.Review, paths []string) error {
	if len(paths) == 0 {
		err := r.Remove(ctx)
		if errors.Is(err, review.ErrInUse) {
			return fmt.Errorf("%w; end that first, or undo its changes with `pier discard .`", err)
		} else if err == nil {
			fmt.Fprintln(a.stdout, "discarded review", r.ID)
		}
		return err
	}
	return a.settleReview(ctx, r, paths, func(c *review.Comparison, changes []review.Change, _ []string) error {
		if err := c.Discard(changes); err != nil {
			return err
		}
		for _, change := range changes {
			fmt.Fprintln(a.stdout, "discarded", plain.Line(change.Path))
		}
		return nil
	})
}

// settleReview is withChanges for a command that may leave the review with nothing, and so close it.
func (a *app) settleReview(ctx context.Context, r *review.Review, given []string, use changesFunc) error {
	var outcome error
	if err := a.withChanges(r, given, func(c *review.Comparison, changes []review.Change, paths []string) error {
		outcome = use(c, changes, paths)
		return nil
	}); err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	text, err := r.Finish(ctx)
	if err == nil {
		a.notice(plain.Line(text))
	}
	return cmp.Or(outcome, err)
}

func reviewsCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use: "reviews", Short: "List the project's open reviews", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if app.noProject != nil {
				return withExit(exitUsage, app.noProject)
			}
			open, err := app.reviewStore().Open()
			if len(open) > 0 {
				fmt.Fprint(app.stdout, describeReviews(open))
			} else if err == nil {
				app.notice("no review is open")
			}
			return err
		},
	}
}

func describeReviews(open []*review.Review) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "REVIEW\tSTARTED\tSTATE\tCHANGES")
	for _, r := range open {
		state := "waiting"
		if r.Running() {
			state = "running"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.ID, r.Started.Local().Format("2006-01-02 15:04"), state, plain.Line(r.Glimpse()))
	}
	_ = table.Flush() // to memory
	return text.String()
}
