package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"pier/internal/descriptor"
	"pier/internal/socket"
	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

// A link is one run's way to a keeper.
type link struct {
	keeper *control.Client
	// connect opens one more connection to the keeper's socket.
	connect func() (net.Conn, error)
	// carrier is what the connections depend on: the socket's folder, or the relay.
	carrier io.Closer
}

func (in instance) dial(ctx context.Context) (*link, error) {
	l := &link{}
	if in.Relay {
		stdio, err := in.project.Engine.Exec(ctx, in.keeper(), []string{guestPath, "relay"})
		if err != nil {
			return nil, err
		}
		session, err := control.DialRelay(stdio)
		if err != nil {
			stdio.Close()
			return nil, err
		}
		l.connect, l.carrier = session.Open, session
	} else {
		dir, err := os.Open(in.runDir())
		if err != nil {
			return nil, err
		}
		l.connect, l.carrier = func() (net.Conn, error) { return dialIn(dir) }, dir
	}
	conn, err := l.open(control.Commands)
	if err != nil {
		l.carrier.Close()
		return nil, err
	}
	l.keeper = control.NewClient(conn)
	return l, nil
}

// dialIn connects to the socket in a folder. An address holds 108 bytes and PIER_HOME may be longer, but a descriptor has a short name.
func dialIn(dir *os.File) (net.Conn, error) {
	var conn *net.UnixConn
	err := descriptor.Use(dir, func(fd int) (err error) { // an abort may close the folder meanwhile
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", fd, control.SocketName)})
		return err
	})
	if err != nil {
		return nil, err
	}
	return socket.Calm(conn)
}

func (l *link) open(purpose control.Purpose) (net.Conn, error) {
	conn, err := l.connect()
	if err != nil {
		return nil, err
	}
	if _, err := conn.Write([]byte{byte(purpose)}); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (l *link) Close() {
	l.keeper.Close()
	l.carrier.Close()
}

func (l *link) begin(ctx context.Context) (Mark, error) {
	mark, err := l.keeper.Begin(ctx, history.CallOf(ctx))
	return mark, lost(err)
}

func (l *link) end(ctx context.Context, mark Mark) (workspace.Report, error) {
	report, err := l.keeper.End(ctx, mark)
	return report, lost(err)
}

func (l *link) setRules(ctx context.Context, terms control.Terms, _ workspace.Rules) error {
	return unlessShared(l.keeper.SetTerms(ctx, terms))
}

func (l *link) claim(ctx context.Context) error { return unlessShared(l.keeper.Claim(ctx)) }

func unlessShared(accepted bool, err error) error {
	if err == nil && !accepted {
		return ErrShared
	}
	return lost(err)
}

func (l *link) close(guest *wire.Client) {
	_ = guest.Close() // it fails only if the stream is gone already
	l.Close()
}

func lost(err error) error {
	if errors.Is(err, control.ErrClosed) {
		return fmt.Errorf("%w: %w", wire.ErrLost, err)
	}
	return err
}
