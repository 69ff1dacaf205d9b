//go:build linux

package guest

import (
	"reflect"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"pier/internal/slack"
)

const (
	// The guest only passes bytes along. With more, the runtime wakes a second thread for each message.
	maxParallelism = 1
	// spareThreads covers the running goroutines and all that can block in the kernel at once.
	spareThreads = 20
)

// shield protects PID 1 from the processes that it starts, which run as the same user.
func shield() {
	// This closes /proc/1 and ptrace, and with them the runs' connections.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		panic(err)
	}
	runtime.GOMAXPROCS(maxParallelism)
	slack.Loosen()
	ignoreSignals()
	reserveThreads(spareThreads)
	go reserveDescriptors()
}

// sigaction is the kernel's structure. Only the first field is the same on every architecture.
type sigaction struct {
	handler uintptr
	_       [3]uint64
}

func setSigaction(signal unix.Signal, action, old *sigaction) {
	const maskSize = 8
	// This fails only for SIGKILL and SIGSTOP, which the kernel keeps from PID 1 by itself.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(old)), maskSize, 0, 0)
}

// ignoreSignals goes behind the Go runtime's back. With signal.Ignore, children would inherit
// the ignoring; with signal.Notify, a queued SIGSEGV would still crash the process. This way the
// runtime believes that it has handlers, and resets each one in a child.
func ignoreSignals() {
	const (
		sigIgnore  = 1
		lastSignal = 64
	)
	var noOp sigaction
	setSigaction(unix.SIGURG, nil, &noOp) // for its flags and its way back from a handler
	noOp.handler = reflect.ValueOf(doNothing).Pointer()
	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		switch signal {
		case unix.SIGURG, 33:
			// The runtime needs these.
		case unix.SIGCHLD:
			// Ignoring it would discard exit codes, and handling it wakes a thread for nothing.
			setSigaction(signal, &sigaction{}, nil)
		case unix.SIGCONT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU:
			// The runtime leaves these alone, and the kernel does not stop PID 1 for them.
		case 32, 34:
			// The runtime leaves these to libc, so it would not reset them in a child. Left to their
			// default, they can kill even PID 1 while it has signals blocked for a fork.
			setSigaction(signal, &noOp, nil)
		default:
			setSigaction(signal, &sigaction{handler: sigIgnore}, nil)
		}
	}
}

// doNothing compiles to a bare return, which makes it a valid signal handler.
//
//go:nosplit
//go:norace
func doNothing() {}

// reserveThreads makes the runtime create threads now, which it then keeps. It aborts when it
// cannot create one, as happens once a fork bomb has used up the container's process limit.
func reserveThreads(count int) {
	var locked, released sync.WaitGroup
	locked.Add(count)
	for range count {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	released.Wait()
}

// reserveDescriptors grows the descriptor table ahead of need. Growing takes the kernel many
// milliseconds, during which every goroutine that opens anything would hold a thread.
func reserveDescriptors() {
	const enough = 4095
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, enough); err == nil {
		unix.Close(fd)
	}
}
