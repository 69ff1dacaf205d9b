// Package resource reads the files that shape a run: settings, instructions, skills and prompt templates.
//
// Some are the user's and some are the project's. Whatever lies in the project, or is reached by a link into it,
// is read through the project's policy, so a repository cannot lead pier to a hidden file or to one of the host's.
package resource

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"pier/internal/bounded"
)

// MaxText is the size of the largest settings, instructions, skill or template file.
const MaxText = 1 << 20

const maxLinks = 40

// Project reads the project as its policy lets it be seen. Paths are relative to its root.
type Project interface {
	ReadProjectFile(rel string, limit int64) ([]byte, error)
	ReadProjectDir(rel string) ([]fs.DirEntry, error)
}

// Files reads files by their absolute path on the host.
type Files struct {
	Root    string  // the project's root, with no links in it
	Project Project // while nil, the project looks empty

	links map[string]string // if not nil, the target of each path that has been asked about, or ""
}

// Remembering returns Files for one pass over many files, which ask only once whether a path is a link.
// They are not for concurrent use.
func (f Files) Remembering() Files {
	f.links = map[string]string{}
	return f
}

// Read returns a regular file of at most limit bytes.
func (f Files) Read(path string, limit int64) ([]byte, error) {
	if rel, inside := f.InProject(path); inside {
		if f.Project == nil {
			return nil, fs.ErrNotExist
		}
		return f.Project.ReadProjectFile(rel, limit)
	}
	return bounded.ReadFile(path, limit)
}

// Text returns a text file, with \n line ends.
func (f Files) Text(path string) (string, error) {
	data, err := f.Read(path, MaxText)
	return strings.ReplaceAll(strings.ReplaceAll(Decode(data), "\r\n", "\n"), "\r", "\n"), err
}

// Decode turns bytes into text: UTF-8, unless a byte order mark says otherwise.
func Decode(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return string(text)
}

// List returns what a folder holds.
func (f Files) List(path string) ([]fs.DirEntry, error) {
	rel, inside := f.InProject(path)
	switch {
	case !inside:
		return os.ReadDir(path)
	case f.Project == nil:
		return nil, fs.ErrNotExist
	}
	return f.Project.ReadProjectDir(rel)
}

// OpenDir opens a folder to write in. Where its path enters the project, the project's links cannot lead it back out.
func (f Files) OpenDir(path string) (*os.Root, error) {
	rel, inside := f.InProject(path)
	if !inside {
		return os.OpenRoot(path)
	}
	project, err := os.OpenRoot(f.Root)
	if err != nil {
		return nil, err
	}
	defer project.Close()
	return project.OpenRoot(rel)
}

// InProject reports whether path leads into the project, and where.
func (f Files) InProject(path string) (rel string, inside bool) {
	if f.Root != "" {
		if rel, inside = f.Follow(path); inside {
			return rel, true
		}
	}
	return "", false
}

// Follow returns where path leads: on the host, or else from the project's root. It follows links only as far as
// that root: those beyond it are the project's own, and not to be trusted.
func (f Files) Follow(path string) (target string, inProject bool) {
	at, rest := "/", strings.Split(filepath.Clean(path), "/")
	for links := 0; at != f.Root; {
		if len(rest) == 0 || links > maxLinks {
			return filepath.Join(at, filepath.Join(rest...)), false
		}
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		if target = f.readlink(next); target == "" {
			at = next
			continue
		}
		links++
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return filepath.Clean(filepath.Join(rest...)), true
}

func (f Files) readlink(path string) string {
	target, known := f.links[path]
	if !known {
		if target, _ = os.Readlink(path); f.links != nil { // most paths are not links
			f.links[path] = target
		}
	}
	return target
}

// Missing reports whether err says that there is no such file.
func Missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Abs resolves a path that the user gave, which may start with ~, from the folder base.
func Abs(base, path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		if user, err := os.UserHomeDir(); err == nil {
			return filepath.Join(user, path[1:])
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}
