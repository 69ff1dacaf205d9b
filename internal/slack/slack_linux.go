package slack

import (
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	usual = 50 * time.Microsecond // the kernel's default
	loose = time.Millisecond
)

// Loosen applies to the whole process. It does nothing in a build with cgo, or where the kernel has no such setting.
func Loosen() {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(loose), 0)
}

// Tighten gives the calling goroutine, and the programs that it starts, the usual slack until undo is called.
func Tighten() (undo func()) {
	runtime.LockOSThread()
	before, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	if err != nil {
		return runtime.UnlockOSThread
	}
	set(usual)
	return func() {
		set(time.Duration(before))
		runtime.UnlockOSThread()
	}
}

func set(slack time.Duration) { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) }
