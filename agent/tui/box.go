package tui

import (
	"context"
	"fmt"
	"slices"
	"time"

	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
	"pier/policy"
	"pier/runner/audit"
)

// A server may listen a while after its command starts or writes, so the interface looks this often, this many times.
const (
	portInterval = 700 * time.Millisecond
	portLooks    = 15
)

// box is what the interface knows of the sandbox and the project.
type box struct {
	started  bool
	startErr error
	progress *transcript.Note
	shells   []shell

	branch       string
	held         []string
	looking      bool // at the project, in the background
	lookingAgain bool

	summed  *policy.Policy
	summary string // of its network section

	remedy    *remedy
	listening []int
	looksLeft int
	planNews  string // for the model, with the next message
}

func (m *model) awaitSandbox() {
	m.lookAtProject()
	m.spawn(func(ctx context.Context) func() {
		if err := m.session.Ready(ctx); err != nil {
			return func() { m.quit(err) }
		}
		err := m.runner.Started(ctx)
		return func() {
			m.started, m.startErr = true, err
			m.failed(err)
		}
	})
}

// lookAtProject refreshes the branch and the number of held changes.
func (m *model) lookAtProject() {
	if m.lookingAgain = m.looking; m.looking || m.session == nil {
		return
	}
	m.looking = true
	m.spawn(func(context.Context) func() {
		branch := m.runner.Branch()
		held, _ := m.runner.HeldPaths() // /diff reports what is wrong
		return func() {
			if m.branch, m.held, m.looking = rows.Flat(branch), held, false; m.lookingAgain {
				m.lookAtProject()
			} else {
				m.reviewRemedy()
			}
		}
	})
}

// recorded takes the gate's own account of a call that has ended.
func (m *model) recorded(record audit.Record) {
	m.lookAtProject()
	m.filesStale = m.filesStale || len(record.Changed) > 0
	if record.Outcome == audit.Done {
		m.startErr = nil
	}
	if record.Command != "" {
		m.watchPorts()
	}
	block := m.tools[record.Call]
	if i := slices.IndexFunc(m.shells, func(s shell) bool { return record.Call == "" && s.block.Arguments == record.Command }); i >= 0 {
		block = m.shells[i].block
	}
	if block == nil {
		return
	}
	block.Refusals = record.Refusals
	block.Held = slices.DeleteFunc(slices.Clone(record.Held), func(path string) bool { return slices.Contains(record.Changed, path) })
	block.Changed()
	m.offerRemedy(block)
}

func (m *model) watchPorts() {
	watching := m.looksLeft > 0
	if m.looksLeft = portLooks; !watching {
		m.after(portInterval, m.lookAtPorts)
	}
}

func (m *model) lookAtPorts() {
	m.spawn(func(ctx context.Context) func() {
		ports := m.runner.Listening(ctx)
		return func() {
			m.listening = ports
			if m.looksLeft--; m.looksLeft > 0 {
				m.after(portInterval, m.lookAtPorts)
			}
		}
	})
}

// offeredPort returns the lowest port that listens in the sandbox and is not published, or 0.
func (m *model) offeredPort() int {
	for _, port := range m.listening {
		if p := m.runner.Policy(); !slices.Contains(p.Network.Publish, port) && !p.Locked("network") {
			return port
		}
	}
	return 0
}

func (m *model) publishOffered() {
	if port := m.offeredPort(); port != 0 {
		m.publish(port, true)
	} else {
		m.flash("Nothing new is listening; /ports lists what is")
	}
}

func (m *model) publish(port int, on bool) {
	m.spawn(func(ctx context.Context) func() {
		err := m.runner.Publish(ctx, port, on)
		return func() {
			switch {
			case m.failed(err):
			case on:
				m.note(theme.Success, fmt.Sprintf("Port %d is at http://localhost:%d until pier exits.", port, port))
			default:
				m.note(theme.Muted, fmt.Sprintf("Port %d is no longer published.", port))
			}
		}
	})
}
