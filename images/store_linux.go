package images

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/sys/atomicwriter"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sys/unix"

	"pier/internal/hostfile"
	"pier/internal/rmtree"
)

// A Store is a folder of unpacked images, for an engine that has no daemon to keep them.
//
// An image is made under a name that nothing looks up, and renamed once it is whole and on disk.
type Store string

// Stored is an image in a [Store].
type Stored struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Parent is the image that this one's files lie over, as the upper folder of an overlay.
	Parent string              `json:"parent,omitempty"`
	Config ocispec.ImageConfig `json:"config"`
}

const storeVersion = 1

// partial is where an image is made or taken apart. There is just one, so its next use clears away what a killed pier left.
func (s Store) partial() string { return filepath.Join(string(s), "partial") }

func (s Store) dir(id string) string {
	return filepath.Join(string(s), strings.ReplaceAll(id, ":", "-"))
}

func (s Store) nameFile(ref string) string {
	return filepath.Join(string(s), fmt.Sprintf("name-%x", sha256.Sum256([]byte(ref))))
}

// Find returns the image with a name or an ID. If there is none, the error wraps [fs.ErrNotExist].
func (s Store) Find(ref string) (Stored, error) {
	if id, err := os.ReadFile(s.nameFile(ref)); err == nil {
		ref = string(id)
	}
	if !strings.HasPrefix(ref, "sha256:") || strings.Contains(ref, "/") {
		return Stored{}, fmt.Errorf("image %s: %w", ref, fs.ErrNotExist)
	}
	var image Stored
	data, err := os.ReadFile(filepath.Join(s.dir(ref), "image.json"))
	if err != nil {
		return image, err
	}
	if err := json.Unmarshal(data, &image); err != nil || image.Version != storeVersion {
		return image, fmt.Errorf("%s is damaged, or was made by a newer pier; delete it", s.dir(ref))
	}
	return image, nil
}

// Layers returns the folders that make up an image, topmost first.
func (s Store) Layers(id string) (layers []string, err error) {
	for id != "" {
		image, err := s.Find(id)
		if err != nil {
			return nil, err
		}
		layers, id = append(layers, filepath.Join(s.dir(image.ID), "files")), image.Parent
	}
	return layers, nil
}

// Add gives an image a name. Unless the store has its ID already, fill is to make the folder of its files.
func (s Store) Add(ctx context.Context, ref string, image Stored, progress io.Writer, fill func(files string) error) (Stored, error) {
	image.Version = storeVersion
	err := s.add(ctx, ref, image, progress, fill)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = fmt.Errorf("the disk that holds %s is full; free some space, or move PIER_HOME: %w", s, syscall.ENOSPC)
	}
	return image, err
}

func (s Store) lock(ctx context.Context, progress io.Writer) (unlock func(), err error) {
	return hostfile.Lock(ctx, filepath.Join(string(s), "lock"), func() {
		fmt.Fprintln(progress, "pier: waiting for another pier to finish with an image")
	})
}

func (s Store) add(ctx context.Context, ref string, image Stored, progress io.Writer, fill func(files string) error) error {
	unlock, err := s.lock(ctx, progress)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := s.Find(image.ID); errors.Is(err, fs.ErrNotExist) {
		if err := s.make(image, fill); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	return atomicwriter.WriteFile(s.nameFile(ref), []byte(image.ID), 0o600)
}

func (s Store) make(image Stored, fill func(files string) error) error {
	partial := s.partial()
	if err := errors.Join(rmtree.Remove(partial), os.Mkdir(partial, 0o700)); err != nil {
		return err
	}
	defer func() { _ = rmtree.Remove(partial) }()
	if err := fill(filepath.Join(partial, "files")); err != nil {
		return err
	}
	record, err := os.Create(filepath.Join(partial, "image.json"))
	if err != nil {
		return err
	}
	defer record.Close()
	// Without the sync, a power cut could leave a name on files that were never written.
	if err := errors.Join(json.NewEncoder(record).Encode(image), unix.Syncfs(int(record.Fd()))); err != nil {
		return err
	}
	return os.Rename(partial, s.dir(image.ID))
}

// Forget removes a name, and then every image that neither has a name, nor is in use, nor lies under one that is.
func (s Store) Forget(ctx context.Context, ref string, inUse []string) error {
	unlock, err := s.lock(ctx, io.Discard)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.RemoveAll(s.nameFile(ref)); err != nil {
		return err
	}
	entries, err := os.ReadDir(string(s))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "name-") {
			id, failed := os.ReadFile(filepath.Join(string(s), entry.Name()))
			inUse, err = append(inUse, string(id)), errors.Join(err, failed)
		}
	}
	needed := map[string]bool{}
	for _, id := range inUse {
		layers, failed := s.Layers(id)
		if !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
		for _, layer := range layers {
			needed[filepath.Dir(layer)] = true
		}
	}
	for _, entry := range entries {
		if dir := filepath.Join(string(s), entry.Name()); err == nil && strings.HasPrefix(entry.Name(), "sha256-") && !needed[dir] {
			err = errors.Join(rmtree.Remove(s.partial()), os.Rename(dir, s.partial()), rmtree.Remove(s.partial()))
		}
	}
	return err
}
