package review

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"pier/internal/patch"
	"pier/internal/phrase"
	"pier/internal/plain"
	"pier/policy"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/gitmeta"
)

// A Change is what became of one file, as it was when it was compared.
type Change struct {
	patch.File
	// Held is the rule by which the change needs a yes of its own, or nil.
	Held *policy.Rule

	before, after state
	waiting       *workspace.Change // it is held back from the review's own tree
}

// Kind says in a word what the change does.
func (c Change) Kind() string {
	switch {
	case c.after.mode == 0:
		return "deleted"
	case c.before.mode == 0:
		return "new"
	}
	return "changed"
}

// Label is the change in a few words, for a list.
func (c Change) Label() string {
	if c.Held != nil {
		return c.Kind() + " " + c.Path + " (held)"
	}
	return c.Kind() + " " + c.Path
}

// A Comparison is a review's changes at one moment. It is not safe for concurrent use.
type Comparison struct {
	*Review
	Changes []Change // by path

	tree, guarded *workspace.View // the review's checkout, as it is on disk and with its held changes
	checkout      *workspace.View
}

// Compare lists the changes. The caller closes the result.
func (r *Review) Compare() (*Comparison, error) {
	c, err := r.compare()
	if err != nil {
		return nil, err
	}
	if c.checkout, err = r.store.openCheckout(); err != nil {
		c.Close()
		return nil, err
	}
	// The policy may have changed, and the checkout's own links and git config add rules.
	c.checkout.Survey(".", nil)
	for i, change := range c.Changes {
		if change.Held != nil {
			continue
		}
		var link []byte
		if gitmeta.TreeMode(change.after.mode) == gitmeta.ModeLink {
			link, _, _ = change.New.Text() // one that cannot be read cannot be applied either
		}
		c.Changes[i].Held = c.checkout.HoldOn(change.Path, string(link))
	}
	return c, nil
}

// compare does not look at the checkout.
func (r *Review) compare() (_ *Comparison, err error) {
	c := &Comparison{}
	defer func() {
		if err != nil {
			c.Close()
			err = fmt.Errorf("review %s: %w", r.ID, err)
		}
	}()
	if c.Review, err = r.store.Find(r.ID); err != nil {
		return nil, err
	}
	if c.tree, err = r.openTree(); err != nil {
		return nil, err
	}
	// The defaults will do, since each held change carries its rule.
	if c.guarded, err = workspace.Open(r.Tree(), r.store.Home, workspace.Rules{}); err != nil {
		return nil, err
	}
	base, err := r.readBase()
	if err != nil {
		return nil, err
	}
	changes, err := c.scan(base)
	if err == nil {
		err = c.addHeld(changes, base)
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		c.Changes = append(c.Changes, changes[name])
	}
	return c, err
}

// Close releases the folders.
func (c *Comparison) Close() {
	for _, view := range []*workspace.View{c.tree, c.guarded, c.checkout} {
		if view != nil {
			view.Close()
		}
	}
}

func (c *Comparison) change(name string, before, after state, content patch.Side) Change {
	return Change{File: patch.File{Path: name, Old: c.baseSide(before), New: content}, before: before, after: after}
}

func (c *Comparison) scan(base map[string]baseFile) (map[string]Change, error) {
	changes, unseen := map[string]Change{}, maps.Clone(base)
	err := eachFile(c.tree, func(name string, entry *workspace.Entry) error {
		now := base[name].state
		if base[name].stamp != stampOf(&entry.Stat_t) {
			var err error
			if now, err = measure(entry); errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		if delete(unseen, name); !now.same(base[name].state) {
			changes[name] = c.change(name, base[name].state, now, now.side(entry.Content))
		}
		return nil
	})
	for name, file := range unseen {
		changes[name] = c.change(name, file.state, state{}, patch.Side{})
	}
	return changes, err
}

func (c *Comparison) addHeld(changes map[string]Change, base map[string]baseFile) error {
	held, err := c.guarded.Held()
	for _, waiting := range held {
		mode, data, unreadable := waiting.After()
		change := c.change(waiting.Path, base[waiting.Path].state, stateOf(mode, data), patch.Bytes(mode, data))
		if inGit(waiting.Path) {
			change.before, change.Old = stateOf(waiting.Before()), patch.Bytes(waiting.Before())
		}
		if unreadable != nil {
			change.New.Open = func() (io.ReadCloser, error) { return nil, unreadable }
		}
		change.Held, change.waiting = &waiting.Rule, &waiting
		changes[change.Path] = change
	}
	return err
}

// Select returns the changes at or below the paths, which start at the project's root, or all for no paths.
func (c *Comparison) Select(paths ...string) []Change {
	return slices.DeleteFunc(slices.Clone(c.Changes), func(change Change) bool {
		return len(paths) > 0 && !slices.ContainsFunc(paths, func(dir string) bool {
			return dir == "." || strings.HasPrefix(change.Path+"/", path.Clean(dir)+"/")
		})
	})
}

// OthersHeld reports whether runs outside the review have left changes held.
func (c *Comparison) OthersHeld() bool {
	paths, _ := c.checkout.HeldPaths() // the commands for those report what is wrong
	return len(paths) > 0
}

// Split tells the held changes from the others.
func Split(changes []Change) (ordinary, held []Change) {
	for _, change := range changes {
		if change.Held == nil {
			ordinary = append(ordinary, change)
		} else {
			held = append(held, change)
		}
	}
	return ordinary, held
}

// Summary counts what the review has, in words.
func (c *Comparison) Summary() string {
	_, held := Split(c.Changes)
	text := phrase.Count(len(c.Changes), "changed file")
	if len(held) > 0 {
		text += fmt.Sprintf(" (%d held)", len(held))
	}
	if c.HasCommits() {
		text += " and new commits"
	}
	return text
}

// Glimpse is the summary with the first few paths, by which a user can tell one review from another.
func (r *Review) Glimpse() string {
	c, err := r.compare()
	if err != nil {
		return err.Error()
	}
	defer c.Close()
	text, separator := c.Summary(), ": "
	for _, change := range c.Changes[:min(len(c.Changes), 3)] {
		text, separator = text+separator+change.Path, ", "
	}
	return text
}

// Diff writes the changes as a patch for `git apply`, or with forReader for a person.
// The held ones come last, and in a patch as comments: to apply it is no yes to them.
func (c *Comparison) Diff(w io.Writer, changes []Change, forReader bool) error {
	printer := patch.Printer{Terminal: forReader, Format: gitmeta.Format(len(c.Head) / 2)}
	out := bufio.NewWriter(w)
	ordinary, held := Split(changes)
	for _, change := range inOrder(ordinary) {
		if err := printer.Write(out, change.File); err != nil {
			return err
		}
	}
	for _, change := range held {
		text := "\n" + change.describeHeld()
		if forReader {
			text = plain.Visible(text)
		} else {
			text = patch.Comment(text)
		}
		fmt.Fprint(out, text)
	}
	return out.Flush()
}

func (c Change) describeHeld() string {
	if c.waiting != nil && c.before == stateOf(c.waiting.Before()) {
		return c.waiting.Diff()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s, held by %s\n", c.Kind(), plain.Line(c.Path), plain.Line(c.Held.String()))
	if err := (patch.Printer{Terminal: true}).Write(&text, c.File); err != nil {
		fmt.Fprintf(&text, "It cannot be shown or applied: %v\n", err)
	}
	return text.String()
}

// inOrder puts removals first, so that a file can take the name of a folder, and the reverse.
func inOrder(changes []Change) []Change {
	return slices.SortedStableFunc(slices.Values(changes), func(a, b Change) int { return cmp.Compare(min(a.after.mode, 1), min(b.after.mode, 1)) })
}
