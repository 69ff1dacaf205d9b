package extension

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"pier/agent/resource"
	"pier/internal/hostpath"
	"pier/policy"
	"pier/sandbox"
)

//go:embed bridge/*.ts bridge/*.cjs bridge/package.json
var bridge embed.FS

// Far above any real extension with its dependencies.
const (
	maxStagedFiles = 100_000
	maxStagedBytes = 1 << 30
	maxStagedFile  = 256 << 20
)

// A Source is an extension on the host.
type Source struct {
	Path   string // its entry point
	Folder string // all that it may import or read; Path itself for a lone file
	Scope  resource.Scope
	// Installed says that Folder is in pier's own store, and can be mounted as it is.
	Installed bool
}

// Name is the file's name, or its folder's where that says more.
func (s Source) Name() string {
	file := s.Path
	for slices.Contains([]string{"index", "src", "dist"}, strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))) {
		file = filepath.Dir(file)
	}
	return Line(filepath.Base(file))
}

// Staged is the code that one host runs. Nothing in any container can change it.
type Staged struct {
	Sources []Source
	Paths   []string // of each source, in the side container
	Data    string   // changes with what is to be copied to the extensions' own folder

	mounts  []sandbox.Mount
	origins []sandbox.Mount // what was copied or mounted, and where to
	lock    *flock.Flock
}

// A file is one entry of a stage.
type file struct {
	name    string // in the stage
	version string // changes whenever the content does
	mode    fs.FileMode
	read    func() ([]byte, error) // for a link, its target
}

// A survey lists what a stage will hold. It reads the project through its policy and without held changes.
type survey struct {
	from  resource.Files
	files []file
	bytes int64
}

func (s *survey) add(host, name string, top bool) error {
	if _, inProject := s.from.InProject(host); top || inProject {
		if entries, err := s.from.List(host); err == nil {
			return s.addFolder(host, name, entries)
		}
	}
	f := file{name: name, mode: 0o644, read: func() ([]byte, error) { return s.from.Read(host, maxStagedFile) }}
	if _, inProject := s.from.InProject(host); inProject {
		// What is trusted must be what is copied, so it is read once.
		data, err := f.read()
		if err != nil {
			return err
		}
		f.version, f.read, s.bytes = fmt.Sprintf("%x", sha256.Sum256(data)), func() ([]byte, error) { return data, nil }, s.bytes+int64(len(data))
		if strings.HasPrefix(string(data[:min(2, len(data))]), "#!") {
			f.mode = 0o755
		}
	} else {
		info, err := os.Stat(host)
		if err != nil {
			return err
		}
		f.version, s.bytes = fmt.Sprint(host, info.Size(), info.ModTime().UnixNano()), s.bytes+info.Size()
		f.mode |= info.Mode() & 0o100 / 0o100 * 0o111
	}
	s.files = append(s.files, f)
	return nil
}

func (s *survey) addFolder(host, name string, entries []fs.DirEntry) error {
	_, inProject := s.from.InProject(host)
	for _, entry := range entries {
		inner, innerName := filepath.Join(host, entry.Name()), path.Join(name, entry.Name())
		var err error
		switch {
		case len(s.files) > maxStagedFiles || s.bytes > maxStagedBytes:
			return fmt.Errorf("%s: extensions may have %d files and %d MiB in all", host, maxStagedFiles, maxStagedBytes>>20)
		case entry.Name() == ".git" || (policy.Paths{}).Decide(entry.Name(), entry.IsDir()).Hide != nil:
		case entry.IsDir() || entry.Type().IsRegular():
			if err = s.add(inner, innerName, entry.IsDir()); inProject && !entry.IsDir() {
				err = nil // the policy hides it
			}
		case entry.Type() == fs.ModeSymlink && !inProject:
			// It stays a link, and so leads to nothing of the host's.
			target, _ := os.Readlink(inner)
			s.files = append(s.files, file{innerName, target, fs.ModeSymlink, func() ([]byte, error) { return []byte(target), nil }})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func digest(files []file) string {
	sum := sha256.New()
	for _, f := range files {
		fmt.Fprintf(sum, "%q %q %d\n", f.name, f.version, f.mode)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// A Plan is a stage that has been surveyed, and not yet made.
type Plan struct {
	Staged
	// Project is a digest of the code that the project's own files ask to run, or "" if there is none.
	Project string
	survey  survey
}

// Survey plans the stage of the sources. The folders in data, by their names in Pi's own folder, go along.
func Survey(from resource.Files, sources []Source, data map[string]string) (*Plan, error) {
	p := &Plan{Staged: Staged{Sources: sources}, survey: survey{from: from}}
	var trusted []file
	for _, source := range sources {
		i := slices.IndexFunc(p.origins, func(m sandbox.Mount) bool { return m.Host == source.Folder })
		if i < 0 {
			i = len(p.origins)
			// A folder keeps its name whatever else is loaded, and with that its place in Node's caches.
			name := fmt.Sprintf("%.4x/%s", sha256.Sum256([]byte(source.Folder)), filepath.Base(source.Folder))
			origin, before := sandbox.Mount{Host: source.Folder, At: path.Join(stageDir, name)}, len(p.survey.files)
			if source.Installed {
				origin.At = path.Join(root, "packages", name)
				p.mounts = append(p.mounts, origin)
			} else if err := p.survey.add(source.Folder, name, true); err != nil {
				return nil, err
			}
			if p.origins = append(p.origins, origin); source.Scope == resource.ScopeProject {
				trusted = append(trusted, p.survey.files[before:]...)
			}
		}
		rel, _ := filepath.Rel(source.Folder, source.Path) // both are absolute
		if p.Paths = append(p.Paths, path.Join(p.origins[i].At, rel)); source.Scope == resource.ScopeProject {
			trusted = append(trusted, file{name: source.Path})
		}
	}
	if trusted != nil {
		p.Project = digest(trusted)
	}
	before := len(p.survey.files)
	for _, name := range []string{".", "agents"} {
		if err := p.survey.add(data[name], path.Join("data", name), true); err != nil && !resource.Missing(err) {
			return nil, err
		}
	}
	p.Data = digest(p.survey.files[before:])
	entries, _ := bridge.ReadDir("bridge") // it is embedded
	for _, entry := range entries {
		name := "bridge/" + entry.Name()
		code, _ := bridge.ReadFile(name)
		p.survey.files = append(p.survey.files, file{name, string(code), 0o644, func() ([]byte, error) { return code, nil }})
	}
	return p, nil
}

// Stage makes the planned copy in a folder under dir, unless that is there already.
func (p *Plan) Stage(dir string) (*Staged, error) {
	folder := filepath.Join(dir, digest(p.survey.files)[:20])
	staged := p.Staged
	staged.lock = flock.New(folder + ".lock")
	staged.mounts = append(staged.mounts, sandbox.Mount{Host: folder, At: stageDir})
	if err := cmp.Or(os.MkdirAll(dir, 0o700), staged.lock.RLock()); err != nil {
		return nil, err
	}
	if _, err := os.Stat(folder); err == nil {
		return &staged, nil
	}
	removeOldStages(dir)
	partial, err := os.MkdirTemp(dir, "partial")
	if err == nil {
		defer os.RemoveAll(partial)
		err = writeStage(partial, p.survey.files)
	}
	if err == nil {
		if err = os.Rename(partial, folder); errors.Is(err, fs.ErrExist) {
			err = nil // another run has made the same
		}
	}
	if err != nil {
		staged.Close()
		return nil, err
	}
	return &staged, nil
}

func writeStage(dir string, files []file) error {
	to, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer to.Close()
	for _, f := range files {
		data, err := f.read()
		if err = cmp.Or(err, to.MkdirAll(path.Dir(f.name), 0o755)); err != nil {
			return err
		}
		if f.mode == fs.ModeSymlink {
			err = to.Symlink(string(data), f.name)
		} else if err = to.WriteFile(f.name, data, f.mode); err == nil {
			err = to.Chmod(f.name, f.mode) // the container's user must read it, whatever the umask
		}
		if err != nil {
			return err
		}
	}
	return fs.WalkDir(to.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = to.Chmod(name, 0o755)
		}
		return err
	})
}

// removeOldStages spares those of the last hour, between which a user may be going back and forth.
func removeOldStages(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() && time.Since(info.ModTime()) > time.Hour {
			lock := flock.New(filepath.Join(dir, entry.Name()+".lock"))
			if unused, _ := lock.TryLock(); unused {
				// It loses its name first, so that a removal which is cut short leaves no stage that seems whole.
				doomed := filepath.Join(dir, "old"+entry.Name())
				_ = errors.Join(os.Rename(filepath.Join(dir, entry.Name()), doomed), os.RemoveAll(doomed), os.Remove(lock.Path()), lock.Close())
			}
		}
	}
}

// Names lists the extensions.
func (s *Staged) Names() (names []string) {
	for _, source := range s.Sources {
		names = append(names, source.Name())
	}
	return names
}

// OnHost returns where the host has a file or folder of the side container's, if that is among the extensions' own
// and no link in it leads elsewhere.
func (s *Staged) OnHost(name string) (string, bool) {
	for _, mount := range s.mounts {
		rel, inside := hostpath.Within(mount.At, path.Clean(name))
		folder := hostpath.Real(mount.Host)
		found := filepath.Join(folder, rel)
		if !inside || hostpath.Real(found) != found {
			continue
		}
		return found, filepath.WalkDir(found, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type() == fs.ModeSymlink {
				if _, inside := hostpath.Within(folder, hostpath.Real(name)); !inside {
					return fs.ErrPermission
				}
			}
			return err
		}) == nil
	}
	return "", false
}

// Reword gives the files in a message the names by which the user knows them.
func (s *Staged) Reword(text string) string {
	for _, origin := range s.origins {
		text = strings.ReplaceAll(text, origin.At, origin.Host)
	}
	return text
}

// Close lets the stage be removed.
func (s *Staged) Close() { _ = s.lock.Close() }
