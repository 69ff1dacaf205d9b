package approve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"pier/internal/hostfile"
	"pier/internal/jsonc"
)

const memoryVersion = 1

// Memory is the path of the file that holds a project's lasting answers, apart from those that become policy rules.
type Memory string

// Remembered is what a [Memory] holds.
type Remembered struct {
	Version      int      `json:"version"`
	Commands     []string `json:"commands,omitempty"`     // commands.ask patterns answered with Always
	PresetsAsked []string `json:"presetsAsked,omitempty"` // presets that were offered, whatever the answer
	Logins       []string `json:"logins,omitempty"`       // hosts for which the user's login is used with no question
	Extensions   []string `json:"extensions,omitempty"`   // digests of the project's own extensions, as they were when trusted
}

// Read returns what is remembered. A missing or emptied file remembers nothing.
func (m Memory) Read() (Remembered, error) {
	r := Remembered{Version: memoryVersion}
	if err := jsonc.ReadFile(string(m), &r); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Remembered{}, fmt.Errorf("%w (fix the file, or delete it to be asked again)", err)
	}
	if err := hostfile.CheckVersion(r.Version, memoryVersion); err != nil {
		return Remembered{}, fmt.Errorf("%s: %w", m, err)
	}
	return r, nil
}

// Add remembers more, and keeps what other runs add meanwhile.
func (m Memory) Add(more Remembered) error {
	unlock, err := hostfile.Lock(context.Background(), string(m)+".lock", nil)
	if err != nil {
		return err
	}
	defer unlock()

	r, err := m.Read()
	if err != nil {
		return err
	}
	r.Commands = union(r.Commands, more.Commands)
	r.Extensions = union(r.Extensions, more.Extensions)
	r.Logins = union(r.Logins, more.Logins)
	r.PresetsAsked = union(r.PresetsAsked, more.PresetsAsked)
	return hostfile.WriteRecord(string(m), r)
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
