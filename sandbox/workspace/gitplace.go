package workspace

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"pier/sandbox/workspace/gitmeta"
)

// insideGitDir reports whether a folder above path is a git directory. The host's git writes through
// any link there: with one at logs/HEAD it appends a line of the sandbox's to a file of the sandbox's choice.
func (v *View) insideGitDir(path string) bool {
	for path != "." && !v.unguarded() {
		if path = parentOf(path); v.isGitDir(path) {
			return true
		}
	}
	return false
}

// isSteps reports whether a file of this name, in a folder of that name in a git directory, tells git --continue what to do.
func isSteps(folder, name string) bool {
	return named(folder, "rebase-merge") && named(name, "git-rebase-todo", "strategy") || named(folder, "sequencer") && named(name, "opts")
}

// harmlessSteps is false for a rebase that has commands left to run, and for a merge strategy that is a path to a program.
func harmlessSteps(name string, data []byte) bool {
	if !named(name, "git-rebase-todo") {
		return !bytes.Contains(data, []byte("/"))
	}
	for line := range bytes.Lines(data) {
		if words := strings.Fields(string(line)); len(words) > 0 && named(words[0], "exec", "x") {
			return false
		}
	}
	return true
}

// hasLinksOrSteps reports whether the folder at dir, if it were called as, has what must not come into a git directory unseen.
func (v *View) hasLinksOrSteps(dir, as string) bool {
	files, err := v.onHost(dir).list()
	return err != nil && !missing(err) || slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		name := file.Name()
		return file.Type() == fs.ModeSymlink || isSteps(as, name) || file.IsDir() && v.hasLinksOrSteps(Join(dir, name), name)
	})
}

// redirects reports whether moving a folder would make the file at path in it, a git config or a .git file, name other
// files. The sandbox could have written those beforehand.
func (v *View) redirects(path, from, to string) bool {
	dir, name := split(path)
	moved := to + dir[len(from):]
	switch {
	case named(name, ".git"):
		here := location{v, dir}
		return v.namesByPlace(here.follow(name, gitFilePrefix)) || v.namesByPlace(here.followFrom(moved, name, gitFilePrefix))
	case !named(name, "config", "config.worktree") || !v.isGitDir(dir):
		return false
	}
	data, _ := v.onHost(path).read(gitmeta.MaxConfig)
	if worktree := configuredWorktree(data); worktree != "" {
		before, after := absolute(absolute(v.origin, dir), worktree), absolute(absolute(v.origin, moved), worktree)
		inner, along := below(before, absolute(v.origin, from))
		if before != after && (!along || after != absolute(absolute(v.origin, to), inner)) {
			return true
		}
	}
	return v.namesByPlace(location{v, dir})
}

// namesByPlace reports whether the repository's config may name a file from its checkout, by a name that is not held everywhere.
func (v *View) namesByPlace(git location) bool {
	return slices.ContainsFunc([]place{git.file("config.worktree"), git.common().file("config")}, func(config place) bool {
		names, complete := namedIn(config)
		return !complete || len(names.Includes) > 0 || slices.ContainsFunc(slices.Concat(names.HooksPaths, names.Programs), func(name string) bool {
			if name = v.expandHome(name); !filepath.IsLocal(name) {
				return !filepath.IsAbs(name)
			}
			hold := v.rules.Decide(filepath.Clean(name), true).Hold
			return hold == nil || !hold.Default()
		})
	})
}

// MayClose refuses to take away the right to list or enter a folder that rules come from. Without it
// they would seem to be gone, until the sandbox had done its work and opened the folder again.
func (v *View) MayClose(dir string) error {
	needed := v.insideGitDir(Join(dir, "x")) || v.found.rules != nil && v.found.rules.Shelters(dir)
	for source := range v.found.repos {
		_, inside := below(source, dir)
		needed = needed || inside
	}
	for source := range v.found.by {
		_, inside := below(source, dir)
		needed = needed || inside
	}
	if !needed {
		return nil
	}
	return onlyOnHost("close", dir, "git config and protected links", "pier must be able to read those in the folder")
}
