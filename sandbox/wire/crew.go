package wire

import (
	"sync"
	"sync/atomic"
)

// A crew runs jobs side by side. It keeps one goroutine between jobs, since a new one must first grow its stack.
type crew struct {
	all     sync.WaitGroup
	next    chan func()
	hasIdle atomic.Bool
}

func newCrew() *crew { return &crew{next: make(chan func())} }

func (c *crew) do(job func()) {
	if c.hasIdle.Swap(false) {
		c.next <- job
		return
	}
	c.all.Go(func() {
		for job != nil {
			if job(); c.hasIdle.Swap(true) {
				return
			}
			job = <-c.next
		}
	})
}

// wait returns when every job is done. No other may follow.
func (c *crew) wait() {
	close(c.next)
	c.all.Wait()
}
