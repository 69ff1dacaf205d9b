package packages

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"pier/agent/config"
	"pier/agent/resource"
	"pier/internal/hostpath"
)

// A List is the packages setting of one file, or the sources on a command line.
type List struct {
	Scope   resource.Scope
	Base    string // where its relative paths start
	Store   Store
	Entries []config.Package
}

// A Package is an entry of a list, with what is in it.
type Package struct {
	Entry  config.Package
	Index  int // in its list
	Scope  resource.Scope
	Source Source
	Store  Store

	Resources []Resource
}

// A Resource is a file that a package offers.
type Resource struct {
	Kind    Kind
	Path    string
	Enabled bool
}

// Root is the package's own folder. For a source that is one extension, it is that file.
func (p Package) Root() string { return p.Store.Root(p.Source) }

// Folder holds Root, and all that the package depends on.
func (p Package) Folder() string { return p.Store.Folder(p.Source) }

// Enabled lists the files of one kind that are to be loaded.
func (p Package) Enabled(kind Kind) (paths []string) {
	for _, r := range p.Resources {
		if r.Kind == kind && r.Enabled {
			paths = append(paths, r.Path)
		}
	}
	return paths
}

// Parse returns a list's packages, without looking into them. It leaves out and reports the entries that cannot be used.
func (f Finder) Parse(list List) (found []Package) {
	for i, entry := range list.Entries {
		source, err := Parse(entry.Source, list.Base)
		if err == nil && list.Scope == resource.ScopeProject && source.Origin == Local && !entry.Delta() {
			if !hostpath.Under(f.Files.Root, source.Name) || strings.HasPrefix(strings.TrimSpace(entry.Source), "~") {
				err = fmt.Errorf("%q is outside the project", entry.Source)
			}
		}
		if err != nil {
			f.Notice(fmt.Sprintf("%s: a package was left out: %v", filepath.Join(list.Base, "settings.json"), err))
			continue
		}
		found = append(found, Package{Entry: entry, Index: i, Scope: list.Scope, Source: source, Store: list.Store})
	}
	return found
}

// Load returns the packages of the lists with their resources. Of two entries for one package the first counts.
// Those that are not installed go through install, and if that fails, are reported and left out.
func (f Finder) Load(ctx context.Context, install func(context.Context, Package) error, lists ...List) (loaded []Package) {
	var all []Package
	for _, list := range lists {
		all = append(all, f.Parse(list)...)
	}
	seen, users := map[identity]bool{}, map[identity]int{}
	for i, p := range slices.Backward(all) {
		if p.Scope == resource.ScopeUser {
			users[p.Source.identity()] = i
		}
	}
	for i, p := range all {
		if seen[p.Source.identity()] {
			continue
		}
		seen[p.Source.identity()] = true
		var delta *config.Package
		if p.Entry.Delta() && p.Scope == resource.ScopeProject {
			if base, found := users[p.Source.identity()]; found {
				delta, p = &all[i].Entry, all[base]
			} else if _, inside := f.Files.InProject(p.Source.Name); p.Source.Origin == Local && !inside {
				continue
			}
		}
		if err := install(ctx, p); err != nil {
			f.Notice(err.Error())
			continue
		}
		p.Resources = f.resources(p, delta)
		loaded = append(loaded, p)
	}
	return loaded
}

func (f Finder) resources(p Package, delta *config.Package) (resources []Resource) {
	root := p.Root()
	offered := f.offered(root, p.Folder())
	if !slices.ContainsFunc(Kinds(), func(k Kind) bool { return offered[k] != nil }) {
		// It is not laid out as a package, but may be an extension.
		if offered[Extensions] = f.entryPoints(root); offered[Extensions] == nil && filepath.Ext(root) != "" {
			offered[Extensions] = f.In(root, Extensions)
		}
		if offered[Extensions] == nil {
			f.Notice(fmt.Sprintf("the package %s has no extension, skill, prompt template or theme", p.Source))
		}
	}
	for _, kind := range Kinds() {
		for _, path := range offered[kind] {
			if f.leadsAstray(p, path) {
				f.Notice(fmt.Sprintf("%s was left out: it is a link out of the package, or to another kind of file", path))
				continue
			}
			filter := *kind.In(&p.Entry)
			enabled := filter == nil || len(filter) > 0 && resource.Selects(root, filter, path)
			if p.Entry.Delta() {
				enabled = changed(false, root, filter, path)
			}
			if delta != nil {
				enabled = changed(enabled, root, *kind.In(delta), path)
			}
			resources = append(resources, Resource{kind, path, enabled})
		}
	}
	return resources
}

// leadsAstray keeps a package that is read in place from passing off a file of the user's, or its own .env, as a resource.
func (f Finder) leadsAstray(p Package, path string) bool {
	if _, inProject := f.Files.InProject(p.Folder()); inProject || p.Source.Origin != Local {
		return false // the project is read through its policy, and the store has no such links
	}
	target := hostpath.Real(path)
	_, inside := hostpath.Within(hostpath.Real(p.Folder()), target)
	return !inside || filepath.Ext(target) != filepath.Ext(path)
}

// changed applies the filter of an entry with autoload false, in which the last item that names a file decides.
func changed(enabled bool, root string, filter []string, path string) bool {
	for _, item := range filter {
		switch {
		case strings.HasPrefix(item, "+"):
			enabled = enabled || !resource.Selects(root, []string{"-" + item[1:]}, path)
		case resource.Signed(item):
			enabled = enabled && resource.Selects(root, []string{item}, path)
		default:
			enabled = enabled || resource.Selects(root, []string{item}, path)
		}
	}
	return enabled
}

// Switch returns a filter in which one file is on or off, and all others are as they were.
func Switch(filter []string, root, path string, on bool) []string {
	rel, _ := filepath.Rel(root, path) // both are absolute
	if filter != nil && len(filter) == 0 {
		filter = []string{"!**"}
	}
	filter = slices.DeleteFunc(slices.Clone(filter), func(item string) bool {
		return strings.IndexAny(item, "+-") == 0 && !resource.Selects(root, []string{"-" + item[1:]}, path)
	})
	if on {
		return append(filter, "+"+rel)
	}
	return append(filter, "-"+rel)
}
