package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/images"
	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
)

// Scratch lends use a container of the image that has nothing of the project's, and removes it afterwards.
// Only /tmp and the home folder can be written, and it has no network but what use attaches.
func (p *Prepared) Scratch(ctx context.Context, use func(*wire.Client) error) error {
	a := aside{p.project, "scratch"}
	unlock, err := a.lock(ctx, func() { fmt.Fprintln(p.config.Progress, "pier: waiting for another run's download") })
	if err != nil {
		return err
	}
	defer unlock()
	name := p.project.name(a.role)
	// A run that was killed leaves its container.
	err = a.clear(ctx, nil)
	for _, file := range []string{"passwd", "group"} {
		err = errors.Join(err, writeReadable(a.dir(), file, etcFiles()[file]))
	}
	if err == nil {
		err = a.start(ctx, p, name, Image{ID: p.image.root()}, func(_ Machine, guestDir string) *specs.Spec {
			return scratchSpec(p, guestDir, a.dir())
		})
	}
	var guest *wire.Client
	if err == nil {
		guest, err = a.dial(ctx, name)
	}
	if err != nil {
		return errors.Join(unavailable(ctx, err), a.clear(ctx, nil))
	}
	err = use(guest)
	guest.Close()
	return cmp.Or(err, a.clear(ctx, nil))
}

func scratchSpec(p *Prepared, guestDir, etcDir string) *specs.Spec {
	return confinedSpec(p, runGuest(guestDir, "setup"),
		environment(images.Env(p.image.Env).Rootless(HomeDir, control.GuestTmp)),
		generatedFiles(etcDir),
		inMemory(control.GuestTmp, p.config.Limits.Memory),
		inMemory(HomeDir, p.config.Limits.Memory),
	)
}

func inMemory(at string, size int64) option {
	return tmpfs(at, "exec", "nosuid", "nodev", "mode=1777", fmt.Sprint("size=", size))
}
