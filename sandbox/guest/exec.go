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

const moment = 2 * time.Millisecond

// exec runs a command, and sends the end of its output as it grows and when it exits.
func (s *Server) exec(ctx context.Context, r *run, stream *wire.Stream) error {
	var request wire.Exec
	if err := stream.Request(&request); err != nil {
		return err
	}
	s.watchDisk(r, request.Disk)
	program, err := prepare(request)
	if err != nil {
		return err
	}
	shell := spareFor(request, program)
	p, source, err := s.startCaptured(r, program, shell, request.Command)
	if err != nil {
		return err
	}
	defer s.launcher.wantSpare(shell) // after the answer, which a fork would hold up
	output := &capture{logs: &s.logs}
	defer output.close()
	result := wire.ExecResult{Done: true}
	if !collectAtOnce(p, source, output) {
		result.TimedOut = s.follow(ctx, stream, p, pollable(source), output, request.Timeout)
	}
	result.Output, result.ExitCode = output.snapshot(), p.result()
	result.Notice = strings.TrimSpace(p.notice + "\n" + r.disk.takeVerdict())
	return stream.Answer(result, []byte(result.Text))
}

// collectAtOnce gives a process a moment to exit, since many do before it would be worth following them.
// If that is the end of its output too, it closes the pipe and reports true.
func collectAtOnce(p *process, source int, output *capture) bool {
	select {
	case <-p.exited:
	case <-time.After(moment):
		return false
	}
	var buffer [4 << 10]byte
	for range 2 {
		n, err := unix.Read(source, buffer[:])
		if err != nil {
			break
		}
		if n == 0 {
			unix.Close(source)
			return true
		}
		_, _ = output.Write(buffer[:n]) // it cannot fail
	}
	return false
}

// follow collects a process's output until it exits, and reports that as it grows.
func (s *Server) follow(ctx context.Context, stream *wire.Stream, p *process, source *os.File, output *capture, timeout time.Duration) (timedOut bool) {
	drain := startDrain(source, output, &s.floodSlot)
	finished := make(chan bool, 1)
	go func() {
		timedOut := s.await(stream.UntilCancelled(ctx), p, timeout)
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
			return timedOut
		}
	}
}

// startCaptured starts a program with no input, and returns the pipe that has all its output.
func (s *Server) startCaptured(r *run, program program, shell *program, command string) (_ *process, source int, err error) {
	// Calls take turns, so that a burst of them holds one thread.
	s.starting.Lock()
	defer s.starting.Unlock()
	s.network.mendTrust()
	if p, source := s.launcher.useSpare(r.id, shell, command); p != nil {
		return p, source, nil
	}
	if s.null == nil {
		if s.null, err = os.Open(os.DevNull); err != nil {
			return nil, 0, err
		}
	}
	source, sink, err := pipe(readEnd)
	if err != nil {
		return nil, 0, err
	}
	defer unix.Close(sink)
	p, err := s.launcher.start(r.id, program, [3]int{int(s.null.Fd()), sink, sink}, false)
	if err != nil {
		unix.Close(source)
		return nil, 0, err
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

// pipe returns one end of a new pipe that does not block, and the other for a child.
func pipe(ownEnd int) (own, child int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return 0, 0, os.NewSyscallError("pipe", err)
	}
	_, _ = unix.FcntlInt(uintptr(ends[ownEnd]), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on a new pipe
	return ends[ownEnd], ends[1-ownEnd], nil
}

// pollable makes an end from [pipe] into a file that waits without holding a thread.
func pollable(end int) *os.File { return os.NewFile(uintptr(end), "pipe") }
