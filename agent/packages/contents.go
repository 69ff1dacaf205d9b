package packages

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"pier/agent/config"
	"pier/agent/resource"
	"pier/agent/skill"
	"pier/internal/hostpath"
	"pier/internal/jsonc"
	"pier/policy/ignore"
)

// A Kind of resource has one name in a manifest, in a filter and as a folder.
type Kind string

// The kinds.
const (
	Extensions Kind = "extensions"
	Skills     Kind = "skills"
	Prompts    Kind = "prompts"
	Themes     Kind = "themes"
)

// Kinds lists them all.
func Kinds() []Kind { return []Kind{Extensions, Skills, Prompts, Themes} }

// In returns the list of this kind in a filter or a manifest.
func (k Kind) In(p *config.Package) *[]string {
	return map[Kind]*[]string{Extensions: &p.Extensions, Skills: &p.Skills, Prompts: &p.Prompts, Themes: &p.Themes}[k]
}

func (k Kind) endings() []string {
	return map[Kind][]string{Extensions: {".ts", ".js", ".mts", ".mjs", ".cjs"}, Skills: {".md"}, Prompts: {".md"}, Themes: {".json"}}[k]
}

// What one manifest may ask for. Each is far above any package's.
const (
	maxManifestEntries = 1000
	maxSearched        = 50_000 // files and folders, by all of its patterns together
)

// A Finder finds resources by Pi's rules.
type Finder struct {
	Files  resource.Files
	Notice func(string)
}

// manifest returns the lists under "pi" in a folder's package.json.
func (f Finder) manifest(dir string) (lists config.Package) {
	path := filepath.Join(dir, "package.json")
	var file struct {
		Pi struct{ Extensions, Skills, Prompts, Themes []string }
	}
	data, err := f.Files.Read(path, resource.MaxText)
	if err == nil {
		err = jsonc.Unmarshal(path, data, &file)
	}
	pi := file.Pi
	if len(pi.Extensions)+len(pi.Skills)+len(pi.Prompts)+len(pi.Themes) > maxManifestEntries {
		err = fmt.Errorf("%s lists more than %d resources", path, maxManifestEntries)
	}
	if err != nil {
		if !resource.Missing(err) {
			f.Notice("a package's manifest was not read: " + err.Error())
		}
		return lists
	}
	return config.Package{Extensions: pi.Extensions, Skills: pi.Skills, Prompts: pi.Prompts, Themes: pi.Themes}
}

// offered returns all that the package at root has to load. Its manifest can name nothing outside bound.
func (f Finder) offered(root, bound string) map[Kind][]string {
	manifest, found, searched := f.manifest(root), map[Kind][]string{}, 0
	declares := slices.ContainsFunc(Kinds(), func(k Kind) bool { return *k.In(&manifest) != nil })
	for _, kind := range Kinds() {
		if !declares {
			found[kind] = f.In(filepath.Join(root, string(kind)), kind)
			continue
		}
		entries := *kind.In(&manifest)
		signed := slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return !resource.Signed(entry) })
		seen := map[string]bool{}
		for _, entry := range slices.DeleteFunc(entries, resource.Signed) {
			for _, place := range f.expand(root, bound, entry, &searched) {
				for _, path := range f.In(place, kind) {
					if !seen[path] && resource.Selects(root, signed, path) {
						seen[path], found[kind] = true, append(found[kind], path)
					}
				}
			}
		}
	}
	if searched > maxSearched {
		f.Notice(fmt.Sprintf("some of the package %s may be left out: its manifest's patterns search more than %d files", root, maxSearched))
	}
	return found
}

// expand returns the files and folders that an entry of a manifest names.
func (f Finder) expand(root, bound, entry string, searched *int) []string {
	path := filepath.Join(root, entry)
	if _, inside := hostpath.Within(bound, path); !inside || filepath.IsAbs(entry) {
		f.Notice(fmt.Sprintf("%s names %q, which is outside the package", filepath.Join(root, "package.json"), entry))
		return nil
	}
	if !strings.ContainsAny(entry, "*?") {
		return []string{path}
	}
	rel, _ := filepath.Rel(bound, path) // it is inside
	start := filepath.Join(bound, filepath.Dir(rel[:strings.IndexAny(rel+"*", "*?")]+"x"))
	pattern := ignore.ParseFile([]byte("/" + rel))
	var matched []string
	for queue := []string{start}; len(queue) > 0 && *searched <= maxSearched; queue = queue[1:] {
		entries, _ := f.Files.List(queue[0]) // what cannot be listed matches nothing
		*searched += len(entries)
		for _, e := range entries {
			path := filepath.Join(queue[0], e.Name())
			inner, _ := filepath.Rel(bound, path)
			switch matches, _ := pattern.Match(inner, e.IsDir()); {
			case strings.HasPrefix(e.Name(), "."):
			case matches:
				matched = append(matched, path)
			case e.IsDir() && e.Name() != "node_modules" && (strings.Contains(rel, "**") || strings.Count(inner, "/") < strings.Count(rel, "/")):
				queue = append(queue, path)
			}
		}
	}
	slices.Sort(matched)
	return matched
}

// In returns the resources of one kind in a folder, or a file itself.
func (f Finder) In(path string, kind Kind) (found []string) {
	entries, err := f.Files.List(path)
	source := resource.Source{Path: path}
	switch {
	case err != nil:
		if slices.Contains(kind.endings(), strings.ToLower(filepath.Ext(path))) && f.exists(path) {
			found = append(found, path)
		}
	case kind == Skills:
		for _, s := range skill.Find(f.Files, []resource.Source{source}, f.Notice) {
			found = append(found, s.Path)
		}
	case kind == Extensions:
		if found = f.entryPoints(path); found != nil {
			break
		}
		// Below the top, a folder is one extension or none.
		for _, entry := range entries {
			switch inner := filepath.Join(path, entry.Name()); {
			case strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" || strings.HasSuffix(inner, ".d.ts"):
			case !entry.IsDir() && slices.Contains([]string{".ts", ".js"}, filepath.Ext(inner)):
				found = append(found, inner)
			case !entry.Type().IsRegular():
				found = append(found, f.entryPoints(inner)...)
			}
		}
	default:
		f.Files.WalkFor(kind.endings(), source, string(kind), f.Notice, func(_ int, paths []string) bool {
			found = append(found, paths...)
			return true
		})
	}
	return found
}

// entryPoints returns the files by which a folder is an extension: those of its manifest, or else its index.
func (f Finder) entryPoints(dir string) (found []string) {
	for _, entry := range f.manifest(dir).Extensions {
		if path := filepath.Join(dir, entry); filepath.IsLocal(entry) && f.exists(path) {
			found = append(found, path)
		}
	}
	for _, name := range []string{"index.ts", "index.js"} {
		if path := filepath.Join(dir, name); found == nil && f.exists(path) {
			found = append(found, path)
		}
	}
	return found
}

func (f Finder) exists(path string) bool {
	entries, _ := f.Files.List(filepath.Dir(path)) // a folder that cannot be listed has nothing to load
	for _, entry := range entries {
		if entry.Name() == filepath.Base(path) {
			return true
		}
	}
	return false
}
