package workspace

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"pier/policy"
)

const leadsOutRule = "a link that may lead out of the project"

// holdOfLink returns the rule that holds a link from name to the target to, where a file would pass.
func (v *View) holdOfLink(name, to string) *policy.Rule {
	switch {
	case v.shelters(name):
		return gitRule("a link on the way to a protected path")
	case v.insideGitDir(name):
		return gitRule("a link in a git directory")
	case v.removedLinks[name] != to && v.leadsOut(name, to):
		return gitRule(leadsOutRule)
	}
	return nil
}

// shelters reports whether a link at path could lead the host, by a protected path, to an unprotected file.
func (v *View) shelters(path string) bool {
	dir, name := split(path)
	top, worktrees := split(dir)
	return v.rules.Shelters(path) || v.found.rules != nil && v.found.rules.Shelters(path) ||
		!v.unguarded() && (named(name, "worktrees", "modules") && v.isGitDir(dir) || named(worktrees, "worktrees") && v.isGitDir(top))
}

// leadsOut reports whether the user's programs, which follow links, could be taken to their other files by this one.
func (v *View) leadsOut(name, to string) bool {
	if v.unguarded() || v.rules.Exposed(name) {
		return false
	}
	return escapes(name, to) || slices.ContainsFunc(v.chase(parentOf(name), to), func(passed string) bool {
		next, err := v.onHost(passed).readlink()
		return err == nil && escapes(passed, next) || v.underRemovedLink(passed)
	})
}

// underRemovedLink reports whether name would lead out again if a link were put back. See noteRemoval.
func (v *View) underRemovedLink(name string) bool {
	for ; name != "."; name = parentOf(name) {
		if v.removedLinks[name] != "" {
			return true
		}
	}
	return false
}

// noteRemoval lets the sandbox put one of the user's own links back as it was. Git does so in a stash, a checkout or a rebase.
func (v *View) noteRemoval(name string) {
	if to, err := v.onHost(name).readlink(); err == nil && v.leadsOut(name, to) {
		if v.removedLinks == nil {
			v.removedLinks = map[string]string{}
		}
		v.removedLinks[name] = to
	}
}

// escapes goes by the text alone, so that no later link can change the answer. A ".." after a name counts,
// since that name can become a link to the top.
func escapes(name, to string) bool {
	above := strings.Count(name, "/")
	for part := range strings.SplitSeq(to, "/") {
		switch part {
		case "", ".":
		case "..":
			if above--; above < 0 {
				return true
			}
		default:
			above = 0
		}
	}
	return path.IsAbs(to)
}

// movesOut reports whether the link at name would lead to another place outside the project, if it were at moved.
func (v *View) movesOut(name, moved string) bool {
	to, _ := v.onHost(name).readlink()
	return !path.IsAbs(to) && path.Join(parentOf(name), to) != path.Join(parentOf(moved), to) && v.leadsOut(moved, to)
}

// isInterpreter reports whether the staged change is the link from a Python environment to the sandbox's own Python.
func (v *View) isInterpreter(name string, r record) bool {
	bin, program := split(name)
	top, folder := split(bin)
	return r.Rule != nil && *r.Rule == *gitRule(leadsOutRule) && folder == "bin" &&
		(strings.HasPrefix(program, "python") || strings.HasPrefix(program, "pypy")) && v.onHost(Join(top, "pyvenv.cfg")).mayExist()
}

// A shape is what the rules ask of a new entry.
type shape struct {
	mode uint32
	link string // where a link leads
}

func (s shape) is(kind uint32) bool { return s.mode&unix.S_IFMT == kind }

func (e *Entry) shape() shape {
	s := shape{mode: modeOf(&e.Stat_t)}
	if s.is(unix.S_IFLNK) {
		side, _ := readSide(*e) // the copy of one that cannot be read fails too
		s.link = string(side.data)
	}
	return s
}
