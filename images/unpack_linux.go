package images

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/pkg/archive"
	"github.com/docker/go-units"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
)

const (
	maxImageFiles = 2_000_000
	maxNameBytes  = 256 << 20 // the unpacker keeps a layer's names in memory
)

var errBrokenOff = errors.New("the download broke off")

// An unpacking lays one image's layers over each other in a folder.
type unpacking struct {
	files    string
	progress io.Writer
	reported time.Time

	downloaded, total     int64
	bytes, entries, names int64
}

func unpack(ctx context.Context, source v1.Image, files string, progress io.Writer) error {
	manifest, err := source.Manifest()
	if err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(files, 0o755), os.Chmod(files, 0o755)); err != nil {
		return err
	}
	u := &unpacking{files: files, progress: progress, reported: time.Now()}
	for _, described := range manifest.Layers {
		u.total += described.Size
	}
	for _, described := range manifest.Layers {
		layer, err := source.LayerByDigest(described.Digest)
		if err == nil {
			err = u.apply(ctx, layer, described.Size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacking) apply(ctx context.Context, layer v1.Layer, size int64) error {
	body, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer body.Close()
	d := &download{CompressedLayer: layer, body: body, left: size, count: u.count}
	if err = u.extract(ctx, d); err == nil {
		// The digest is checked at the download's last byte, which lies beyond the archive's.
		_, err = io.Copy(io.Discard, d)
	}
	if d.failure != nil {
		return d.failure // a decompressor may have reworded it, or passed it over
	}
	return err
}

// extract relies on containerd's unpacker to keep every name and link within the folder.
// It does not use containerd's decompressor, which runs any unpigz on PATH, even one in the project.
func (u *unpacking) extract(ctx context.Context, d *download) error {
	layer, err := partial.CompressedToLayer(d)
	if err != nil {
		return err
	}
	content, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer content.Close()
	options := []archive.ApplyOpt{archive.WithFilter(u.admit)}
	if os.Geteuid() != 0 {
		options = append(options, archive.WithNoSameOwner())
	}
	_, err = archive.Apply(ctx, u.files, content, options...)
	return err
}

// admit leaves out whatever would give a file powers on the host: devices, set-id bits and extended attributes.
func (u *unpacking) admit(header *tar.Header) (keep bool, err error) {
	u.entries++
	u.names += int64(len(header.Name) + len(header.Linkname))
	switch {
	case header.Size > maxImageBytes-u.bytes:
		return false, errImageSize
	case u.entries > maxImageFiles || u.names > maxNameBytes:
		return false, fmt.Errorf("it has more than %d files, or %d MiB of their names", maxImageFiles, maxNameBytes>>20)
	}
	u.bytes += max(header.Size, 0)
	*header = tar.Header{
		Typeflag: header.Typeflag, Name: strings.Clone(header.Name), Linkname: strings.Clone(header.Linkname), // a part would keep a whole PAX record in memory
		Size: header.Size, Mode: header.Mode & 0o1777, Uid: header.Uid, Gid: header.Gid, ModTime: header.ModTime,
	}
	switch header.Typeflag {
	case tar.TypeBlock, tar.TypeChar, tar.TypeFifo:
		return false, nil
	case tar.TypeDir:
		header.Mode |= 0o700 // or a user who is not root could not fill it
	}
	return true, nil
}

// count reports every two seconds, in plain lines.
func (u *unpacking) count(n int) {
	if u.downloaded += int64(n); time.Since(u.reported) >= 2*time.Second {
		fmt.Fprintf(u.progress, "pier: downloading, %s of %s\n", units.HumanSize(float64(u.downloaded)), units.HumanSize(float64(u.total)))
		u.reported = time.Now()
	}
}

// A download is a layer whose body has been opened.
type download struct {
	partial.CompressedLayer
	body    io.Reader
	left    int64
	count   func(int)
	failure error
}

func (d *download) Compressed() (io.ReadCloser, error) { return io.NopCloser(d), nil }

func (d *download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	d.count(n)
	if d.left -= int64(n); err != nil && err != io.EOF && d.failure == nil {
		if d.failure = err; d.left > 0 {
			d.failure = fmt.Errorf("%w: %w", errBrokenOff, err)
		}
	}
	return n, err
}
