package mirror

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"pier/sandbox/wire"
)

// A pull finds what has changed in the copy, and brings the ledger up to date. land.go offers each change to the view.
// Whatever the view does not take then differs from the ledger, and the push that follows undoes it.
type pull struct {
	*Mirror
	discard bool // offer nothing to the view

	seen, listed map[string]bool
	toList       []string
	files, gone  []string
	linked       map[int64]bool
	// postponed has the new folders of which a manifest or git's index may decide whether they are private or hidden.
	postponed []wire.CopyMessage
	resumed   bool
	skipped   map[string]bool // folders that are left for later, with all in them
	// intact has the trees with a file just as the ledger has it, down to its change time. A new copy has none, and lacks files that nobody removed.
	intact map[*tree]bool

	places map[string]place
	// stranded has what could not land. If it was moved there, its old place must not be cleared.
	stranded     map[identity]bool
	strandedSums map[digest]bool
	// adopted has the host's files that turned out to be there already, as one is that only changed its letter case on a Mac.
	adopted map[int64]bool
	spool   spool
}

func (m *Mirror) pull(discard bool) error {
	var changes []wire.CopyMessage
	whole := discard || m.salvaging
	m.peer.named = 0
	err := m.peer.ask(wire.CopyChanges, []string{""}, func(string) (err error) {
		var end wire.CopyMessage
		changes, end, err = m.peer.answer("", maxEntries)
		whole = whole || end.Flag
		return err
	})
	if err != nil || len(changes) == 0 && len(m.unlanded) == 0 && !whole {
		return err
	}
	if (len(m.ledger.nodes) > maxEntries || m.ledger.named > m.peer.maxNames) && !discard {
		return errTooMany
	}
	if err := m.hearHost(); err != nil {
		return err
	}
	p := &pull{
		Mirror: m, discard: discard, spool: spool{dir: m.config.State},
		seen: map[string]bool{}, listed: map[string]bool{}, linked: map[int64]bool{}, skipped: map[string]bool{}, places: map[string]place{},
		stranded: map[identity]bool{}, strandedSums: map[digest]bool{}, adopted: map[int64]bool{}, intact: map[*tree]bool{},
	}
	defer p.spool.reset()
	again := m.unlanded
	if m.unlanded = nil; whole {
		changes, again = nil, nil
		for _, t := range m.trees {
			again = append(again, t.at)
		}
	}
	return p.run(changes, again)
}

func (p *pull) run(changes []wire.CopyMessage, again []string) error {
	more, err := p.look(again)
	if err == nil {
		err = p.descend(append(changes, more...))
	}
	if err == nil {
		more, err = p.look(p.ledger.twins(p.linked, func(n *node) wire.CopyStat { return n.copy }))
	}
	if err == nil {
		err = p.descend(more)
	}
	if err != nil {
		return err
	}
	if len(p.postponed) > 0 {
		if err := p.resume(); err != nil {
			return err
		}
	}
	return p.land(true)
}

// resume lands the manifests and the index, and then enters the folders that they decide about.
func (p *pull) resume() error {
	// As git does it: what was tracked goes under the old index, and what is tracked comes under the new.
	checkout := slices.ContainsFunc(p.files, isIndex)
	for _, folder := range p.postponed {
		if delete(p.skipped, folder.Path); checkout {
			p.gone = append(p.gone, folder.Path)
		}
	}
	if err := p.land(checkout); err != nil {
		return err
	}
	p.resumed = true
	return p.descend(p.postponed)
}

// land keeps an order in which a pull that is cut short has lost no moved file, and has left no ref without its objects.
func (p *pull) land(removals bool) error {
	files := p.files
	p.files = nil
	slices.SortFunc(files, func(a, b string) int { return cmp.Or(cmp.Compare(turn(a), turn(b)), strings.Compare(a, b)) })
	indexes := len(files)
	for indexes > 0 && isIndex(files[indexes-1]) {
		indexes--
	}
	if err := p.peer.ask(wire.CopyGet, files[:indexes], p.receive); err != nil {
		return err
	}
	if removals {
		slices.Sort(p.gone)
		for _, name := range slices.Backward(p.gone) {
			p.remove(name)
		}
		p.gone = nil
	}
	return p.peer.ask(wire.CopyGet, files[indexes:], p.receive)
}

func turn(name string) int {
	switch {
	case isIndex(name):
		return 3
	case strings.Contains(name, "/objects/"):
		return 0
	case inGitDir(name):
		return 2
	}
	return 1
}

func (p *pull) receive(name string) error {
	end, err := p.peer.end()
	if err != nil {
		return err
	}
	if end.Failure != 0 {
		if p.stranded[identityOf(end.Stat)] = true; end.Failure != wire.CopyStale {
			p.notCarried(name, end.Failure)
		}
		return nil
	}
	if end.Stat.Mode == 0 || end.Stat.IsDir() || end.Stat.IsLink() && end.Stat.Size > wire.MaxCopyPath {
		return errProtocol
	}
	p.spool.reset()
	sums := newSummer(name)
	failure, err := p.peer.ReceiveContent(io.MultiWriter(sums, &p.spool), min(end.Stat.Size, 2*p.config.MaxFile))
	if err != nil {
		return err
	}
	ours := node{copy: end.Stat}
	sums.fill(&ours)
	if t := p.carried(name); t != nil {
		p.landFile(t, name, ours, failure)
	}
	return nil
}
