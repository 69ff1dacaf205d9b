// Package export writes a session as one HTML page. The page has no script and loads nothing, and its
// content security policy forbids both, so whatever the session holds stays text.
package export

import (
	"bufio"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pier/agent/resource"
	"pier/agent/session"
	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/runner/audit"
	"pier/sandbox/workspace"
)

//go:embed page.html
var layout string

// File writes the page for tree to path, or under the session's id in dir if path is empty, and returns where.
// It replaces only an HTML file, and follows no link: in a project, the name may have been planted.
func File(tree *session.Tree, pier home.Dir, dir, path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, cmp.Or(path, fileName(tree)))
	}
	folder, err := openFolder(pier, dir, path)
	if err != nil {
		return "", err
	}
	defer folder.Close()
	name := filepath.Base(path)
	isPage := slices.Contains([]string{".html", ".htm"}, strings.ToLower(filepath.Ext(name)))
	if _, err := folder.Lstat(name); !isPage && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s is not replaced, since its name does not end in .html", path)
	}
	if err := hostfile.Replace(folder, name, 0o600, buffered(func(w io.Writer) error { return write(w, tree, pier) })); err != nil {
		return "", fmt.Errorf("cannot write in %s: %w", folder.Name(), err)
	}
	return path, nil
}

// Entries writes tree as a new session file at an absolute path. It replaces nothing.
func Entries(tree *session.Tree, pier home.Dir, dir, path string) error {
	folder, err := openFolder(pier, dir, path)
	if err != nil {
		return err
	}
	defer folder.Close()
	err = hostfile.Create(folder, filepath.Base(path), 0o600, buffered(func(w io.Writer) error {
		err := json.NewEncoder(w).Encode(tree.Header())
		var line []byte
		for entry := range tree.All(0) {
			line = append(entry.AppendJSON(line[:0]), '\n')
			if _, err := w.Write(line); err != nil {
				return err
			}
		}
		return err
	}))
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", folder.Name(), err)
	}
	return nil
}

// openFolder opens the folder that path is in. A link in the project around dir cannot send the session elsewhere.
func openFolder(pier home.Dir, dir, path string) (*os.Root, error) {
	var files resource.Files
	if project, err := workspace.Find(dir, pier); err == nil { // an export needs no project
		files.Root = project.Root
	}
	folder, err := files.OpenDir(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return folder, nil
}

func buffered(fill func(io.Writer) error) func(*os.File) error {
	return func(file *os.File) error {
		out := bufio.NewWriterSize(file, 64<<10)
		return cmp.Or(fill(out), out.Flush())
	}
}

func fileName(tree *session.Tree) string {
	return "pier-session-" + filepath.Base(tree.Header().ID) + ".html"
}

// auditFacts returns the records of the session's calls, by the id of the call, in the order that they ran.
func auditFacts(header session.Header, pier home.Dir) (map[string][]string, error) {
	root := header.Cwd
	if project, err := workspace.Find(header.Cwd, pier); err == nil {
		root = project.Root
	}
	facts := map[string][]string{}
	_, err := audit.For(pier, root).Calls(func(record audit.Record, _ []byte) error {
		if record.Session == header.ID {
			facts[record.Call] = append(facts[record.Call], record.String())
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return facts, err
}

func write(w io.Writer, tree *session.Tree, pier home.Dir) error {
	facts, err := auditFacts(tree.Header(), pier)
	if err != nil {
		return err
	}
	page, err := template.New("page").Parse(layout)
	if err != nil {
		return err
	}
	return page.Execute(w, struct {
		Title    string
		Header   session.Header
		Stats    session.Stats
		Branches []branch
	}{cmp.Or(tree.Name(), "pier session"), tree.Header(), tree.Stats(), branches(tree, facts)})
}
