//go:build linux

package filter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	bufferSize = maxWrite + 8192
	// After burstAfter requests in quick succession the next is likely to come within spinFor,
	// and to wait for it awake saves both sides a trip through the scheduler.
	burstAfter = 24
	spinFor    = 60 * time.Microsecond

	firstInternalError = 512
)

// The requests that can wait for the disk.
const (
	opRead     = 15
	opFsync    = 20
	opFsyncDir = 30
)

// serve answers requests until the file system is unmounted. The library's own loop hands each
// request to another thread, which takes longer than most answers do. So its server only shakes
// hands and sends notices.
func (m *mount) serve(fd int) error {
	options := &fuse.MountOptions{
		Name: "pier", MaxWrite: maxWrite, MaxBackground: 64,
		DisableXAttrs: true, DisableSplice: true, EnableSymlinkCaching: true,
		ExtraCapabilities:    fuse.CAP_NO_OPENDIR_SUPPORT,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH,
		Logger:               log.New(io.Discard, "", 0),
	}
	if _, err := fuse.NewServer(m, fmt.Sprintf("/dev/fd/%d", fd), options); err != nil {
		return err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return err
	}
	second, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	polled := os.NewFile(uintptr(second), "fuse")
	defer polled.Close()
	conn, err := polled.SyscallConn()
	if err != nil {
		return err
	}
	var others sync.WaitGroup
	defer others.Wait()
	defer m.watcher.Close()
	others.Go(m.followHost)

	d := device{fd: fd, conn: conn, protocol: fuse.NewProtocolServer(m, options)}
	spare := make(chan *exchange, 4)
	for range cap(spare) {
		spare <- nil
	}
	for x := new(exchange); ; {
		if err := d.receive(x); errors.Is(err, unix.ENODEV) {
			return nil
		} else if err != nil {
			return err
		}
		if x.slow() {
			select {
			case next := <-spare:
				slow := x
				others.Go(func() { d.answer(slow); spare <- slow })
				if x = next; x == nil {
					x = new(exchange)
				}
				runtime.Gosched() // or the answer would not start before this loop has stopped spinning
				continue
			default:
			}
		}
		d.answer(x)
	}
}

type device struct {
	fd       int
	conn     syscall.RawConn
	protocol *fuse.ProtocolServer
	streak   int
}

// An exchange is one request and its answer.
type exchange struct {
	in, out [bufferSize]byte
	size    int
}

func (x *exchange) slow() bool {
	switch binary.NativeEndian.Uint32(x.in[4:]) {
	case opRead:
		return (*fuse.ReadIn)(unsafe.Pointer(&x.in)).Size >= maxWrite/2
	case opFsync, opFsyncDir:
		return true
	}
	return false
}

func (d *device) receive(x *exchange) (failure error) {
	began := time.Now()
	err := d.conn.Read(func(fd uintptr) (done bool) {
		for {
			n, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&x.in)), bufferSize)
			switch {
			case errno == 0:
				x.size = int(n)
				return true
			case errno == unix.EINTR || errno == unix.ENOENT: // the request was withdrawn
			case errno != unix.EAGAIN:
				failure = errno
				return true
			case d.streak > burstAfter && time.Since(began) < spinFor:
				_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
			default:
				return false
			}
		}
	})
	if d.streak++; time.Since(began) > 4*spinFor {
		d.streak = 0
	}
	if err != nil {
		// The poller takes the end of the connection for an error of its own.
		return unix.ENODEV
	}
	return failure
}

func (d *device) answer(x *exchange) {
	n, status := d.protocol.HandleRequest([][]byte{x.in[:x.size]}, [][]byte{x.out[:]})
	if !status.Ok() {
		header := fuse.OutHeader{Length: uint32(unsafe.Sizeof(fuse.OutHeader{})), Status: -int32(status), Unique: (*fuse.InHeader)(unsafe.Pointer(&x.in)).Unique}
		n, _ = binary.Encode(x.out[:], binary.NativeEndian, header)
	}
	// NFS lets out codes of the kernel's own. FUSE drops an answer with one, and the program would wait for ever.
	if header := (*fuse.OutHeader)(unsafe.Pointer(&x.out)); header.Status <= -firstInternalError {
		header.Status = -int32(unix.EIO)
	}
	if n > 0 {
		// The client often runs on this core before the call returns. If the runtime knew of the call, it would take that
		// for a long wait, and pass the work to another thread. It fails only if the request has been withdrawn.
		_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(d.fd), uintptr(unsafe.Pointer(&x.out)), uintptr(n))
	}
}
