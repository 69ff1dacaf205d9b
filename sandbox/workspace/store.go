package workspace

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"pier/internal/hostfile"
	"pier/policy"
)

const (
	storeVersion   = 1
	maxRecords     = 50_000
	maxRecordBytes = 16 << 20
	// The stamp changes with every write to the store, so that one read tells another process to load it again.
	stampFile = "stamp"
)

// A store keeps records in a folder under PIER_HOME, one file each, which several processes share.
type store struct {
	dir     string
	tree    *tree
	stamp   *os.File
	seen    [26]byte
	records map[string]record
	names   map[string]map[string]struct{} // the names that have records, by folder
	foreign []string                       // the paths whose records another process changed
}

func newStore(dir string) *store {
	return &store{dir: dir, records: map[string]record{}, names: map[string]map[string]struct{}{}}
}

// attach opens the folder. Only a writer makes it.
func (s *store) attach(create bool) (err error) {
	if s.stamp != nil {
		return nil
	}
	flags := os.O_RDWR
	if create {
		flags |= os.O_CREATE
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return err
		}
	}
	stamp, err := os.OpenFile(s.dir+"/"+stampFile, flags, 0o600)
	if err != nil {
		return err
	}
	if s.tree, err = openTree(s.dir); err != nil {
		return errors.Join(err, stamp.Close())
	}
	s.stamp = stamp
	return nil
}

func (s *store) close() {
	if s.stamp != nil {
		s.stamp.Close()
		s.tree.close()
	}
}

// sync loads the records if another process has changed any.
func (s *store) sync() error {
	if s.dir == "" {
		return nil
	}
	if err := s.attach(false); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var stamp [len(s.seen)]byte
	if n, _ := s.stamp.ReadAt(stamp[:], 0); n == len(stamp) && stamp == s.seen {
		return nil
	}
	files, err := place{s.tree, "."}.list()
	if err != nil {
		return err
	}
	loaded := map[string]record{}
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		if path, r, err := readRecord(place{s.tree, file.Name()}); err == nil {
			loaded[path] = r
		} else if !missing(err) {
			return fmt.Errorf("%s/%s: %w", s.dir, file.Name(), err)
		}
	}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(s.records)), slices.Collect(maps.Keys(loaded))) {
		if !reflect.DeepEqual(s.records[path], loaded[path]) {
			s.foreign = append(s.foreign, path)
			s.remember(path, loaded[path])
		}
	}
	s.seen = stamp
	return nil
}

// update changes the record of path, and removes the data that it no longer refers to.
func (s *store) update(path string, change func(*record)) error {
	if err := s.attach(true); err != nil {
		return err
	}
	if err := hostfile.Flock(s.stamp, unix.LOCK_EX); err != nil {
		return err
	}
	defer hostfile.Flock(s.stamp, unix.LOCK_UN) //nolint:errcheck // closing the file unlocks it too
	if err := s.sync(); err != nil {
		return err
	}
	old, known := s.records[path]
	next := old
	change(&next)
	if reflect.DeepEqual(old, next) {
		return nil
	}
	if !known && len(s.records) >= maxRecords {
		refusal := refuse("change", path, unix.ENOSPC, &policy.Rule{}, fmt.Sprintf("pier keeps at most %d held, hidden or private paths", maxRecords))
		refusal.Decision.Remedy = "run `pier apply` or `pier discard`"
		return refusal
	}
	if err := s.write(path, next); err != nil {
		return err
	}
	s.remember(path, next)
	if old.Data != "" && old.Data != next.Data {
		_ = s.data(old.Data).unlink()
	}
	copy(s.seen[:], rand.Text())
	_, err := s.stamp.WriteAt(s.seen[:], 0)
	return err
}

func (s *store) write(path string, r record) error {
	file := place{s.tree, recordFile(path)}
	if reflect.ValueOf(r).IsZero() {
		return file.unlink()
	}
	data, err := json.Marshal(storedRecord{storeVersion, strconv.Quote(path), r})
	if err != nil {
		return err
	}
	return file.put(content{mode: 0o600, data: bytes.NewReader(data)})
}

func (s *store) remember(path string, r record) {
	dir, name := split(path)
	if reflect.ValueOf(r).IsZero() {
		delete(s.records, path)
		if delete(s.names[dir], name); len(s.names[dir]) == 0 {
			delete(s.names, dir)
		}
		return
	}
	s.records[path] = r
	if path == "." {
		return
	}
	if s.names[dir] == nil {
		s.names[dir] = map[string]struct{}{}
	}
	s.names[dir][name] = struct{}{}
}

func (s *store) data(name string) place { return place{s.tree, name} }

// newData stores c and returns its name.
func (s *store) newData(c content) (string, error) {
	if err := s.attach(true); err != nil {
		return "", err
	}
	name := rand.Text() + ".data"
	return name, s.data(name).create(c)
}

// unstage forgets the change at path, and keeps its marks.
func (s *store) unstage(path string) error {
	return s.update(path, func(r *record) { r.staging = staging{} })
}

// under lists the paths with records at or below dir, parents first.
func (s *store) under(dir string) []string {
	var paths []string
	for path := range s.records {
		if _, ok := below(path, dir); ok {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// move carries the records of a renamed folder along.
func (s *store) move(from, to string) error {
	for _, path := range s.under(from) {
		moved := s.records[path]
		if moved.Data != "" {
			// The data gets a second name, since dropping the old record removes the first.
			name := rand.Text() + ".data"
			if err := unix.Linkat(s.tree.fd, moved.Data, s.tree.fd, name, 0); err != nil {
				return err
			}
			moved.Data = name
		}
		if err := s.update(to+path[len(from):], func(r *record) { *r = moved }); err != nil {
			return err
		}
		if err := s.update(path, func(r *record) { *r = record{} }); err != nil {
			return err
		}
	}
	return nil
}
