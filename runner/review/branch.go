package review

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"pier/internal/patch"
	"pier/internal/phrase"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/gitmeta"
)

// A Branch describes one that was made.
type Branch struct {
	Commit  string
	Taken   []Change
	Notices []string
}

// Branch makes a new branch in the checkout's repository, of the commit at which the review began and the changes.
// To give a held change is to say yes to it. The checkout's files, index and HEAD stay as they are, and no program is run.
func (c *Comparison) Branch(name, message string, changes []Change) (made Branch, err error) {
	repo, ok := c.checkout.Repository()
	if !ok {
		return made, errors.New("the project is not a git repository, so it can have no branch")
	}
	b := &brancher{Repository: repo, checkout: c.checkout, format: repo.Objects.Format(), present: map[gitmeta.ID]bool{}}
	if err := b.checkName(name); err != nil {
		return made, err
	}
	err = c.edit(func() error {
		commit, err := c.commit(b, message, changes, &made)
		if err != nil {
			return err
		}
		made.Commit = commit.String()
		ref := patch.Bytes(gitmeta.ModeFile, []byte(made.Commit+"\n"))
		if err := put(b.View, path.Join(b.Objects.Dir, gitmeta.BranchPrefix, name), ref, func() error { return b.checkName(name) }); err != nil {
			return err
		}
		for _, change := range made.Taken {
			err = errors.Join(err, c.advance(change))
		}
		// What is left goes on top of this.
		head := c.history().head.String()
		return errors.Join(err, c.update(func(r *record) { r.Head, r.Refs = made.Commit, append(r.Refs, head) }))
	})
	return made, err
}

func (c *Comparison) commit(b *brancher, message string, changes []Change, made *Branch) (gitmeta.ID, error) {
	parent, parentTree := gitmeta.ParseID(c.Head), gitmeta.ID("")
	if parent != "" {
		data, err := b.Objects.Read(gitmeta.Commit, parent, maxObject)
		if err != nil {
			return "", fmt.Errorf("cannot read the commit at which the review began: %w", err)
		}
		parentTree, _ = gitmeta.ParseCommit(data)
	}
	wanted, left := c.Tracked(changes)
	tree, refused, err := b.editTree(parentTree, "", wanted)
	if err == nil && tree == "" {
		tree, err = b.storeBytes(gitmeta.Tree, nil)
	}
	if err != nil {
		return "", err
	}
	made.Taken = slices.DeleteFunc(wanted, func(change Change) bool { return refused[change.Path] })
	if n := len(left) + len(refused); n > 0 {
		made.Notices = append(made.Notices, "left out of the branch: "+phrase.Count(n, "file")+" that git ignores, or that a commit cannot hold")
	}
	if h := c.history(); !h.started[h.head] {
		if adopted, whyNot := b.adopt(h, parent, parentTree, tree, made.Taken); whyNot != nil {
			made.Notices = append(made.Notices, "the review's own commits were made into one: "+whyNot.Error())
		} else if parent = h.head; adopted == tree {
			return parent, nil
		}
	} else if tree == parentTree {
		return "", errors.New("there is nothing to commit")
	}
	text := fmt.Sprintf("tree %s\n", tree)
	if parent != "" {
		text += fmt.Sprintf("parent %s\n", parent)
	}
	message = cmp.Or(strings.TrimSpace(message), "Apply review "+c.ID)
	return b.storeBytes(gitmeta.Commit, []byte(text+b.signatures(c.store.Git())+"\n"+message+"\n"))
}

// A brancher writes to the checkout's repository, by way of the path rules.
type brancher struct {
	workspace.Repository
	checkout *workspace.View
	format   gitmeta.Format
	present  map[gitmeta.ID]bool
}

func (b *brancher) checkName(name string) error {
	if !gitmeta.ValidBranch(name) {
		return fmt.Errorf("%q cannot be the name of a branch", name)
	}
	if b.Objects.Reftable() != "" {
		return errors.New("the repository keeps its refs in a reftable, which pier cannot write; use `pier diff | git apply`")
	}
	for ref := range b.Objects.Branches() {
		other, ok := strings.CutPrefix(ref, gitmeta.BranchPrefix)
		if ok && !strings.HasPrefix(path.Base(other), ".") && (strings.HasPrefix(other+"/", name+"/") || strings.HasPrefix(name, other+"/")) {
			return fmt.Errorf("there is already a branch %s", other)
		}
	}
	if _, err := b.View.Reach(path.Join(b.Objects.Dir, gitmeta.BranchPrefix, name)); err == nil {
		return fmt.Errorf("there is already a branch %s, perhaps in other capitals", name)
	}
	return nil
}

func (b *brancher) signatures(user gitmeta.Settings) (text string) {
	data, _ := gitmeta.ReadFile(b.Objects.Root, path.Join(b.Objects.Dir, "config"), gitmeta.MaxConfig) // the user's own will do
	entries, _ := gitmeta.ParseConfig(data)
	values := maps.Clone(user.Values)
	for _, entry := range entries {
		values[entry.Key()] = entry.Value
	}
	clean, now := strings.NewReplacer("<", "", ">", "", "\n", "", "\x00", "").Replace, time.Now()
	for _, role := range []string{"author", "committer"} {
		value := func(key string) string { return clean(cmp.Or(values[role+"."+key], values["user."+key])) }
		text += fmt.Sprintf("%s %s <%s> %d %s\n", role, value("name"), value("email"), now.Unix(), now.Format("-0700"))
	}
	return text
}

func readTree(objects gitmeta.Objects, id gitmeta.ID) (map[string]gitmeta.TreeEntry, error) {
	if id == "" {
		return map[string]gitmeta.TreeEntry{}, nil
	}
	data, err := objects.Read(gitmeta.Tree, id, maxObject)
	if err != nil {
		return nil, err
	}
	return gitmeta.Format(len(id)).ParseTree(data)
}

func subtree(entry gitmeta.TreeEntry) gitmeta.ID {
	if entry.Mode != gitmeta.ModeTree {
		return ""
	}
	return entry.ID
}

// editTree makes the changes, which all lie below prefix, in a tree. An empty result is "".
// It refuses those in a submodule, and those for which a file or folder that stays is in the way.
func (b *brancher) editTree(id gitmeta.ID, prefix string, changes []Change) (_ gitmeta.ID, refused map[string]bool, err error) {
	entries, err := readTree(b.Objects, id)
	if err != nil {
		return "", nil, err
	}
	refused = map[string]bool{}
	var removed, written []Change
	inner := map[string][]Change{}
	for _, change := range changes {
		if dir, _, deeper := strings.Cut(change.Path[len(prefix):], "/"); deeper {
			inner[dir] = append(inner[dir], change)
		} else if change.after.mode == 0 {
			removed = append(removed, change)
		} else {
			written = append(written, change)
		}
	}
	isFolder := func(name string) bool {
		return entries[name].Mode == gitmeta.ModeTree || entries[name].Mode == gitmeta.ModeSubmodule
	}
	for _, change := range removed {
		if name := path.Base(change.Path); !isFolder(name) {
			delete(entries, name)
		}
	}
	for dir, changes := range inner {
		if entry, exists := entries[dir]; exists && subtree(entry) == "" {
			for _, change := range changes {
				refused[change.Path] = true
			}
			continue
		}
		edited, more, err := b.editTree(entries[dir].ID, prefix+dir+"/", changes)
		if err != nil {
			return "", nil, err
		}
		maps.Copy(refused, more)
		if entries[dir] = (gitmeta.TreeEntry{Mode: gitmeta.ModeTree, ID: edited}); edited == "" {
			delete(entries, dir)
		}
	}
	for _, change := range written {
		if name := path.Base(change.Path); isFolder(name) {
			refused[change.Path] = true
		} else if entries[name], err = b.editFile(entries[name], change); err != nil {
			return "", nil, fmt.Errorf("%s: %w", change.Path, err)
		}
	}
	if len(entries) == 0 {
		return "", refused, nil
	}
	id, err = b.storeBytes(gitmeta.Tree, gitmeta.FormatTree(entries))
	return id, refused, err
}

// editFile leaves out what the user had not committed when the review began, if the change can do without it.
func (b *brancher) editFile(entry gitmeta.TreeEntry, change Change) (_ gitmeta.TreeEntry, err error) {
	content := change.New
	if committed, err := b.Objects.ReadBlob(entry.ID, patch.MaxText); err == nil && change.before.isFile() {
		old, wasText, _ := change.Old.Text() // a failure to read shows when the file is stored
		next, isText, _ := change.New.Text()
		if crlf := []byte("\r\n"); bytes.Contains(old, crlf) && !bytes.Contains(committed, crlf) {
			// Git converts this file's line ends.
			old, next = bytes.ReplaceAll(old, crlf, crlf[1:]), bytes.ReplaceAll(next, crlf, crlf[1:])
		}
		if wasText && isText && change.after.isFile() {
			if merged, clean := patch.Merge(old, committed, next, "", ""); clean && change.Held == nil {
				next = merged
			}
			content = patch.Bytes(content.Mode, next)
		}
	}
	if mode := gitmeta.TreeMode(change.after.mode); mode != gitmeta.TreeMode(change.before.mode) || (mode == gitmeta.ModeLink) != (entry.Mode == gitmeta.ModeLink) || entry.Mode == 0 {
		entry.Mode = mode
	}
	entry.ID, err = b.store(gitmeta.Blob, content)
	return entry, err
}

func (b *brancher) has(kind gitmeta.Kind, id gitmeta.ID) bool {
	if !b.present[id] {
		_, err := b.Objects.Read(kind, id, maxObject)
		b.present[id] = err == nil
	}
	return b.present[id]
}

func (b *brancher) storeBytes(kind gitmeta.Kind, data []byte) (gitmeta.ID, error) {
	return b.store(kind, patch.Bytes(gitmeta.ModeFile, data))
}

// store writes a loose object.
func (b *brancher) store(kind gitmeta.Kind, content patch.Side) (gitmeta.ID, error) {
	hash := b.format.Hash(kind, content.Size)
	if _, err := content.WriteTo(hash); err != nil {
		return "", err
	}
	id := gitmeta.ID(hash.Sum(nil))
	if b.has(kind, id) {
		return id, nil
	}
	packed, into := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		deflate := zlib.NewWriter(into)
		_, err := deflate.Write(kind.Header(content.Size))
		_, errToo := content.WriteTo(deflate)
		into.CloseWithError(cmp.Or(err, errToo, deflate.Close()))
	}()
	object := patch.Side{Mode: gitmeta.ModeFile &^ 0o200, Open: func() (io.ReadCloser, error) { return packed, nil }}
	err := put(b.View, path.Join(b.Objects.Dir, "objects", id.String()[:2], id.String()[2:]), object, nil)
	<-done
	b.present[id] = err == nil
	return id, err
}
