package workspace

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"pier/internal/bounded"
	"pier/sandbox/workspace/history"
)

// A tree is an open folder. Unlike os.Root it follows no link at all, not even one that stays
// inside: the file that is reached is always the one whose path the rules were asked about.
type tree struct {
	fd   int
	near *nearby
	// recorder, if there is one, saves each path before it changes, under the name that name gives.
	recorder *history.Recorder
	name     func(path string) string
}

func openTree(dir string) (*tree, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	return &tree{fd: fd, near: new(nearby)}, nil
}

func (t *tree) close() {
	if t != nil {
		unix.Close(t.fd)
	}
}

// A place is a path in a tree.
type place struct {
	tree *tree
	path string
}

func (p place) open(flags int, mode uint32) (int, error) {
	if p.tree == nil {
		return -1, unix.ENOENT
	}
	if flags&unix.O_CREAT != 0 {
		if err := p.changing(); err != nil {
			return -1, err
		}
	}
	for {
		fd, err := openBeneath(p.tree.fd, p.path, flags, mode)
		if errors.Is(err, unix.ELOOP) {
			return -1, unix.ENOTDIR
		}
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// openFile never waits, though a FIFO may stand where a file was expected.
func (p place) openFile(flags int, mode uint32) (*os.File, error) {
	fd, err := p.open(flags|unix.O_NONBLOCK, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), p.path), nil
}

// at calls act with the folder that holds p, and p's name in it.
func (p place) at(act func(dir int, name string) error) error {
	if p.tree == nil {
		return unix.ENOENT
	}
	p.tree.near.close() // act may move it
	dir, name := split(p.path)
	if dir == "." {
		return act(p.tree.fd, name)
	}
	fd, err := place{p.tree, dir}.open(openHandle|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return act(fd, name)
}

// change is at, for an act that makes or removes p.
func (p place) change(act func(dir int, name string) error) error {
	if err := p.changing(); err != nil {
		return err
	}
	return p.at(act)
}

// between is at, for two places.
func between(from, to place, act func(fromDir int, fromName string, toDir int, toName string) error) error {
	return from.at(func(fromDir int, fromName string) error {
		return to.at(func(toDir int, toName string) error { return act(fromDir, fromName, toDir, toName) })
	})
}

func (p place) child(name string) place { return place{p.tree, Join(p.path, name)} }

func (p place) isDir() bool {
	stat, err := p.stat()
	return err == nil && isDir(&stat)
}

// mayExist is false only if p is known to be missing.
func (p place) mayExist() bool {
	_, err := p.stat()
	return !missing(err)
}

func (p place) readlink() (target string, err error) {
	err = p.at(func(dir int, name string) error {
		buf := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, buf)
		target = string(buf[:max(n, 0)])
		return err
	})
	return target, err
}

// read returns a regular file's bytes, or EFBIG if there are more than limit.
func (p place) read(limit int64) ([]byte, error) {
	file, err := p.openFile(unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return bounded.Read(file, limit)
}

func (p place) list() ([]fs.DirEntry, error) {
	dir, err := p.openFile(unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

func (p place) mkdir(mode uint32) error {
	return p.change(func(dir int, name string) error { return unix.Mkdirat(dir, name, mode) })
}

func (p place) mkdirAll() error {
	if p.isDir() {
		return nil
	}
	if parent, _ := split(p.path); parent != "." {
		if err := (place{p.tree, parent}).mkdirAll(); err != nil {
			return err
		}
	}
	return p.mkdir(0o755)
}

func (p place) symlink(target string) error {
	return p.change(func(dir int, name string) error { return unix.Symlinkat(target, dir, name) })
}

func (p place) unlink() error {
	return p.change(func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
}

func (p place) rmdir() error {
	return p.change(func(dir int, name string) error { return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) })
}

// A content is what a file or a link holds.
type content struct {
	mode  uint32 // with the file's type
	data  io.Reader
	mtime *unix.Timespec // nil for now
}

// put makes p hold c, in one step.
func (p place) put(c content) error {
	dir, _ := split(p.path)
	return p.putVia(place{p.tree, Join(dir, ".pier-"+rand.Text())}, c)
}

func (p place) putVia(temp place, c content) error {
	if err := temp.create(c); err != nil {
		return err
	}
	err := p.replaceWith(temp, false)
	if err != nil {
		_ = temp.unlink()
	}
	return err
}

// replaceWith renames from to p. A file that takes another's place keeps that one's owner, as far as the user may set it.
func (p place) replaceWith(from place, exclusive bool) error {
	if err := p.receiving(from); err != nil {
		return err
	}
	return between(from, p, func(fromDir int, fromName string, toDir int, toName string) error {
		var old, next unix.Stat_t
		if !exclusive && unix.Fstatat(toDir, toName, &old, unix.AT_SYMLINK_NOFOLLOW) == nil && isRegular(&old) &&
			unix.Fstatat(fromDir, fromName, &next, unix.AT_SYMLINK_NOFOLLOW) == nil && isRegular(&next) &&
			int(next.Uid) == os.Geteuid() && next.Nlink == 1 && (old.Uid != next.Uid || old.Gid != next.Gid) {
			if unix.Fchownat(fromDir, fromName, int(old.Uid), int(old.Gid), unix.AT_SYMLINK_NOFOLLOW) != nil {
				_ = unix.Fchownat(fromDir, fromName, -1, int(old.Gid), unix.AT_SYMLINK_NOFOLLOW)
			}
		}
		return rename(fromDir, fromName, toDir, toName, exclusive)
	})
}

// create makes a new file or link, or leaves nothing.
func (p place) create(c content) error {
	if c.mode&unix.S_IFMT == unix.S_IFLNK {
		target, err := io.ReadAll(c.data)
		if err != nil {
			return err
		}
		return p.symlink(string(target))
	}
	file, err := p.openFile(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, c.data)
	err = errors.Join(err, file.Chmod(fs.FileMode(c.mode&0o777)), file.Close())
	if err == nil && c.mtime != nil {
		err = p.at(func(dir int, name string) error {
			return unix.UtimesNanoAt(dir, name, []unix.Timespec{*c.mtime, *c.mtime}, unix.AT_SYMLINK_NOFOLLOW)
		})
	}
	if err != nil {
		_ = p.unlink()
	}
	return err
}

func missing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

func modeOf(stat *unix.Stat_t) uint32  { return uint32(stat.Mode) } //nolint:unconvert // 16 bits on macOS
func isDir(stat *unix.Stat_t) bool     { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }
func isLink(stat *unix.Stat_t) bool    { return stat.Mode&unix.S_IFMT == unix.S_IFLNK }
func isRegular(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFREG }

// Join is path.Join for a clean path and one more name.
func Join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

func split(name string) (dir, base string) {
	dir, base = path.Split(name)
	if dir == "" {
		return ".", base
	}
	return dir[:len(dir)-1], base
}

// below returns name's path from dir, if it is dir or lies inside it.
func below(name, dir string) (string, bool) {
	switch {
	case name == dir:
		return ".", true
	case dir == ".":
		return name, fs.ValidPath(name)
	case len(name) > len(dir) && name[len(dir)] == '/' && name[:len(dir)] == dir:
		return name[len(dir)+1:], true
	}
	return "", false
}
