package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"pier/agent/resource"
	"pier/agent/session"
	"pier/internal/hostpath"
	"pier/sandbox/workspace"
)

func (c Storage) check() error {
	switch {
	case c.Fork != "" && (c.Open != "" || c.Continue || c.InMemory):
		return errors.New("--fork cannot be used with --session, --continue or --no-session")
	case c.ID != "" && (c.Open != "" || c.Continue):
		return errors.New("--session-id cannot be used with --session or --continue")
	case c.ID != "":
		return session.CheckID(c.ID)
	}
	return nil
}

func (s *Session) openTree(c Storage) (err error) {
	if err := c.check(); err != nil {
		return err
	}
	dir := cmp.Or(c.Dir, os.Getenv("PIER_SESSION_DIR"), os.Getenv("PI_CODING_AGENT_SESSION_DIR"), s.settings.SessionDir)
	if dir != "" {
		dir = resource.Abs(s.cwd, dir)
	}
	storeForCwd := func() session.Store {
		return session.Store{Dir: cmp.Or(dir, session.DirFor(s.home.Path("sessions"), s.cwd)), Cwd: s.cwd, Notice: s.notice}
	}
	s.store = storeForCwd()
	path, err := s.sessionPath(c)
	if err == nil && (c.Open != "" || c.Choose != nil) {
		err = s.followSession(path)
	}
	if err != nil {
		return err
	}
	// Only now is the working directory certain, and with it the project.
	project, err := workspace.Find(s.cwd, s.home)
	if err != nil {
		return err
	}
	s.store = storeForCwd()
	s.store.Root, s.files.Root = project.Root, project.Root
	if c.InMemory {
		s.store.Dir = ""
	}
	switch {
	case path == "":
		s.tree = s.store.New(c.ID, "")
	case c.Fork != "" || c.InMemory:
		s.tree, err = s.store.Fork(path, c.ID)
	default:
		s.tree, err = s.store.Open(path)
	}
	if err == nil {
		s.config.Sandbox.ReviewOf.Session = originalID(s.tree, path)
	}
	return err
}

// sessionPath returns the file that c asks for, or "" for a new session.
func (s *Session) sessionPath(c Storage) (string, error) {
	name := cmp.Or(c.Open, c.Fork)
	isPath := strings.ContainsRune(name, '/') || strings.HasSuffix(name, ".jsonl")
	var stored []session.Info
	if c.Choose != nil || c.ID != "" && !c.InMemory || name != "" && !isPath {
		var err error
		if stored, err = s.store.List(); err != nil {
			return "", err
		}
	}
	withID := slices.IndexFunc(stored, func(info session.Info) bool { return c.ID != "" && info.ID == c.ID })
	switch {
	case withID >= 0 && c.Fork != "":
		return "", fmt.Errorf("there is already a session with the id %q", c.ID)
	case withID >= 0:
		return stored[withID].Path, nil
	case isPath:
		return resource.Abs(s.cwd, name), nil
	case name != "":
		return s.findSession(stored, name, c.Fork != "")
	case c.Choose != nil:
		chosen, err := c.Choose(stored, s.allSessions)
		return chosen.Path, err
	case c.Continue:
		path, err := s.store.Latest()
		if path == "" && err == nil {
			s.notice("there is no session to continue in this folder, so this is a new one")
		}
		return path, err
	}
	return "", nil
}

// findSession looks an id up among this directory's sessions and then, to fork one, among all the others.
func (s *Session) findSession(stored []session.Info, id string, forking bool) (string, error) {
	if info, err := matchSession(stored, id); err != nil || info != nil {
		return cmp.Or(info, &session.Info{}).Path, err
	}
	info, err := matchSession(s.allSessions(), id)
	switch {
	case err != nil:
		return "", err
	case info == nil:
		return "", fmt.Errorf("no session has an id that starts with %q", id)
	case !forking:
		return "", fmt.Errorf("session %s belongs to %s: run pier there, or copy it here with --fork", info.ID, info.Cwd)
	}
	return info.Path, nil
}

// allSessions returns the sessions of every directory, latest first. What cannot be listed is left out.
func (s *Session) allSessions() (all []session.Info) {
	dirs := []string{s.store.Dir}
	entries, _ := os.ReadDir(s.home.Path("sessions"))
	for _, entry := range entries {
		dirs = append(dirs, s.home.Path("sessions", entry.Name()))
	}
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(dirs))) {
		infos, _ := session.List(dir)
		all = append(all, infos...)
	}
	slices.SortStableFunc(all, func(a, b session.Info) int { return b.Modified.Compare(a.Modified) })
	return all
}

func matchSession(infos []session.Info, id string) (*session.Info, error) {
	var ids []string
	var match *session.Info
	for _, info := range infos {
		if info.ID == id {
			return &info, nil
		}
		// A session that has been saved again has two files, of which the latest comes first.
		if strings.HasPrefix(info.ID, id) && (match == nil || info.ID != match.ID) {
			ids, match = append(ids, info.ID), &info
		}
	}
	if len(ids) > 1 {
		return nil, fmt.Errorf("%q is the start of %d session ids, such as %s and %s", id, len(ids), ids[0], ids[1])
	}
	return match, nil
}

// followSession moves to the working directory of the session at path, if pier itself stored that session.
// A file from anywhere else, such as a repository, must not choose which folder the sandbox gets.
func (s *Session) followSession(path string) error {
	info, err := session.Stat(path)
	if err != nil || info.Cwd == "" || info.Cwd == s.cwd {
		return nil //nolint:nilerr // opening the file reports what is wrong with it
	}
	if !hostpath.Under(s.home.Path("sessions"), path) {
		s.notice(fmt.Sprintf("the session was made in %s; it continues in %s", info.Cwd, s.cwd))
		return nil
	}
	if s.cwd, err = realDir(info.Cwd); err != nil {
		return fmt.Errorf("cannot use the session's working directory: %w (--fork copies it here)", err)
	}
	return nil
}
