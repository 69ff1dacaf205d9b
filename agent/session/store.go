package session

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"
)

// A Store is where the sessions of one working directory are kept.
type Store struct {
	Dir    string // with none, sessions live only in memory
	Cwd    string
	Root   string // of the project, in case Dir or a session lies in it
	Notice func(string)
}

// DirFor returns the folder under root for the sessions of cwd.
func DirFor(root, cwd string) string {
	const longest = 250
	name := strings.NewReplacer("/", "-", `\`, "-", ":", "-").Replace(strings.TrimPrefix(cwd, "/"))
	if len(name) > longest {
		name = fmt.Sprintf("%x-%s", sha256.Sum256([]byte(cwd)), strings.ToValidUTF8(name[len(name)-100:], ""))
	}
	return filepath.Join(root, "--"+name+"--")
}

// CheckID refuses an id that cannot be part of a file's name.
func CheckID(id string) error {
	if !regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$`).MatchString(id) || len(id) > 200 {
		return fmt.Errorf("bad session id %q: use up to 200 letters, digits, '.', '_' and '-', with a letter or digit at each end", id)
	}
	return nil
}

// New starts a session. An id that is given must pass [CheckID]. Parent is the file that it comes from, if any.
func (s Store) New(id, parent string) *Tree {
	if id == "" {
		id = uuid.Must(uuid.NewV7()).String()
	}
	now := timestamp(time.Now())
	t := &Tree{header: Header{"session", Version, id, now, s.Cwd, parent}, places: map[string]int32{}, file: file{project: s.Root, notice: s.Notice}}
	if s.Dir != "" {
		t.file.path = filepath.Join(s.Dir, strings.NewReplacer(":", "-", ".", "-").Replace(now)+"_"+id+".jsonl")
	}
	return t
}

// Open continues the session at path, or starts one there. When the file is in use, read-only or of an older version,
// it is left as it is and the session continues in a copy.
func (s Store) Open(path string) (*Tree, error) {
	f, err := openFile(s.Root, path, os.O_RDWR|os.O_APPEND)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		t := s.New("", "")
		t.file.path = path
		return t, nil
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return s.continueInCopy(path, "it is read-only")
	case err != nil:
		return nil, err
	}
	t, err := s.adopt(f, path)
	if err != nil {
		f.Close()
	}
	if errors.Is(err, errBusy) || errors.Is(err, errOld) {
		return s.continueInCopy(path, err.Error())
	}
	return t, err
}

var errOld = errors.New("it is in an older format")

func (s Store) adopt(f *os.File, path string) (*Tree, error) {
	if err := lock(f); err != nil {
		return nil, err
	}
	t := s.New("", "")
	t.file.path, t.file.open = path, f
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return t, nil
	}
	end, err := t.load(f, path, s.Notice)
	switch t.file.size = end.sound; {
	case err != nil:
		return nil, err
	case t.header.Version < Version:
		return nil, errOld
	case end.torn:
		err = f.Truncate(end.sound)
	case end.unended:
		_, err = f.WriteString("\n")
		t.file.size++
	}
	return t, err
}

func (s Store) continueInCopy(path, why string) (*Tree, error) {
	t, err := s.Fork(path, "")
	if err == nil {
		s.Notice(fmt.Sprintf("forked the session in %s, since %s; this run continues as %s", path, why, t.header.ID))
	}
	return t, err
}

// Fork copies the whole session at path into a new one.
func (s Store) Fork(path, id string) (*Tree, error) {
	source, err := read(s.Root, path, s.Notice)
	if err != nil {
		return nil, err
	}
	entries := make([]*Entry, len(source.nodes))
	for i, n := range source.nodes {
		entries[i] = n.entry
	}
	return s.New(id, path).fill(entries)
}

// Extract copies the branch of t that ends at leaf into a new session, with its labels.
func (s Store) Extract(t *Tree, leaf string) (*Tree, error) {
	branch := t.Branch(leaf)
	extract, err := s.New("", t.Path()).fill(branch)
	if err != nil {
		return nil, err
	}
	// A label may have been set or removed from another branch.
	want, have := t.Labels(), extract.Labels()
	for _, e := range branch {
		if want[e.ID].Text != have[e.ID].Text {
			if err := extract.SetLabel(e.ID, want[e.ID].Text); err != nil {
				return nil, errors.Join(err, extract.Close())
			}
		}
	}
	return extract, nil
}

func (t *Tree) fill(entries []*Entry) (*Tree, error) {
	for _, e := range entries {
		t.index(e, span{})
	}
	if t.file.path != "" && slices.ContainsFunc(entries, func(e *Entry) bool { return e.Kind == KindMessage || e.Message != nil }) {
		if err := t.create(); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot save the session: %w", err), t.Close())
		}
	}
	for place, e := range slices.Backward(entries) {
		if e.Kind == KindCompaction {
			if t.file.canShelve() {
				t.shelve(int32(place))
			}
			break
		}
	}
	return t, nil
}
