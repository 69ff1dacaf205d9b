package review

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/sys/unix"

	"pier/internal/patch"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/gitmeta"
)

// The base is what the changes are measured from. baseList has a line for each file, and a later line replaces an
// earlier one. baseDir has the content, by its digest.
const baseList, baseDir = "base.txt", "base"

// A state is a version of a file or link. The zero state is no file.
type state struct {
	mode uint32
	size int64
	sum  string
}

// same compares what git would.
func (s state) same(other state) bool {
	return s.sum == other.sum && gitmeta.TreeMode(s.mode) == gitmeta.TreeMode(other.mode)
}

func (s state) isFile() bool { return s.mode&unix.S_IFMT == unix.S_IFREG }

func stateOf(mode uint32, data []byte) state {
	if mode == 0 {
		return state{}
	}
	return state{mode, int64(len(data)), fmt.Sprintf("%x", sha256.Sum256(data))}
}

func measure(entry *workspace.Entry) (state, error) {
	sum := sha256.New()
	size, err := patch.Side{Mode: entry.FullMode(), Size: entry.Size, Open: entry.Content}.WriteTo(sum)
	return state{entry.FullMode(), size, hex.EncodeToString(sum.Sum(nil))}, err
}

// side reads through open, and fails at the end if that is not this version: an approval covers only the bytes shown.
func (s state) side(open func() (io.ReadCloser, error)) patch.Side {
	return patch.Side{Mode: s.mode, Size: s.size, Open: func() (io.ReadCloser, error) {
		content, err := open()
		return &checked{content, sha256.New(), s.sum}, err
	}}
}

var errMoved = errors.New("it changed while pier read it; try again")

type checked struct {
	io.ReadCloser
	hash hash.Hash
	want string
}

func (c *checked) Read(buf []byte) (int, error) {
	n, err := c.ReadCloser.Read(buf)
	if c.hash.Write(buf[:n]); errors.Is(err, io.EOF) && hex.EncodeToString(c.hash.Sum(nil)) != c.want {
		err = errMoved
	}
	return n, err
}

// A stamp tells a file that has not been touched, without reading it.
type stamp struct {
	inode uint64
	ctime int64
}

func stampOf(stat *unix.Stat_t) stamp { return stamp{stat.Ino, stat.Ctim.Nano()} }

type baseFile struct {
	state
	stamp
}

func appendBase(list []byte, name string, f baseFile) []byte {
	return fmt.Appendf(list, "%o %d %s %d %d %s\n", f.mode, f.size, f.sum, f.inode, f.ctime, strconv.Quote(name))
}

// eachFile visits the files and links outside git's own folders.
func eachFile(tree *workspace.View, visit func(name string, entry *workspace.Entry) error) error {
	return tree.Walk(func(name string, entry *workspace.Entry) error {
		switch kind := entry.FullMode() & unix.S_IFMT; {
		case strings.EqualFold(path.Base(name), ".git"):
			return fs.SkipDir
		case kind == unix.S_IFREG || kind == unix.S_IFLNK:
			return visit(name, entry)
		}
		return nil
	})
}

// recordBase keeps each file under a second name. That costs no space, and holds because a change arrives by a rename.
func (r *Review) recordBase(tree *workspace.View) error {
	root, base := r.Tree().Root, r.path(baseDir)
	if err := os.Mkdir(base, 0o700); err != nil {
		return err
	}
	var list []byte
	err := eachFile(tree, func(name string, entry *workspace.Entry) error {
		now, err := measure(entry)
		if err != nil {
			return err
		}
		if !now.isFile() {
			err = r.keep(now, now.side(entry.Content))
		} else if err = os.Link(path.Join(root, name), path.Join(base, now.sum)); err == nil || errors.Is(err, fs.ErrExist) {
			*entry, err = tree.Stat(name)
		}
		list = appendBase(list, name, baseFile{now, stampOf(&entry.Stat_t)})
		return err
	})
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(r.path(baseList), list, 0o600)
}

func (r *Review) keep(s state, content patch.Side) error {
	file, err := os.CreateTemp(r.path(baseDir), "new")
	if err != nil {
		return err
	}
	_, err = content.WriteTo(file)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), r.path(baseDir, s.sum))
}

func (r *Review) baseSide(s state) patch.Side {
	return s.side(func() (io.ReadCloser, error) { return os.Open(r.path(baseDir, s.sum)) })
}

func (r *Review) readBase() (map[string]baseFile, error) {
	list, err := os.Open(r.path(baseList))
	if err != nil {
		return nil, err
	}
	defer list.Close()
	files := map[string]baseFile{}
	lines := bufio.NewScanner(list)
	for lines.Scan() {
		// A line that a kill has cut short has no closing quote.
		fields := strings.SplitN(lines.Text(), " ", 6)
		name, err := strconv.Unquote(fields[len(fields)-1])
		if err != nil || len(fields) < 6 {
			continue
		}
		mode, _ := strconv.ParseUint(fields[0], 8, 32)
		f := baseFile{state: state{mode: uint32(mode), sum: fields[2]}}
		f.size, _ = strconv.ParseInt(fields[1], 10, 64)
		f.inode, _ = strconv.ParseUint(fields[3], 10, 64)
		f.ctime, _ = strconv.ParseInt(fields[4], 10, 64)
		if files[name] = f; mode == 0 {
			delete(files, name)
		}
	}
	return files, lines.Err()
}

// advance makes a change that has been taken part of the base, so that it is no change any more.
func (r *Review) advance(c Change) error {
	if !inGit(c.Path) {
		if c.after.mode != 0 {
			if err := r.keep(c.after, c.New); err != nil {
				return err
			}
		}
		list, err := os.OpenFile(r.path(baseList), os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = list.Write(appendBase([]byte{'\n'}, c.Path, baseFile{state: c.after}))
		if err = errors.Join(err, list.Close()); err != nil {
			return err
		}
	}
	if c.waiting != nil {
		return c.waiting.Apply()
	}
	return nil
}

// inGit reports whether a name lies outside the work tree, where only a held change counts.
func inGit(name string) bool {
	return path.IsAbs(name) || strings.Contains(strings.ToLower("/"+name+"/"), "/.git/")
}
