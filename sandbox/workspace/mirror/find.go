package mirror

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"pier/sandbox/wire"
)

func (p *pull) look(names []string) (changes []wire.CopyMessage, err error) {
	err = p.peer.ask(wire.CopyLook, names, func(name string) error {
		end, err := p.peer.end()
		if end.Failure == 0 {
			changes = append(changes, wire.CopyMessage{Path: name, Stat: end.Stat, Flag: true})
		}
		return err
	})
	return changes, err
}

// descend goes one level at a time, since only the view can tell whether a new folder is private.
func (p *pull) descend(changes []wire.CopyMessage) error {
	for {
		slices.SortFunc(changes, func(a, b wire.CopyMessage) int { return strings.Compare(a.Path, b.Path) })
		for _, change := range changes {
			if err := cmp.Or(p.keepOpen(change), p.followRename(change), p.noticeRemade(change)); err != nil {
				return err
			}
		}
		for _, change := range changes {
			p.consider(change)
		}
		if len(p.toList) == 0 {
			return nil
		}
		folders := p.toList
		changes, p.toList = nil, nil
		err := p.peer.ask(wire.CopyList, folders, func(dir string) error {
			found, err := p.receiveList(dir, maxEntries-len(p.seen)-len(changes))
			changes = append(changes, found...)
			return err
		})
		if err != nil {
			return err
		}
	}
}

// keepOpen gives the top of a copy its permissions back. Without them, no later command could even start there.
func (p *pull) keepOpen(change wire.CopyMessage) error {
	if t := p.treeOf(change.Path); t == nil || t.at != change.Path || carriedMode(change.Stat) == change.Stat.Mode {
		return nil
	}
	p.list(change.Path)
	return p.peer.exchange(func() {
		p.peer.Send(wire.CopyMessage{Op: wire.CopyStamp, Path: change.Path, Expect: change.Stat, Stat: wire.CopyStat{Mode: carriedMode(change.Stat)}})
	}, func() error {
		_, err := p.peer.end()
		return err
	})
}

func (p *pull) list(dir string) {
	if !p.listed[dir] {
		p.listed[dir], p.toList = true, append(p.toList, dir)
	}
}

func (p *pull) receiveList(dir string, limit int) ([]wire.CopyMessage, error) {
	entries, end, err := p.peer.answer(dir, limit)
	if err != nil || end.Failure != 0 {
		if err == nil && end.Failure != wire.CopyStale {
			p.notCarried(dir, end.Failure)
		}
		return nil, err
	}
	present := make(map[string]bool, len(entries))
	for i, entry := range entries {
		if strings.Contains(entry.Path, "/") {
			return nil, errProtocol
		}
		entries[i].Path, entries[i].Flag = dir+"/"+entry.Path, true
		present[entries[i].Path] = true
		if len(entries[i].Path) > wire.MaxCopyPath {
			p.notCarried(dir, fmt.Errorf("a path in it is longer than %d bytes", wire.MaxCopyPath))
		}
	}
	for name := range p.ledger.names[dir] {
		if !present[name] {
			entries = append(entries, wire.CopyMessage{Path: name})
		}
	}
	return entries, nil
}

// carried returns the tree of a path that lies in a folder which is carried, and otherwise nil.
func (p *pull) carried(name string) *tree {
	t := p.treeOf(name)
	if parent := p.ledger.get(path.Dir(name)); t == nil || !parent.copy.IsDir() || parent.private {
		return nil
	}
	for dir := name; len(p.skipped) > 0 && dir != t.at; dir = path.Dir(dir) {
		if p.skipped[dir] {
			return nil
		}
	}
	return t
}

func (p *pull) consider(change wire.CopyMessage) {
	name, now := change.Path, change.Stat
	t := p.carried(name)
	if t == nil {
		if t := p.treeOf(name); t != nil && t.at == name && change.Flag {
			p.list(name)
		}
		return
	}
	base := p.ledger.get(name)
	if p.discard {
		// Some kernels number their inodes anew at each start.
		base.copy.Inode = now.Inode
	}
	if p.salvaging && now.Ctime != 0 && base.copy.Same(now) {
		p.intact[t] = true
	}
	switch {
	case now.IsDir() && identityOf(base.copy) != identityOf(now) && !base.private && !p.discard && !p.resumed && t.view.Undecided(t.rel(name)):
		p.skipped[name], p.postponed = true, append(p.postponed, change)
	case now.IsDir():
		p.seen[name] = true
		p.folder(t, name, base, now, change.Flag)
	case p.seen[name] || staysPut(name) && !p.discard && base.copy.Mode == 0:
	case now.Mode == 0:
		if p.seen[name] = true; base.copy.Mode != 0 {
			p.gone = append(p.gone, name)
		}
	case base.copy.Same(now) && !base.copy.Racy:
		p.seen[name] = true
		p.ledger.set(name, base)
	default:
		p.seen[name] = true
		p.file(t, name, base, now)
	}
}

func (p *pull) folder(t *tree, name string, base node, now wire.CopyStat, deep bool) {
	if !base.copy.IsDir() {
		p.remove(name)
		p.ledger.set(name, node{copy: now})
		private, ok := p.landFolder(t, name)
		if !ok {
			p.ledger.drop(name)
			return
		}
		base, deep = node{copy: now, private: private}, true
		p.suspect(name, true)
	} else if carriedMode(base.copy) != carriedMode(now) {
		if p.suspect(name, false); !p.discard {
			p.report(t, name, t.setAttributes(t.rel(name), now, nil))
		}
	}
	if !base.private && (deep || identityOf(base.copy) != identityOf(now)) {
		p.list(name)
	}
	base.copy = now
	p.ledger.set(name, base)
}

func (p *pull) file(t *tree, name string, base node, now wire.CopyStat) {
	if now.Linked && !p.discard {
		p.linked[now.Inode] = true
	}
	switch {
	case base.sealed && samePlaceholder(base.copy, now):
		base.copy = now
		p.ledger.set(name, base)
	case p.discard || base.sealed || isPlaceholder(now):
		if base.sealed && !p.discard {
			p.report(t, name, t.writable("write", t.rel(name)))
		}
		p.stranded[identityOf(now)] = true
		p.ledger.drop(name)
		p.ledger.set(name, node{copy: now})
		p.suspect(name, true)
	case now.Size > p.config.MaxFile:
		p.stranded[identityOf(now)] = true
		p.notCarried(name, fmt.Errorf("it is larger than %d MiB", p.config.MaxFile>>20))
	default:
		p.files = append(p.files, name)
	}
}
