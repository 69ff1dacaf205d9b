// Package tui is pier's terminal interface: a conversation above, an editor or a form below, and a footer.
//
// It is one more consumer of a session's event stream. One goroutine owns all its state. Whatever happens elsewhere,
// be it an event, a question from the runner or the end of slow work, reaches that goroutine through one mailbox.
// The parts that draw are in the subpackages, and know nothing of a session.
package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"pier/agent"
	"pier/agent/mode"
	"pier/agent/tui/rows"
	"pier/internal/hostcmd"
	"pier/policy"
)

// Config describes a run of the interface.
type Config struct {
	// Agent needs its Dir and Home. The interface is its Asker, and shows what it writes to Stderr while it runs.
	Agent agent.Config
	// Opening returns the prompts to start with.
	Opening func(*agent.Session) ([]mode.Prompt, error)
	// Detached, if set, is shown in place of a new session. Of Agent, only Dir and Home are then used.
	Detached Detached

	Version, Changelog string
	Theme              string // in place of the settings'

	Host      hostcmd.Host
	Browse    func(ctx context.Context, address string)
	ListRules func(*policy.Policy) string

	Stdin, Stdout *os.File
}

// A StartError means that the flags, the settings or the policy kept the interface from opening.
type StartError struct{ error }

func (e StartError) Unwrap() error { return e.error }

// exitRows is how much of the conversation is left in the terminal's scrollback.
const exitRows = 500

// Run shows the interface until the user quits or ctx ends, and leaves the terminal as it found it.
func Run(ctx context.Context, c Config) (err error) {
	if c.Detached == nil && LinesOnly() {
		return runLines(ctx, c)
	}
	m := newModel(ctx, c)
	defer func() { err = cmp.Or(err, m.close()) }()
	m.config.Agent.Installing = c.Agent.Stderr // until the interface has the screen
	if c.Detached != nil {
		m.join(c.Detached)
	} else if err := m.open(); errors.Is(err, agent.ErrNoModel) {
		m.welcome()
	} else if err != nil {
		return StartError{err}
	}
	m.config.Agent.Installing = nil

	// pier's own handler ends ctx on a signal.
	program := tea.NewProgram(m, tea.WithInput(c.Stdin), tea.WithOutput(m.display), tea.WithContext(ctx),
		tea.WithoutSignalHandler(), tea.WithColorProfile(m.profile))
	m.tasks.Go(func() { m.mail.deliver(m.ctx, program) })
	if c.Detached == nil { // or the process that lent the terminal guards it
		m.guardTerminal()
	}
	if _, err := program.Run(); err != nil {
		return err
	}
	if (m.failure == nil || errors.Is(m.failure, agent.ErrBudget)) && m.session != nil && c.Detached == nil {
		m.farewell(&colorprofile.Writer{Forward: c.Stdout, Profile: m.profile})
	}
	return m.failure
}

// LinesOnly reports whether the terminal, or its user, wants whole lines and no redrawing.
func LinesOnly() bool { return os.Getenv("TERM") == "dumb" || os.Getenv("ACCESSIBLE") != "" }

// colorProfile goes by the environment alone. The library's own detection would run a program from PATH.
func colorProfile() colorprofile.Profile {
	switch {
	case os.Getenv("NO_COLOR") != "":
		return colorprofile.ASCII
	case os.Getenv("COLORTERM") == "truecolor" && os.Getenv("TMUX") != "": // tmux converts them if it must
		return colorprofile.TrueColor
	}
	return max(colorprofile.Env(os.Environ()), colorprofile.ASCII)
}

func (m *model) farewell(out io.Writer) {
	if m.prefs.ExitOutput != "resume-hint" && m.stats.TotalMessages > 0 {
		look := m.transcript.Look()
		look.Images = nil
		m.transcript.SetLook(look)
		fmt.Fprintln(out, strings.Join(m.transcript.Tail(exitRows), "\n"))
	}
	if m.session.Unattended() {
		fmt.Fprint(out, m.session.Report(cmp.Or(m.failure, m.outcome)).Text())
	}
	tree := m.session.Tree()
	if _, err := os.Stat(tree.Path()); err == nil {
		fmt.Fprintf(out, "To continue: pier --session %s\n", rows.Flat(tree.Header().ID))
	}
}
