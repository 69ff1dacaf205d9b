package workspace

import (
	"hash/fnv"

	"golang.org/x/sys/unix"

	"pier/policy"
)

// A source is where an entry's bytes come from.
type source uint8

const (
	fromHost source = iota
	fromPrivate
	fromStore
	fromSnapshot // bytes that pier derived from the host's file
	sealed       // listed, but never read
)

// An Entry is a file as the sandbox sees it.
type Entry struct {
	unix.Stat_t
	class  class
	source source
	at     place
	data   []byte
	// frozen is the hide rule that keeps the entry as it is.
	frozen *policy.Rule
}

// Direct reports that the entry is a file of the host's or a private one, as it is on disk.
func (e *Entry) Direct() bool { return e.source == fromHost || e.source == fromPrivate }

// Ordinary reports that the entry is direct and that no rule bears on it, so that its other names are just as good.
func (e *Entry) Ordinary() bool {
	return e.source == fromPrivate || e.source == fromHost && !e.class.staged() && e.class.ReadOnly == nil
}

// Guarded reports that the entry is the host's file, or stands for it, and must not be written in place.
func (e *Entry) Guarded() bool { return e.source != fromStore && !e.Ordinary() }

// Private reports that only this sandbox changes the entry.
func (e *Entry) Private() bool { return e.source == fromPrivate }

// Conditional reports that a hide rule covers the entry, so that what git knows decides whether it shows.
func (e *Entry) Conditional() bool { return e.class.Hide != nil }

// ByIndex reports that the entry may show only because git's index lists it.
func (e *Entry) ByIndex() bool { return e.Conditional() && (e.frozen != nil || isDir(&e.Stat_t)) }

func (e *Entry) writable(action, path string) error {
	switch {
	case e.class.ReadOnly != nil:
		return refuse(action, path, unix.EROFS, e.class.ReadOnly, "")
	case e.frozen != nil && e.source == fromSnapshot:
		return refuse(action, path, unix.EROFS, e.frozen, "the user's copy differs, so the sandbox has git's, read-only")
	case e.frozen != nil:
		return refuse(action, path, unix.EACCES, e.frozen, "")
	}
	return nil
}

// Stat returns the entry at path, whose folder must be known to show.
// If a hidden file is there, the error is a *Refusal that stands for ENOENT.
func (v *View) Stat(path string) (Entry, error) {
	return v.stat(path, place.stat)
}

// stat looks at the disk through look, which a listing makes cheaper.
func (v *View) stat(path string, look func(place) (unix.Stat_t, error)) (Entry, error) {
	if at, err := v.privatePlace(path); err != nil {
		return Entry{}, err
	} else if at.tree != nil {
		return v.privateEntry(path, at, look)
	}
	if v.approvedOnly {
		return v.hostEntry(path, look)
	}
	switch r := v.store.records[path]; r.State {
	case gone:
		return Entry{}, unix.ENOENT
	case emptied:
		if v.isEmpty(path) {
			return Entry{}, unix.ENOENT
		}
	case stagedFile, stagedDir:
		// A copy that was made before a rule hid the file is hidden with it.
		if hide := v.decide(path, r.State == stagedDir).Hide; r.Own || hide == nil || hide.Default() {
			return v.stagedEntry(path, r)
		}
	}
	return v.hostEntry(path, look)
}

func (v *View) hostEntry(path string, look func(place) (unix.Stat_t, error)) (Entry, error) {
	entry := Entry{at: v.onHost(path)}
	var err error
	if entry.Stat_t, err = look(entry.at); missing(err) {
		return Entry{}, unix.ENOENT
	} else if err != nil {
		return Entry{}, err
	}
	entry.class = v.classify(path, isDir(&entry.Stat_t) || isLink(&entry.Stat_t))
	switch c := entry.class; {
	case c.Hide != nil:
		return v.hiddenEntry(path, entry)
	case c.PrivateRoot && !isLink(&entry.Stat_t):
		if private, err := v.claim(path, c.Private, isDir(&entry.Stat_t), true); err != nil {
			return Entry{}, err
		} else if private {
			return v.stat(path, place.stat)
		}
	}
	if entry.class.role.translated() && isRegular(&entry.Stat_t) {
		return v.gitEntry(path, entry)
	}
	return entry, nil
}

func (v *View) stagedEntry(path string, r record) (Entry, error) {
	entry := Entry{source: fromStore, at: v.store.data(r.Data)}
	if r.State == stagedDir {
		entry.at = v.store.data(recordFile(path))
	}
	var err error
	if entry.Stat_t, err = entry.at.stat(); err != nil {
		return Entry{}, err
	}
	if r.State == stagedDir {
		entry.Mode = unix.S_IFDIR | 0o755
		entry.at = place{}
	}
	entry.Nlink, entry.Ino = 1, pathNumber(path)
	entry.class = v.classify(path, !isRegular(&entry.Stat_t))
	return entry, nil
}

// pathNumber is an inode number that lasts while the file behind it is replaced.
func pathNumber(path string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(path))
	return hash.Sum64()>>2 | 1<<62
}

// Readlink returns the target of the link at path.
func (v *View) Readlink(path string) (string, error) {
	entry, err := v.Stat(path)
	switch {
	case err != nil:
		return "", err
	case entry.source == sealed:
		return "", refuse("read", path, unix.EACCES, entry.frozen, "")
	case entry.source == fromSnapshot:
		return string(entry.data), nil
	}
	return entry.at.readlink()
}
