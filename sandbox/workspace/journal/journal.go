// Package journal turns what happens to a workspace into a report for each call.
package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"pier/sandbox/workspace"
)

const (
	maxChanged = 2000
	maxHeld    = 500
	maxRefused = 100
	maxNotices = 100
)

// A Mark names a call between Begin and End.
type Mark uint64

// A Journal collects what happens for every call that is under way. It cannot tell whose process did it.
type Journal struct {
	next    Mark
	calls   map[Mark]*notes
	between *notes // while there is no call; the next one reports it
}

type notes struct {
	changed map[string]change
	held    map[string]change
	refused []workspace.Refusal
	notices []string
	omitted int
}

// A change knows, for a path that the call made or that was held, how to tell whether it is still there.
type change struct {
	view *workspace.View
	path string
}

func newNotes() *notes { return &notes{changed: map[string]change{}, held: map[string]change{}} }

// Reset forgets every call, and what happened between them.
func (j *Journal) Reset() { *j = Journal{next: j.next} }

// Busy reports whether a call is under way.
func (j *Journal) Busy() bool { return len(j.calls) > 0 }

// Begin starts a call.
func (j *Journal) Begin() Mark {
	if j.calls == nil {
		j.calls = map[Mark]*notes{}
	}
	if j.between == nil {
		j.between = newNotes()
	}
	j.next++
	j.calls[j.next], j.between = j.between, nil
	return j.next
}

// End reports what happened during a call, and since the call before it.
func (j *Journal) End(mark Mark) workspace.Report {
	n := j.calls[mark]
	if n == nil {
		return workspace.Report{}
	}
	delete(j.calls, mark)
	// Temporary files are no change.
	maps.DeleteFunc(n.changed, func(_ string, c change) bool {
		if c.view == nil {
			return false
		}
		_, err := c.view.Stat(c.path)
		return err != nil
	})
	maps.DeleteFunc(n.held, func(_ string, c change) bool { return !c.view.IsHeld(c.path) })
	n.refused = slices.DeleteFunc(slices.Clone(n.refused), func(temp workspace.Refusal) bool {
		// The write tool tries a temporary name first, and then the real one.
		return strings.HasPrefix(path.Base(temp.Path), ".pier-write-") && slices.ContainsFunc(n.refused, func(real workspace.Refusal) bool {
			return real.Decision == temp.Decision && !strings.HasPrefix(path.Base(real.Path), ".pier-write-")
		})
	})
	return workspace.Report{Changed: slices.Sorted(maps.Keys(n.changed)), Held: slices.Sorted(maps.Keys(n.held)), Refused: n.refused, Notices: n.notices, Omitted: n.omitted}
}

func (j *Journal) each(note func(*notes)) {
	if len(j.calls) == 0 {
		if j.between == nil {
			j.between = newNotes()
		}
		note(j.between)
	}
	for _, n := range j.calls {
		note(n)
	}
}

// Changed notes what [workspace.View.OnChange] has heard.
func (j *Journal) Changed(view *workspace.View, path string, fresh bool) {
	name := view.Name(path)
	// One commit writes many objects, which would crowd out the files that matter.
	if before, _, ok := strings.Cut(name, "git/objects/"); ok && (strings.HasSuffix(before, ".") || before == "/") {
		name, fresh = before+"git/objects", false
	}
	j.each(func(n *notes) {
		switch _, known := n.changed[name]; {
		case known:
		case len(n.changed) >= maxChanged:
			n.omitted++
		case fresh:
			n.changed[name] = change{view, path}
		default:
			n.changed[name] = change{}
		}
	})
}

// Held notes a change that waits for the user.
func (j *Journal) Held(view *workspace.View, path string) {
	j.each(func(n *notes) {
		if len(n.held) >= maxHeld {
			n.omitted++
		} else {
			n.held[view.Name(path)] = change{view, path}
		}
	})
}

// Refused notes an action that a rule stopped.
func (j *Journal) Refused(refusal workspace.Refusal) {
	j.each(func(n *notes) {
		switch {
		case slices.Contains(n.refused, refusal):
		case len(n.refused) >= maxRefused:
			n.omitted++
		default:
			n.refused = append(n.refused, refusal)
		}
	})
}

// Covered notes that the sandbox has made a file of its own under a hidden name. Programs look before they write,
// which cannot be told from a try at reading, so one notice stands for both.
func (j *Journal) Covered(name string) {
	j.each(func(n *notes) {
		if i := slices.IndexFunc(n.refused, func(r workspace.Refusal) bool { return r.Path == name && errors.Is(&r, fs.ErrNotExist) }); i >= 0 {
			n.notice(fmt.Sprintf("The user's %s is hidden by %s. The sandbox now has its own, which never replaces theirs.", name, n.refused[i].Decision.Rule))
			n.refused = slices.Delete(n.refused, i, i+1)
		}
	})
}

// Notice notes something that the model and the user must hear of.
func (j *Journal) Notice(text string) { j.each(func(n *notes) { n.notice(text) }) }

func (n *notes) notice(text string) {
	switch {
	case slices.Contains(n.notices, text):
	case len(n.notices) >= maxNotices:
		n.omitted++
	default:
		n.notices = append(n.notices, text)
	}
}
