//go:build linux

package filter

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"pier/sandbox/workspace"
	"pier/sandbox/workspace/watch"
)

const (
	// gatherFor lets the events of one save, or of a burst of the sandbox's own writes, come together.
	gatherFor = 20 * time.Millisecond
	maxNudges = 1000
)

func (m *mount) survey() {
	m.view.Survey(".", m.watchPath)
	m.revision = m.view.Revision()
}

func (m *mount) watchPath(path string) { m.tryWatch(path) }

func (m *mount) tryWatch(path string) trust {
	folder, err := m.view.OpenFolder(path)
	if err != nil {
		return unwatched
	}
	defer folder.Close()
	if folder.Descriptor() < 0 || m.watcher.Add(folder.Descriptor(), path) != watch.Everything {
		return unwatched
	}
	return watched
}

// watch must come before the kernel is told anything of what is in the folder.
func (m *mount) watch(n *node) {
	if n.folder.trust == unasked {
		if path, err := m.pathOf(n); err == nil {
			n.folder.trust = m.tryWatch(path)
		}
	}
}

// followHost keeps the kernel's cache right between the starts of calls, for programs that go on running.
func (m *mount) followHost() {
	for m.watcher.Wait() {
		time.Sleep(gatherFor)
		_ = m.sync(false) // the next call's start reports it
	}
}

// sync tells the kernel what has changed behind its back. thorough also looks where no watch would tell.
func (f *Filter) sync(thorough bool) (err error) {
	f.catchUp.Lock()
	defer f.catchUp.Unlock()
	f.mu.Lock()
	var all []stale
	for _, m := range f.mounts {
		m.takeEvents(thorough)
	}
	for _, m := range f.mounts {
		m.view.InOrder(func() {
			found, failure := m.findStale(thorough)
			all, err = append(all, found), errors.Join(err, failure)
		})
	}
	f.mu.Unlock()
	for _, found := range all {
		found.tell()
	}
	if len(all) > 0 && len(all[0].nudges) > 0 && f.config.HostChanged != nil {
		f.config.HostChanged(all[0].nudges)
	}
	return err
}

// takeEvents turns the waiting events into names to check. Unless all are wanted, those of a file that the
// sandbox is writing wait for the one that closing it raises, so that it is checked once.
func (m *mount) takeEvents(all bool) {
	events, lost := m.watcher.Read()
	for e, mask := range m.postponed {
		if _, more := events[e]; more || all {
			events[e] |= mask
			delete(m.postponed, e)
		}
	}
	for e, mask := range events {
		if !all && mask&^(unix.IN_CREATE|unix.IN_MODIFY) == 0 && m.beingWritten(e) {
			m.postponed[e] = mask
			delete(events, e)
		}
	}
	m.view.Together(func() {
		if lost {
			m.survey()
			m.recheckAll = true
		}
		m.view.InOrder(func() { m.noteEvents(events) })
	})
}

func (m *mount) beingWritten(e watch.Event) bool {
	parent := m.find(e.Dir)
	if parent == nil {
		return false
	}
	n := parent.folder.children[e.Base]
	return n != nil && n.own && n.handle != nil && n.handle.access == workspace.Write
}

func (m *mount) noteEvents(events map[watch.Event]uint32) {
	for _, e := range slices.SortedFunc(maps.Keys(events), func(a, b watch.Event) int { return strings.Compare(a.Dir, b.Dir) }) {
		parent, mask := m.find(e.Dir), events[e]
		if e.Base == "" {
			if parent != nil {
				m.touch(parent, mask&unix.IN_IGNORED != 0)
			}
			continue
		}
		if path := workspace.Join(e.Dir, e.Base); mask&watch.Renamed != 0 || mask&unix.IN_ISDIR == 0 && m.view.Configures(path) {
			m.view.Notice(path, m.watchPath)
		}
		if e.Base == "index" || e.Base == ".git" {
			m.mounts[0].gitChanged = true
		}
		if parent != nil {
			m.altered = append(m.altered, name{parent, e.Base})
			if mask&watch.Renamed != 0 {
				m.touch(parent, false)
			}
		}
	}
}

func (m *mount) touch(n *node, unwatched bool) { m.touched[n] = m.touched[n] || unwatched }

// stale is what the kernel must forget.
type stale struct {
	server *fuse.Server
	inodes []staleInode
	names  []staleName
	nudges []string
	linked map[identity]bool // files to which the host may just have given another name
}

type staleName struct {
	parent uint64
	base   string
}

type staleInode struct {
	id uint64
	staleName
}

func (s stale) tell() {
	if s.server == nil {
		return
	}
	for _, inode := range s.inodes {
		// An inode that is not there yet may be on its way, in the answer to a lookup.
		if s.server.InodeNotify(inode.id, 0, 0) == fuse.ENOENT && inode.parent != 0 {
			s.server.EntryNotify(inode.parent, inode.base)
		}
	}
	for _, at := range s.names {
		s.server.EntryNotify(at.parent, at.base)
	}
}

func (m *mount) findStale(thorough bool) (stale, error) {
	found := stale{server: m.server, linked: map[identity]bool{}}
	paths, err := m.view.Refresh()
	for _, changed := range paths {
		// A folder that was emptied, or only held, comes and goes with what is in it.
		for ; changed != "."; changed = path.Dir(changed) {
			if parent := m.find(path.Dir(changed)); parent != nil {
				m.altered = append(m.altered, name{parent, path.Base(changed)})
				m.touch(parent, false)
			}
		}
	}
	if revision := m.view.Revision(); revision != m.revision {
		m.revision, m.recheckAll = revision, true
		m.closeFiles()
	}
	whole := map[*node]struct{}{}
	if m.gitChanged {
		maps.Copy(whole, m.conditional)
	}
	if thorough {
		for n, last := range m.recent {
			if whole[n] = struct{}{}; n.folder.trust == watched || time.Since(last) > 2*briefly {
				delete(m.recent, n)
			}
		}
	}
	if m.recheckAll {
		for _, n := range m.nodes {
			if n.folder != nil {
				whole[n] = struct{}{}
			}
		}
	}
	for n, unwatched := range m.touched {
		if unwatched {
			n.folder.trust = unasked
			whole[n] = struct{}{}
		}
	}
	for _, at := range m.altered {
		m.recheck(at, true, &found)
	}
	m.recheckTwins(&found)
	for n := range whole {
		m.watch(n)
		m.touch(n, false)
		for _, base := range slices.Collect(maps.Keys(n.folder.children)) {
			m.recheck(name{n, base}, false, &found)
		}
	}
	for n := range m.touched {
		n.folder.listing = nil
		found.inodes = append(found.inodes, staleInode{id: n.id})
	}
	clear(m.touched)
	m.altered, m.recheckAll, m.gitChanged = nil, false, false
	return found, err
}

// recheck compares what the kernel knows under a name with what is there. reported says that
// something was heard of it: times are too coarse to rule a change out then.
func (m *mount) recheck(at name, reported bool, found *stale) {
	dir, err := m.pathOf(at.parent)
	if err != nil {
		return
	}
	path := workspace.Join(dir, at.base)
	n, known := at.parent.folder.children[at.base]
	entry, err := m.view.Stat(path)
	_, hidden := errors.AsType[*workspace.Refusal](err)
	m.noteHidden(at.parent, &entry, err)
	if err == nil && n == nil && entry.Nlink > 1 && entry.Mode&unix.S_IFMT == unix.S_IFREG && m.linked[identity{entry.Dev, entry.Ino}] == nil {
		found.linked[identity{entry.Dev, entry.Ino}] = true
	}
	kernels := staleName{at.parent.id, at.base}
	switch {
	case n == nil && err != nil && (!hidden || !known):
		return
	case n != nil && err == nil && n.stands(&entry):
		same := n.state == stateOf(&entry.Stat_t) && n.direct == entry.Direct()
		if same && n.direct && (n.own || !reported) {
			return
		}
		found.inodes = append(found.inodes, staleInode{n.id, kernels})
		m.closeFile(n)
		m.learn(n, path, &entry)
		if n.folder != nil || same && !reported {
			return
		}
	case known:
		found.names = append(found.names, kernels)
		if n != nil && (hidden || err == nil && !entry.Direct()) {
			// What is open is no longer to be read.
			found.inodes = append(found.inodes, staleInode{id: n.id})
		}
		m.unname(at)
	}
	if err != nil {
		path = dir
	}
	if len(found.nudges) < maxNudges && !hidden && !m.inGitDir(path+"/") {
		found.nudges = append(found.nudges, path)
	}
}

// recheckTwins looks at the old names of files with a new one, since a write through that raises no event for them.
func (m *mount) recheckTwins(found *stale) {
	if len(found.linked) == 0 {
		return
	}
	for _, n := range m.nodes {
		if found.linked[n.identity] && len(n.names) > 0 {
			m.recheck(n.names[0], true, found)
		}
	}
}
