package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/net/nettest"
	"golang.org/x/sys/unix"
)

func pair(t *testing.T) (ends [2]net.Conn) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		conn, err := net.FileConn(file)
		if file.Close(); err != nil {
			t.Fatal(err)
		}
		if ends[i], err = Calm(conn.(*net.UnixConn)); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { ends[i].Close() })
	}
	return ends
}

func TestIsAConn(t *testing.T) {
	nettest.TestConn(t, func() (_, _ net.Conn, stop func(), _ error) {
		ends := pair(t)
		return ends[0], ends[1], func() { ends[0].Close(); ends[1].Close() }, nil
	})
}

// tooMuch does not fit in a socket's buffer.
const tooMuch = 8 << 20

func TestBothWaysAtOnceArriveWhole(t *testing.T) {
	ends := pair(t)
	sent := make([]byte, tooMuch)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() { _, _ = io.Copy(ends[1], ends[1]) }()
	go func() {
		sizes := rand.New(rand.NewPCG(1, 2))
		for rest := sent; len(rest) > 0; {
			n, err := ends[0].Write(rest[:min(len(rest), 1<<sizes.IntN(21))])
			if rest = rest[n:]; err != nil {
				return
			}
		}
	}()
	echoed := make([]byte, len(sent))
	if _, err := io.ReadFull(ends[0], echoed); err != nil || !bytes.Equal(echoed, sent) {
		t.Fatalf("the echo differs: %v", err)
	}
}

func TestWaitsEnd(t *testing.T) {
	for name, c := range map[string]struct {
		end         func(own, other net.Conn)
		read, write error
	}{
		"closed here":  {func(own, _ net.Conn) { own.Close() }, net.ErrClosed, net.ErrClosed},
		"closed there": {func(_, other net.Conn) { other.Close() }, unix.ECONNRESET, unix.EPIPE},
		"deadline":     {func(own, _ net.Conn) { _ = own.SetDeadline(time.Now()) }, os.ErrDeadlineExceeded, os.ErrDeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			for _, direction := range []struct {
				wait func(net.Conn, []byte) (int, error)
				want error
			}{{net.Conn.Read, c.read}, {net.Conn.Write, c.write}} {
				ends := pair(t)
				if _, err := ends[0].Write([]byte("unread")); err != nil {
					t.Fatal(err)
				}
				time.AfterFunc(10*time.Millisecond, func() { c.end(ends[0], ends[1]) })
				// The kernel tells a writer of the other side's end in either of two ways.
				_, err := direction.wait(ends[0], make([]byte, tooMuch))
				if !errors.Is(err, direction.want) && !errors.Is(err, c.read) {
					t.Errorf("got %v, want %v", err, direction.want)
				}
			}
		})
	}
}

func TestLastWordsOutliveAHangUp(t *testing.T) {
	ends := pair(t)
	if _, err := io.WriteString(ends[1], "last words"); err != nil || HungUp(ends[0]) {
		t.Fatalf("hung up too early: %v", err)
	}
	ends[1].Close()
	if !HungUp(ends[0]) {
		t.Error("the hang-up was missed")
	}
	if text, err := io.ReadAll(ends[0]); err != nil || string(text) != "last words" {
		t.Errorf("read %q, %v", text, err)
	}
}

// The reader often empties the buffer just as the writer begins to wait for room.
func TestAFullBufferNeverStallsTheWriter(t *testing.T) {
	ends := pair(t)
	go func() {
		for buffer := make([]byte, tooMuch); ; {
			if _, err := ends[1].Read(buffer); err != nil {
				return
			}
		}
	}()
	if err := unix.SetsockoptInt(ends[0].(*calm).fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1); err != nil {
		t.Fatal(err)
	}
	_ = ends[0].SetWriteDeadline(time.Now().Add(time.Minute))
	for i, message := 0, make([]byte, 8<<10); i < 50_000; i++ {
		if _, err := ends[0].Write(message); err != nil {
			t.Fatalf("write %d: %v", i, err)
		}
	}
}
