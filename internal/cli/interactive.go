package cli

import (
	"context"
	"errors"

	"pier"
	"pier/agent"
	"pier/agent/mode"
	"pier/agent/tui"
	"pier/policy"
)

// interactive reports whether to open the interface. As in Pi, a pipe at either end means one run and its printed reply.
func (f *runFlags) interactive(app *app) bool {
	return !f.print && f.mode == "text" && isTerminal(app.stdin) && isTerminal(app.stdout)
}

func (f *runFlags) interact(ctx context.Context, app *app, args []string) error {
	in := parseInput(app, args)
	f.Resources.AskTrust = trustQuestion(ctx, app)
	screen := f.screen(app, f.config(ctx, app))
	screen.Opening = func(s *agent.Session) ([]mode.Prompt, error) {
		if len(in.files)+len(in.messages) == 0 {
			return nil, nil
		}
		return in.prompts(s)
	}
	err := tui.Run(ctx, screen)
	if _, early := errors.AsType[tui.StartError](err); early {
		return withExit(exitUsage, err)
	}
	return err
}

func (f *runFlags) screen(app *app, c agent.Config) tui.Config {
	return tui.Config{
		Agent: c, Version: version(), Changelog: pier.Changelog, Theme: f.theme,
		Stdin: app.stdin, Stdout: app.stdout, Host: app.host(), Browse: app.openBrowser,
		ListRules: func(p *policy.Policy) string { return listRules(foldDefaults(p.Rules()), policy.Rule.Source) },
	}
}
