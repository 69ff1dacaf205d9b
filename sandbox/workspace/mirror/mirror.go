// Package mirror keeps the sandbox's private copy of a project in step with the project, where the filter cannot mount.
//
// The rules are the view's: the copy is made from what a [workspace.View] shows, and each change in the copy is offered to it.
// A ledger on the host says what the copy held when pier last looked. A round has two halves. The pull finds where the copy
// differs from the ledger, and lands that in the view unless the user has changed the same thing. The push finds where the view
// differs from the ledger, and sends that to the copy, which also undoes whatever was refused. Both sides are watched, so a
// round costs what has changed.
//
// The guest may say anything. All that it can bring about is a change that the view allows.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"pier/internal/hostfile"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
	"pier/sandbox/workspace/journal"
	"pier/sandbox/workspace/watch"
)

// Config describes a mirror.
type Config struct {
	// Config is for the project's view. Its Private is set from State.
	workspace.Config
	Mounts []Mount
	// State is a folder of the host's that belongs to this copy, and lasts as long.
	State string
	// Alone says that no other run has the copy. Whatever differs in it is then left of a call that never ended, and is dropped.
	Alone bool
	// Salvage first carries what such a call did. If it left no file untouched, its removals are dropped, since a new copy looks the same.
	Salvage bool
	// OthersRunning, if set, reports whether another run has a process in the container.
	OthersRunning func() bool
	// MaxFile is the size of the largest file that is carried to the host; 4 GiB if zero.
	MaxFile int64
}

// A Mount is another folder of the host's, to which the project's rules do not apply.
type Mount struct {
	Host, At string
	ReadOnly bool
	Hold     bool // the sandbox may change it all the same, and every change is held
}

// A Mirror is one run's hold on a copy. Its methods may be called concurrently, and their errors wrap [wire.ErrLost].
// None gives up halfway for a context's sake: a call has not ended until its work is on the host.
type Mirror struct {
	config Config
	peer   *peer
	trees  []*tree
	// The runs that share the copy take turns under one lock, and share the other while they have a call under way.
	turn, calls *os.File

	stop      context.CancelFunc
	followers sync.WaitGroup

	mu        sync.Mutex
	ledger    ledger
	journal   journal.Journal
	sealers   map[journal.Mark]func() // each ends a call's checkpoint
	suspects  map[string]bool         // where the view may differ from the ledger; true for all below too
	unlanded  []string                // where the copy may, though the guest will not say so again
	again     bool                    // a change came in the middle of the round
	salvaging bool
	callBegan time.Time
	err       error
}

// Open makes the copy match the project. A failure, then or later, closes the guest's session.
func Open(ctx context.Context, guest *wire.Client, config Config) (_ *Mirror, err error) {
	config.Private, config.MaxFile = filepath.Join(config.State, "private"), cmp.Or(config.MaxFile, 4<<30)
	m := &Mirror{config: config, ledger: ledger{name: filepath.Join(config.State, "ledger")}, suspects: map[string]bool{}, sealers: map[journal.Mark]func(){}}
	defer func() {
		if err != nil {
			m.release()
		}
	}()
	if err := m.openHost(); err != nil {
		return nil, err
	}
	if m.peer, err = dial(ctx, guest); err != nil {
		return nil, err
	}
	if err := m.locked(config.Alone, m.first); err != nil {
		return nil, err
	}
	return m, m.follow(ctx, guest)
}

func (m *Mirror) openHost() (err error) {
	if err := os.MkdirAll(m.config.Private, 0o700); err != nil {
		return err
	}
	for name, lock := range map[string]**os.File{"turn.lock": &m.turn, "calls.lock": &m.calls} {
		if *lock, err = os.OpenFile(filepath.Join(m.config.State, name), os.O_RDONLY|os.O_CREATE, 0o600); err != nil {
			return err
		}
	}
	view, err := workspace.New(m.config.Config)
	if err != nil {
		return err
	}
	if m.addTree(view, workspace.ProjectMount, false); view.Git != nil {
		m.addTree(view.Git, workspace.GitMount, false)
	}
	for _, mount := range m.config.Mounts {
		config := workspace.Config{Project: workspace.Project{Root: mount.Host}, Tree: mount.Host, Mount: mount.At}
		if mount.Hold {
			if config, err = m.config.HeldMount(mount.Host, mount.Host, mount.At); err != nil {
				return err
			}
		}
		view, err := workspace.New(config)
		if err != nil {
			return err
		}
		m.addTree(view, mount.At, mount.ReadOnly && !mount.Hold)
	}
	return nil
}

func (m *Mirror) addTree(view *workspace.View, at string, readOnly bool) {
	// A user has only 128 watchers, which dozens of mounts would use up.
	const maxWatched = 6
	t := &tree{view: view, at: at, readOnly: readOnly, watcher: watch.New(len(m.trees) >= maxWatched), conditional: map[string]struct{}{}}
	view.OnChange = func(rel string, fresh bool) { m.journal.Changed(view, rel, fresh) }
	m.trees = append(m.trees, t)
}

// first compares everything, since nobody watched between runs.
func (m *Mirror) first() error {
	// With no ledger, nothing tells the sandbox's changes from the user's.
	m.salvaging = m.config.Alone && m.config.Salvage && len(m.ledger.nodes) > 0
	for _, name := range slices.Collect(maps.Keys(m.ledger.nodes)) {
		if m.treeOf(name) == nil {
			m.ledger.set(name, node{})
		}
	}
	for _, t := range m.trees {
		m.ledger.set(t.at, node{copy: wire.CopyStat{Mode: unix.S_IFDIR | 0o755}})
		m.survey(t)
	}
	if m.salvaging {
		if err := m.pull(false); err != nil {
			return err
		}
		m.salvaging = false
	}
	if err := m.round(m.config.Alone); err != nil {
		return err
	}
	// The second round has the guest watch the folders that the first made.
	return m.rounds()
}

// locked runs work with the ledger to itself.
func (m *Mirror) locked(fresh bool, work func() error) error {
	if m.err != nil {
		return m.err
	}
	err := hostfile.Flock(m.turn, unix.LOCK_EX)
	if err == nil {
		if err = m.ledger.load(fresh); err == nil {
			err = work()
		}
		err = errors.Join(err, hostfile.Flock(m.turn, unix.LOCK_UN))
	}
	if err != nil {
		// What the copy holds is no longer known. The next start finds out.
		_ = m.peer.guest.Session.Close()
		m.err = fmt.Errorf("%w: carry changes: %w", wire.ErrLost, err)
	}
	return m.err
}

func (m *Mirror) sync() error { return m.locked(false, m.rounds) }

func (m *Mirror) rounds() error {
	// A program that never stops writing must not keep a call from ending.
	const maxRounds = 3
	for range maxRounds {
		if err := m.round(false); err != nil || !m.again {
			return err
		}
	}
	return nil
}

func (m *Mirror) round(discard bool) error {
	m.again = false
	m.trees[0].view.Recorder().SetForeign(m.othersBusy())
	if err := m.pull(discard); err != nil {
		return err
	}
	for _, t := range m.trees {
		if t.view.Unsettled() {
			held, _ := t.view.Settle() // a change that fails stays in the store and is tried again
			for _, rel := range held {
				m.journal.Held(t.view, rel)
			}
		}
	}
	if err := errors.Join(m.ledger.save(), m.hearHost()); err != nil {
		return err
	}
	if err := m.push(); err != nil {
		return err
	}
	if err := m.ledger.save(); err != nil {
		return err
	}
	m.peer.Send(wire.CopyMessage{Op: wire.CopyDone})
	return m.peer.Flush()
}

// othersBusy reports whether another run has a call under way or a process, whose changes this one may come to carry.
func (m *Mirror) othersBusy() bool {
	busy, held := hostfile.Flock(m.calls, unix.LOCK_EX|unix.LOCK_NB) != nil, unix.LOCK_UN
	if m.journal.Busy() {
		held = unix.LOCK_SH
	}
	_ = hostfile.Flock(m.calls, held) // a try gives up the lock that was held, even if it fails
	return busy || m.config.OthersRunning != nil && m.config.OthersRunning()
}

// Begin starts a call: the copy now has all that the user has saved.
func (m *Mirror) Begin(call history.Call) (journal.Mark, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.sync(); err != nil {
		return 0, err
	}
	_ = hostfile.Flock(m.calls, unix.LOCK_SH) // without it, another run may report this call's changes
	m.callBegan = time.Now()
	mark := m.journal.Begin()
	m.sealers[mark] = m.trees[0].view.Recorder().Begin(call)
	return mark, nil
}

// End ends a call: the project now has all that the policy lets through.
func (m *Mirror) End(mark journal.Mark) (workspace.Report, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.sync()
	if seal := m.sealers[mark]; seal != nil {
		seal()
		delete(m.sealers, mark)
	}
	report := m.journal.End(mark)
	if !m.journal.Busy() {
		_ = hostfile.Flock(m.calls, unix.LOCK_UN) // it cannot fail
	}
	return report, err
}

// SetRules judges what was done so far by the old rules, and then takes out of the copy what the new ones hide.
func (m *Mirror) SetRules(rules workspace.Rules) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.locked(false, func() error {
		if err := m.rounds(); err != nil {
			return err
		}
		if err := m.trees[0].view.SetRules(rules); err != nil {
			return err
		}
		for _, t := range m.trees {
			m.survey(t)
		}
		return m.rounds()
	})
}

// Close carries what programs in the background have written, and closes the guest's session.
func (m *Mirror) Close() {
	m.stop()
	m.mu.Lock()
	if m.trees == nil {
		m.mu.Unlock()
		return
	}
	_ = m.sync() // no finished call depends on it
	m.err = wire.ErrLost
	_ = m.peer.guest.Session.Close()
	m.release()
	m.mu.Unlock()
	m.followers.Wait()
}

func (m *Mirror) release() {
	for _, t := range m.trees {
		if t.watcher.Close(); t.at != workspace.GitMount {
			t.view.Close()
		}
	}
	m.trees = nil
	m.ledger.close()
	m.turn.Close()
	m.calls.Close()
}
