package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
)

// A door is the way to a guest that takes connections itself, with no keeper to hand them over.
type door struct {
	engine    Engine
	container string
	dir       string // the host's, for the socket
	relay     bool   // the socket can be reached only from inside the container
}

// porch is the folder in which a new guest makes its socket.
func (d door) porch() string { return filepath.Join(d.dir, "door") }

// runSolo turns a work container's spec into that of a guest behind the door.
func runSolo(s *specs.Spec, d door, machine Machine, settings control.Solo) {
	if d.relay {
		// The relay runs as the spec's user, and so as root where there is one.
		options := []string{"nosuid", "noexec", "mode=700", "size=4k"}
		if machine.OneUser {
			options = append(options, fmt.Sprint("uid=", control.UID))
		}
		tmpfs(control.SoloDir, options...)(s)
	} else {
		bind(d.porch(), control.SoloDir, "bind")(s)
	}
	if !machine.OneUser {
		// With no keeper to hand it the volumes, the guest takes them, and then gives up root before it starts anything.
		asUser(0, 0)(s)
		onlyCapabilities("CAP_CHOWN", "CAP_FOWNER", "CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP")(s)
	}
	if settings.Confine = machine.OwnKernel; machine.OwnKernel {
		countProcessesInside(s)
	}
	settings.Volumes = append(settings.Volumes, HomeDir, control.GuestTmp)
	argument, _ := json.Marshal(settings) // it holds only strings
	s.Process.Args = append(s.Process.Args, string(argument))
}

func (d door) make() error {
	if d.relay {
		return nil
	}
	// The container's user is not the host's. The folder above keeps the host's other users out.
	return errors.Join(os.Mkdir(d.porch(), 0o700), os.Chmod(d.porch(), 0o777))
}

func (d door) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	if d.relay {
		return d.engine.Exec(context.WithoutCancel(ctx), d.container, []string{guestPath, "pipe", path.Join(control.SoloDir, control.SocketName)})
	}
	// Before the first command runs, the socket is taken out of its reach and the folder is removed.
	// The sandbox then has no folder of the host's, and cannot put a link to another socket there.
	err := os.Rename(filepath.Join(d.porch(), control.SocketName), filepath.Join(d.dir, control.SocketName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	dir, err := os.Open(d.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	conn, err := dialIn(dir)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(d.porch()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// enter returns once the guest serves the run.
func (d door) enter(ctx context.Context, hello control.Hello) (*wire.Client, error) {
	conn, err := d.dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := json.NewEncoder(conn).Encode(hello); err != nil {
		conn.Close()
		return nil, err
	}
	return greet(ctx, conn)
}
