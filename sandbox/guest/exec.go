//go:build linux

package guest

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"pier/sandbox/wire"
)

// exec runs a command, and sends the end of its output as it grows and when it exits.
func (s *Server) exec(ctx context.Context, r *run, stream *wire.Stream) error {
	var request wire.Exec
	if err := stream.Request(&request); err != nil {
		return err
	}
	s.watchDisk(r, request.Disk)
	p, source, err := s.startCaptured(r, request)
	if err != nil {
		return err
	}
	output := &capture{logs: &s.logs}
	defer output.close()
	drain := startDrain(source, output, &s.floodSlot)

	finished := make(chan bool, 1)
	go func() {
		timedOut := s.await(stream.UntilCancelled(ctx), p, request.Timeout)
		drain.finish()
		finished <- timedOut
	}()

	updates := time.NewTicker(wire.UpdateInterval)
	defer updates.Stop()
	var reported int64
	for {
		select {
		case <-updates.C:
			if now := output.snapshot(); now.TotalBytes > reported {
				reported = now.TotalBytes
				_ = stream.Send(wire.ExecResult{Output: now}, []byte(now.Text)) // a broken stream cancels the call
			}
		case timedOut := <-finished:
			result := wire.ExecResult{Output: output.snapshot(), Done: true, ExitCode: p.result(), TimedOut: timedOut}
			result.Notice = strings.TrimSpace(p.notice + "\n" + r.disk.takeVerdict())
			return stream.Answer(result, []byte(result.Text))
		}
	}
}

// startCaptured starts a program with no input, and returns the pipe that has all its output.
func (s *Server) startCaptured(r *run, request wire.Exec) (*process, *os.File, error) {
	// Calls take turns, so that a burst of them holds one thread.
	s.starting.Lock()
	defer s.starting.Unlock()
	s.network.mendTrust()
	program, err := prepare(request)
	if err != nil {
		return nil, nil, err
	}
	if s.null == nil {
		if s.null, err = os.Open(os.DevNull); err != nil {
			return nil, nil, err
		}
	}
	source, sink, err := pipe(readEnd)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(sink)
	p, err := s.launcher.start(r.id, program, [3]int{int(s.null.Fd()), sink, sink}, false)
	if err != nil {
		source.Close()
		return nil, nil, err
	}
	return p, source, nil
}

// await waits for a process to exit. If ctx ends or the time runs out first, it ends the whole tree.
func (s *Server) await(ctx context.Context, p *process, timeout time.Duration) (timedOut bool) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	select {
	case <-p.exited:
		return false
	case <-ctx.Done():
		s.launcher.endTree(p)
		return errors.Is(ctx.Err(), context.DeadlineExceeded)
	}
}

// result returns the exit code of a process that has exited or been killed.
func (p *process) result() int {
	select {
	case <-p.exited:
		return p.exitCode
	default:
		return 128 + int(unix.SIGKILL)
	}
}

const (
	readEnd  = 0
	writeEnd = 1
)

// pipe returns one end of a new pipe as a file that waits without holding a thread, and the
// other as an ordinary descriptor for a child.
func pipe(ownEnd int) (own *os.File, child int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, os.NewSyscallError("pipe", err)
	}
	_ = unix.SetNonblock(ends[ownEnd], true) // cannot fail on a new pipe
	return os.NewFile(uintptr(ends[ownEnd]), "pipe"), ends[1-ownEnd], nil
}
