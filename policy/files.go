package policy

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"pier/internal/bounded"
	"pier/internal/home"
)

// The places of policy files.
const (
	OrganisationFile = "/etc/pier/policy.yaml"
	ProjectFile      = projectFolder + "/policy.yaml"
)

// UserFile names the user's policy for all projects.
func UserFile(dir home.Dir) string { return dir.Path("policy.yaml") }

// UserProjectFile names the user's own policy for the project at root.
func UserProjectFile(dir home.Dir, root string) string { return dir.Project(root, "policy.yaml") }

// An opener opens one of the files that a policy comes from.
type opener func(name string) (*os.File, error)

// read may use the buffer's memory.
func (open opener) read(name string, limit int64, buffer []byte) ([]byte, error) {
	f, err := open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return bounded.ReadInto(buffer, f, limit)
}

func (m *merger) opener(layer Layer) opener {
	if layer == Project {
		return m.sources.openProjectFile
	}
	return openHostFile
}

func readHostFile(name string, limit int64) ([]byte, error) {
	return opener(openHostFile).read(name, limit, nil)
}

func openHostFile(name string) (*os.File, error) {
	f, err := os.OpenFile(name, bounded.Flags, 0)
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(brokenLink(name), err)
	}
	return f, err
}

// brokenLink tells a file that cannot be reached, as on a share that is not mounted, from one that nobody has written.
func brokenLink(name string) error {
	for at := name; at != filepath.Dir(at); at = filepath.Dir(at) {
		info, err := os.Lstat(at)
		if err != nil {
			continue
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			if _, err := os.Stat(at); err != nil {
				return errors.New(at + " is a link to something that does not exist")
			}
		}
		break
	}
	return nil
}

// openProjectFile follows no link: one could make an error message quote a hidden file,
// or put the policy where the sandbox can write.
func (s Sources) openProjectFile(name string) (*os.File, error) {
	root, err := os.OpenRoot(s.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for _, part := range []string{projectFolder, name} {
		info, err := root.Lstat(part)
		switch {
		case err != nil:
			return nil, err
		case info.Mode()&fs.ModeSymlink != 0:
			return nil, errors.New(part + " is a symbolic link, which pier does not follow")
		case part == projectFolder && !info.IsDir():
			return nil, fs.ErrNotExist
		}
	}
	return root.OpenFile(name, bounded.Flags, 0)
}
