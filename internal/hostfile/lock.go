package hostfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// Lock waits for the lock file called name, which it makes along with its folder. The kernel releases it if pier is killed.
// It calls waiting, unless that is nil, if another process has the lock.
func Lock(ctx context.Context, name string, waiting func()) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(name)
	if waiting != nil {
		if free, err := lock.TryLock(); !free && err == nil {
			waiting()
		}
	}
	if lock.Locked() || ctx.Done() == nil {
		err = lock.Lock()
	} else {
		_, err = lock.TryLockContext(ctx, 5*time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// Flock is the system call, for a file that is open already. It goes on after a signal.
func Flock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}
