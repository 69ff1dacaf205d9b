package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"pier/images"
	"pier/internal/draft"
	"pier/internal/hostfile"
	"pier/internal/plain"
	"pier/policy"
	"pier/policy/store"
	"pier/runner/approve"
	"pier/runner/approve/terminal"
	"pier/sandbox"
	"pier/sandbox/workspace"
)

func initCommand(app *app) *cobra.Command {
	var yes, onlyPrint bool
	cmd := &cobra.Command{
		Use: "init", Short: "Write a first policy for this project", Args: cobra.NoArgs,
		Long: "Write " + policy.ProjectFile + ", with the registries, guards and compose services that you pick from those that fit the project.\n" +
			"A policy that is there is never overwritten.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			rules, project, err := app.loadPolicy()
			if err != nil {
				return err
			}
			if slices.Contains(rules.Files, policy.ProjectFile) && !onlyPrint {
				return withExit(exitUsage, fmt.Errorf("%s exists, and stays as it is; `pier init --print` shows what pier would suggest", policy.ProjectFile))
			}
			d, err := app.draftPolicy(rules, project)
			if err != nil {
				return err
			}
			if onlyPrint {
				_, err := io.WriteString(app.stdout, d.YAML())
				return err
			}
			if !yes {
				if err = reviewDraft(cmd.Context(), app, d); err != nil && !errors.Is(err, approve.ErrNobody) {
					return err
				}
			}
			return app.adoptPolicy(project, d.YAML(), err == nil)
		},
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "take and approve every suggestion, without asking")
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the suggested policy, and write nothing")
	cmd.MarkFlagsMutuallyExclusive("yes", "print")
	return cmd
}

func (a *app) draftPolicy(rules *policy.Policy, project workspace.Project) (d *draft.Draft, err error) {
	view, err := workspace.Open(project, a.home, workspace.Rules{Paths: rules.Paths})
	if err != nil {
		return nil, err
	}
	defer view.Close()
	view.Approved(func() {
		d, err = draft.New(images.Project{Files: view, Sub: project.Sub, Mount: sandbox.Workspace, Registry: rules.Sandbox.Registry})
	})
	if err != nil {
		return nil, err
	}
	for _, notice := range d.Notices {
		a.notice(plain.Line(notice))
	}
	return d, nil
}

func reviewDraft(ctx context.Context, app *app, d *draft.Draft) error {
	for _, question := range []struct {
		section draft.Section
		title   string
	}{
		{draft.Allow, "Which registries may the sandbox download from?"},
		{draft.Hide, "Which files should it not see?"},
		{draft.Ask, "Which commands should wait for your yes?"},
		{draft.Services, "Which services should run beside it?"},
	} {
		var items []terminal.Item
		for i, offer := range d.Offers {
			if offer.Section == question.section {
				items = append(items, terminal.Item{Label: offer.Name + " (" + offer.Why + ")", Picked: &d.Offers[i].Chosen})
			}
		}
		for len(items) > 0 {
			if err := terminal.Pick(ctx, question.title, items); err != nil {
				return err
			}
			clash := d.Clash()
			if clash == nil {
				break
			}
			app.notice(plain.Line(clash.Error()))
		}
	}
	answer, err := terminal.New().Ask(ctx, approve.Question{Kind: approve.Confirm, Subject: "Write and approve " + policy.ProjectFile + "?", Detail: d.YAML()})
	if err == nil && !answer.Yes() {
		return errors.New("nothing was written")
	}
	return err
}

// adoptPolicy writes the project's policy. What it asks for came from the project's files, so it is approved only on the user's word.
func (a *app) adoptPolicy(project workspace.Project, text string, approved bool) error {
	if err := policy.Check(policy.ProjectFile, []byte(text), policy.Project); err != nil {
		return err
	}
	if err := createIn(project.Root, policy.ProjectFile, text); err != nil {
		return fmt.Errorf("cannot write %s: %w", policy.ProjectFile, err)
	}
	a.notice("wrote " + plain.Line(filepath.Join(project.Root, policy.ProjectFile)))
	rules, _, err := a.loadPolicy()
	switch {
	case err != nil || len(rules.Requests) == 0:
		return err
	case !approved:
		a.notice("there was no terminal to ask on, so its hosts and services wait for `pier policy approve`")
		return nil
	}
	if err := store.Approve(a.home, project.Root, rules.Requests); err != nil {
		return err
	}
	fmt.Fprint(a.stdout, listRules(rules.Requests, consequence))
	a.notice("approved for you; `pier doctor` checks the rest")
	return nil
}

func createIn(dir, name, text string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Mkdir(path.Dir(name), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return hostfile.Create(root, name, 0o666, func(file *os.File) error {
		_, err := file.WriteString(text)
		return err
	})
}
