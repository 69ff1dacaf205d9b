package tui

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"pier/agent/resource"
	"pier/policy"
	"pier/policy/ignore"
	"pier/runner"
)

const (
	// maxFiles bounds the search behind @. The shallowest come first, and Tab reaches the rest.
	maxFiles = 100_000
	// foldersAtOnce are read as one, during which others wait for the project.
	foldersAtOnce = 200
)

// visibleEntries lists a folder, named from the project's root, less what the sandbox could see by name but not read.
func visibleEntries(project resource.Project, p *policy.Policy, dir string) []fs.DirEntry {
	entries, _ := project.ReadProjectDir(dir) // a folder that cannot be listed offers nothing
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		rule := p.Paths.Decide(path.Join(dir, entry.Name()), entry.IsDir()).Hide
		return rule != nil && !rule.Default()
	})
}

type folder struct {
	path    string
	ignores *ignore.Stack // of the folders above it
}

func (f folder) ignoresInside(project resource.Project) *ignore.Stack {
	data, err := project.ReadProjectFile(path.Join(f.path, ".gitignore"), resource.MaxText)
	if err != nil {
		return f.ignores
	}
	return f.ignores.With(f.path, data)
}

// list returns what neither policy nor git leaves out of the folder, and the folders among that to look into.
func (f folder) list(project resource.Project, p *policy.Policy) (names []string, deeper []folder) {
	entries, ignores := visibleEntries(project, p, f.path), f.ignores
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".gitignore" }) {
		ignores = f.ignoresInside(project)
	}
	for _, entry := range entries {
		name := path.Join(f.path, entry.Name())
		if entry.Name() == ".git" || ignores.Match(name, entry.IsDir()) {
			continue
		}
		if entry.IsDir() {
			if p.Paths.Decide(name, true).Private == nil {
				deeper = append(deeper, folder{name, ignores})
			}
			name += "/"
		}
		names = append(names, name)
	}
	return names, deeper
}

// projectFiles lists the files and folders under the working directory.
func projectFiles(ctx context.Context, r *runner.Runner) (names []string) {
	start := folder{path: "."}
	for part := range strings.SplitSeq(r.Project().Sub, "/") {
		if part != "" && part != "." {
			start = folder{path.Join(start.path, part), start.ignoresInside(r)}
		}
	}
	var err error
	for queue := []folder{start}; len(queue) > 0 && len(names) < maxFiles && ctx.Err() == nil && err == nil; {
		p, next := r.Policy(), queue[:min(len(queue), foldersAtOnce)]
		queue = queue[len(next):]
		err = r.ReadProject(func(project runner.ProjectFiles) {
			for _, f := range next {
				found, deeper := f.list(project, p)
				names, queue = append(names, found...), append(queue, deeper...)
			}
		})
	}
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, start.path+"/")
	}
	return names
}
