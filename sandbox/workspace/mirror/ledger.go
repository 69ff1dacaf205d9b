package mirror

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"pier/sandbox/wire"
)

// ledgerHeader starts the file, and has its version. A ledger of another version counts as empty: it only saves work.
const ledgerHeader = "pier copy ledger 1\n"

type digest = [sha256.Size]byte

// A node is what the copy held at a path when pier last looked. Both sides' changes are measured from it.
type node struct {
	copy wire.CopyStat
	// host is a version of the view's entry that is known to match. Any other has to be read to tell.
	host    wire.CopyStat
	sum     digest // of the content; zero if that is not known, and so matches nothing
	staged  digest // of what a git index stages
	private bool   // a folder whose inside pier neither watches nor carries
	sealed  bool   // a placeholder
}

const nodeSize = 2*wire.CopyStatSize + 2*sha256.Size + 2

// An identity follows a file or folder through renames.
type identity struct{ inode, born int64 }

func identityOf(stat wire.CopyStat) identity { return identity{stat.Inode, stat.Born} }

// A ledger has the nodes by their paths in the sandbox. Its file is a log, which the runs that share a copy
// append to in turn, under the mirror's lock.
type ledger struct {
	name    string
	file    *os.File
	size    int64 // how much of the file has been taken in
	records int
	pending []byte

	nodes   map[string]*node
	named   int                            // the bytes of their paths
	names   map[string]map[string]struct{} // by folder
	folders map[identity]string
}

// load takes in what other runs have written. With fresh, a missing or foreign file is replaced by an empty one.
func (l *ledger) load(fresh bool) error {
	named, err := os.Stat(l.name)
	if l.file != nil && err == nil {
		if opened, err := l.file.Stat(); err == nil && os.SameFile(named, opened) {
			return l.readTo(named.Size())
		}
	}
	l.close()
	*l = ledger{name: l.name, nodes: map[string]*node{}, names: map[string]map[string]struct{}{}, folders: map[identity]string{}}
	if err == nil {
		l.file, err = os.OpenFile(l.name, os.O_RDWR, 0)
	}
	if err == nil {
		header := make([]byte, len(ledgerHeader))
		if _, err = l.file.ReadAt(header, 0); err == nil && string(header) == ledgerHeader {
			l.size = int64(len(header))
			return l.readTo(named.Size())
		}
		err = fmt.Errorf("%s is damaged, or of another version", l.name)
	}
	if fresh {
		return l.rewrite()
	}
	return err
}

func (l *ledger) readTo(end int64) error {
	if l.size == end {
		return nil
	}
	in := bufio.NewReaderSize(io.NewSectionReader(l.file, l.size, end-l.size), 128<<10)
	for l.size < end {
		record, err := in.Peek(nodeSize + 2)
		if err == nil {
			record, err = in.Peek(nodeSize + 2 + int(binary.BigEndian.Uint16(record[nodeSize:])))
		}
		if errors.Is(err, io.EOF) {
			return l.file.Truncate(l.size) // its writer was killed
		} else if err != nil {
			return err
		}
		sums := record[2*wire.CopyStatSize:]
		l.remember(string(record[nodeSize+2:]), node{
			wire.ParseCopyStat(record), wire.ParseCopyStat(record[wire.CopyStatSize:]),
			digest(sums), digest(sums[sha256.Size:]), record[nodeSize-2] != 0, record[nodeSize-1] != 0,
		})
		l.size, l.records = l.size+int64(len(record)), l.records+1
		_, _ = in.Discard(len(record))
	}
	return nil
}

func appendRecord(out []byte, name string, n node) []byte {
	out = append(append(n.host.Append(n.copy.Append(out)), n.sum[:]...), n.staged[:]...)
	out, _ = binary.Append(out, binary.BigEndian, []bool{n.private, n.sealed}) // it fails only for other types
	return append(binary.BigEndian.AppendUint16(out, uint16(len(name))), name...)
}

// save writes what has been set, and starts the file anew once most of it is out of date.
func (l *ledger) save() error {
	if len(l.pending) == 0 {
		return nil
	}
	if l.records > 2*len(l.nodes)+10_000 {
		return l.rewrite()
	}
	_, err := l.file.WriteAt(l.pending, l.size)
	l.size, l.pending = l.size+int64(len(l.pending)), nil
	return err
}

func (l *ledger) rewrite() error {
	out := []byte(ledgerHeader)
	for name, n := range l.nodes {
		out = appendRecord(out, name, *n)
	}
	file, err := os.OpenFile(l.name+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	l.close()
	l.file, l.size, l.records, l.pending = file, int64(len(out)), len(l.nodes), nil
	if _, err := file.Write(out); err != nil {
		return err
	}
	return os.Rename(file.Name(), l.name)
}

func (l *ledger) close() {
	if l.file != nil {
		l.file.Close()
	}
}

// get returns the zero node if the copy has nothing at name.
func (l *ledger) get(name string) node {
	if n := l.nodes[name]; n != nil {
		return *n
	}
	return node{}
}

func (l *ledger) set(name string, n node) {
	if n != l.get(name) {
		l.remember(name, n)
		l.pending, l.records = appendRecord(l.pending, name, n), l.records+1
	}
}

func (l *ledger) remember(name string, n node) {
	if old := l.get(name).copy; old.IsDir() && l.folders[identityOf(old)] == name {
		delete(l.folders, identityOf(old))
	}
	if l.nodes[name] != nil {
		l.named -= len(name)
	}
	dir := path.Dir(name)
	if n.copy.Mode == 0 {
		delete(l.nodes, name)
		if delete(l.names[dir], name); len(l.names[dir]) == 0 {
			delete(l.names, dir)
		}
		return
	}
	if l.names[dir] == nil {
		l.names[dir] = map[string]struct{}{}
	}
	l.named += len(name)
	l.nodes[name], l.names[dir][name] = &n, struct{}{}
	if n.copy.IsDir() {
		l.folders[identityOf(n.copy)] = name
	}
}

// children returns the paths in a folder, in order.
func (l *ledger) children(dir string) []string { return slices.Sorted(maps.Keys(l.names[dir])) }

// drop forgets name and all below it.
func (l *ledger) drop(name string) {
	for _, child := range l.children(name) {
		l.drop(child)
	}
	l.set(name, node{})
}

func (l *ledger) move(from, to string) {
	n := l.get(from)
	l.set(from, node{})
	if len(to) <= wire.MaxCopyPath {
		l.set(to, n)
	}
	for _, child := range l.children(from) {
		l.move(child, to+child[len(from):])
	}
}

// twins returns the files that have one of the inodes on a side. A write through one name raises no event for the others.
func (l *ledger) twins(inodes map[int64]bool, side func(*node) wire.CopyStat) (names []string) {
	if len(inodes) == 0 {
		return nil
	}
	for name, n := range l.nodes {
		if stat := side(n); inodes[stat.Inode] && !stat.IsDir() {
			names = append(names, name)
		}
	}
	return names
}
