package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"pier/internal/rmtree"
	"pier/sandbox"
)

// A shelf is a folder of containers or of volumes. Each is a folder that has its record for as long as it has its name.
type shelf string

type record struct {
	Version int               `json:"version"`
	Labels  map[string]string `json:"labels"`
	Group   string            `json:"group,omitempty"` // names a container's supervisor
	Image   string            `json:"image,omitempty"`
	Runtime []string          `json:"runtime,omitempty"` // the command that started it
}

const (
	recordVersion = 1
	recordName    = "record.json"
)

func (s shelf) dir(name string) string { return filepath.Join(string(s), name) }

func (s shelf) has(name string) bool {
	_, err := os.Stat(s.dir(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// add makes an entry. If there is one already, the error wraps [fs.ErrExist].
func (s shelf) add(name string, entry record, fill func(dir string) error) error {
	if s.has(name) {
		return fmt.Errorf("%s: %w", name, fs.ErrExist)
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(string(s), ".new")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	entry.Version = recordVersion
	data, err := json.Marshal(entry)
	if err := errors.Join(err, os.WriteFile(filepath.Join(partial, recordName), data, 0o600), fill(partial)); err != nil {
		return err
	}
	return os.Rename(partial, s.dir(name))
}

func (s shelf) get(name string) (entry record, err error) {
	data, err := os.ReadFile(filepath.Join(s.dir(name), recordName))
	if err != nil {
		return entry, err
	}
	if err := json.Unmarshal(data, &entry); err != nil || entry.Version != recordVersion {
		return entry, fmt.Errorf("%s is damaged, or was made by a newer pier: %w", s.dir(name), errUnreadable)
	}
	return entry, nil
}

var errUnreadable = errors.New("delete it")

// list passes over a record that it cannot read: that one must not stop every other project.
func (s shelf) list(labels map[string]string) (map[string]record, error) {
	names, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found := map[string]record{}
	for _, name := range names {
		if strings.HasPrefix(name.Name(), ".") {
			continue
		}
		entry, err := s.get(name.Name())
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errUnreadable) {
			continue
		} else if err != nil {
			return nil, err
		}
		if sandbox.HasLabels(entry.Labels, labels) {
			found[name.Name()] = entry
		}
	}
	return found, nil
}

// remove takes the record last, so that a removal which is cut short leaves an entry that is still listed.
func (s shelf) remove(name string) error {
	inside, err := os.ReadDir(s.dir(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range inside {
		if entry.Name() != recordName {
			err = errors.Join(err, rmtree.Remove(filepath.Join(s.dir(name), entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(s.dir(name))
}
