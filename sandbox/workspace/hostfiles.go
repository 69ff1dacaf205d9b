package workspace

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"pier/sandbox/workspace/history"
)

// hostFiles implements [history.Files].
type hostFiles struct{ view *View }

// restoreTemp is the name under which a restore writes a file, before it renames that.
const restoreTemp = ".pier-restore"

func (h hostFiles) locate(name string) (*View, string) {
	if inside, ok := below(name, GitMount); ok && h.view.Git != nil {
		return h.view.Git, inside
	}
	return h.view, name
}

// use works on the place of a name. Nothing that it does is recorded, and the user's own modes do not stop it.
func (h hostFiles) use(name string, work func(place) error) error { return h.reach(name, false, work) }

// reach opens up the folders above the place for as long as work takes, and for reading the place itself.
func (h hostFiles) reach(name string, reading bool, work func(place) error) error {
	v, path := h.locate(name)
	if strings.HasPrefix(path, "/") {
		return errors.New("its git directory is no longer the project's")
	}
	p := place{&tree{fd: v.host.fd, near: v.host.near}, path}
	if err := work(p); !errors.Is(err, unix.EACCES) {
		return err
	}
	for at, rest := ".", strings.Split(path, "/"); ; at, rest = Join(at, rest[0]), rest[1:] {
		last := len(rest) == 0 || path == "."
		if last && !reading {
			return work(p)
		}
		inner := place{p.tree, at}
		stat, err := inner.stat()
		need := uint32(0o400)
		if isDir(&stat) {
			need = 0o700
		}
		if mode := modeOf(&stat) & 0o7777; err == nil && !isLink(&stat) && mode&need != need && inner.chmod(mode|need) == nil {
			defer inner.chmod(mode) //nolint:errcheck // it worked a moment ago
		}
		if last {
			return work(p)
		}
	}
}

func (h hostFiles) Stat(name string) (stat unix.Stat_t, err error) {
	err = h.use(name, func(p place) (err error) { stat, err = p.stat(); return err })
	return stat, err
}

func (h hostFiles) Open(name string) (io.ReadCloser, error) {
	var fd int
	err := h.reach(name, true, func(p place) (err error) { fd, err = p.open(unix.O_RDONLY|unix.O_NONBLOCK, 0); return err })
	return descriptor(fd), err
}

// A descriptor is read without the two system calls that an os.File spends on finding that it cannot be polled.
type descriptor int

func (fd descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(fd), p)
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (fd descriptor) Close() error { return unix.Close(int(fd)) }

func (h hostFiles) Readlink(name string) (target string, err error) {
	err = h.use(name, func(p place) (err error) { target, err = p.readlink(); return err })
	return target, err
}

func (h hostFiles) List(dir string) (files []fs.DirEntry, err error) {
	err = h.reach(dir, true, func(p place) (err error) { files, err = p.list(); return err })
	return files, err
}

func (h hostFiles) Guards(name string) history.Guards {
	v, path := h.locate(name)
	c := v.classify(path, false)
	config := c.role == gitConfig || c.role == gitConfigCopy
	return history.Guards{Held: c.Hold != nil || c.role == gitConfig, Secret: c.Hide != nil || config}
}

// Discover looks where the host's own reads do, and at each repository above a path. To survey the whole tree would take too long.
func (h hostFiles) Discover(names []string) {
	v, seen := h.view, map[string]bool{}
	v.Together(func() {
		for _, name := range names {
			for dir := name; dir != "." && !history.InGitDir(name) && !seen[parentOf(dir)]; {
				dir = parentOf(dir)
				seen[dir] = true
				v.surveyLinks(dir)
				if git := Join(dir, ".git"); v.onHost(git).mayExist() {
					v.surveyRepo(git)
					v.survey(Join(git, "hooks"), nil)
				}
			}
		}
	})
}

// Conceal marks the folder of a git config again. If it has lost its name and shape, nothing else keeps the sandbox from the tokens.
func (h hostFiles) Conceal(name string) error {
	v, path := h.locate(name)
	dir := parentOf(path)
	role := roleByName(path, func(other string) bool { return other == dir })
	if role != gitConfig && role != gitConfigCopy || dir == "." || v.namedGitDir(dir) {
		return nil
	}
	return v.store.update(dir, func(r *record) { r.Git = true })
}

func (h hostFiles) Put(name string, state history.State, data io.Reader) error {
	own := func(p place) bool {
		return p.at(func(dir int, name string) error {
			return unix.Fchownat(dir, name, int(state.UID), int(state.GID), unix.AT_SYMLINK_NOFOLLOW)
		}) == nil
	}
	// A second try must find the content unread. A file's is, since making the file is what fails.
	kind, target := state.Mode&unix.S_IFMT, new(strings.Builder)
	if kind == unix.S_IFLNK {
		if _, err := io.Copy(target, data); err != nil {
			return err
		}
	}
	return h.use(name, func(p place) error {
		if state.IsDir() {
			if !p.isDir() {
				if err := p.mkdirAll(); err != nil {
					return err
				}
			}
			own(p)
			return p.chmod(state.Mode & 0o7777)
		}
		temp := place{p.tree, Join(parentOf(p.path), restoreTemp)}
		err := place{p.tree, parentOf(p.path)}.mkdirAll()
		if err != nil {
			return err
		}
		switch _ = temp.unlink(); kind {
		case unix.S_IFREG:
			err = temp.create(content{mode: state.Mode, data: data})
		case unix.S_IFLNK:
			err = temp.symlink(target.String())
		default:
			err = temp.at(func(dir int, name string) error { return mknod(dir, name, state.Mode) })
		}
		if err != nil {
			return err
		}
		mode := state.Mode & 0o777
		if own(temp) {
			mode = state.Mode & 0o7777
		}
		if kind != unix.S_IFLNK {
			err = temp.chmod(mode)
		}
		if err = cmp.Or(err, between(temp, p, unix.Renameat)); err != nil {
			_ = temp.unlink()
		}
		return err
	})
}

func (h hostFiles) Remove(name string, folder bool) error {
	if folder {
		return h.use(name, place.rmdir)
	}
	return h.use(name, place.unlink)
}

func (h hostFiles) Clean(dir string) {
	_ = h.Remove(Join(dir, restoreTemp), false) // there is at most one in the whole tree
}
