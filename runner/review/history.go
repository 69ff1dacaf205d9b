package review

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"pier/internal/plain"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/gitmeta"
)

const (
	maxCommits = 10_000
	maxVetted  = 200_000 // versions of folders
	maxObject  = 32 << 20
	maxPath    = 4096
)

// A history is what git in the sandbox has made of the review's repository.
type history struct {
	workspace.Repository
	branches map[string]gitmeta.ID
	head     gitmeta.ID
	started  map[gitmeta.ID]bool // the commits that the repository's refs pointed at
}

func (c *Comparison) history() history {
	h := history{started: map[gitmeta.ID]bool{"": true, gitmeta.ParseID(c.Head): true}}
	for _, id := range c.Refs {
		h.started[gitmeta.ParseID(id)] = true
	}
	var ok bool
	if h.Repository, ok = c.tree.Repository(); ok {
		h.branches = h.Objects.Branches()
		h.head = h.Objects.Head(h.Own, h.branches)
	}
	return h
}

// commits returns those that lead to the head, each before its parents, and the known ones at which they start.
func (h history) commits(known func(gitmeta.ID) bool) (found, roots []gitmeta.ID, err error) {
	seen := map[gitmeta.ID]bool{}
	var visit func(id gitmeta.ID) error
	visit = func(id gitmeta.ID) error {
		if seen[id] {
			return nil
		}
		if seen[id] = true; known(id) {
			roots = append(roots, id)
			return nil
		}
		if len(seen) > maxCommits {
			return fmt.Errorf("there are more than %d", maxCommits)
		}
		data, err := h.Objects.Read(gitmeta.Commit, id, maxObject)
		_, parents := gitmeta.ParseCommit(data)
		for _, parent := range parents {
			if err == nil {
				err = visit(parent)
			}
		}
		found = append(found, id)
		return err
	}
	err = visit(h.head)
	slices.Reverse(found)
	return found, roots, err
}

// HasCommits reports whether anything was committed or stashed in the review.
func (c *Comparison) HasCommits() bool {
	h := c.history()
	return !h.started[h.head] || c.setAside() != ""
}

// setAside names the refs with new commits that are not checked out, whose work no change shows.
func (c *Comparison) setAside() string {
	h := c.history()
	if h.View != nil && h.Objects.Reftable() != c.Reftable {
		return "refs that pier cannot read"
	}
	shown, _, _ := h.commits(func(id gitmeta.ID) bool { return h.started[id] }) // with fewer, more is kept
	var names []string
	for _, name := range slices.Sorted(maps.Keys(h.branches)) {
		if id := h.branches[name]; !h.started[id] && !slices.Contains(shown, id) {
			names = append(names, strings.TrimPrefix(name, gitmeta.BranchPrefix))
		}
	}
	return strings.Join(names[:min(len(names), 5)], ", ")
}

// confined reports whether the review's tree differs from the checkout's only at the paths, which include their folders.
func (b *brancher) confined(h history, dir string, ours, theirs gitmeta.ID, paths map[string]bool) bool {
	before, err := readTree(b.Objects, ours)
	after, errToo := readTree(h.Objects, theirs)
	if err != nil || errToo != nil {
		return false
	}
	names := maps.Clone(before)
	maps.Copy(names, after)
	for name := range names {
		old, next, at := before[name], after[name], workspace.Join(dir, name)
		if old == next {
			continue
		}
		isFile := func(e gitmeta.TreeEntry) bool { return e.Mode != 0 && e.Mode != gitmeta.ModeTree }
		if (isFile(old) || isFile(next)) && !paths[at] {
			return false
		}
		if (subtree(old) != "" || subtree(next) != "") && (!paths[at+"/"] || !b.confined(h, at, subtree(old), subtree(next), paths)) {
			return false
		}
	}
	return true
}

// vet returns why not if one of a commit's files, which differs from the base's, is held and does not have the content
// that was approved. A rebase or a bisect of the branch would put it in the checkout. seen has what has passed, by its place.
func (b *brancher) vet(h history, dir string, base, approved, theirs gitmeta.ID, seen map[string]bool) error {
	place := dir + "\x00" + string(theirs)
	if theirs == base || theirs == approved || seen[place] {
		return nil
	}
	if seen[place] = true; len(seen) > maxVetted {
		return fmt.Errorf("they change folders more than %d times", maxVetted)
	}
	before, err := readTree(b.Objects, base)
	wanted, errToo := readTree(b.Objects, approved)
	entries, errAlso := readTree(h.Objects, theirs)
	if err := cmp.Or(err, errToo, errAlso); err != nil {
		return err
	}
	for name, entry := range entries {
		at := workspace.Join(dir, name)
		switch {
		case entry == before[name] || entry == wanted[name]:
		case len(at) > maxPath:
			return fmt.Errorf("one has a path longer than %d bytes", maxPath)
		case inGit(at) || entry.Mode != gitmeta.ModeTree && b.holds(h, at, entry):
			return fmt.Errorf("one has a change to %s, which is held", plain.Line(at))
		case entry.Mode == gitmeta.ModeTree:
			if err := b.vet(h, at, subtree(before[name]), subtree(wanted[name]), entry.ID, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *brancher) holds(h history, name string, entry gitmeta.TreeEntry) bool {
	var link []byte
	var err error
	if gitmeta.TreeMode(entry.Mode) == gitmeta.ModeLink {
		link, err = h.Objects.ReadBlob(entry.ID, maxPath)
	}
	return err != nil || b.checkout.HoldOn(name, string(link)) != nil
}

// adopt copies the sandbox's commits to the checkout, and returns the last with its tree. It returns why not if they
// end with anything but the changes that are being taken, have a held file on the way that the approved tree lacks, or do not
// start from the review's own commit.
func (b *brancher) adopt(h history, base, baseTree, approved gitmeta.ID, changes []Change) (tree gitmeta.ID, whyNot error) {
	commits, roots, err := h.commits(func(id gitmeta.ID) bool { return b.has(gitmeta.Commit, id) })
	if err != nil {
		return "", err
	}
	if base != "" && !slices.Contains(roots, base) {
		return "", errors.New("they do not follow from the commit at which the review began")
	}
	paths := map[string]bool{}
	for _, change := range changes {
		paths[change.Path] = true
		for dir := path.Dir(change.Path); dir != "."; dir = path.Dir(dir) {
			paths[dir+"/"] = true
		}
	}
	data, err := h.Objects.Read(gitmeta.Commit, h.head, maxObject)
	if tree, _ = gitmeta.ParseCommit(data); err != nil || !b.confined(h, ".", baseTree, tree, paths) {
		return "", errors.New("they have changes that are not being applied")
	}
	seen := map[string]bool{}
	for _, id := range commits {
		data, err := h.Objects.Read(gitmeta.Commit, id, maxObject)
		theirs, _ := gitmeta.ParseCommit(data)
		if err := cmp.Or(err, b.vet(h, ".", baseTree, approved, theirs, seen)); err != nil {
			return "", err
		}
	}
	for _, id := range slices.Backward(commits) {
		if err := b.copy(h.Objects, gitmeta.Commit, id); err != nil {
			return "", err
		}
	}
	return tree, nil
}

// copy writes an object after all that it needs, but for a commit's parents.
func (b *brancher) copy(from gitmeta.Objects, kind gitmeta.Kind, id gitmeta.ID) error {
	if b.has(kind, id) {
		return nil
	}
	data, err := from.Read(kind, id, maxObject)
	var entries map[string]gitmeta.TreeEntry
	if err == nil && kind == gitmeta.Commit {
		tree, _ := gitmeta.ParseCommit(data)
		err = b.copy(from, gitmeta.Tree, tree)
	} else if err == nil && kind == gitmeta.Tree {
		entries, err = b.format.ParseTree(data)
	}
	for _, entry := range entries {
		if err == nil && entry.Mode == gitmeta.ModeTree {
			err = b.copy(from, gitmeta.Tree, entry.ID)
		} else if err == nil && entry.Mode != gitmeta.ModeSubmodule {
			err = b.copy(from, gitmeta.Blob, entry.ID)
		}
	}
	if err == nil {
		_, err = b.storeBytes(kind, data)
	}
	return err
}
