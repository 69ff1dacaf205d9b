package workspace

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"pier/policy"
)

// Unsettled reports whether Settle has anything to do.
func (v *View) Unsettled() bool { return len(v.unsettled) > 0 }

// Settle passes the harmless ones of the staged changes on to the host. It returns those that
// were touched since the last time and stay held.
func (v *View) Settle() (held []string, err error) {
	paths := slices.Sorted(maps.Keys(v.unsettled))
	clear(v.unsettled)
	v.Together(func() {
		for _, path := range paths {
			if failure := v.settle(path); failure != nil {
				// It stays in the store, where the user can see it. A config is tried again.
				v.unsettled[path] = struct{}{}
				err = errors.Join(err, failure, v.hold(path, noRole))
			}
			if v.IsHeld(path) {
				held = append(held, path)
			}
		}
	})
	return held, err
}

// IsHeld reports whether a change at path waits for the user.
func (v *View) IsHeld(path string) bool { return v.store.records[path].held() }

// held reports a change that waits for the user. Folders come and go with the files in them.
func (s staging) held() bool {
	return s.Rule != nil && !s.Own && (s.State == stagedFile || s.State == gone || s.State == stagedDir && s.Base != "")
}

func (v *View) settle(path string) error {
	r := v.store.records[path]
	if r.State == unchanged || r.Own {
		return nil
	}
	host := v.onHost(path)
	now, err := host.digest()
	if err != nil {
		return err
	}
	if r.Rule == nil && r.State == stagedFile {
		if err := v.holdBy(path, v.holdAtLast(path, r)); err != nil {
			return err
		}
		r = v.store.records[path]
	}
	role := v.gitRole(path)
	free := v.passes(path, r) && (r.State == gone || v.admit(path) == nil)
	switch r.State {
	case emptied:
		if now == "" || !v.isEmpty(path) {
			return v.store.unstage(path)
		}
	case stagedDir:
		if free && now == "" {
			if err := host.mkdirAll(); err != nil {
				return err
			}
		}
		if host.isDir() {
			return v.store.unstage(path)
		}
	case gone:
		if now == "" {
			return v.store.unstage(path)
		}
		if free && now == r.Base && role != gitConfig && !host.isDir() {
			return v.release(path, host.unlink)
		}
		return v.hold(path, role)
	default:
		return v.settleFile(path, r, role, now, free)
	}
	return nil
}

// holdAtLast returns the rule for a file that had none when it was staged. The rules, or the shape of its folder, may have changed since.
func (v *View) holdAtLast(path string, r record) *policy.Rule {
	to, err := v.store.data(r.Data).readlink()
	c := v.classify(path, err == nil)
	switch {
	case c.Hold != nil || err != nil:
		return c.Hold
	case c.Hide != nil && !v.keepsSecrets(path, to):
		return gitRule("a link from a hidden name to one that shows")
	}
	return v.holdOfLink(path, to)
}

// passes reports whether the change has no rule, or one that does not concern it after all.
func (v *View) passes(path string, r record) bool {
	switch _, name := split(path); {
	case r.Rule == nil:
		return true
	case *r.Rule == *gitRule(hooksRule):
		return isSample(name) || r.State == stagedDir
	case *r.Rule == *gitRule(stepsRule):
		data, err := v.store.data(r.Data).read(maxSnapshot)
		return r.State == gone || r.State == stagedFile && err == nil && harmlessSteps(name, data)
	}
	return false
}

func (v *View) settleFile(path string, r record, role gitRole, now string, free bool) error {
	entry, err := v.stagedEntry(path, r)
	if err != nil {
		return err
	}
	// The sizes come first: a sparse file of a terabyte takes the sandbox no time to make.
	if host, err := v.onHost(path).stat(); err == nil && host.Size == entry.Size && now == r.Base && !role.translated() {
		if digest, err := entry.at.digest(); err == nil && digest == now {
			return v.store.unstage(path)
		}
	}
	if entry.class.Hold == nil && role == gitConfig && isRegular(&entry.Stat_t) {
		return v.settleConfig(path, r, entry)
	}
	if entry.class.Hold == nil && role == gitPointer && isRegular(&entry.Stat_t) && now == r.Base {
		return v.settlePointer(path, entry)
	}
	if !free || role.translated() || now != r.Base || v.onHost(path).isDir() {
		if r.Rule == nil && entry.class.Hide != nil && now != r.Base {
			// The user has put a file there since, which the sandbox's never replaces.
			return v.store.update(path, func(r *record) { r.Own = true })
		}
		if now == "" && isLink(&entry.Stat_t) && v.isInterpreter(path, r) {
			// It names a program of the image, so there is nothing for the user to accept.
			return v.store.update(path, func(r *record) { r.Own = true })
		}
		return v.hold(path, role)
	}
	if entry.class.Hide != nil {
		data, err := entry.at.bytes(&entry.Stat_t, maxSnapshot)
		if errors.Is(err, unix.EFBIG) {
			// It could not be shown again from the host.
			return v.hold(path, role)
		} else if err != nil {
			return err
		}
		if err := v.store.update(path, func(r *record) { r.Authored = sum(data) }); err != nil {
			return err
		}
	}
	c, done, err := entry.content()
	if err != nil {
		return err
	}
	defer done()
	return v.release(path, func() error { return v.onHost(path).install(c) })
}

// install is put, with the folders above it.
func (p place) install(c content) error {
	if err := (place{p.tree, parentOf(p.path)}).mkdirAll(); err != nil {
		return err
	}
	return p.put(c)
}

// release makes a staged change on the host.
func (v *View) release(path string, change func() error) error {
	v.OnChange(path, false)
	if err := change(); err != nil {
		return err
	}
	if err := v.store.unstage(path); err != nil {
		return err
	}
	v.Notice(path, nil)
	return nil
}

// hold makes sure that a change which could not pass has a rule to its name.
func (v *View) hold(path string, role gitRole) error {
	rule := gitRule("a change that could not be passed on to the host")
	if role.translated() {
		rule = gitRule("git's config and the files that lead to it")
	}
	return v.holdBy(path, rule)
}

func (v *View) holdBy(path string, rule *policy.Rule) error {
	return v.store.update(path, func(r *record) {
		if r.Rule == nil && r.State != unchanged {
			r.Rule = rule
		}
	})
}

// dropRepository lets the hooks and config of a git directory go with the rest of it.
func (v *View) dropRepository(dir string) error {
	for _, path := range slices.Backward(v.store.under(dir)) {
		r, host := v.store.records[path], v.onHost(path)
		if path == dir || v.decide(path, true).Hold != nil {
			continue
		}
		if r.State == emptied && host.rmdir() == nil {
			if err := v.store.unstage(path); err != nil {
				return err
			}
		} else if now, err := host.digest(); err == nil && r.State == gone && now == r.Base && !host.isDir() {
			if err := v.release(path, host.unlink); err != nil {
				return err
			}
		}
	}
	return nil
}
