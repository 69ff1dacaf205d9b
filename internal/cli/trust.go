package cli

import (
	"context"
	"errors"
	"strings"

	"pier/agent/config"
	"pier/internal/jsonc"
	"pier/runner/approve"
	"pier/runner/approve/terminal"
)

// trustQuestion returns a function that asks whether to trust a project. It asks once, before the interface has the
// terminal, even if a first sign-in makes the session again.
func trustQuestion(ctx context.Context, app *app) func(dir string, found []string) (config.Trust, error) {
	var trust config.Trust
	return func(dir string, found []string) (config.Trust, error) {
		if trust != config.Undecided {
			return trust, nil
		}
		file := app.home.Path("trust.json")
		answer, err := terminal.New().Ask(ctx, approve.Question{
			Kind: approve.Trust, Subject: dir, Stores: "this folder, in " + file,
			Detail: "It has " + strings.Join(found, ", ") + ". These can instruct the model, choose among your models, and run extensions in a container.\n" +
				"The sandbox and its policy stay as they are. /trust changes the answer, and can save a no.",
		})
		if trust = config.Distrusted; answer.Yes() {
			trust = config.Trusted
		}
		switch {
		case errors.Is(err, approve.ErrNobody):
			return config.Undecided, nil
		case answer.Scope == approve.Always:
			err = jsonc.Save(file, true, dir)
		}
		return trust, err
	}
}
