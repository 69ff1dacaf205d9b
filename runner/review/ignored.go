package review

import (
	"path"
	"slices"

	"pier/policy/ignore"
	"pier/sandbox/workspace/gitmeta"
)

const maxIgnoreFile = 1 << 20

// Tracked returns the changes that `git add --all` would take, and the others: those to ignored files and to git's own.
func (c *Comparison) Tracked(changes []Change) (tracked, others []Change) {
	global := slices.Clone(c.store.Git().Ignores)
	rules := ignores{c: c, byFolder: map[string]*ignore.Stack{}}
	index := &gitmeta.Index{}
	if repo, ok := c.tree.Repository(); ok {
		exclude, _ := gitmeta.ReadFile(repo.Objects.Root, path.Join(repo.Objects.Dir, "info/exclude"), maxIgnoreFile)
		global = append(append(global, '\n'), exclude...)
		if read, err := gitmeta.ReadIndex(repo.Objects.Root, repo.Own, repo.Objects.Format()); err == nil {
			index = read
		}
	}
	rules.outermost = rules.outermost.With(".", global)
	for _, change := range changes {
		// The index no longer has a file whose removal was staged, and to remove what was never committed changes nothing.
		_, listed := index.Entry(change.Path)
		if inGit(change.Path) || !listed && change.after.mode != 0 && rules.cover(change.Path, false) {
			others = append(others, change)
		} else {
			tracked = append(tracked, change)
		}
	}
	return tracked, others
}

type ignores struct {
	c         *Comparison
	outermost *ignore.Stack
	byFolder  map[string]*ignore.Stack
}

func (i ignores) cover(name string, isDir bool) bool {
	dir := path.Dir(name)
	return dir != "." && i.cover(dir, true) || i.inside(dir).Match(name, isDir)
}

func (i ignores) inside(dir string) *ignore.Stack {
	if i.byFolder[dir] == nil {
		above := i.outermost
		if dir != "." {
			above = i.inside(path.Dir(dir))
		}
		data, _ := i.c.tree.ReadFile(path.Join(dir, ".gitignore"), maxIgnoreFile) // most folders have none
		i.byFolder[dir] = above.With(dir, data)
	}
	return i.byFolder[dir]
}
