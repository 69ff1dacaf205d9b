package embedded

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"pier/internal/slack"
	"pier/sandbox"
	"pier/sandbox/embedded/supervisor"
)

// errNoSupervisor means that the group's supervisor has ended, and so have its containers.
var errNoSupervisor = errors.New("the sandbox's supervisor has ended")

func (e *Engine) socketDir() string { return filepath.Join(e.dir, "supervisors") }

// withAddress gives a group's socket a name that fits in an address, however long PIER_HOME is.
func (e *Engine) withAddress(group string, use func(*net.UnixAddr) error) error {
	dir, err := os.Open(e.socketDir())
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), group)})
}

func (e *Engine) dial(group string) (conn *net.UnixConn, err error) {
	err = e.withAddress(group, func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		err = errNoSupervisor
	}
	return conn, err
}

// A stream is a connection on which a request has been answered.
type stream struct {
	*net.UnixConn
	rest *bufio.Reader
}

func exchange(ctx context.Context, conn *net.UnixConn, request supervisor.Request) (s stream, reply supervisor.Reply, err error) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	s = stream{conn, bufio.NewReader(conn)}
	message, err := json.Marshal(request)
	if err != nil {
		return s, reply, err
	}
	// No newline follows the request: after an exec, it would be the program's first input.
	if _, err = conn.Write(message); err == nil {
		message, err = s.rest.ReadBytes('\n')
	}
	switch {
	case ctx.Err() != nil:
		return s, reply, ctx.Err()
	case err != nil:
		return s, reply, errNoSupervisor
	}
	if err := json.Unmarshal(message, &reply); err != nil {
		return s, reply, err
	}
	return s, reply, reply.Err()
}

// ask takes the lack of a supervisor for the answer that nothing runs.
func (e *Engine) ask(ctx context.Context, group string, request supervisor.Request) (reply supervisor.Reply, err error) {
	conn, err := e.dial(group)
	if err == nil {
		defer conn.Close()
		_, reply, err = exchange(ctx, conn, request)
	}
	if errors.Is(err, errNoSupervisor) {
		return reply, nil
	}
	return reply, err
}

func (e *Engine) launch(ctx context.Context, c sandbox.Container, chosen setting, request supervisor.Request) error {
	for {
		conn, isNew, err := e.connect(ctx, c, chosen)
		if err != nil {
			return err
		}
		_, _, err = exchange(ctx, conn, request)
		conn.Close()
		// An older supervisor may have been on its way out.
		if isNew || !errors.Is(err, errNoSupervisor) {
			return err
		}
	}
}

func (e *Engine) lockSockets(ctx context.Context) (*flock.Flock, error) {
	if err := os.MkdirAll(e.socketDir(), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(e.socketDir() + ".lock")
	_, err := lock.TryLockContext(ctx, time.Millisecond)
	return lock, err
}

// connect starts the container's supervisor if it has none.
func (e *Engine) connect(ctx context.Context, c sandbox.Container, chosen setting) (conn *net.UnixConn, isNew bool, err error) {
	lock, err := e.lockSockets(ctx)
	if err != nil {
		return nil, false, err
	}
	defer lock.Close()
	if conn, err = e.dial(c.Group()); !errors.Is(err, errNoSupervisor) {
		return conn, false, err
	}
	var listener *net.UnixListener
	if err := e.withAddress(c.Group(), func(address *net.UnixAddr) (err error) {
		os.Remove(address.Name)
		listener, err = net.ListenUnix("unix", address)
		return err
	}); err != nil {
		return nil, false, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return nil, false, err
	}
	defer socket.Close()
	// It ends when its last connection does, so with one waiting it cannot be left behind.
	if conn, err = e.dial(c.Group()); err != nil {
		return nil, false, err
	}
	if err := e.spawn(ctx, c.Guest(), socket, chosen.spare); err != nil {
		conn.Close()
		return nil, false, err
	}
	return conn, true, nil
}

func (e *Engine) spawn(ctx context.Context, guest string, socket *os.File, spare *spareIDs) error {
	gate, mapped, err := os.Pipe()
	if err != nil {
		return err
	}
	defer gate.Close()
	defer mapped.Close()
	var cmd *exec.Cmd
	// A guest that has just been installed is busy for as long as a process that was forked meanwhile has not yet run its program.
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		cmd = exec.Command(guest, "supervise")
		if spare != nil {
			cmd.Args = append(cmd.Args, "unmapped")
		}
		cmd.Dir, cmd.Env, cmd.Stdin, cmd.ExtraFiles, cmd.SysProcAttr = "/", runtimeEnv(), gate, []*os.File{socket}, e.ownNamespaces(spare)
		if err = slack.Start(cmd); !errors.Is(err, syscall.ETXTBSY) || time.Now().After(deadline) {
			break
		}
	}
	if err != nil { // Machine has shown that the namespaces can be made
		return fmt.Errorf("start the sandbox's supervisor, which PIER_HOME must allow to run: %w", err)
	}
	go func() { _ = cmd.Wait() }() // it outlives pier, or else must be reaped
	if spare == nil {
		return nil
	}
	if err = e.mapIDs(ctx, cmd.Process.Pid, spare); err != nil {
		_ = cmd.Process.Kill()
	}
	return err
}

func (e *Engine) ownNamespaces(spare *spareIDs) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNS}
	if e.rootless {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
	}
	if e.rootless && spare == nil {
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// forget removes the socket of a group that has no container left.
func (e *Engine) forget(ctx context.Context, group string) error {
	lock, err := e.lockSockets(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	entries, err := e.containers.list(nil)
	for _, entry := range entries {
		if entry.Group == group {
			return nil
		}
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(e.socketDir(), group))
}

// Exec runs a program in a container and returns its stdin and stdout.
func (e *Engine) Exec(ctx context.Context, name string, argv []string) (io.ReadWriteCloser, error) {
	entry, err := e.containers.get(name)
	if err != nil {
		return nil, err
	}
	conn, err := e.dial(entry.Group)
	if err != nil {
		return nil, err
	}
	s, _, err := exchange(ctx, conn, supervisor.Request{Op: supervisor.OpExec, Dir: e.containers.dir(name), Argv: argv})
	if err != nil {
		conn.Close()
		return nil, err
	}
	return s, nil
}

func (s stream) Read(p []byte) (int, error) { return s.rest.Read(p) }

// WriteTo keeps [io.Copy] from going past the buffer to the connection.
func (s stream) WriteTo(w io.Writer) (int64, error) { return s.rest.WriteTo(w) }

// Close waits for the end of the output, which marks the end of the program.
func (s stream) Close() error {
	defer s.UnixConn.Close()
	_ = s.SetDeadline(time.Now().Add(5 * time.Second))
	err := s.CloseWrite()
	_, _ = io.Copy(io.Discard, s.UnixConn)
	return err
}
