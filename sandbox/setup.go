package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/images"
	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/internal/interrupt"
	"pier/sandbox/wire"
)

// A SetUp is work to be done on top of an image.
type SetUp struct {
	images.Plan
	// Inputs is whatever else the result depends on.
	Inputs string
	// Run runs a layer's steps, each by way of [AsUser]. The container has no network but what Run attaches.
	Run func(context.Context, *wire.Client, images.Layer) error
}

// AsUser returns the arguments that run a program as a user of the image, in a set-up's or a service's container.
func AsUser(user string, argv []string) []string {
	return append([]string{guestPath, "as", user}, argv...)
}

// Base describes the image to a [images.Recipe].
func (p *Prepared) Base() images.Base {
	return images.Base{Env: p.image.Env, User: p.image.Config.User, Dir: p.image.Config.WorkingDir}
}

func layerRef(key string) string { return "localhost/pier-setup:" + key }

// SetUp returns the configuration with the plan's result for its image. It makes only the layers that the engine lacks.
func (p *Prepared) SetUp(ctx context.Context, setUp SetUp) (*Prepared, error) {
	next := *p
	next.image.Env = setUp.Env
	if len(setUp.Layers) == 0 {
		return &next, nil
	}
	maker, ok := p.project.Engine.(ImageMaker)
	if !ok {
		return nil, fmt.Errorf("%w: the %s engine takes images ready-made, and runs neither sandbox.setup nor a devcontainer's build steps; "+
			"build an image that has what they install, and name it with --image or sandbox.image", ErrUnavailable, Kind(p.project.Engine))
	}
	key := fmt.Sprintf("%q %q %q", p.config.Home, p.image.ID, setUp.Inputs)
	var keys []string
	for _, layer := range setUp.Layers {
		key = layer.Key(key)
		keys = append(keys, key)
	}
	image, err := p.cached(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		image, err = p.makeLayers(ctx, maker, setUp, keys)
	}
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	next.image.ID = image.ID
	return &next, noteUse(usesDir(p.project.Engine, p.config.Home), keys)
}

func (p *Prepared) cached(ctx context.Context, key string) (Image, error) {
	return p.project.Engine.Image(ctx, layerRef(key), Pull{Never: true})
}

func (p *Prepared) makeLayers(ctx context.Context, maker ImageMaker, setUp SetUp, keys []string) (Image, error) {
	a := aside{p.project, "setup"}
	waiting := func() { fmt.Fprintln(p.config.Progress, "pier: waiting for another run's set-up") }
	unlock, err := a.lock(ctx, waiting)
	if err != nil {
		return Image{}, err
	}
	defer unlock()
	// The tasks of a batch are each a project to the engine, and all want the same layers at once.
	uses, last := usesDir(p.project.Engine, p.config.Home), keys[len(keys)-1:]
	if err := noteUse(uses, last); err != nil {
		return Image{}, err
	}
	release, err := hostfile.Lock(ctx, filepath.Join(uses, last[0]), waiting)
	if err != nil {
		return Image{}, err
	}
	defer release()
	image, made := p.image, len(keys)
	for ; made > 0; made-- {
		found, err := p.cached(ctx, keys[made-1])
		if err == nil {
			image = found
			break
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return Image{}, err
		}
	}
	for ; made < len(keys); made++ {
		name := p.project.name(a.role)
		// A run that was killed leaves its container.
		err := errors.Join(a.clear(ctx, nil), noteUse(usesDir(p.project.Engine, p.config.Home), keys[made:made+1]))
		if err == nil {
			err = p.runLayer(ctx, a, name, image, setUp, made)
		}
		if err == nil {
			err = maker.Commit(ctx, name, layerRef(keys[made]))
		}
		// After a failure its cause matters more, and the next set-up clears again.
		if err := cmp.Or(err, a.clear(ctx, nil)); err != nil {
			return Image{}, err
		}
		if image, err = p.cached(ctx, keys[made]); err != nil {
			return Image{}, err
		}
	}
	return image, nil
}

// runLayer returns nil only if every step has succeeded and the container has ended.
func (p *Prepared) runLayer(ctx context.Context, a aside, name string, below Image, setUp SetUp, index int) error {
	err := a.start(ctx, p, name, below, func(_ Machine, guestDir string) *specs.Spec {
		return asideSpec(p, guestDir, a.dir(), p.image.Env, "setup")
	})
	if err != nil {
		return fmt.Errorf("start the set-up's container: %w", err)
	}
	guest, err := a.dial(ctx, name)
	if err != nil {
		return fmt.Errorf("reach the set-up's container: %w", err)
	}
	err = setUp.Run(ctx, guest, setUp.Layers[index])
	if guest.Close(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if state, err := p.project.Engine.State(ctx, name); err != nil || !state.Running {
			return err
		}
		if interrupt.Sleep(ctx, 10*time.Millisecond) != nil {
			return errors.New("the set-up's container did not end")
		}
	}
}

// usesDir has an empty file for each of an engine's layers, whose time says when it was last wanted.
func usesDir(engine Engine, dir home.Dir) string { return dir.Path("layers", shortHash(engine.Name())) }

func noteUse(dir string, keys []string) error {
	err := os.MkdirAll(dir, 0o700)
	for _, key := range keys {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, key), nil, 0o600))
	}
	return err
}

// PruneLayers removes the set-up results that no run has wanted since a time. Those that a container still has, stay.
func PruneLayers(ctx context.Context, engine Engine, dir home.Dir, since time.Time) error {
	maker, ok := engine.(ImageMaker)
	entries, err := os.ReadDir(usesDir(engine, dir))
	if !ok || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && info.ModTime().Before(since) && maker.RemoveImage(ctx, layerRef(entry.Name())) == nil {
			err = errors.Join(err, os.Remove(filepath.Join(usesDir(engine, dir), entry.Name())))
		}
	}
	return err
}
