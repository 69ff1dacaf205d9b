//go:build linux

package guest

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"pier/internal/descriptor"
	"pier/sandbox/wire"
)

// execAttached runs a process with its input and output streamed whole.
func (s *Server) execAttached(ctx context.Context, r *run, stream *wire.Stream) error {
	var request wire.AttachRequest
	if err := stream.Request(&request); err != nil {
		return err
	}
	s.network.mendTrust()
	program, err := prepare(request.Exec)
	if err != nil {
		return err
	}
	s.watchDisk(r, request.Disk)
	c := console{terminal: request.Terminal != nil}
	var p *process
	if err = c.open(request.Terminal); err == nil {
		p, err = s.launcher.start(r.id, program, [3]int(c.child), c.terminal)
	}
	for _, fd := range c.child {
		unix.Close(fd)
	}
	defer c.input.Close()
	if err != nil {
		for _, output := range c.outputs {
			output.Close()
		}
		return err
	}

	var drains []*drain
	for i, output := range c.outputs {
		drains = append(drains, startDrain(output, stream.AttachWriter(wire.AttachEvent{Stderr: i == 1}), nil))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		c.forwardInput(stream) // closing the stream releases this
	}()
	s.await(ctx, p, request.Timeout)
	for _, drain := range drains {
		drain.finish()
	}
	if verdict := r.disk.takeVerdict(); verdict != "" {
		fmt.Fprintln(stream.AttachWriter(wire.AttachEvent{Stderr: !c.terminal}), "pier:", verdict)
	}
	return stream.Send(wire.AttachEvent{ExitCode: new(p.result())}, nil)
}

// A console is the guest's side of a process's three pipes, or of its terminal.
type console struct {
	terminal bool
	input    *os.File
	outputs  []*os.File // stdout, and stderr unless this is a terminal
	child    []int
}

// open fills in the console. After a failure, the caller closes whatever is there.
func (c *console) open(size *wire.WindowSize) error {
	if size != nil {
		if err := c.openTerminal(*size); err != nil {
			return fmt.Errorf("opening a terminal: %w", err)
		}
		return nil
	}
	for _, end := range []int{writeEnd, readEnd, readEnd} {
		own, child, err := pipe(end)
		if err != nil {
			return err
		}
		c.child = append(c.child, child)
		if end == writeEnd {
			c.input = pollable(own)
		} else {
			c.outputs = append(c.outputs, pollable(own))
		}
	}
	return nil
}

func (c *console) openTerminal(size wire.WindowSize) error {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	c.input, c.outputs = master, []*os.File{master}
	c.resize(size)
	return descriptor.Use(master, func(fd int) error {
		if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
			return err
		}
		number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		if err != nil {
			return err
		}
		for range 3 {
			child, err := unix.Open("/dev/pts/"+strconv.Itoa(int(number)), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
			if err != nil {
				return err
			}
			c.child = append(c.child, child)
		}
		return nil
	})
}

func (c *console) resize(size wire.WindowSize) {
	_ = descriptor.Use(c.input, func(fd int) error { // fails only once the terminal has closed
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
	})
}

// forwardInput passes the host's events on until it cancels the call.
func (c *console) forwardInput(stream *wire.Stream) {
	chunks := make(chan []byte, wire.MaxChunksInFlight+1)
	defer close(chunks)
	go c.feed(stream, chunks) // closing the input releases this
	for {
		var event wire.AttachEvent
		chunk, err := stream.Receive(&event, wire.MaxChunk)
		switch {
		case err != nil:
			return
		case event.Resize != nil:
			c.resize(*event.Resize)
		case event.EndOfInput:
			chunks <- nil
		default:
			chunks <- chunk
		}
	}
}

// feed writes chunks to the process; a nil one ends its input. A process may close its input and
// carry on, so a failed write only stops the asking for more.
func (c *console) feed(stream *wire.Stream, chunks <-chan []byte) {
	const endOfTransmission = "\x04"
	for chunk := range chunks {
		switch {
		case chunk != nil:
			if _, err := c.input.Write(chunk); err == nil {
				_ = stream.Send(wire.AttachEvent{TookInput: true}, nil) // a broken stream cancels the call
			}
		case c.terminal:
			_, _ = c.input.WriteString(endOfTransmission)
		default:
			c.input.Close()
		}
	}
}
