package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"pier/sandbox/workspace/gitmeta"
)

// gitEntry shows one of git's own files without the host's secrets, and with the sandbox's paths.
func (v *View) gitEntry(path string, entry Entry) (Entry, error) {
	if entry.class.role == gitIndex {
		return v.indexEntry(path, entry), nil
	}
	data, err := entry.at.read(gitmeta.MaxConfig)
	if errors.Is(err, unix.EFBIG) || errors.Is(err, unix.EACCES) {
		entry.source, entry.at, entry.frozen = sealed, place{}, gitRule("git config that pier cannot read")
		return entry, nil
	} else if err != nil {
		return Entry{}, err
	}
	if entry.class.role == gitPointer {
		data, _ = v.translatePointer(path, data, v.toSandbox)
		return entry.showing(data), nil
	}
	return entry.showing(v.showConfig(path, data)), nil
}

func (v *View) configView(path string) gitmeta.View {
	view := gitmeta.View{File: path}
	if v.project != nil {
		view.File = Join(".git", path)
	}
	for _, v := range v.views() {
		view.Places = append(view.Places, gitmeta.Place{Host: v.origin, Sandbox: v.mount})
	}
	return view
}

func (v *View) showConfig(path string, data []byte) []byte {
	shown := v.configView(path).Show(data)
	// A submodule's git directory names its checkout by a relative path, which does not lead from one mount to the other.
	if worktree := configuredWorktree(data); worktree != "" && v.project != nil {
		if inSandbox, ok := v.toSandbox(absolute(absolute(v.origin, parentOf(path)), worktree)); ok {
			return fmt.Appendf(bytes.Clone(shown), "\n[core]\n\tworktree = \"%s\"\n", strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(inSandbox))
		}
	}
	return shown
}

func configuredWorktree(config []byte) string {
	targets, _ := gitmeta.Planted(config)
	return targets.Worktree
}

func (v *View) toSandbox(onHost string) (string, bool) {
	if at := v.locate(onHost); at.view != nil {
		return path.Join(at.view.mount, at.path), true
	}
	return "", false
}

func (v *View) toHost(inSandbox string) (string, bool) {
	for _, view := range v.views() {
		if inside, ok := below(inSandbox, view.mount); ok {
			return path.Join(view.origin, inside), true
		}
	}
	return "", false
}

// translatePointer rewrites the paths in a pointer file for the other side, and reports whether all have a place there.
func (v *View) translatePointer(file string, data []byte, translate func(string) (string, bool)) ([]byte, bool) {
	dir, name := split(file)
	if named(name, "alternates") {
		dir = parentOf(dir)
	}
	// Whichever of the folder's two names translates is this side's.
	here := absolute(v.origin, dir)
	there, ok := translate(here)
	if here == there || !ok || there != absolute(v.mount, dir) {
		here, there = absolute(v.mount, dir), here
	}
	var out []byte
	complete := true
	for line := range bytes.Lines(data) {
		text := strings.TrimRight(string(line), "\r\n")
		target := text
		if named(name, ".git") {
			target = strings.TrimPrefix(text, gitFilePrefix)
		}
		other, ok := translate(absolute(here, target))
		if complete = complete && ok && !strings.HasPrefix(target, `"`); ok && other != absolute(there, target) {
			line = []byte(text[:len(text)-len(target)] + other + "\n")
		}
		out = append(out, line...)
	}
	return out, complete
}

// settlePointer passes on a pointer that stays in the project, where every git directory is guarded.
func (v *View) settlePointer(path string, entry Entry) error {
	data, err := entry.at.read(maxGitFile)
	if err != nil {
		return v.hold(path, gitPointer)
	}
	data, inside := v.translatePointer(path, data, v.toHost)
	dir, name := split(path)
	switch {
	case len(data) == 0 && named(name, "gitdir") && !v.onHost(path).mayExist():
		return nil // git is about to write where the worktree is
	case !inside && named(name, "gitdir") && !v.onHost(path).mayExist():
		// A worktree in the sandbox's own /tmp is nothing to the host.
		return v.store.update(path, func(r *record) { r.Own = true })
	case !inside || v.onHost(path).isDir() || !v.harmlessPointer(dir, name, data):
		return v.hold(path, gitPointer)
	}
	return v.release(path, func() error { return v.onHost(path).install(content{mode: 0o644, data: bytes.NewReader(data)}) })
}

// harmlessPointer is false where a config that exists would come to apply to files of the sandbox's: a
// relative core.hooksPath is looked up in whichever checkout leads to it.
func (v *View) harmlessPointer(dir, name string, data []byte) bool {
	target := strings.TrimPrefix(strings.TrimRight(string(data), "\r\n"), gitFilePrefix)
	at := v.locate(absolute(absolute(v.origin, dir), target))
	switch {
	case named(name, "commondir"):
		// Git itself only ever points a worktree's directory at the one that it lies in.
		return at == location{v, parentOf(parentOf(dir))} && !v.onHost(Join(dir, name)).mayExist()
	case !named(name, ".git"):
		return true
	case at.view == nil || !at.view.isGitDir(at.path):
		return false
	}
	return !v.plants(dir, at)
}

func (v *View) plants(top string, git location) bool {
	targets, complete := v.namedByConfig(top, git)
	return !complete || slices.ContainsFunc(targets, func(target string) bool {
		return v.decide(target, true).Hold == nil && v.onHost(target).mayExist()
	})
}

func (v *View) harmlessConfig(path string, data []byte) bool {
	_, held, err := v.configView(path).Merge(nil, nil, data)
	return err == nil && len(held) == 0 && v.harmlessWorktree(path, nil, data)
}

// harmlessWorktree is false for a new core.worktree that leads through a link, or is read from outside the project.
func (v *View) harmlessWorktree(path string, before, now []byte) bool {
	worktree := configuredWorktree(now)
	if worktree == "" || worktree == configuredWorktree(before) {
		return true
	}
	passed := v.chase(parentOf(path), v.configView(path).ToHost(worktree))
	if v.project != nil || len(passed) != 1 {
		return false
	}
	_, err := v.onHost(passed[0]).readlink()
	return err != nil
}

// settleConfig passes the harmless keys on, and holds the file if there are others.
func (v *View) settleConfig(path string, r record, entry Entry) error {
	now, err := entry.at.read(gitmeta.MaxConfig)
	if err != nil || !v.harmlessWorktree(path, r.Shown, now) {
		return v.hold(path, gitConfig)
	}
	var held []string
	var merged []byte
	err = v.rewriteConfig(path, func(host []byte) (_ []byte, err error) {
		merged, held, err = v.configView(path).Merge(host, r.Shown, now)
		return merged, err
	})
	switch {
	case errors.Is(err, errConfigLocked):
		return errors.Join(err, v.hold(path, gitConfig))
	case err != nil:
		return v.hold(path, gitConfig)
	case len(held) == 0:
		return v.release(path, func() error { return nil })
	}
	// What stays held is put on top of the host's config as it is now.
	shown := v.showConfig(path, merged)
	rebased, err := gitmeta.View{File: v.configView(path).File}.MergeAll(shown, r.Shown, now)
	if err != nil {
		rebased = now
	}
	base, err := v.onHost(path).digest()
	if err != nil {
		return err
	}
	data, err := v.store.newData(content{mode: 0o644, data: bytes.NewReader(rebased)})
	if err != nil {
		return err
	}
	err = v.store.update(path, func(r *record) {
		r.Data, r.Base, r.Shown, r.Rule = data, base, shown, gitRule("git config "+strings.Join(held, ", "))
	})
	v.Notice(path, nil)
	return err
}

func (v *View) applyConfig(path string, shown, approved []byte) error {
	return v.rewriteConfig(path, func(host []byte) ([]byte, error) { return v.configView(path).MergeAll(host, shown, approved) })
}

var errConfigLocked = errors.New("git is changing the config; if it is not, remove config.lock")

// rewriteConfig changes a config under git's own lock.
func (v *View) rewriteConfig(path string, change func(host []byte) ([]byte, error)) error {
	file, lock := v.onHost(path), v.onHost(path+".lock")
	if err := v.onHost(parentOf(path)).mkdirAll(); err != nil {
		return err
	}
	mode := uint32(0o644)
	if stat, err := file.stat(); err == nil {
		mode = modeOf(&stat) & 0o777
	}
	locked, err := lock.openFile(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if errors.Is(err, unix.EEXIST) {
		return errConfigLocked
	} else if err != nil {
		return err
	}
	host, err := file.read(gitmeta.MaxConfig)
	var next []byte
	if err == nil || errors.Is(err, unix.ENOENT) {
		next, err = change(host)
	}
	changed := err == nil && !bytes.Equal(host, next)
	if changed {
		v.OnChange(path, false)
		_, err = locked.Write(next)
	}
	if err = errors.Join(err, locked.Close()); changed && err == nil {
		if err = file.replaceWith(lock, false); err == nil {
			return nil
		}
	}
	return errors.Join(err, lock.unlink())
}

// maxIncludes bounds the config files that are read for one repository.
const maxIncludes = 64

// namedIn reads what a config names. complete is false if the file is past a limit, and so may name anything.
func namedIn(config place) (named gitmeta.Targets, complete bool) {
	data, err := config.read(gitmeta.MaxConfig)
	named, tooLarge := gitmeta.Planted(data)
	return named, tooLarge == nil && !errors.Is(err, unix.EFBIG)
}

// namedByConfig lists the paths in this view that the repository's config has git run or read, for its checkout at top.
func (v *View) namedByConfig(top string, git location) (targets []string, complete bool) {
	if git.view == nil {
		return nil, true
	}
	files := []location{{git.view, Join(git.path, "config.worktree")}}
	if common := git.common(); common.view != nil {
		files = append(files, location{common.view, Join(common.path, "config")})
	}
	for i := 0; i < len(files); i++ {
		file := files[i]
		// A config that is a link is read where it leads.
		ends := file.view.chase(split(file.path))
		if len(ends) == 0 {
			continue
		}
		named, complete := namedIn(file.view.onHost(ends[len(ends)-1]))
		if !complete || i == maxIncludes {
			return nil, false
		}
		for _, name := range slices.Concat(named.HooksPaths, named.Programs) {
			targets = append(targets, v.chase(top, v.expandHome(name))...)
		}
		for _, name := range named.Includes {
			passed := v.chase(".", absolute(absolute(file.view.origin, parentOf(file.path)), v.expandHome(name)))
			if targets = append(targets, passed...); len(passed) > 0 {
				included := location{v, passed[len(passed)-1]}
				if v.found.includes[included.path] = true; len(files) <= maxIncludes && !slices.Contains(files, included) {
					files = append(files, included)
				}
			}
		}
	}
	// What git keeps in its own directory is guarded already, and more finely.
	targets = slices.DeleteFunc(targets, func(target string) bool { role := v.gitRole(target); return role == gitHook || role == gitConfig })
	slices.Sort(targets)
	return slices.Compact(targets), true
}

func (v *View) expandHome(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return path.Join("/", v.config.Project.UserHome, rest)
	}
	return name
}
