package workspace

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"pier/internal/bounded"
)

const maxLinks = 40

// resolve finds the entry that name leads to, following only links that stay in the project.
func (v *View) resolve(name string) (string, Entry, error) {
	path, links := ".", 0
	entry, err := v.Stat(path)
	for rest := strings.Split(name, "/"); len(rest) > 0 && err == nil; {
		part := rest[0]
		switch rest = rest[1:]; {
		case part == "" || part == ".":
			continue
		case !isDir(&entry.Stat_t):
			return "", Entry{}, unix.ENOTDIR
		case part == ".." && path == ".":
			return "", Entry{}, ErrOutside
		case part == "..":
			path = parentOf(path)
		default:
			path = Join(path, part)
		}
		if entry, err = v.Stat(path); err != nil || !isLink(&entry.Stat_t) {
			continue
		}
		var target string
		if target, err = v.Readlink(path); err != nil {
			break
		}
		if links++; links > maxLinks {
			return "", Entry{}, unix.ELOOP
		}
		if path = parentOf(path); strings.HasPrefix(target, "/") {
			var inside bool
			if target, inside = below(target, v.mount); !inside {
				return "", Entry{}, ErrOutside
			}
			path = "."
		}
		rest = append(strings.Split(target, "/"), rest...)
		entry, err = v.Stat(path)
	}
	return path, entry, err
}

// ErrOutside reports a path or a link that leads out of the project.
var ErrOutside = errors.New("it leads outside the project")

// forHost prepares a read by the host, which has no watch on the tree. Only links beside and above name are taken into account.
func (v *View) forHost(name string) (string, Entry, error) {
	if err := v.store.sync(); err != nil {
		return "", Entry{}, err
	}
	path, entry, err := v.resolve(name)
	if err != nil {
		return "", Entry{}, err
	}
	for dir := path; dir != "."; {
		dir = parentOf(dir)
		v.surveyLinks(dir)
	}
	if v.found.rules != nil {
		return v.resolve(name)
	}
	return path, entry, nil
}

// ReadFile returns the file that name leads to, as the sandbox would read it. It gives EFBIG for more than limit bytes.
func (v *View) ReadFile(name string, limit int64) ([]byte, error) {
	path, entry, err := v.forHost(name)
	var data []byte
	switch {
	case err != nil:
	case isDir(&entry.Stat_t):
		err = unix.EISDIR
	case entry.source == sealed:
		err = refuse("read", path, unix.EACCES, entry.frozen, "")
	case entry.Size > limit:
		err = bounded.TooLargeError(limit)
	case entry.source == fromSnapshot:
		data = bytes.Clone(entry.data)
	default:
		data, err = entry.at.read(limit)
	}
	return data, readError(name, err)
}

// ReadDir lists what shows in the folder that name leads to, in order.
func (v *View) ReadDir(name string) ([]fs.DirEntry, error) {
	path, _, err := v.forHost(name)
	if err != nil {
		return nil, readError(name, err)
	}
	v.surveyLinks(path)
	var entries []fs.DirEntry
	err = v.each(path, func(name string, entry Entry) error {
		entries = append(entries, fs.FileInfoToDirEntry(info{name, entry.Stat_t}))
		return nil
	})
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, readError(name, err)
}

func readError(name string, err error) error {
	if _, refused := errors.AsType[*Refusal](err); err == nil || refused {
		return err
	}
	if errors.Is(err, unix.ENOTDIR) {
		err = unix.ENOENT
	}
	return &fs.PathError{Op: "read", Path: name, Err: err}
}

// info implements fs.FileInfo.
type info struct {
	name string
	stat unix.Stat_t
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.stat.Size }
func (i info) ModTime() time.Time { return time.Unix(i.stat.Mtim.Unix()) }
func (i info) IsDir() bool        { return isDir(&i.stat) }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	mode := fs.FileMode(i.stat.Mode & 0o777)
	switch {
	case isDir(&i.stat):
		return mode | fs.ModeDir
	case isLink(&i.stat):
		return mode | fs.ModeSymlink
	case !isRegular(&i.stat):
		return mode | fs.ModeIrregular
	}
	return mode
}
