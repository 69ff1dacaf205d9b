//go:build linux

package guest

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"pier/internal/descriptor"
	"pier/internal/slack"
)

const (
	// linger is how long output may trail the shell's exit, as it does from `cmd > >(tee log)`.
	// It is spent only when a background process still holds the pipe.
	linger = 50 * time.Millisecond
	// maxBacklog is the most that can be waiting in a pipe or terminal.
	maxBacklog   = 1 << 20
	maxReadBytes = 256 << 10

	floodBytes  = 256 << 10
	nap         = 150 * time.Microsecond
	maxIdleNaps = 20
)

// A drain copies a process's output to a sink while its call lasts. After that it discards the
// output, so that a server left in the background neither blocks nor dies of SIGPIPE.
type drain struct {
	sink      io.Writer
	buffer    []byte
	floodSlot *sync.Mutex // nil if the source may not be read as a flood
	delivered chan struct{}

	mu       sync.Mutex // held while source is being exchanged
	source   *os.File
	deadline time.Time // set once the process has exited
}

func startDrain(source *os.File, sink io.Writer, floodSlot *sync.Mutex) *drain {
	d := &drain{source: source, sink: sink, buffer: make([]byte, 4<<10), floodSlot: floodSlot, delivered: make(chan struct{})}
	go func() {
		stillOpen := d.deliver()
		close(d.delivered)
		if d.buffer = nil; stillOpen {
			_, _ = io.Copy(io.Discard, d.source)
		}
		d.source.Close()
	}()
	return d
}

// finish returns once the sink has all that the exited process wrote.
func (d *drain) finish() {
	d.mu.Lock()
	d.deadline = time.Now().Add(linger)
	_ = d.source.SetReadDeadline(d.deadline) // fails if the output has ended, or is a flood
	d.mu.Unlock()
	<-d.delivered
}

func (d *drain) deliver() (stillOpen bool) {
	for sinceFlood := 0; ; {
		n, err := d.source.Read(d.buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			return false
		}
		d.pass(n)
		if sinceFlood += n; sinceFlood > floodBytes && d.floodSlot != nil && d.floodSlot.TryLock() {
			d.readFlood()
			d.floodSlot.Unlock()
			sinceFlood = 0
		}
	}

	// On a busy machine the deadline can pass with the process's last words still unread.
	_ = d.source.SetReadDeadline(time.Time{})
	_ = descriptor.Use(d.source, func(fd int) error { d.readBacklog(fd); return nil })
	return true
}

// pass gives the sink what has been read.
func (d *drain) pass(n int) {
	_, _ = d.sink.Write(d.buffer[:n]) // a sink that fails has cancelled the call
	if n == len(d.buffer) && n < maxReadBytes {
		d.buffer = make([]byte, 4*n)
	}
}

// readBacklog passes on what is already in a pipe or terminal.
func (d *drain) readBacklog(fd int) {
	for backlog := 0; backlog < maxBacklog; {
		n, _ := retry(func() (int, error) { return unix.Read(fd, d.buffer) })
		if n <= 0 {
			return
		}
		d.pass(n)
		backlog += n
	}
}

// readFlood takes the pipe away from Go's poller until the output slows down. The poller is woken
// by every write, which costs the writer more than the write does; here a large pipe fills
// undisturbed during each nap.
func (d *drain) readFlood() {
	var relay [2]int
	if unix.Pipe2(relay[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return
	}
	defer unix.Close(relay[readEnd])
	defer unix.Close(relay[writeEnd])
	var fd int
	if descriptor.Use(d.source, func(polled int) (err error) {
		fd, err = unix.FcntlInt(uintptr(polled), unix.F_DUPFD_CLOEXEC, 0)
		return err
	}) != nil {
		return
	}
	d.source.Close()
	for _, pipe := range []int{fd, relay[readEnd]} {
		_, _ = unix.FcntlInt(uintptr(pipe), unix.F_SETPIPE_SZ, maxBacklog) // a smaller pipe is only slower
	}
	defer slack.Tighten()()

	for naps := 0; naps < maxIdleNaps && !d.finishing(); {
		// Moving the pages holds the pipe's lock for far less time than copying them would.
		n, err := unix.Splice(fd, nil, relay[writeEnd], nil, maxBacklog, unix.SPLICE_F_NONBLOCK)
		if n > 0 {
			naps = 0
			d.readBacklog(relay[readEnd])
		} else if !errors.Is(err, unix.EAGAIN) {
			break
		}
		if n < maxBacklog/2 {
			// Go's own sleep is too coarse: it would let the pipe fill up.
			_ = unix.Nanosleep(new(unix.NsecToTimespec(nap.Nanoseconds())), nil)
			naps++
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	d.source = pollable(fd)
	_ = d.source.SetReadDeadline(d.deadline) // cannot fail on an open pipe
}

func (d *drain) finishing() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.deadline.IsZero()
}
