// Package export writes a session as one HTML page. The page has no script and loads nothing, and its
// content security policy forbids both, so whatever the session holds stays text.
package export

import (
	"bufio"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pier/agent/session"
	"pier/internal/home"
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
	isPage := slices.Contains([]string{".html", ".htm"}, strings.ToLower(filepath.Ext(path)))
	if _, err := os.Lstat(path); !isPage && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s is not replaced, since its name does not end in .html", path)
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".pier-export-")
	if err != nil {
		return "", err
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(write(temp, tree, pier), temp.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(temp.Name(), path)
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
	out := bufio.NewWriterSize(w, 64<<10)
	err = page.Execute(out, struct {
		Title    string
		Header   session.Header
		Stats    session.Stats
		Branches []branch
	}{cmp.Or(tree.Name(), "pier session"), tree.Header(), tree.Stats(), branches(tree, facts)})
	return cmp.Or(err, out.Flush())
}
