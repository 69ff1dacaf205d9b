package mirror

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

// landFile offers the view the file in the spool.
func (p *pull) landFile(t *tree, name string, ours node, err error) {
	if p.ledger.get(name).copy.IsDir() {
		p.remove(name)
	}
	base := p.ledger.get(name)
	ours.host = base.host
	switch {
	case err != nil:
	case !sameContent(base, ours):
		err = p.landContent(t, name, base, ours)
	case carriedMode(base.copy) != carriedMode(ours.copy) || base.copy.Mtime != ours.copy.Mtime:
		err = t.landAttributes(t.rel(name), base, ours)
	default:
		p.ledger.set(name, ours)
		return
	}
	if err != nil {
		p.stranded[identityOf(ours.copy)], p.strandedSums[ours.sum] = true, ours.copy.Size > 0
	}
	if p.report(t, name, err) {
		ours.host.Racy = ours.host.Mode != 0
		p.ledger.set(name, ours)
		p.suspect(name, true)
	}
}

func (p *pull) landContent(t *tree, name string, base, ours node) error {
	at := p.place(t, path.Dir(name))
	if at.err != nil {
		return at.err
	}
	rel, mode := workspace.Join(at.rel, path.Base(name)), carriedMode(ours.copy)
	entry, err := t.view.Stat(rel)
	if missing(err) {
		if err = p.put(t, rel, mode, ours, wire.CopyStat{}); err == nil && base.copy.Mode != 0 {
			p.journal.Notice(fmt.Sprintf("Conflict: the user removed %s while the sandbox changed it. The sandbox's version is kept.", t.view.Name(rel)))
		}
		return err
	}
	if err == nil {
		err = entry.Writable("write", rel)
	}
	host := statOf(&entry)
	var theirs node
	if err == nil && host.Mode != 0 && !host.IsDir() {
		theirs, err = t.describe(rel, host, base)
	}
	switch {
	case err != nil:
		return err
	case sameContent(theirs, ours):
		p.adopted[host.Inode] = !host.Linked
		return nil
	case sameMeaning(theirs, base):
		if carriedMode(base.copy) == mode {
			mode = host.Mode
		}
		return p.put(t, rel, mode, ours, host)
	case sameMeaning(ours, base) || sameMeaning(ours, theirs):
		return nil
	}
	aside := asideName(rel)
	if err = p.put(t, aside, mode, ours, wire.CopyStat{}); err == nil {
		p.conflict(t, rel, aside)
	}
	return err
}

// put writes the spool to rel, unless the host's entry stops being over before the last moment.
func (p *pull) put(t *tree, rel string, mode uint32, ours node, over wire.CopyStat) error {
	p.suspect(t.abs(rel), true)
	return t.view.Put(rel, mode, unix.NsecToTimespec(ours.copy.Mtime), io.MultiReader(p.spool.reader(), workspace.LastLook(func() error {
		if entry, _ := t.view.Stat(rel); !over.Same(statOf(&entry)) {
			return errOvertaken
		}
		return nil
	})))
}

// landAttributes takes the sandbox's mode if it changed that, and its time unless the user has saved the file since.
func (t *tree) landAttributes(rel string, base, ours node) error {
	entry, err := t.view.Stat(rel)
	host := statOf(&entry)
	if err != nil || host.Kind() != unix.S_IFREG {
		return nil //nolint:nilerr // the user's change is the greater
	}
	if carriedMode(base.copy) != carriedMode(ours.copy) {
		host.Mode = ours.copy.Mode
	}
	if host.Mtime != base.copy.Mtime {
		return t.setAttributes(rel, host, nil)
	}
	return t.setAttributes(rel, host, new(unix.NsecToTimespec(ours.copy.Mtime)))
}

func (t *tree) setAttributes(rel string, want wire.CopyStat, mtime *unix.Timespec) error {
	if t.readOnly {
		return errReadOnlyMount
	}
	if err := t.view.SetAttributes(rel, carriedMode(want), mtime); !missing(err) {
		return err
	}
	return nil
}

// writable says why a placeholder cannot be changed.
func (t *tree) writable(action, rel string) error {
	entry, err := t.view.Stat(rel)
	if err == nil {
		err = entry.Writable(action, rel)
	}
	if err == nil {
		return unix.EACCES
	}
	return err
}

// remove takes in that name and all below it have left the copy.
func (p *pull) remove(name string) {
	base := p.ledger.get(name)
	if base.copy.Mode == 0 {
		return
	}
	for _, child := range slices.Backward(p.ledger.children(name)) {
		p.remove(child)
	}
	t := p.treeOf(name)
	if !p.discard && (!p.salvaging || p.intact[t]) && t != nil && !p.report(t, name, p.landRemoval(t, t.rel(name), base)) {
		return
	}
	delete(p.places, name)
	p.ledger.drop(name)
	p.suspect(name, true)
}

func (p *pull) landRemoval(t *tree, rel string, base node) error {
	entry, err := t.view.Stat(rel)
	host := statOf(&entry)
	switch {
	case missing(err) || errors.Is(err, unix.ENOTDIR):
		return nil
	case err != nil:
		return err
	case t.readOnly:
		return errReadOnlyMount
	case base.sealed:
		return t.writable("delete", rel)
	case base.copy.IsDir() && host.IsDir():
		if err := t.view.Remove(rel, true); !errors.Is(err, unix.ENOTEMPTY) {
			return err
		}
		return nil // what is left in it is the user's, or has been reported
	}
	if err := entry.Writable("delete", rel); err != nil || p.adopted[host.Inode] || base.sum == (digest{}) {
		return err
	}
	if p.stranded[identityOf(base.copy)] || p.strandedSums[base.sum] {
		p.journal.Notice(fmt.Sprintf("%s is back in its place, since it could not be moved.", t.view.Name(rel)))
		return nil
	}
	var theirs node
	if host.Mode != 0 && !host.IsDir() {
		if theirs, err = t.describe(rel, host, base); err != nil {
			return err
		}
	}
	if sameMeaning(theirs, base) {
		return t.view.Remove(rel, false)
	}
	p.journal.Notice(fmt.Sprintf("Conflict: the user changed %s while the sandbox removed it. The user's version is kept.", t.view.Name(rel)))
	return nil
}
