// Package history keeps what the project's files held before and after each change, and brings them back.
//
// A [Recorder] hears of every change just before it is made on the host. It appends the old content to a pack and a
// line to a log, so a process that is killed at any moment has saved all that it changed. The changes of one call are
// a [Step]. Steps form a tree: each follows the checkpoint at which the files stood, and a restore moves along it.
//
// The store is outside the sandbox's reach. It has the host's real bytes, secrets included.
package history

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Tree is the host's files, with no rule applied and no link followed.
// Its paths are relative for the project, and absolute for a git directory outside it.
type Tree interface {
	Stat(path string) (unix.Stat_t, error)
	Open(path string) (io.ReadCloser, error)
	Readlink(path string) (string, error)
	List(dir string) ([]fs.DirEntry, error)
	// Guards says which rules are known to cover path.
	Guards(path string) Guards
}

// Guards are the rules that bear on showing and restoring a path.
type Guards struct {
	Held   bool `json:"held,omitempty"`
	Secret bool `json:"secret,omitempty"`
}

// A Call says on whose behalf changes are made.
type Call struct {
	Run string `json:"run,omitempty"` // empty for what the user does on the host
	// Prompt is the same for all calls that are undone together, and Title has its first words.
	Prompt string `json:"prompt,omitempty"`
	Title  string `json:"title,omitempty"`
	Entry  string `json:"entry,omitempty"` // the session's last entry as the call began
	What   string `json:"what,omitempty"`  // the tool, with its command or path
	Mark
	// Path is the one file that the tool writes, if that is known. Reads says that it writes none.
	Path  string `json:"path,omitempty"`
	Reads bool   `json:"reads,omitempty"`
	// Beside says that another run may have had processes of its own running.
	Beside bool `json:"beside,omitempty"`
	// Background marks what processes did after the call had ended.
	Background bool  `json:"background,omitempty"`
	Time       int64 `json:"time,omitempty"`  // Unix milliseconds
	Limit      int64 `json:"limit,omitempty"` // on the store's size; none if zero
}

type callKey struct{}

// WithCall returns a context in which a sandbox's call begins on behalf of call.
func WithCall(ctx context.Context, call Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

// CallOf returns what [WithCall] was given, or else the zero Call.
func CallOf(ctx context.Context) Call {
	call, _ := ctx.Value(callKey{}).(Call)
	return call
}

// A State is what is at a path. The zero State is nothing.
type State struct {
	Mode  uint32  `json:"mode,omitempty"` // with the file's type
	UID   uint32  `json:"uid,omitempty"`
	GID   uint32  `json:"gid,omitempty"`
	Size  int64   `json:"size,omitempty"`
	Inode uint64  `json:"inode,omitempty"`
	Mtime int64   `json:"mtime,omitempty"`
	Data  []chunk `json:"data,omitempty"` // see Saved
}

// A chunk is chunkSize bytes of a file, or its rest. A file that grows shares all but its last with the old one.
type chunk struct {
	Sum string `json:"sum"` // SHA-256
	At  int64  `json:"at"`  // in the pack
}

const chunkSize = 256 << 10

func (s State) chunkLength(i int) int64 { return min(chunkSize, s.Size-int64(i)*chunkSize) }

func stateOf(stat *unix.Stat_t) State {
	s := State{Mode: uint32(stat.Mode), UID: stat.Uid, GID: stat.Gid} //nolint:unconvert // 16 bits on macOS
	if s.HasContent() {
		s.Size, s.Inode, s.Mtime = stat.Size, stat.Ino, stat.Mtim.Nano()
	}
	return s
}

// look returns what is at a path, without its content.
func look(tree Tree, path string) (State, error) {
	stat, err := tree.Stat(path)
	if missing(err) {
		return State{}, nil
	}
	return stateOf(&stat), err
}

func missing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

func openContent(tree Tree, path string, s State) (io.ReadCloser, error) {
	if s.isLink() {
		target, err := tree.Readlink(path)
		return io.NopCloser(strings.NewReader(target)), err
	}
	return tree.Open(path)
}

func (s State) kind() uint32 { return s.Mode & unix.S_IFMT }
func (s State) isFile() bool { return s.kind() == unix.S_IFREG }
func (s State) isLink() bool { return s.kind() == unix.S_IFLNK }

// HasContent reports whether it is a file or a link.
func (s State) HasContent() bool { return s.isFile() || s.isLink() }

// IsDir reports whether it is a folder.
func (s State) IsDir() bool { return s.kind() == unix.S_IFDIR }

// Saved reports whether the content is in the store. A large file that was made or moved is not copied while the
// project still has it: its identity stands for the content, until a later change saves that.
func (s State) Saved() bool { return s.Size == 0 || s.Data != nil }

type identity struct {
	inode       uint64
	size, mtime int64
}

func (s State) identity() identity { return identity{s.Inode, s.Size, s.Mtime} }

// Same compares type, mode and content.
func (s State) Same(other State) bool {
	switch {
	case s.kind() != other.kind() || s.Size != other.Size || s.Mode != other.Mode && !s.isLink():
		return false
	case !s.Saved() && !other.Saved():
		return s.identity() == other.identity()
	}
	return slices.EqualFunc(s.Data, other.Data, func(a, b chunk) bool { return a.Sum == b.Sum })
}

// A Change is what became of one path.
type Change struct {
	Path          string
	Before, After State
	Guards        // as they were when it was made
	// Mixed says that the user changed the path too, between Before and After.
	Mixed bool
	// unsure is when the sandbox was last known to change the path, if it was killed before After was noted.
	unsure int64
}

// A quoted path can hold what JSON cannot: bytes that are not UTF-8.
type quoted string

func (q quoted) MarshalText() ([]byte, error) {
	text := strconv.AppendQuote(nil, string(q))
	return text[1 : len(text)-1], nil
}

func (q *quoted) UnmarshalText(text []byte) error {
	path, err := strconv.Unquote(`"` + string(text) + `"`)
	*q = quoted(path)
	return err
}

// InGitDir reports whether a path is git's own.
func InGitDir(name string) bool { return path.IsAbs(name) || strings.Contains("/"+name+"/", "/.git/") }

func isGitIndex(name string) bool { return path.Base(name) == "index" && InGitDir(name) }

// InGitObjects reports whether a path is git's store of objects, or in it.
func InGitObjects(name string) bool { return InGitDir(name) && strings.Contains(name+"/", "/objects/") }

// isGitObject is true of loose objects and packs.
func isGitObject(name string) bool {
	dir, base := path.Dir(name), path.Base(name)
	if path.Base(path.Dir(dir)) != "objects" || !InGitDir(name) {
		return false
	}
	id := path.Base(dir) + base
	return strings.HasPrefix(id, "packpack-") || (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
}
