// Package interrupt ends a run at a signal, but not at a Ctrl+C that is meant for a program which has the terminal.
// It also has the waits that such an end cuts short.
package interrupt

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// lateness is how long after a program has died of a signal pier may get its own copy.
const lateness = time.Second

type borrowersKey struct{}

// Context returns a context that ends at the first signal. A second one ends the process at once.
func Context(parent context.Context) (context.Context, context.CancelFunc) {
	borrowers := new(atomic.Int32)
	ctx, cancel := context.WithCancel(context.WithValue(parent, borrowersKey{}, borrowers))
	ending := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
	signals := make(chan os.Signal, len(ending))
	signal.Notify(signals, ending...)
	go func() {
		defer signal.Stop(signals)
		for ctx.Err() == nil {
			select {
			case got := <-signals:
				if got != os.Interrupt || borrowers.Load() == 0 {
					cancel()
				}
			case <-ctx.Done():
			}
		}
	}()
	return ctx, cancel
}

// Lend leaves Ctrl+C and Ctrl+\ to a child until takeBack is called. The terminal sends their signals to both processes.
func Lend(ctx context.Context) (takeBack func()) {
	borrowers, ok := ctx.Value(borrowersKey{}).(*atomic.Int32)
	if !ok {
		return func() {}
	}
	borrowers.Add(1)
	quits := make(chan os.Signal, 1)
	signal.Notify(quits, syscall.SIGQUIT)
	return func() {
		time.AfterFunc(lateness, func() {
			borrowers.Add(-1)
			signal.Stop(quits)
		})
	}
}
