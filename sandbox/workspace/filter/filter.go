//go:build linux

// Package filter serves a workspace view to the sandbox over FUSE.
//
// The rules are the view's. This package makes them fast: the kernel caches names, attributes,
// listings and contents with no time limit, and opens files without asking. In return the filter
// watches the host's tree, and tells the kernel of every change before a call begins.
package filter

import (
	"errors"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
	"pier/sandbox/workspace/journal"
)

const (
	// MountOptions are the FUSE options that the filter relies on, beyond fd, rootmode, user_id and group_id.
	// Mount with nosuid and nodev.
	MountOptions = "allow_other,default_permissions,max_read=131072"
	maxWrite     = 131072
	// idleAfter is how long descriptors and staged changes wait for the end of a call.
	idleAfter = time.Second
)

// A Mark names a call between Begin and End.
type Mark = journal.Mark

// Config describes a filter.
type Config struct {
	workspace.Config
	// UID and GID own every file, as the sandbox sees it.
	UID, GID uint32
	// HostChanged hears of paths that the host has changed, for [workspace.Nudge]. It must not block.
	HostChanged func(paths []string)
	// Unwatched turns off the watch on the host's tree, as on a file system that reports no changes.
	Unwatched bool
}

// A Filter serves a project, and the git directory outside it if there is one.
type Filter struct {
	config Config
	mounts []*mount

	// catchUp is held from reading changes until the kernel has been told of them.
	catchUp sync.Mutex
	// mu guards the views and the nodes. It is never held while telling the kernel something,
	// since the kernel may first need the answer to a request.
	mu       sync.Mutex
	attached bool
	journal  journal.Journal
	sealers  map[Mark]func() // each ends a call's checkpoint
	idle     *time.Timer
	waiting  bool
}

// New opens the project, and surveys it in the background. The process's umask must be 0.
func New(config Config) (*Filter, error) {
	view, err := workspace.New(config.Config)
	if err != nil {
		return nil, err
	}
	f := &Filter{config: config, sealers: map[Mark]func(){}}
	f.idle = time.AfterFunc(time.Hour, f.rest)
	for _, view := range []*workspace.View{view, view.Git} {
		if view != nil {
			f.mounts = append(f.mounts, newMount(f, view))
		}
	}
	// Every request waits on the lock until the survey is done.
	f.mu.Lock()
	go func() {
		defer f.mu.Unlock()
		for _, m := range f.mounts {
			m.survey()
		}
	}()
	return f, nil
}

// Serve answers for the project on a mounted /dev/fuse descriptor, until that is unmounted.
func (f *Filter) Serve(fd int) error { return f.mounts[0].serve(fd) }

// ServeGit is Serve for the git directory outside the project.
func (f *Filter) ServeGit(fd int) error {
	if len(f.mounts) < 2 {
		return errors.New("the project has no git directory outside it")
	}
	return f.mounts[1].serve(fd)
}

// Close releases the project. Serve must have returned.
func (f *Filter) Close() {
	f.idle.Stop()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.mounts {
		m.watcher.Close()
		for _, n := range m.nodes {
			m.drop(n)
		}
	}
	f.mounts[0].view.Close()
	f.mounts = nil
}

// SetAttached says whether any run is attached. With none, nothing records changes, so they are refused.
func (f *Filter) SetAttached(attached bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.attached = attached; !attached {
		f.settle()
		f.journal.Reset()
		f.recorder().Seal()
	}
}

// SetRules replaces the rules, for files that are open too.
func (f *Filter) SetRules(rules workspace.Rules) error {
	f.mu.Lock()
	err := f.mounts[0].view.SetRules(rules)
	for _, m := range f.mounts {
		m.closeFiles()
		m.survey()
		m.recheckAll = true
	}
	f.mu.Unlock()
	return errors.Join(err, f.sync(false))
}

// Begin starts a call: the sandbox now sees all that the user has saved. If it fails, the call must not run.
func (f *Filter) Begin(call history.Call) (Mark, error) {
	if err := f.sync(true); err != nil {
		return 0, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recorder().Open() {
		f.settle() // a file that stayed open would change unsaved in the new checkpoint
	}
	mark := f.journal.Begin()
	f.sealers[mark] = f.recorder().Begin(call)
	return mark, nil
}

func (f *Filter) recorder() *history.Recorder { return f.mounts[0].view.Recorder() }

// End ends a call, and reports what happened during it and since the call before it.
func (f *Filter) End(mark Mark) workspace.Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settle()
	if seal := f.sealers[mark]; seal != nil {
		f.mounts[0].view.InOrder(seal)
		delete(f.sealers, mark)
	}
	return f.journal.End(mark)
}

// settle closes the files, so that the host can run or watch them, and passes harmless changes on.
func (f *Filter) settle() {
	for _, m := range f.mounts {
		m.closeFiles()
		if m.view.Unsettled() {
			held, _ := m.view.Settle() // a change that fails stays in the store and is tried again
			for _, path := range held {
				f.journal.Held(m.view, path)
			}
		}
	}
}

// busy arranges for what a request left open to be settled, even if no call ends.
func (f *Filter) busy() {
	if !f.waiting {
		f.waiting = true
		f.idle.Reset(idleAfter)
	}
}

func (f *Filter) rest() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiting = false
	f.settle()
	for _, m := range f.mounts {
		m.view.Rest()
	}
}

// status turns the view's error into the kernel's, and records a refusal.
func (m *mount) status(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	if refusal, ok := errors.AsType[*workspace.Refusal](err); ok {
		named := *refusal
		named.Path = m.view.Name(refusal.Path)
		m.journal.Refused(named)
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return fuse.Status(errno)
	}
	return fuse.EIO
}
