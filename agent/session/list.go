package session

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const maxHeader = 64 << 10

// Info describes a stored session.
type Info struct {
	Header
	Path     string
	Modified time.Time
}

// Stat reads the header of the session at path.
func Stat(path string) (Info, error) {
	f, err := openFile("", path, os.O_RDONLY)
	if err != nil {
		return Info{}, err
	}
	defer f.Close()
	modified, err := written(f)
	if err != nil {
		return Info{}, err
	}
	line, _ := bufio.NewReaderSize(io.LimitReader(f, maxHeader), 512).ReadString('\n') // a short read gives a header that does not parse
	header, err := parseHeader(path, line)
	return Info{header, path, modified}, err
}

// List returns the sessions in a folder, the most recently changed first.
func List(dir string) ([]Info, error) {
	infos, err := stored(dir)
	return slices.Collect(infos), err
}

func sessionFiles(dir string) (files []fs.FileInfo, _ error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, entry := range entries {
		if file, err := entry.Info(); err == nil && file.Mode().IsRegular() && strings.HasSuffix(file.Name(), ".jsonl") {
			files = append(files, file)
		}
	}
	return files, err
}

// stored is List, but reads each header only when it is asked for.
func stored(dir string) (iter.Seq[Info], error) {
	files, err := sessionFiles(dir)
	slices.SortFunc(files, func(a, b fs.FileInfo) int {
		return cmp.Or(b.ModTime().Compare(a.ModTime()), cmp.Compare(b.Name(), a.Name()))
	})
	return func(yield func(Info) bool) {
		for _, file := range files {
			// A session of a newer version is listed, so that opening it says why it cannot be.
			if info, _ := Stat(filepath.Join(dir, file.Name())); info.Type == "session" && !yield(info) {
				return
			}
		}
	}, err
}

// List returns the sessions of the store's working directory, the most recently changed first.
func (s Store) List() ([]Info, error) {
	infos, err := List(s.Dir)
	return slices.DeleteFunc(infos, s.foreign), err
}

// Latest returns the path of the first session that List would, or "".
func (s Store) Latest() (string, error) {
	infos, err := stored(s.Dir)
	for info := range infos {
		if !s.foreign(info) {
			return info.Path, err
		}
	}
	return "", err
}

// foreign picks out the sessions of other directories: /a/b and /a-b share a folder.
func (s Store) foreign(i Info) bool { return i.Cwd != s.Cwd && i.Cwd != "" }
