package mirror

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"pier/internal/hostfile"
	"pier/sandbox/wire"
)

const (
	// gatherFor lets the events of one save come together.
	gatherFor = 100 * time.Millisecond
	// longCall is how long a call keeps its half-done work to itself. A shell or a long build should not have to end first.
	longCall = 5 * time.Second
)

// follow carries changes between the starts and ends of calls, for programs that go on running.
func (m *Mirror) follow(ctx context.Context, guest *wire.Client) error {
	stream, err := guest.Open(ctx, wire.KindCopy, nil)
	if err != nil {
		return err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	m.stop = stop
	conn := wire.NewCopyConn(stream)
	waits := []func() bool{func() bool {
		conn.Send(wire.CopyMessage{Op: wire.CopyAwait})
		_ = conn.Flush() // the read fails too
		_, err := conn.Receive()
		return err == nil
	}}
	for _, t := range m.trees {
		waits = append(waits, t.watcher.Wait)
	}
	for _, wait := range waits {
		m.followers.Go(func() {
			for pause := gatherFor; wait(); {
				select {
				case <-time.After(pause):
				case <-life.Done():
					return
				}
				took, err := m.catchUp()
				if err != nil {
					return
				}
				// A file that keeps growing is sent whole each time, which is to take only a small share of the time.
				pause = max(gatherFor, 10*took)
			}
		})
	}
	return nil
}

func (m *Mirror) catchUp() (took time.Duration, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.err != nil:
		return 0, m.err
	case m.journal.Busy():
		if time.Since(m.callBegan) < longCall {
			return 0, nil
		}
	case hostfile.Flock(m.calls, unix.LOCK_EX|unix.LOCK_NB) != nil:
		return 0, nil // another run has a call under way, whose report should have these changes
	default:
		_ = hostfile.Flock(m.calls, unix.LOCK_UN) // it cannot fail
	}
	began := time.Now()
	err = m.sync()
	for _, t := range m.trees {
		t.view.Rest()
	}
	return time.Since(began), err
}
