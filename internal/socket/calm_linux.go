package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"pier/internal/descriptor"
)

// A calm is a socket that Go's poller does not watch. It watches a set for each direction instead.
type calm struct {
	fd            int
	local, remote net.Addr
	in, out       direction
	closeOnce     sync.Once
}

// A direction is an epoll set that is ready when the socket is, for one event.
type direction struct {
	set *os.File
	raw syscall.RawConn
}

// Calm returns a connection that wakes its process only when there is something to do. It closes conn.
func Calm(conn *net.UnixConn) (net.Conn, error) {
	defer conn.Close()
	c := &calm{local: conn.LocalAddr(), remote: conn.RemoteAddr()}
	if err := descriptor.Use(conn, func(fd int) (err error) {
		c.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	}); err != nil {
		return nil, err
	}
	if err := errors.Join(c.in.open(c.fd, unix.EPOLLIN), c.out.open(c.fd, 0)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (d *direction) open(socket int, events uint32) error {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create", err)
	}
	_ = unix.SetNonblock(set, true) // so that the poller takes it; it cannot fail on a new descriptor
	d.set = os.NewFile(uintptr(set), "socket")
	if d.raw, err = d.set.SyscallConn(); err != nil {
		return err
	}
	return watch(uintptr(set), unix.EPOLL_CTL_ADD, socket, events)
}

func watch(set uintptr, operation, socket int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(int(set), operation, socket, &unix.EpollEvent{Events: events | unix.EPOLLET}))
}

// empty must come before each try that may lead to a wait: a set that still holds an event need not announce the next.
func empty(set uintptr) {
	var event unix.EpollEvent
	_, _, _ = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, set, uintptr(unsafe.Pointer(&event)), 1, 0, 0, 0)
}

// transfer never blocks, so the runtime need not know of it.
func (c *calm) transfer(call uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(c.fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

func (c *calm) Read(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	var errno syscall.Errno
	err = c.in.raw.Read(func(set uintptr) bool {
		empty(set)
		n, errno = c.transfer(unix.SYS_RECVFROM, p)
		return errno != unix.EAGAIN
	})
	switch {
	case err != nil:
		return 0, explain(err)
	case errno != 0:
		return 0, os.NewSyscallError("read", errno)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (c *calm) Write(p []byte) (written int, err error) {
	var errno syscall.Errno
	send := func() (done bool) {
		var n int
		for errno = 0; written < len(p) && errno == 0; written += n {
			n, errno = c.transfer(unix.SYS_SENDTO, p[written:])
		}
		return errno != unix.EAGAIN
	}
	// Room is watched for only while it is lacking. Otherwise each read on the other side would wake this one.
	var failure error
	watching := false
	err = c.out.raw.Read(func(set uintptr) bool {
		if !watching {
			if send() {
				return true
			}
			if failure = watch(set, unix.EPOLL_CTL_MOD, c.fd, unix.EPOLLOUT); failure != nil {
				return true
			}
			watching = true
		}
		if empty(set); !send() {
			return false
		}
		failure = watch(set, unix.EPOLL_CTL_MOD, c.fd, 0)
		return true
	})
	switch {
	case err != nil:
		return written, explain(err)
	case failure == nil && errno != 0:
		return written, os.NewSyscallError("write", errno)
	}
	return written, failure
}

// explain gives the poller's error as a [net.Conn] does. It has only two.
func explain(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return net.ErrClosed
}

// Close waits for the reads and writes that it cuts short, so none can reach the descriptor's next owner.
func (c *calm) Close() error {
	err := net.ErrClosed
	c.closeOnce.Do(func() { err = errors.Join(c.in.set.Close(), c.out.set.Close(), unix.Close(c.fd)) })
	return err
}

// HungUp reports whether the other side has closed a connection from [Calm], even with some of its bytes unread.
func HungUp(conn net.Conn) (gone bool) {
	c := conn.(*calm)
	_ = c.in.raw.Control(func(uintptr) { // once closed on this side, it has not
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLRDHUP}}, 0)
		gone = ready > 0
	})
	return gone
}

func (c *calm) LocalAddr() net.Addr  { return c.local }
func (c *calm) RemoteAddr() net.Addr { return c.remote }

func (c *calm) SetReadDeadline(t time.Time) error  { return c.in.set.SetReadDeadline(t) }
func (c *calm) SetWriteDeadline(t time.Time) error { return c.out.set.SetReadDeadline(t) }

func (c *calm) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
