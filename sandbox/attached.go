package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/moby/sys/atomicwriter"

	"pier/sandbox/wire"
)

// AttachedDir is where the sandbox has the files that the user has handed in. They go with the container.
const AttachedDir = "/.attached"

func (in instance) attachedDir() string { return filepath.Join(in.dir(), "attached") }

// attachedFiles mounts [AttachedDir]. A remote machine cannot see a folder of the host's that fills later,
// so there it is a place that the guest writes to.
func attachedFiles(in instance, limits Limits) option {
	if !in.Remote {
		return bind(in.attachedDir(), AttachedDir, "bind", "ro")
	}
	return tmpfs(AttachedDir, "nosuid", "nodev", "mode=1777", fmt.Sprint("size=", limits.Memory/8))
}

func makeReadableDir(dir string) error {
	return errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755))
}

// PutAttached puts a file at AttachedDir/folder/name. Only on a remote machine can the sandbox change it.
func (s *Sandbox) PutAttached(ctx context.Context, folder, name string, data []byte) error {
	if s.instance.Remote {
		place := path.Join(AttachedDir, folder, name)
		if _, err := s.guest.Exec(ctx, wire.Exec{Argv: []string{"rm", "-rf", path.Dir(place)}}, nil); err != nil {
			return err
		}
		if err := s.guest.WriteFile(ctx, place, data); err != nil {
			return err
		}
		_, err := s.guest.Exec(ctx, wire.Exec{Argv: []string{"chmod", "a-w", place}}, nil)
		return err
	}
	dir := filepath.Join(s.instance.attachedDir(), folder)
	if err := makeReadableDir(dir); err != nil {
		return err
	}
	return atomicwriter.WriteFile(filepath.Join(dir, name), data, 0o444)
}
