package containerd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/errdefs"
	"golang.org/x/sys/unix"

	"pier/internal/descriptor"
)

// address returns the daemon's socket: CONTAINERD_ADDRESS, or else that of the user's own daemon, or else the system's.
func address() string {
	if given := os.Getenv("CONTAINERD_ADDRESS"); given != "" {
		return strings.TrimPrefix(given, "unix://")
	}
	// RootlessKit keeps the socket in a mount namespace, and notes a process through which to reach that.
	if pid, err := os.ReadFile(filepath.Join("/", os.Getenv("XDG_RUNTIME_DIR"), "containerd-rootless", "child_pid")); err == nil {
		own := filepath.Join("/proc", strings.TrimSpace(string(pid)), "root", defaults.DefaultAddress)
		if _, err := os.Stat(own); err == nil {
			return own
		}
	}
	return defaults.DefaultAddress
}

// dial fails at once where the client's own dialer would wait for a daemon to appear.
func (e *Engine) dial(ctx context.Context, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", e.address)
}

// daemonUser returns the user as whom the daemon runs.
func (e *Engine) daemonUser(ctx context.Context) (int, error) {
	conn, err := e.dial(ctx, "")
	if err != nil {
		return 0, e.unreachable(err)
	}
	defer conn.Close()
	var peer *unix.Ucred
	if err := descriptor.Use(conn.(*net.UnixConn), func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	}); err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}

// Ping reports whether the daemon's socket takes a connection.
func (e *Engine) Ping(ctx context.Context) error {
	_, err := e.daemonUser(ctx)
	return err
}

func (e *Engine) unreachable(cause error) error {
	if errors.Is(cause, fs.ErrPermission) {
		return fmt.Errorf("you may not use containerd at %s; set up rootless containerd, or use --engine embedded", e.address)
	}
	return fmt.Errorf("no containerd answers at %s; start it, or set CONTAINERD_ADDRESS to its socket", e.address)
}

// explain adds the remedy to the failures that have one.
func (e *Engine) explain(err error) error {
	if !errdefs.IsUnavailable(err) && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if refused := e.Ping(context.Background()); refused != nil {
		return refused
	}
	return fmt.Errorf("containerd at %s does not answer: %w", e.address, err)
}
