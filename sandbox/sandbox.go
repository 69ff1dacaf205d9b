package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/go-units"

	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

// ErrShared means that another run is in the container, so that its path rules cannot change, or has been, so that it cannot be claimed.
// The caller gets a container of its own by closing this one and opening again.
var ErrShared = errors.New("another run shares the container")

// A Sandbox is one run's attachment to a container. Its methods may be called concurrently.
// Once the container has ended, their errors wrap [wire.ErrLost].
type Sandbox struct {
	instance instance
	prepared *Prepared
	files    files
	guest    *wire.Client
}

// files is how the project gets into the sandbox: through a keeper's filter, or as a copy.
type files interface {
	begin(context.Context) (Mark, error)
	end(context.Context, Mark) (workspace.Report, error)
	setRules(context.Context, control.Terms, workspace.Rules) error
	claim(context.Context) error
	close(*wire.Client)
}

// A Mark is the point at which a call began.
type Mark = control.Mark

func (p *Prepared) attach(ctx context.Context, in instance) (_ *Sandbox, err error) {
	terms, err := control.NewTerms(p.config.ShareKey, p.config.Rules)
	if err != nil {
		return nil, err
	}
	if in.Copy {
		return p.attachCopy(ctx, in, terms)
	}
	link, err := in.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			link.Close()
		}
	}()
	defer context.AfterFunc(ctx, link.Close)()
	accepted, shared, err := link.keeper.Attach(ctx, terms, p.config.Limits.Idle)
	if err != nil {
		return nil, err
	} else if !accepted {
		return nil, ErrShared
	}
	if err := in.setShared(shared); err != nil {
		return nil, err
	}
	stream, err := link.open(control.Stream)
	if err != nil {
		return nil, err
	}
	guest, err := greet(ctx, stream)
	if err != nil {
		return nil, err
	}
	return &Sandbox{in, p, link, guest}, nil
}

// greet returns once the guest serves the stream.
func greet(ctx context.Context, stream io.ReadWriteCloser) (*wire.Client, error) {
	guest := wire.NewClient(stream)
	pingCtx, cancel := context.WithTimeout(ctx, control.StartTimeout)
	defer cancel()
	if err := guest.Ping(pingCtx); err != nil {
		guest.Close()
		return nil, err
	}
	return guest, nil
}

// Name is the work container's, as the engine knows it.
func (s *Sandbox) Name() string { return s.instance.work() }

// Copied reports that the sandbox works on a copy of the project. A refused change then seems to succeed, and is undone afterwards.
func (s *Sandbox) Copied() bool { return s.instance.Copy }

// Guest runs commands and reaches files in the container.
func (s *Sandbox) Guest() *wire.Client { return s.guest }

// Begin starts a call. After it, the sandbox sees everything that the user has saved.
func (s *Sandbox) Begin(ctx context.Context) (Mark, error) {
	call := history.CallOf(ctx)
	call.Beside = s.instance.othersRunning(ctx, s.guest)
	return s.files.begin(history.WithCall(ctx, call))
}

// End reports what happened in the project since the mark.
func (s *Sandbox) End(ctx context.Context, mark Mark) (workspace.Report, error) {
	return s.files.end(ctx, mark)
}

// SetRules changes the run's share key and the container's path rules. See [ErrShared].
func (s *Sandbox) SetRules(ctx context.Context, shareKey string, rules workspace.Rules) error {
	terms, err := control.NewTerms(shareKey, rules)
	if err != nil {
		return err
	}
	return s.files.setRules(ctx, terms, rules)
}

// Claim keeps all other runs out of the container until Close. See [ErrShared].
func (s *Sandbox) Claim(ctx context.Context) error {
	return s.files.claim(ctx)
}

// Close detaches the run. If it was the last, the container's processes end, and the container waits for the next.
func (s *Sandbox) Close() error {
	s.files.close(s.guest)
	return nil
}

// Why says how the container ended, as a clause such as "it ran out of memory (the limit is 4GiB)".
func (s *Sandbox) Why(ctx context.Context) string {
	return s.instance.why(ctx, s.prepared.config.Limits)
}

func (in instance) why(ctx context.Context, limits Limits) string {
	log, _ := os.ReadFile(filepath.Join(in.runDir(), control.LogName))
	if line, _, _ := strings.Cut(string(log), "\n"); line != "" {
		return "the container that serves its files failed: " + line
	}
	const killed = 128 + 9
	work, err := in.awaitEnd(ctx, in.work())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "it was removed"
	case err != nil:
		return "its engine stopped answering"
	case work.Running:
		return "it stopped answering"
	case work.Cause != "":
		return work.Cause
	case work.OutOfMemory && work.ExitCode == killed:
		return fmt.Sprintf("it ran out of memory (the limit is %s)", units.BytesSize(float64(limits.Memory)))
	case work.MaybeOutOfMemory && work.ExitCode == killed:
		return fmt.Sprintf("it was killed, perhaps for want of memory (the limit is %s)", units.BytesSize(float64(limits.Memory)))
	case work.ExitCode == killed:
		return "it was killed"
	case work.ExitCode != 0:
		return fmt.Sprintf("its first process exited with status %d", work.ExitCode)
	case in.Copy:
		return "it was stopped"
	}
	return "the container that serves its files was stopped"
}
