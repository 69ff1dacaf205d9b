package policy

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Stale reports whether a policy file or the project's approval has changed since [Load].
// It is meant for every tool call, and takes one system call for a file that is missing or has been left alone.
func (p *Policy) Stale() bool { return slices.ContainsFunc(p.watched, (*watchedFile).changed) }

// A watchedFile is one that a policy was read from, or would have been.
type watchedFile struct {
	path string
	read func(buffer []byte) ([]byte, error)
	data []byte
	err  error

	mu    sync.Mutex
	stamp stamp
	since time.Time // when the stamp was first seen
	// settled is set once the bytes have been compared at a time when no write could leave the stamp as it is.
	settled bool
	buffer  []byte // until then, each call reads the file into this
}

// A stamp is what the file system tells of a file without reading it. No user can set the time of the last change.
type stamp struct {
	device, inode, size   uint64
	modified, lastChanged int64 // in nanoseconds
}

// tick is longer than any time in which the file system gives all writes one stamp.
func (s stamp) tick() time.Duration {
	if s.modified%int64(time.Second) == 0 { // FAT and HFS+ keep no fractions
		return 3 * time.Second
	}
	return 100 * time.Millisecond
}

// watch reads a layer's file, and has [Policy.Stale] compare it from now on. A project's is named from its root.
func (m *merger) watch(layer Layer, name string, limit int64) ([]byte, error) {
	open := m.opener(layer)
	f := &watchedFile{path: name, read: func(buffer []byte) ([]byte, error) { return open.read(name, limit, buffer) }}
	if layer == Project {
		f.path = filepath.Join(m.sources.Root, name)
	}
	f.data, f.err = f.read(nil)
	m.watched = append(m.watched, f)
	return f.data, f.err
}

func (f *watchedFile) changed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	// In a missing file's place, even a link that leads nowhere is a change.
	missing := errors.Is(f.err, fs.ErrNotExist)
	now, err := stampOf(f.path, !missing)
	switch {
	case missing && errors.Is(err, fs.ErrNotExist), f.settled && now == f.stamp:
		return false
	case now != f.stamp:
		f.stamp, f.since = now, time.Now()
	}
	// The wait is measured on this process's steady clock: the file system's may be another machine's, or be set back.
	rested := err == nil && time.Since(f.since) > now.tick()
	data, err := f.read(f.buffer)
	same := bytes.Equal(data, f.data) && (err == nil) == (f.err == nil) && errors.Is(err, fs.ErrNotExist) == missing
	if f.buffer, f.settled = data, same && rested && err == nil; f.settled {
		f.buffer = nil
	}
	return !same
}
