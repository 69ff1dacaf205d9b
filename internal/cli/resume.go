package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"
	"charm.land/huh/v2"

	"pier/agent/session"
	"pier/internal/plain"
)

// How many sessions --resume offers at a time, and how many an error lists. Each must be read to be described.
const (
	offered = 200
	listed  = 20
)

// resumeQuestion returns a function that offers sessions. It asks once, even if a first sign-in makes the session again.
func resumeQuestion(ctx context.Context) func(here []session.Info, all func() []session.Info) (session.Info, error) {
	var chosen session.Info
	return func(here []session.Info, all func() []session.Info) (_ session.Info, err error) {
		if chosen.Path == "" {
			chosen, err = chooseSession(ctx, here, all)
		}
		return chosen, err
	}
}

func chooseSession(ctx context.Context, here []session.Info, all func() []session.Info) (session.Info, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		text := "--resume needs a terminal; give --session a path or an id"
		for _, info := range here[:min(len(here), listed)] {
			text += "\n  " + plain.Line(info.ID) + "  " + describeSession(info)
		}
		return session.Info{}, errors.New(text)
	}
	defer tty.Close()
	if len(here) > 0 {
		if chosen, err := pageSessions(ctx, tty, here, true); err != nil || chosen.Path != "" {
			return chosen, err
		}
	}
	stored := all()
	if len(stored) == 0 {
		return session.Info{}, errors.New("there is no session to resume")
	}
	return pageSessions(ctx, tty, stored, false)
}

// pageSessions offers some at a time. It returns no session if the user asks for those of all folders.
func pageSessions(ctx context.Context, tty *os.File, stored []session.Info, here bool) (session.Info, error) {
	const older, everywhere = -1, -2
	title := "Continue which session?"
	if !here {
		title = "Continue which session, in its own folder?"
	}
	for start := 0; ; start += offered {
		var options []huh.Option[int]
		for i := start; i < min(start+offered, len(stored)); i++ {
			line := describeSession(stored[i])
			if !here {
				line += "  (" + plain.Line(stored[i].Cwd) + ")"
			}
			options = append(options, huh.NewOption(line, i))
		}
		if rest := len(stored) - start - offered; rest > 0 {
			options = append(options, huh.NewOption(fmt.Sprintf("Older sessions (%d)…", rest), older))
		}
		if here {
			options = append(options, huh.NewOption("Sessions of all folders…", everywhere))
		}
		switch chosen, err := pick(ctx, tty, title, options); {
		case err != nil || chosen == everywhere:
			return session.Info{}, err
		case chosen != older:
			return stored[chosen], nil
		}
	}
}

func pick(ctx context.Context, tty *os.File, title string, options []huh.Option[int]) (chosen int, err error) {
	const rows = 15
	chosen = options[0].Value // where the cursor starts
	keys := huh.NewDefaultKeyMap()
	keys.Quit = key.NewBinding(key.WithKeys("ctrl+c", "ctrl+d"))
	question := huh.NewSelect[int]().Title(title).Options(options...).Height(min(len(options), rows) + 2).Value(&chosen)
	form := huh.NewForm(huh.NewGroup(question)).WithKeyMap(keys).WithProgramOptions(tea.WithoutSignalHandler())
	err = form.WithInput(tty).WithOutput(tty).RunWithContext(ctx)
	if errors.Is(err, huh.ErrUserAborted) || ctx.Err() != nil {
		err = silentExit(exitInterrupted)
	}
	return chosen, err
}

func describeSession(info session.Info) string {
	title, err := info.Title()
	if err != nil {
		title = "(unreadable)"
	}
	title = strings.Join(strings.Fields(fmt.Sprintf("%.200s", cmp.Or(title, "(empty)"))), " ")
	return fmt.Sprintf("%s  %.60s", info.Modified.Format("2006-01-02 15:04"), plain.Line(title))
}
