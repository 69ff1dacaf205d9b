package resource

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"pier/policy/ignore"
)

// A walk stops at these, since links can make a tree endless.
const (
	maxDepth   = 8
	maxFolders = 20_000
)

// A Visit gets the wanted files of one folder, and says whether to go on into its folders.
type Visit func(depth int, files []string) (deeper bool)

// Walk looks through a source for Markdown files. It leaves out hidden files, node_modules, and what an ignore file
// excludes. What it is looking for, such as "skills", words its notices.
func (f Files) Walk(source Source, what string, notice func(string), visit Visit) {
	f.WalkFor([]string{".md"}, source, what, notice, visit)
}

// WalkFor is [Files.Walk] for files with one of the given endings.
func (f Files) WalkFor(endings []string, source Source, what string, notice func(string), visit Visit) {
	w := walk{files: f, visit: visit, endings: endings}
	if w.wants(source.Path) {
		visit(0, []string{source.Path})
		return
	}
	if err := w.folder(source.Path, 0, nil); err != nil && (source.Named || !Missing(err)) {
		notice(fmt.Sprintf("no %s read from %s: %v", what, source.Path, err))
	}
	if w.visited > maxFolders {
		notice(fmt.Sprintf("stopped looking for %s in %s after %d folders", what, source.Path, maxFolders))
	}
}

type walk struct {
	files   Files
	visit   Visit
	endings []string
	visited int
}

func (w *walk) wants(name string) bool {
	return slices.Contains(w.endings, strings.ToLower(filepath.Ext(name)))
}

func (w *walk) folder(dir string, depth int, ignores *ignore.Stack) error {
	if w.visited++; w.visited > maxFolders || depth > maxDepth {
		return nil
	}
	entries, err := w.files.List(dir)
	if err != nil {
		return err
	}
	for _, name := range []string{".gitignore", ".ignore", ".fdignore"} {
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name }) {
			text, _ := w.files.Text(filepath.Join(dir, name)) // one that cannot be read excludes nothing
			ignores = ignores.With(dir, []byte(text))
		}
	}
	var files, folders []string
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		isFile := entry.Type().IsRegular() || w.wants(name) && !entry.IsDir()
		switch {
		case strings.HasPrefix(name, ".") || name == "node_modules" || ignores.Match(path, !isFile):
		case !isFile:
			folders = append(folders, path)
		case w.wants(name):
			files = append(files, path)
		}
	}
	if w.visit(depth, files) {
		for _, folder := range folders {
			_ = w.folder(folder, depth+1, ignores) // a link may lead to a file, to nothing or out of the project
		}
	}
	return nil
}
