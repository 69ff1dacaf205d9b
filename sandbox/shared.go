package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
)

// sharedFile exists while a process of another run, even of one that has ended, could be among a run's own.
func (in instance) sharedFile() string { return filepath.Join(in.dir(), "shared") }

// setShared follows a run's arrival, under the project's lock. One that comes in alone has all processes ended.
func (in instance) setShared(shared bool) error {
	if shared {
		return os.WriteFile(in.sharedFile(), nil, 0o600)
	}
	return os.RemoveAll(in.sharedFile())
}

func (in instance) shared() bool {
	_, err := os.Stat(in.sharedFile())
	return !errors.Is(err, fs.ErrNotExist)
}

// othersRunning reports whether another run's process could change the project now. Only an undo's caution rests on the guest's word.
func (in instance) othersRunning(ctx context.Context, guest *wire.Client) bool {
	if !in.shared() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, control.StartTimeout)
	defer cancel()
	running, err := guest.OthersRunning(ctx)
	return running || err != nil
}
