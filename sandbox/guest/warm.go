//go:build linux

package guest

import (
	"context"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"pier/policy"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

// The first read of a file through the filter costs ten times what later ones do. So while the
// model thinks, the guest reads the project's source once, up to these bounds.
const (
	warmAfter     = 150 * time.Millisecond
	maxWarmFiles  = 100_000
	maxWarmBytes  = 256 << 20
	maxWarmedFile = 256 << 10
	pageSize      = 4096
)

// A warmer fills the kernel's cache of the workspace while no call is running.
type warmer struct {
	once     sync.Once
	calls    atomic.Int32
	lastCall atomic.Int64 // when it ended, in nanoseconds since began
	began    time.Time
}

// pausing returns a handler during which the warmer waits.
func (w *warmer) pausing(handler wire.Handler) wire.Handler {
	return func(ctx context.Context, stream *wire.Stream) error {
		w.calls.Add(1)
		defer w.calls.Add(-1)
		defer func() { w.lastCall.Store(int64(time.Since(w.began))) }()
		return handler(ctx, stream)
	}
}

// start warms the sandbox, once in its life.
func (w *warmer) start(inSandbox bool) {
	w.once.Do(func() {
		w.began = time.Now()
		if inSandbox {
			go keepShellMapped()
			go w.walk()
		}
	})
}

func (w *warmer) awaitQuiet() {
	for w.calls.Load() > 0 || time.Since(w.began)-time.Duration(w.lastCall.Load()) < warmAfter {
		time.Sleep(warmAfter)
	}
}

func (w *warmer) walk() {
	w.awaitQuiet()
	var mount unix.Statfs_t
	if unix.Statfs(workspace.ProjectMount, &mount) != nil || mount.Type != unix.FUSE_SUPER_MAGIC {
		return
	}
	var defaults policy.Paths
	var tree search
	tree.Path = workspace.ProjectMount
	files, bytes, buffer := 0, int64(0), make([]byte, maxWarmedFile)
	_ = tree.walk(context.Background(), func(name string, entry fs.DirEntry) error {
		w.awaitQuiet()
		switch files++; {
		case files > maxWarmFiles || bytes > maxWarmBytes:
			return fs.SkipAll
		case entry.IsDir() && defaults.Decide(name, true).PrivateRoot:
			return fs.SkipDir // entering it would start the copy of the host's
		case entry.Type().IsRegular():
			bytes += warmFile(workspace.ProjectMount+"/"+name, buffer)
		}
		return nil
	})
}

// warmFile returns how much it has added to the cache.
func warmFile(path string, buffer []byte) int64 {
	var stat unix.Stat_t
	// A try at a sealed file would be reported as the model's.
	if unix.Lstat(path, &stat) != nil || stat.Size > maxWarmedFile || stat.Mtim.Sec == workspace.SealedTime {
		return 0
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	_, _ = unix.Read(fd, buffer)
	// A read makes the kernel doubt the attributes, so they are fetched again now.
	_ = unix.Fstat(fd, &stat)
	return stat.Size + pageSize
}
