package workspace

import (
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// A Folder lists and looks at the entries of one folder.
type Folder struct {
	view *View
	path string
	at   place
	fd   int
}

// OpenFolder opens the folder at path, which must be known to show.
func (v *View) OpenFolder(path string) (*Folder, error) {
	at, err := v.privateInside(path)
	if err != nil {
		return nil, err
	}
	if at.tree == nil {
		at = v.onHost(path)
	}
	fd, err := at.open(unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil && (!missing(err) || v.store.records[path].State != stagedDir) {
		return nil, err
	}
	return &Folder{view: v, path: path, at: at, fd: fd}, nil
}

// Close releases the folder.
func (f *Folder) Close() {
	if f.fd >= 0 {
		unix.Close(f.fd)
	}
}

// Descriptor is the folder on disk, or -1 if it is only held.
func (f *Folder) Descriptor() int { return f.fd }

// Names returns every name that may show, in no order. Only Stat tells which do.
func (f *Folder) Names() ([]string, error) {
	var names []string
	for buf := make([]byte, 16<<10); f.fd >= 0; {
		n, err := unix.ReadDirent(f.fd, buf)
		if err != nil {
			return nil, err
		}
		if n == 0 {
			break
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
	recorded := f.view.store.names[f.path]
	if len(recorded) == 0 {
		return names, nil
	}
	names = slices.DeleteFunc(names, func(name string) bool { _, ok := recorded[name]; return ok })
	for name := range recorded {
		names = append(names, name)
	}
	return names, nil
}

// Stat is View.Stat for a name in the folder.
func (f *Folder) Stat(name string) (Entry, error) {
	return f.view.stat(Join(f.path, name), func(at place) (stat unix.Stat_t, err error) {
		if dir, _ := split(at.path); f.fd < 0 || at.tree != f.at.tree || dir != f.at.path {
			return at.stat()
		}
		err = unix.Fstatat(f.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		return stat, err
	})
}

// each calls visit for the entries that show in the folder at path, until it returns an error.
func (v *View) each(path string, visit func(name string, entry Entry) error) error {
	folder, err := v.OpenFolder(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Names()
	for _, name := range names {
		if err != nil {
			break
		}
		var entry Entry
		if entry, err = folder.Stat(name); err == nil {
			err = visit(name, entry)
		} else if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return err
}

func (v *View) isEmpty(path string) bool {
	err := v.each(path, func(string, Entry) error { return unix.ENOTEMPTY })
	return err == nil || missing(err)
}
