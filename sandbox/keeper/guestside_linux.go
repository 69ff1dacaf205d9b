package keeper

import (
	"errors"
	"io"
	"net"
	"os"
	"path"
	"sync"
	"syscall"
	"time"

	"pier/internal/socket"
	"pier/sandbox/keeper/control"
	"pier/sandbox/workspace"
)

// Join is the guest's side of the link. It gives each run's connection to serve, and each path in the workspace that
// the host changed to nudge. It returns when the keeper has gone, and the guest must then exit.
func Join(serve func(io.ReadWriteCloser), nudge func(path string)) error {
	link, err := introduce(control.GuestTmp)
	if err != nil {
		return err
	}
	defer link.Close()

	// A nudge goes through the filter and may be slow, so it must not hold up the link.
	changes := make(chan string, 4096)
	defer close(changes)
	go func() {
		for changed := range changes {
			nudge(path.Join(workspace.ProjectMount, changed))
		}
	}()

	runs := runSet{conns: map[io.Closer]struct{}{}}
	for {
		m, err := receive(link, kindStream)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return nil
		}
		if err != nil {
			return err
		}
		switch m.kind {
		case kindStream:
			runs.start(m.file, serve)
		case kindEndRuns:
			runs.end()
			_ = send(link, kindEndRuns, "", nil) // if the keeper has gone, the next read says so
		case kindChanged:
			select {
			case changes <- m.text:
			default:
			}
		}
	}
}

// introduce connects to the keeper's socket in dir, and sends it the guest's mount namespace.
func introduce(dir string) (*net.UnixConn, error) {
	namespace, err := os.Open("/proc/self/ns/mnt")
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	link, err := dialKeeper(dir)
	if err != nil {
		return nil, err
	}
	if err := send(link, kindNamespace, "", namespace); err != nil {
		link.Close()
		return nil, err
	}
	return link, nil
}

// dialKeeper keeps trying, as the two containers start at the same time.
func dialKeeper(dir string) (*net.UnixConn, error) {
	address := &net.UnixAddr{Name: path.Join(dir, control.LinkName)}
	for began := time.Now(); ; time.Sleep(time.Millisecond + time.Since(began)/50) {
		link, err := net.DialUnix("unixpacket", nil, address)
		if err == nil || time.Since(began) > control.StartTimeout {
			return link, err
		}
	}
}

type runSet struct {
	serving sync.WaitGroup
	mu      sync.Mutex
	conns   map[io.Closer]struct{}
}

func (s *runSet) start(file *os.File, serve func(io.ReadWriteCloser)) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if stream, ok := conn.(*net.UnixConn); ok {
		conn, err = socket.Calm(stream)
	}
	if err != nil {
		return // the run sees its stream close
	}
	s.add(conn, serve)
}

func (s *runSet) add(conn io.ReadWriteCloser, serve func(io.ReadWriteCloser)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[conn] = struct{}{}
	s.serving.Go(func() {
		defer conn.Close()
		serve(conn)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
	})
}

func (s *runSet) end() {
	s.mu.Lock()
	for conn := range s.conns {
		conn.Close()
	}
	s.mu.Unlock()
	s.serving.Wait()
}
