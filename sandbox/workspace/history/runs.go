package history

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"pier/internal/hostfile"
)

// Pin keeps the start of a run from being pruned, until release is called or the process ends.
func Pin(dir, run string) (release func(), err error) {
	runs := filepath.Join(dir, runsFolder)
	if err := os.MkdirAll(runs, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(runs)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	if err := hostfile.Flock(folder, unix.LOCK_EX); err != nil {
		return nil, err
	}
	// The host clears away the pins of killed runs, since a recorder in a VM cannot see their locks.
	others, _ := folder.Readdirnames(0)
	for _, other := range others {
		if pin, err := os.Open(filepath.Join(runs, other)); err == nil {
			if hostfile.Flock(pin, unix.LOCK_EX|unix.LOCK_NB) == nil {
				_ = os.Remove(pin.Name()) // it only keeps more than is needed
			}
			pin.Close()
		}
	}
	pin, err := os.OpenFile(filepath.Join(runs, run), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := hostfile.Flock(pin, unix.LOCK_SH); err != nil {
		return nil, errors.Join(err, pin.Close())
	}
	return func() { _, _ = os.Remove(pin.Name()), pin.Close() }, nil
}
