package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/go-units"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/images"
	"pier/sandbox"
)

// Image returns a local image, which it first pulls if it has to.
func (e *Engine) Image(ctx context.Context, ref string, pull sandbox.Pull) (sandbox.Image, error) {
	// This is a run's first request, so it is where a daemon that has hung shows.
	first, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	found, err := e.api.ImageInspect(first, ref)
	if errdefs.IsNotFound(err) {
		if err := pull.Do(ref, func(login images.Login) error { return e.pull(ctx, ref, login, pull) }); err != nil {
			return sandbox.Image{}, err
		}
		found, err = e.api.ImageInspect(ctx, ref)
	}
	if errdefs.IsInvalidArgument(err) {
		return sandbox.Image{}, fmt.Errorf("%q cannot name an image: %w", ref, err)
	}
	if err != nil {
		return sandbox.Image{}, e.explain(err)
	}
	if found.Config == nil {
		return sandbox.Image{ID: found.ID}, nil
	}
	return sandbox.Image{ID: found.ID, Env: found.Config.Env, Config: found.Config.ImageConfig}, nil
}

func (e *Engine) pull(ctx context.Context, ref string, login images.Login, pull sandbox.Pull) error {
	if podman, err := e.isPodman(ctx); err != nil {
		return err
	} else if podman && pull.Untrusted {
		// When it is sent no login, it uses the user's saved ones.
		if err := images.CheckPublic(ctx, ref); err != nil {
			return err
		}
	}
	auth, err := registry.EncodeAuthConfig(registry.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken})
	if err != nil {
		return err
	}
	events, err := e.api.ImagePull(ctx, ref, image.PullOptions{RegistryAuth: auth})
	if err != nil {
		return err
	}
	defer events.Close()
	return follow(events, pull.Progress)
}

// follow reads the daemon's account of a pull or an import to its end, and reports on it every two seconds.
// The layers are summed into plain lines, which suit a log as well as a terminal.
func follow(events io.Reader, progress io.Writer) error {
	type count struct {
		Current int64
		Units   string // "" for bytes; a daemon with containerd's image store counts an extraction in seconds
	}
	stages := map[string]map[string]count{"Downloading": {}, "Extracting": {}}
	reported := time.Now()
	for decoder := json.NewDecoder(events); ; {
		var event struct {
			ID, Status     string
			ProgressDetail count
			ErrorDetail    *struct{ Message string }
		}
		switch err := decoder.Decode(&event); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case event.ErrorDetail != nil:
			return errors.New(event.ErrorDetail.Message)
		}
		layers, counted := stages[event.Status]
		if !counted {
			continue
		}
		layers[event.ID] = event.ProgressDetail
		if time.Since(reported) >= 2*time.Second {
			var done int64
			for _, layer := range layers {
				done += layer.Current
			}
			line := "pier: " + strings.ToLower(event.Status)
			if event.ProgressDetail.Units == "" {
				line += ", " + units.HumanSize(float64(done)) + " so far"
			}
			fmt.Fprintln(progress, line)
			reported = time.Now()
		}
	}
}

// emptyImage returns the name of an image with no files. Docker cannot start a container from none at all.
func (e *Engine) emptyImage(ctx context.Context) (string, error) {
	const name = "localhost/pier-empty:1"
	if _, err := e.api.ImageInspect(ctx, name); !errdefs.IsNotFound(err) {
		return name, err
	}
	emptyTar := bytes.NewReader(make([]byte, 1024))
	events, err := e.api.ImageImport(ctx, image.ImportSource{Source: emptyTar, SourceName: "-"}, name, image.ImportOptions{})
	if err != nil {
		return "", err
	}
	defer events.Close()
	return name, follow(events, io.Discard)
}

// disarmVolumes keeps the folders that an image declares as volumes read-only, like the rest of it.
// Docker would make each writable, and has no way to turn that off.
func (e *Engine) disarmVolumes(ctx context.Context, c sandbox.Container, host *container.HostConfig) error {
	found, err := e.api.ImageInspect(ctx, c.Image)
	if err != nil || found.Config == nil {
		return err
	}
	declared := map[string]bool{}
	for at := range found.Config.Volumes {
		declared[path.Join("/", at)] = true
	}
	ours := func(match func(specs.Mount) bool) bool { return slices.ContainsFunc(c.Spec.Mounts, match) }
	for i, at := range slices.Sorted(maps.Keys(declared)) {
		switch {
		case ours(func(m specs.Mount) bool { return m.Destination == at }):
		case ours(func(m specs.Mount) bool {
			return m.Type == sandbox.VolumeMount && strings.HasPrefix(at, m.Destination+"/")
		}):
			return fmt.Errorf("the image declares a volume at %s, inside one of the sandbox's own; use an image without it", at)
		case at != "/etc" && ours(func(m specs.Mount) bool { return strings.HasPrefix(m.Destination, at+"/") }):
			// The runtime can make mount points in a read-only tmpfs, but not in a read-only volume.
			host.Tmpfs[at] = "ro,mode=755"
		default:
			host.Mounts = append(host.Mounts, mount.Mount{
				Type: mount.TypeVolume, Source: fmt.Sprintf("%s-image%d", c.Name, i), Target: at, ReadOnly: true,
				VolumeOptions: &mount.VolumeOptions{Labels: c.Labels},
			})
		}
	}
	return nil
}
