package gitmeta

import (
	"io/fs"
	"math"
	"os"
	"syscall"

	"pier/internal/bounded"
)

// A Root opens files beneath one folder, and none outside it. An [*os.Root] is one.
type Root interface {
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
}

const readFlags = bounded.Flags | syscall.O_NOCTTY

// openRegular refuses a FIFO, and anything else that is not a plain file.
func openRegular(root Root, name string) (*os.File, error) {
	f, err := root.OpenFile(name, readFlags, 0)
	if err != nil {
		return nil, err
	}
	if _, err := bounded.Size(f, math.MaxInt64); err != nil {
		f.Close()
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return f, nil
}

// ReadFile reads a regular file of at most limit bytes.
func ReadFile(root Root, name string, limit int64) ([]byte, error) {
	f, err := root.OpenFile(name, readFlags, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := bounded.Read(f, limit)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return data, nil
}

func readNames(root Root, dir string, limit int) []string {
	f, err := root.OpenFile(dir, readFlags|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(limit)
	return names
}
