package keeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"pier/internal/socket"
	"pier/sandbox/keeper/control"
)

// errFinished is the cause of an end that is no failure.
var errFinished = errors.New("finished")

type keeper struct {
	ctx   context.Context
	end   context.CancelCauseFunc
	guest *guestLink
	views *views
	sides sync.Mutex // one is served at a time

	mu    sync.Mutex
	runs  map[*run]struct{}
	rules []byte // in force; nil until the first run has attached
	idle  *time.Timer
	// shared is set while a process of another run, even of one that has ended, could be among a run's own.
	shared bool
}

// Run keeps a sandbox until it has been idle for long enough, is retired, or loses its guest.
// The process must then exit: that is what unmounts the project, stops the guest and ends the keeper's goroutines.
func Run(settings control.Settings) error {
	unix.Umask(0) // the sandbox's own umask has been applied to the modes that it asks for
	log, err := os.OpenFile(path.Join(control.RunDir, control.LogName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	if err = debug.SetCrashOutput(log, debug.CrashOptions{}); err == nil {
		err = keep(settings)
	}
	if errors.Is(err, errFinished) {
		return nil
	}
	fmt.Fprintln(log, err)
	return err
}

func keep(settings control.Settings) error {
	user, err := localUser(settings.User)
	if err != nil {
		return err
	}
	inside := sandboxUser()
	if err := handOverVolumes(user, inside); err != nil {
		return err
	}
	if err := makeSideDir(user); err != nil {
		return err
	}
	mounter, err := newMounter(settings.Trees)
	if err != nil {
		return err
	}
	if err := become(user); err != nil {
		return fmt.Errorf("become user %d: %w", user.UID, err)
	}

	k := &keeper{runs: map[*run]struct{}{}}
	k.ctx, k.end = context.WithCancelCause(context.Background())
	if k.guest, err = awaitGuest(k.ctx, k.end); err != nil {
		return err
	}
	k.views = &views{settings: settings, inside: inside, mounter: mounter, guest: k.guest, end: k.end}
	k.idle = time.AfterFunc(control.StartTimeout, k.endIfUnused)

	dir := control.RunDir
	if settings.VM {
		dir = control.RelayDir
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path.Join(dir, control.SocketName)})
	if err != nil {
		return err
	}
	context.AfterFunc(k.ctx, func() { listener.Close() })
	for {
		conn, err := listener.AcceptUnix()
		if k.ctx.Err() != nil {
			return context.Cause(k.ctx)
		}
		if err != nil {
			return err
		}
		go k.serve(conn)
	}
}

func (k *keeper) serve(conn *net.UnixConn) {
	defer conn.Close()
	var purpose [1]byte
	if _, err := conn.Read(purpose[:]); err != nil {
		return
	}
	switch control.Purpose(purpose[0]) {
	case control.Commands:
		if conn, err := socket.Calm(conn); err == nil {
			defer conn.Close()
			newRun(k, conn).serve()
		}
	case control.Stream:
		k.mu.Lock()
		defer k.mu.Unlock()
		if len(k.runs) > 0 {
			k.guest.handOver(conn)
		}
	}
}

func (k *keeper) endIfUnused() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.runs) == 0 {
		k.end(errFinished)
	}
}
