//go:build linux

package filter

import (
	"slices"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"pier/sandbox/workspace"
	"pier/sandbox/workspace/watch"
)

// A mount is one view, and what the kernel knows of it.
type mount struct {
	fuse.RawFileSystem
	*Filter
	view    *workspace.View
	server  *fuse.Server
	watcher *watch.Watcher

	root    *node
	nodes   map[uint64]*node
	lastID  uint64
	linked  map[identity]*node // files with several names
	open    []*node            // those with a handle, oldest first
	maxOpen int
	wide    bool // see widen
	// recent are the unwatched folders of which the kernel may still have something cached.
	recent map[*node]time.Time
	// conditional are the folders with a hidden name in them.
	conditional map[*node]struct{}
	// altered are names whose entry an operation changed in a way that the kernel cannot know.
	altered []name
	// postponed are the events of files that the sandbox is still writing.
	postponed map[watch.Event]uint32
	// touched are the folders whose listing has changed, with true if their watch has ended too.
	touched    map[*node]bool
	recheckAll bool
	gitChanged bool
	revision   int
}

func newMount(f *Filter, view *workspace.View) *mount {
	root := &node{id: fuse.FUSE_ROOT_ID, folder: &folder{children: map[string]*node{}}}
	root.mode = unix.S_IFDIR
	m := &mount{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), Filter: f, view: view, watcher: watch.New(f.config.Unwatched),
		root: root, nodes: map[uint64]*node{root.id: root}, lastID: root.id, maxOpen: maxOpen(),
		linked: map[identity]*node{}, recent: map[*node]time.Time{}, conditional: map[*node]struct{}{}, touched: map[*node]bool{},
		postponed: map[watch.Event]uint32{},
	}
	view.OnChange = func(path string, fresh bool) { f.journal.Changed(view, path, fresh) }
	return m
}

func (m *mount) Init(server *fuse.Server) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.server = server
}

type identity struct{ dev, ino uint64 }

// A name is an entry of a folder.
type name struct {
	parent *node
	base   string
}

// A node is an inode of the kernel's.
type node struct {
	id      uint64
	lookups uint64
	names   []name // none once it is removed
	folder  *folder
	handle  *handle
	state
	// own says that the sandbox itself brought the file to this state, so that the kernel's copy is right.
	own bool
	// pinned nodes stand for one file. The others stand for a path, and so keep their watchers in the
	// sandbox when an editor saves by renaming.
	pinned bool
	direct bool
}

// A state is what the kernel was last told of a file.
type state struct {
	identity
	size, mtime, ctime int64
	mode               uint32
}

func stateOf(stat *unix.Stat_t) state {
	return state{identity{stat.Dev, stat.Ino}, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), stat.Mode}
}

type folder struct {
	children map[string]*node // nil for a name that the kernel knows to be free
	absent   int
	listing  []listed
	trust    trust
}

// trust says whether the filter would hear of a change in a folder.
type trust uint8

const (
	unasked trust = iota
	unwatched
	watched
)

// maxAbsent bounds the free names that the kernel may remember in one folder.
const maxAbsent = 4096

// pathOf returns a path of the node, and makes that name its first.
func (m *mount) pathOf(n *node) (string, error) {
	if n == m.root {
		return ".", nil
	}
	if n == nil {
		return "", unix.ENOENT
	}
	for i, at := range n.names {
		// The folder of one name may have been forgotten, or moved by the host, while the file is known by another.
		if dir, err := m.pathOf(at.parent); err == nil {
			n.names[0], n.names[i] = at, n.names[0]
			return workspace.Join(dir, at.base), nil
		}
	}
	return "", unix.ENOENT
}

// child returns the folder with the given id, and the path of the name in it.
func (m *mount) child(id uint64, base string) (name, string, error) {
	parent := m.nodes[id]
	dir, err := m.pathOf(parent)
	if err == nil && parent.folder == nil {
		err = unix.ENOTDIR
	}
	return name{parent, base}, workspace.Join(dir, base), err
}

// stands reports whether the node can go on standing for the entry.
func (n *node) stands(entry *workspace.Entry) bool {
	if n.mode&unix.S_IFMT != entry.Mode&unix.S_IFMT {
		return false
	}
	if n.identity == (identity{entry.Dev, entry.Ino}) {
		return len(n.names) == 1 || entry.Ordinary()
	}
	return len(n.names) == 1 && (!n.pinned || !n.direct || !entry.Direct())
}

// learn notes what the kernel is about to be told.
func (m *mount) learn(n *node, path string, entry *workspace.Entry) {
	next := stateOf(&entry.Stat_t)
	if n != m.root && (next.identity != n.identity || n.direct != entry.Direct()) {
		m.drop(n)
		if n.folder != nil {
			n.folder.trust = unasked
		}
	}
	if next != n.state {
		n.own = false
	}
	n.state, n.direct = next, entry.Direct()
	regular := entry.Mode&unix.S_IFMT == unix.S_IFREG
	// Programs and git's files are mapped into memory, where they must not turn into others.
	n.pinned = !regular || entry.Nlink > 1 || entry.Mode&0o111 != 0 || m.inGitDir(path)
	if n.folder != nil && n.folder.trust == unasked && entry.Private() {
		n.folder.trust = watched
	}
	if n.folder == nil && entry.Nlink > 1 && entry.Ordinary() {
		m.linked[n.identity] = n
	}
}

func (m *mount) inGitDir(path string) bool {
	return m != m.mounts[0] || strings.HasPrefix(path, ".git/") || strings.Contains(path, "/.git/")
}

// enter makes the entry known under the name, and fills in the kernel's answer.
func (m *mount) enter(at name, path string, entry *workspace.Entry, out *fuse.EntryOut) *node {
	n := at.parent.folder.children[at.base]
	if n != nil && !n.stands(entry) {
		m.unname(at)
		n = nil
	}
	if n == nil {
		id := identity{entry.Dev, entry.Ino}
		if n = m.linked[id]; n == nil || n.identity != id || len(n.names) == 0 || entry.Nlink < 2 || !entry.Ordinary() {
			m.lastID++
			n = &node{id: m.lastID}
			if entry.Mode&unix.S_IFMT == unix.S_IFDIR {
				n.folder = &folder{children: map[string]*node{}}
			}
			m.nodes[n.id] = n
		}
		m.name(n, at)
	}
	n.lookups++
	m.learn(n, path, entry)
	out.NodeId = n.id
	m.fill(&entry.Stat_t, &out.Attr)
	lifetime := m.lifetime(at.parent, entry)
	out.SetEntryTimeout(lifetime)
	out.SetAttrTimeout(attrLifetime(lifetime, entry))
	return n
}

const (
	forever = 365 * 24 * time.Hour
	briefly = time.Second
)

// lifetime is how long the kernel may keep what it hears of an entry in the folder.
func (m *mount) lifetime(parent *node, entry *workspace.Entry) time.Duration {
	switch {
	case entry != nil && (!entry.Direct() || entry.Conditional()):
		return 0
	case parent.folder.trust == watched:
		return forever
	}
	m.recent[parent] = time.Now()
	return briefly
}

// attrLifetime allows for a change through another name, of which no watch tells.
func attrLifetime(lifetime time.Duration, entry *workspace.Entry) time.Duration {
	if entry.Nlink > 1 && entry.Mode&unix.S_IFMT != unix.S_IFDIR && !entry.Private() {
		return 0
	}
	return lifetime
}

// blockSize is what C and Python size their buffers by, and each write of theirs is a request.
const blockSize = 64 << 10

func (m *mount) fill(stat *unix.Stat_t, attr *fuse.Attr) {
	*attr = fuse.Attr{
		// The device goes into the number, since the host's and the private files share this file system.
		Ino:  stat.Ino ^ (stat.Dev*0x9e3779b1)&0x3fff<<48,
		Size: uint64(stat.Size), Blocks: uint64(stat.Blocks), Blksize: blockSize,
		Atime: uint64(stat.Atim.Sec), Atimensec: uint32(stat.Atim.Nsec),
		Mtime: uint64(stat.Mtim.Sec), Mtimensec: uint32(stat.Mtim.Nsec),
		Ctime: uint64(stat.Ctim.Sec), Ctimensec: uint32(stat.Ctim.Nsec),
		Mode: stat.Mode, Nlink: uint32(stat.Nlink),
		Owner: fuse.Owner{Uid: m.config.UID, Gid: m.config.GID},
	}
	// The host's count of subfolders is not the sandbox's. 1 says that it is unknown, as on Btrfs.
	// At 2, GNU's tools would also ask for statfs, which the kernel never caches, once for each folder that they are given.
	if attr.Mode&unix.S_IFMT == unix.S_IFDIR {
		attr.Nlink = min(attr.Nlink, 1)
	}
}

func (m *mount) name(n *node, at name) {
	m.unname(at)
	at.parent.folder.children[at.base] = n
	n.names = append(n.names, at)
}

// unname forgets what the kernel knows under the name.
func (m *mount) unname(at name) {
	folder := at.parent.folder
	n, known := folder.children[at.base]
	delete(folder.children, at.base)
	if n != nil {
		n.names = slices.DeleteFunc(n.names, func(other name) bool { return other == at })
		if n.handle != nil && !n.handle.orphan {
			m.drop(n)
		}
	} else if known {
		folder.absent--
	}
}

func (m *mount) Forget(id, lookups uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.nodes[id]
	if n == nil || n == m.root {
		return
	}
	if n.lookups -= min(lookups, n.lookups); n.lookups > 0 {
		return
	}
	for len(n.names) > 0 {
		m.unname(n.names[0])
	}
	m.drop(n)
	delete(m.nodes, id)
	delete(m.recent, n)
	delete(m.conditional, n)
	if m.linked[n.identity] == n {
		delete(m.linked, n.identity)
	}
}

// find returns the node that the kernel knows at path, or nil.
func (m *mount) find(path string) *node {
	n := m.root
	for base := range strings.SplitSeq(path, "/") {
		if base == "." {
			continue
		}
		if n = n.folder.children[base]; n == nil || n.folder == nil {
			return nil
		}
	}
	return n
}
