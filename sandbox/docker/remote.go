package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"pier/sandbox"
)

// remote reports whether the daemon may be on another machine. Even one on loopback may be the end of a tunnel.
func (e *Engine) remote() bool { return !strings.HasPrefix(e.host, "unix://") }

// ship sends the sources of the container's bind mounts to a remote daemon, and points the mounts at what it sent.
// They go into a volume, which has the container's labels and is removed with it.
func (e *Engine) ship(ctx context.Context, c sandbox.Container, host *container.HostConfig) error {
	var sources []string
	for _, m := range host.Mounts {
		if m.Type != mount.TypeBind {
			continue
		}
		if !m.ReadOnly {
			return fmt.Errorf("%s cannot be mounted for writing on a remote daemon", m.Source)
		}
		sources = append(sources, m.Source)
	}
	if len(sources) == 0 {
		return nil
	}
	dir, err := e.upload(ctx, c, sources)
	if err != nil {
		return fmt.Errorf("send pier's files to the daemon: %w", err)
	}
	for i, m := range host.Mounts {
		if m.Type == mount.TypeBind {
			// Docker wants a recursive bind for a source under its own folder.
			host.Mounts[i].Source, host.Mounts[i].BindOptions = path.Join(dir, strconv.Itoa(slices.Index(sources, m.Source))), nil
		}
	}
	return nil
}

// upload returns the folder on the daemon's machine that has the sources, by their numbers.
func (e *Engine) upload(ctx context.Context, c sandbox.Container, sources []string) (string, error) {
	// The API copies only into a container. This one is never started.
	name := c.Name + "-files"
	image, err := e.emptyImage(ctx)
	if err != nil {
		return "", err
	}
	host := &container.HostConfig{NetworkMode: "none", UsernsMode: "host", Mounts: []mount.Mount{
		{Type: mount.TypeVolume, Source: name, Target: "/files", VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: c.Labels}},
	}}
	if err := e.makeVolumes(ctx, c, host); err != nil {
		return "", err
	}
	porter, err := e.api.ContainerCreate(ctx, &container.Config{Image: image, Labels: c.Labels, Entrypoint: []string{"/none"}, NetworkDisabled: true}, host, nil, nil, name)
	if err != nil {
		return "", err
	}
	archive, sink := io.Pipe()
	packed := make(chan struct{})
	go func() {
		defer close(packed)
		sink.CloseWithError(pack(sink, sources))
	}()
	err = e.api.CopyToContainer(ctx, porter.ID, "/files", archive, container.CopyToContainerOptions{})
	archive.Close()
	<-packed
	if err := errors.Join(err, e.Remove(ctx, sandbox.Resource{Name: name})); err != nil {
		return "", err
	}
	volume, err := e.api.VolumeInspect(ctx, name)
	return volume.Mountpoint, err
}

func pack(to io.Writer, sources []string) error {
	archive := tar.NewWriter(to)
	for i, source := range sources {
		err := filepath.Walk(source, func(name string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			// The daemon's root will own them, and the sandbox's user is to read them.
			header := &tar.Header{Name: strconv.Itoa(i) + name[len(source):], Mode: 0o644}
			if info.Mode()&0o100 != 0 {
				header.Mode = 0o755
			}
			if info.IsDir() {
				header.Typeflag = tar.TypeDir
				return archive.WriteHeader(header)
			}
			if !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a plain file", name)
			}
			file, err := os.Open(name)
			if err != nil {
				return err
			}
			defer file.Close()
			header.Size = info.Size()
			if err := archive.WriteHeader(header); err != nil {
				return err
			}
			_, err = io.CopyN(archive, file, header.Size)
			return err
		})
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
