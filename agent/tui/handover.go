package tui

import (
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/term"

	"pier/internal/interrupt"
	"pier/internal/slack"
)

// A handover is what Bubble Tea calls between giving the terminal up and setting it up again.
type handover func() error

func (h handover) Run() error        { return h() }
func (handover) SetStdin(io.Reader)  {}
func (handover) SetStdout(io.Writer) {}
func (handover) SetStderr(io.Writer) {}

// lendTerminal runs a shell command of the user's on a file, and then calls done, on any goroutine.
func (m *model) lendTerminal(command, file string, done func(error)) {
	// Killing the shell would leave its child on the terminal, with unsaved text. So after a signal, pier waits for it.
	ctx := context.WithoutCancel(m.ctx)
	if m.config.Detached != nil {
		ctx = m.ctx // the user's shell has the terminal back
	}
	// The shell waits for the program, which may outlive a signal or need a moment to restore the terminal.
	cmd := m.config.Host.Command(ctx, "sh", "-c", "trap : INT QUIT TERM\n"+command+` "$1"`, "sh", file)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = m.config.Stdin, m.config.Stdout, m.config.Stdout
	if m.config.Detached != nil {
		endWithChildren(cmd)
	}
	m.do(tea.Exec(handover(func() error {
		defer interrupt.Lend(m.ctx)()
		if err := slack.Start(cmd); err != nil {
			return err
		}
		return cmd.Wait()
	}), func(err error) tea.Msg { done(err); return nil }))
}

func endWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
}

// retakeAfterStops sets the terminal up again when pier goes on after a stop from outside, in which the shell took it.
func (m *model) retakeAfterStops() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-continued:
			m.mail.post(func() {
				if state, err := term.GetState(m.config.Stdin.Fd()); err == nil && state.Lflag&syscall.ICANON != 0 {
					m.do(tea.Exec(handover(func() error { return nil }), nil))
				}
			})
		}
	}
}
