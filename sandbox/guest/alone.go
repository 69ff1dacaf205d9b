//go:build linux

package guest

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"time"

	"pier/sandbox/wire"
)

// A container for a set-up or a service has no keeper and no folder of the host's. pier reaches its first process
// through [Pipe], which the engine starts in it, and this socket in its network namespace.
const (
	aloneSocket = "@pier-guest"
	// aloneWait is how long such a container waits for pier, which may have been killed as it started it.
	aloneWait = 2 * time.Minute
)

// ServeSetUp serves the first connection, and returns when that ends.
func ServeSetUp() error {
	if os.Mkdir("/tmp", 0) == nil {
		if err := os.Chmod("/tmp", os.ModeSticky|0o777); err != nil {
			return err
		}
	}
	_ = os.WriteFile(wire.SetUpMark, nil, 0o644) // a root that is read-only has no changes to keep
	server := New()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: aloneSocket})
	if err != nil {
		return err
	}
	if err := listener.SetDeadline(time.Now().Add(aloneWait)); err != nil {
		return err
	}
	conn, err := listener.Accept()
	if err := errors.Join(err, listener.Close()); err != nil {
		return err
	}
	server.Serve(conn)
	return nil
}

// Pipe joins stdin and stdout to the container's first process, until either side ends.
func Pipe() error { return PipeTo(aloneSocket) }

// PipeTo is [Pipe] for a first process that listens elsewhere.
func PipeTo(socket string) error {
	// Its threads count against the sandbox's process limit: one for each pump, the poller, the processor, and one between two of those.
	runtime.GOMAXPROCS(1)
	reserveThreads(5)
	conn, err := net.Dial("unix", socket)
	for deadline := time.Now().Add(aloneWait); err != nil; conn, err = net.Dial("unix", socket) {
		if time.Now().After(deadline) {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
	ended := make(chan error, 2)
	// The wrappers keep io.Copy from splice(2), which some runtimes' pipes do not support.
	pump := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
		ended <- err
	}
	go pump(conn, os.Stdin)
	go pump(os.Stdout, conn)
	return <-ended
}
