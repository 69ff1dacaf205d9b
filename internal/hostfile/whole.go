// Package hostfile writes and locks files on the host, so that neither a crash nor a second pier leaves half of one.
package hostfile

import (
	"cmp"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
)

// Create makes a file that does not exist yet, and leaves none if it cannot write it whole.
func Create(root *os.Root, name string, mode fs.FileMode, fill func(*os.File) error) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = cmp.Or(fill(file), file.Close()); err != nil {
		_ = root.Remove(name) // the first failure is the cause
	}
	return err
}

// Replace is [Create] for a name that may be taken. A reader finds the old file or the whole new one.
func Replace(root *os.Root, name string, mode fs.FileMode, fill func(*os.File) error) error {
	partial := filepath.Join(filepath.Dir(name), ".pier-"+rand.Text())
	err := Create(root, partial, mode, fill)
	if err == nil {
		if err = root.Rename(partial, name); err != nil {
			_ = root.Remove(partial) // the first failure is the cause
		}
	}
	return err
}

// ReplaceAt is [Replace] for a path whose folders the user chose, so that links among them are followed.
func ReplaceAt(path string, mode fs.FileMode, fill func(*os.File) error) error {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	return Replace(root, filepath.Base(path), mode, fill)
}
