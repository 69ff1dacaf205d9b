package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/docker/docker/client"

	"pier/internal/hostcmd"
	"pier/internal/plain"
	"pier/sandbox"
)

// An address is a daemon, and what it takes to reach it.
type address struct {
	host  string
	certs string // the folder with ca.pem, cert.pem and key.pem; "" for no TLS
}

func connect(to address, programs hostcmd.Host) (sandbox.Engine, error) {
	options, err := to.options(programs)
	var api *client.Client
	if err == nil {
		api, err = client.NewClientWithOpts(options...)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", sandbox.ErrUnavailable, err)
	}
	return &Engine{api: api, host: to.host, base: to.base()}, nil
}

func (a address) base() string {
	at, isTCP := strings.CutPrefix(strings.TrimSuffix(a.host, "/"), "tcp://")
	switch {
	case !isTCP:
		return "http://localhost" // the dialer ignores it
	case a.certs == "":
		return "http://" + at
	}
	return "https://" + at
}

func (a address) options(programs hostcmd.Host) ([]client.Opt, error) {
	options := []client.Opt{client.WithAPIVersionNegotiation()}
	switch scheme, _, _ := strings.Cut(a.host, "://"); scheme {
	case "unix":
		return append(options, client.WithHost(a.host)), nil
	case "tcp":
		if options = append(options, client.WithHost(a.host)); a.certs == "" {
			return options, nil
		}
		present := func(name string) string {
			if _, err := os.Stat(filepath.Join(a.certs, name)); errors.Is(err, os.ErrNotExist) {
				return ""
			}
			return filepath.Join(a.certs, name)
		}
		return append(options, client.WithTLSClientConfig(present("ca.pem"), present("cert.pem"), present("key.pem"))), nil
	case "ssh":
		args, err := sshArguments(a.host)
		// The client wants an address, though the dialer ignores it. One on loopback keeps a proxy out of the way.
		return append(options, client.WithHost("http://localhost"), client.WithDialContext(func(context.Context, string, string) (net.Conn, error) {
			return dialSSH(programs, args)
		})), err
	}
	return nil, fmt.Errorf("%q is not a Docker daemon's address: it must start with unix://, tcp:// or ssh://", a.host)
}

func sshArguments(host string) ([]string, error) {
	at, err := url.Parse(host)
	if err != nil || at.Hostname() == "" || strings.Trim(at.Path, "/") != "" {
		return nil, fmt.Errorf("%q is not of the form ssh://[user@]host[:port]", host)
	}
	// Nobody may be there to type a password.
	args := []string{"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=30"}
	if user := at.User.Username(); user != "" {
		args = append(args, "-l", user)
	}
	if port := at.Port(); port != "" {
		args = append(args, "-p", port)
	}
	return append(args, "--", at.Hostname(), "docker", "system", "dial-stdio"), nil
}

// An sshConn is one end of a socket pair, whose other end is ssh's input and output. ssh ends when it is closed.
type sshConn struct {
	*net.UnixConn
	ended   chan struct{}
	failure error // set before ended is closed
}

func dialSSH(programs hostcmd.Host, args []string) (net.Conn, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	if syscall.ForkLock.RUnlock(); err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "ssh"), os.NewFile(uintptr(fds[1]), "ssh")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	var said strings.Builder
	ssh := programs.Command(context.Background(), "ssh", args...)
	ssh.Stdin, ssh.Stdout, ssh.Stderr = theirs, theirs, &said
	ssh.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the call, and not for the connection
	if err := ssh.Start(); err != nil {
		conn.Close()
		return nil, err
	}
	c := &sshConn{UnixConn: conn.(*net.UnixConn), ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		if err := ssh.Wait(); err != nil {
			c.failure = fmt.Errorf("ssh: %w: %s", err, plain.Line(strings.TrimSpace(said.String())))
		}
	}()
	return c, nil
}

func (c *sshConn) Read(data []byte) (int, error) {
	n, err := c.UnixConn.Read(data)
	return n, c.explain(err)
}

func (c *sshConn) Write(data []byte) (int, error) {
	n, err := c.UnixConn.Write(data)
	return n, c.explain(err)
}

// explain gives ssh's own words for a connection that it could not make. A read or a write may be the first to notice.
func (c *sshConn) explain(err error) error {
	if err == nil || errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	<-c.ended
	return cmp.Or(c.failure, err)
}
