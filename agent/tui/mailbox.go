package tui

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"

	"pier/internal/interrupt"
)

// pace is the least time between two batches of mail, so that a fast stream costs a frame for many pieces.
const pace = 33 * time.Millisecond

// A mailbox carries work to the interface's goroutine, in order. Posting never waits, so that goroutine may post too.
type mailbox struct {
	mu      sync.Mutex
	waiting []func()
	signal  chan struct{}
}

// mailMsg says that there is mail.
type mailMsg struct{}

func (b *mailbox) post(do func()) {
	b.mu.Lock()
	b.waiting = append(b.waiting, do)
	b.mu.Unlock()
	select {
	case b.signal <- struct{}{}:
	default:
	}
}

func (b *mailbox) take() []func() {
	b.mu.Lock()
	defer b.mu.Unlock()
	due := b.waiting
	b.waiting = nil
	return due
}

func (b *mailbox) deliver(ctx context.Context, program *tea.Program) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.signal:
			program.Send(mailMsg{})
			time.Sleep(pace)
		}
	}
}

// spawn does slow work on a goroutine of its own, and then, on the interface's, what that work returns.
func (m *model) spawn(work func(ctx context.Context) (then func())) {
	m.tasks.Go(func() {
		defer func() {
			// Left alone, a panic here would end the process with the terminal still raw.
			if cause := recover(); cause != nil {
				err := fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
				m.mail.post(func() { m.quit(err) })
			}
		}()
		if then := work(m.ctx); then != nil {
			m.mail.post(then)
		}
	})
}

// after calls do on the interface's goroutine once some time has passed.
func (m *model) after(wait time.Duration, do func()) {
	m.spawn(func(ctx context.Context) func() {
		if interrupt.Sleep(ctx, wait) != nil {
			return nil
		}
		return do
	})
}

// notices is the session's stderr. It shows each line in the conversation until the interface closes.
type notices struct {
	mu      sync.Mutex
	show    func(string)
	partial string
	unshown []string
	direct  io.Writer // once it has closed
}

func (n *notices) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.direct != nil {
		return n.direct.Write(p)
	}
	text := n.partial + strings.ReplaceAll(string(p), "\r", "\n")
	end := strings.LastIndexByte(text, '\n') + 1
	if n.partial = text[end:]; strings.TrimSpace(text[:end]) != "" {
		n.unshown = append(n.unshown, strings.TrimSpace(text[:end]))
		n.show(strings.TrimPrefix(strings.TrimSpace(text[:end]), "pier: "))
	}
	return len(p), nil
}

func (n *notices) shown() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unshown = n.unshown[1:]
}

// handOver sends to w what the interface never got to show, and all that follows.
func (n *notices) handOver(w io.Writer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, line := range n.unshown {
		fmt.Fprintln(w, line)
	}
	n.direct = w
}
