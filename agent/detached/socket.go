package detached

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"pier/internal/descriptor"
)

const (
	maxRequest = 64 << 10
	// answerWait bounds the wait for the other side of the socket to say or finish something small.
	answerWait = 10 * time.Second
)

// A request opens a connection. One to attach comes with a terminal's input and output, and each byte after it tells of a resize.
type request struct {
	Version int               `json:"version"`
	Stop    bool              `json:"stop,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

// A farewell closes a connection.
type farewell struct {
	Error  string `json:"error,omitempty"`
	Ending bool   `json:"ending,omitempty"` // the run has no more to do
}

// terminalVariables are those that describe the terminal and the desktop, and so must be the visitor's.
func terminalVariables() []string {
	return strings.Fields("TERM COLORTERM TERM_PROGRAM TMUX NO_COLOR DISPLAY WAYLAND_DISPLAY XAUTHORITY VISUAL EDITOR")
}

// atSocket calls use with an address for the run's socket.
func (r Run) atSocket(use func(*net.UnixAddr) error) error {
	folder, err := os.Open(r.folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(&net.UnixAddr{Net: "unix", Name: shortName(folder) + "/" + socketFile})
}

func (r Run) listen() (listener *net.UnixListener, err error) {
	err = r.atSocket(func(address *net.UnixAddr) error {
		if listener, err = net.ListenUnix("unix", address); err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false) // the address names a descriptor that will be another's by then
		return os.Chmod(r.path(socketFile), 0o600)
	})
	return listener, err
}

// checkPeer refuses every user but this one, whatever the modes of the files have become.
func checkPeer(conn *net.UnixConn) error {
	var uid uint32
	if err := descriptor.Use(conn, func(fd int) (err error) { uid, err = peerUser(fd); return err }); err != nil {
		return err
	}
	if int(uid) != os.Geteuid() {
		return errors.New("only the user who started a run can reach it")
	}
	return nil
}

func (r Run) call(ask request, files ...*os.File) (conn *net.UnixConn, err error) {
	if err := r.atSocket(func(address *net.UnixAddr) (err error) { conn, err = net.DialUnix("unix", nil, address); return err }); err != nil {
		return nil, fmt.Errorf("cannot reach run %s: %w", r.ID, err)
	}
	var rights []byte
	if len(files) > 0 {
		// Nor is a terminal lent to another user's process.
		rights, err = unix.UnixRights(int(files[0].Fd()), int(files[1].Fd())), checkPeer(conn)
	}
	ask.Version = version
	data, marshalErr := json.Marshal(ask)
	if err = errors.Join(err, marshalErr); err == nil {
		_, _, err = conn.WriteMsgUnix(data, rights, nil)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// receive reads a request, and returns the files that came with it even with an error.
func receive(conn *net.UnixConn) (ask request, files []*os.File, err error) {
	if err := conn.SetReadDeadline(time.Now().Add(answerWait)); err != nil {
		return ask, nil, err
	}
	data, control := make([]byte, maxRequest), make([]byte, unix.CmsgSpace(2*4))
	n, controlled, _, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return ask, nil, err
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlled]) // with no terminal, the request is refused below
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "terminal"))
		}
	}
	if err := checkPeer(conn); err != nil {
		return ask, files, err
	}
	switch err := json.NewDecoder(io.MultiReader(bytes.NewReader(data[:n]), io.LimitReader(conn, maxRequest))).Decode(&ask); {
	case err != nil:
		return ask, files, err
	case !ask.Stop && (ask.Version != version || len(files) != 2):
		return ask, files, errors.New("the run was started by a pier of another version; follow it with `pier logs -f`")
	}
	return ask, files, conn.SetReadDeadline(time.Time{})
}

// Stop ends the run as an interrupt would, and returns it once it has ended.
func (r Run) Stop(ctx context.Context) (Run, error) {
	const patience = 2 * time.Minute
	// A run that does not answer has ended, or is about to.
	var last farewell
	conn, err := r.call(request{Stop: true})
	if errors.Is(err, fs.ErrPermission) {
		return r, err
	} else if err == nil {
		defer conn.Close()
		if conn.SetReadDeadline(time.Now().Add(answerWait)) == nil && json.NewDecoder(conn).Decode(&last) == nil && last.Error != "" {
			return r, errors.New(last.Error)
		}
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if r, err = r.Wait(waiting); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("run %s has not ended after %v; its process is %d", r.ID, patience, r.PID)
	}
	return r, err
}

// ErrCrashed means that a run died with the terminal still in its hands.
var ErrCrashed = errors.New("the run's process has died")

// Attach lends the run a terminal until the user detaches, ctx ends or the run does. It reports whether the run is ending.
func (r Run) Attach(ctx context.Context, stdin, stdout *os.File) (ending bool, err error) {
	ask := request{Env: map[string]string{}}
	for _, name := range terminalVariables() {
		ask.Env[name] = os.Getenv(name)
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	conn, err := r.call(ask, stdin, stdout)
	if err != nil {
		return false, err
	}
	defer conn.Close()

	var last farewell
	answered := make(chan error, 1)
	go func() { answered <- json.NewDecoder(conn).Decode(&last) }()
	for interrupted := ctx.Done(); ; {
		select {
		case <-resized:
			_, _ = conn.Write([]byte{' '}) // the read reports a broken connection
		case <-interrupted:
			// The run must have let go of the terminal before the shell takes it.
			interrupted, _ = nil, errors.Join(conn.CloseWrite(), conn.SetReadDeadline(time.Now().Add(answerWait)))
		case err := <-answered:
			switch {
			case err != nil:
				return false, ErrCrashed
			case last.Error != "":
				return false, errors.New(last.Error)
			}
			return last.Ending, ctx.Err()
		}
	}
}
