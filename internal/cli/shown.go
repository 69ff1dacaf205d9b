package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"pier/internal/hostfile"
	"pier/sandbox/workspace"
)

const (
	shownVersion = 1
	maxShown     = 64 << 20
)

// A shown is what `pier diff` has printed of held changes. With no terminal to ask on, it is all that a yes can rest on.
type shown struct {
	Version int `json:"version"`
	// Diffs has the digest of the text that was last printed, by the digest of its path, which may not be UTF-8.
	Diffs map[string]string `json:"diffs"`

	file       string
	unreadable bool
}

func (a *app) readShown(tree workspace.Project) *shown {
	s := &shown{file: a.home.Project(tree.Root, "shown.json")}
	err := hostfile.ReadRecord(s.file, maxShown, s, &s.Version, shownVersion)
	s.unreadable = err != nil && !errors.Is(err, fs.ErrNotExist)
	if s.unreadable || s.Diffs == nil {
		s.Diffs = map[string]string{}
	}
	return s
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// noteShown records diffs by their paths. An empty one says that the change is no longer held.
func (a *app) noteShown(tree workspace.Project, diffs map[string]string) {
	s := a.readShown(tree)
	before := maps.Clone(s.Diffs)
	for path, diff := range diffs {
		if s.Diffs[digest(path)] = digest(diff); diff == "" {
			delete(s.Diffs, digest(path))
		}
	}
	if maps.Equal(before, s.Diffs) || s.Version > shownVersion {
		return
	}
	s.Version = shownVersion
	if err := hostfile.WriteRecord(s.file, s); err != nil {
		a.notice("cannot note which held changes you have seen: " + err.Error())
	}
}

var (
	errNotShown   = errors.New("nobody has seen it; run `pier diff` first, name the file itself, or add --held")
	errShownOther = errors.New("it is not the change that `pier diff` last showed; look at it again, or add --held")
)

// check returns nil if diff is what was last printed for path.
func (s *shown) check(path, diff string) error {
	switch last, ok := s.Diffs[digest(path)]; {
	case last == digest(diff):
		return nil
	case ok || s.unreadable:
		return errShownOther
	}
	return errNotShown
}
