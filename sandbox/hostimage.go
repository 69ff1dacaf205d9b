package sandbox

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/images"
)

// hostImage is the machine's own toolchain, as mounts over an empty root. So every local engine can run it.
func hostImage(ctx context.Context, engine Engine, c Config) (Image, error) {
	machine, err := engine.Machine(ctx)
	if err != nil {
		return Image{}, err
	}
	if machine.VM || machine.Remote {
		return Image{}, errors.New("this engine's containers run on another machine, which lacks this one's toolchain; use --engine embedded, or name an image with --image")
	}
	guarded := slices.DeleteFunc([]string{c.Project.Root, c.Project.GitDir, string(c.Home)}, func(dir string) bool { return dir == "" })
	toolchain, err := images.FindToolchain(images.HostSearch{Getenv: os.Getenv, Guarded: guarded, Cache: c.Home.Path("host")})
	if err != nil {
		return Image{}, err
	}
	image := Image{ID: toolchain.ID, Env: toolchain.Env, masked: toolchain.Masked}
	escape := strings.NewReplacer(`\`, `\\`, ":", `\:`, ",", `\,`).Replace
	for _, part := range toolchain.Parts {
		if sandboxWrites(part.At) {
			continue // those places are the sandbox's own
		}
		m := specs.Mount{Destination: part.At, Type: "bind", Source: part.Host, Options: []string{"bind", "ro"}}
		if part.Sealed {
			// A read-only bind would still connect to a socket. An overlay shows the name, and nothing listens there.
			m.Type, m.Source, m.Options = "overlay", "overlay", []string{"ro", "lowerdir=" + escape(toolchain.Empty) + ":" + escape(part.Host)}
		}
		image.mounts = append(image.mounts, m)
	}
	return image, nil
}

// root is what [Container.Image] is for a container of this image.
func (image Image) root() string {
	if image.mounts != nil {
		return ""
	}
	return image.ID
}

// hostToolchain does nothing for an image that an engine holds.
func hostToolchain(image Image) option {
	return func(s *specs.Spec) {
		s.Mounts = append(s.Mounts, image.mounts...)
		s.Linux.MaskedPaths = append(s.Linux.MaskedPaths, image.masked...)
	}
}
