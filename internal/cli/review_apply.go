package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"pier/internal/plain"
	"pier/runner/approve"
	"pier/runner/approve/terminal"
	"pier/runner/review"
)

// applyFlags concern only a review, but for held.
type applyFlags struct {
	branch, message   string
	pick, held, force bool
}

func (f *applyFlags) addTo(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVarP(&f.branch, "branch", "b", "", "commit the review to a new branch of this `name`, and leave the checkout as it is")
	flags.StringVarP(&f.message, "message", "m", "", "the `text` of that commit")
	flags.BoolVarP(&f.pick, "interactive", "i", false, "choose the review's files from a list")
	flags.BoolVar(&f.held, "held", false, "say yes to all held changes, seen or not")
	flags.BoolVar(&f.force, "force", false, "take the review's version of files that you have changed too")
	cmd.MarkFlagsMutuallyExclusive("branch", "force")
	return cmd
}

// check refuses what would otherwise be ignored. An empty name must not turn a commit into a change of the checkout.
func (f applyFlags) check(cmd *cobra.Command, r *review.Review) error {
	switch {
	case r == nil && (f != applyFlags{held: f.held} || cmd.Flags().Changed("branch")):
		return errors.New("no review is open, and only a review takes --branch, --message, --interactive and --force")
	case f.branch == "" && (f.message != "" || cmd.Flags().Changed("branch")):
		return errors.New("give the branch a name: --branch NAME")
	}
	return nil
}

func (a *app) applyReview(ctx context.Context, r *review.Review, given []string, f applyFlags) error {
	return a.settleReview(ctx, r, given, func(c *review.Comparison, changes []review.Change, paths []string) (err error) {
		if f.pick {
			if changes, err = pickChanges(ctx, changes); err != nil {
				return err
			}
		}
		taken, held := review.Split(changes)
		seen := a.readShown(r.Tree())
		for _, change := range held {
			yes, err := f.approves(ctx, c, change, paths, seen)
			if err != nil {
				return err
			} else if yes {
				taken = append(taken, change)
			} else {
				a.notice(plain.Line(fmt.Sprintf("%s is held by %s, and needs its own yes: name it to `pier apply`, or add --held", change.Path, change.Held)))
			}
		}
		if f.branch != "" {
			return a.branchReview(c, taken, f)
		}
		return a.takeChanges(c, taken, f)
	})
}

func pickChanges(ctx context.Context, changes []review.Change) (chosen []review.Change, err error) {
	if len(changes) == 0 {
		return nil, nil
	}
	picked := make([]bool, len(changes))
	var items []terminal.Item
	for i, change := range changes {
		picked[i] = change.Held == nil
		items = append(items, terminal.Item{Label: change.Label(), Picked: &picked[i]})
	}
	if err := terminal.Pick(ctx, "Apply which changes?", items); errors.Is(err, approve.ErrNobody) {
		return nil, withExit(exitUsage, errors.New("--interactive needs a terminal; name the paths instead"))
	} else if err != nil {
		return nil, err
	}
	for i, change := range changes {
		if picked[i] {
			chosen = append(chosen, change)
		}
	}
	return chosen, nil
}

// approves asks about a held change. With nobody to ask, to name the file itself is the yes; to name a folder is not.
func (f applyFlags) approves(ctx context.Context, c *review.Comparison, change review.Change, named []string, seen *shown) (bool, error) {
	if f.held {
		return true, nil
	}
	diff := heldDiff(c, change)
	answer, err := terminal.New().Ask(ctx, approve.Question{Kind: approve.Confirm, Subject: "Apply the held change to " + change.Path + "?", Detail: diff})
	if errors.Is(err, approve.ErrNobody) {
		yes := slices.Contains(named, change.Path)
		if err := seen.check(change.Path, diff); yes && errors.Is(err, errShownOther) {
			return false, fmt.Errorf("nothing was applied, because of %s: %w", plain.Line(change.Path), err)
		}
		return yes, nil
	}
	return answer.Yes(), err
}

func (a *app) takeChanges(c *review.Comparison, changes []review.Change, f applyFlags) error {
	results, err := c.Apply(changes, review.Options{Force: f.force})
	for _, result := range results {
		if result.Outcome != review.Refused {
			fmt.Fprintln(a.stdout, result.Outcome, plain.Line(result.Path))
		}
		if result.Err != nil {
			a.notice(plain.Line(result.Err.Error()))
			err = silentExit(exitFailed)
		}
	}
	return err
}

func (a *app) branchReview(c *review.Comparison, changes []review.Change, f applyFlags) error {
	made, err := c.Branch(f.branch, f.message, changes)
	if err != nil {
		return err
	}
	for _, text := range made.Notices {
		a.notice(text)
	}
	_, err = fmt.Fprintf(a.stdout, "made the branch %s at %.12s\n", f.branch, made.Commit)
	return err
}
