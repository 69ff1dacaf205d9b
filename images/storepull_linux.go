package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Pull downloads an image and unpacks it. After a failure the store is as it was.
func (s Store) Pull(ctx context.Context, ref string, login Login, progress io.Writer) (Stored, error) {
	found, err := fetchManifest(ctx, ref, login)
	if err != nil {
		return Stored{}, err
	}
	source, err := found.Image()
	if err != nil {
		return Stored{}, err
	}
	image, err := describe(source)
	if err != nil {
		return Stored{}, err
	}
	// The library repeats a request that fails, but not a download that breaks off.
	// What was unpacked of that one was never checked against its digest, so none of it is kept.
	for tries := 1; ; tries++ {
		stored, err := s.Add(ctx, ref, image, progress, func(files string) error { return unpack(ctx, source, files, progress) })
		if !errors.Is(err, errBrokenOff) || ctx.Err() != nil || tries == 3 {
			return stored, err
		}
		fmt.Fprintf(progress, "pier: %v; starting again\n", errBrokenOff)
	}
}

// describe refuses an image that this machine could not run, or that is past a limit.
func describe(source v1.Image) (Stored, error) {
	manifest, err := decode[ocispec.Manifest](source.RawManifest())
	if err != nil {
		return Stored{}, err
	}
	if err := CheckParts([]ocispec.Descriptor{manifest.Config}, manifest.Layers); err != nil {
		return Stored{}, err
	}
	file, err := decode[ocispec.Image](source.RawConfigFile())
	switch {
	case err != nil:
		return Stored{}, err
	case file.RootFS.Type != "layers":
		return Stored{}, errors.New("it is not a container image")
	case file.OS != "" && file.OS != "linux", file.Architecture != "" && file.Architecture != runtime.GOARCH:
		return Stored{}, fmt.Errorf("it is for %.40s/%.40s, and this machine is linux/%s", file.OS, file.Architecture, runtime.GOARCH)
	}
	// The manifest's digest covers the layers as they are checked. The configuration's only claims to.
	id, err := source.Digest()
	return Stored{ID: id.String(), Config: file.Config}, err
}

func decode[T any](data []byte, err error) (document T, _ error) {
	if err == nil {
		err = json.Unmarshal(data, &document)
	}
	return document, err
}
