package images

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// What one Dockerfile can COPY. All of it is read at every start, to tell whether the cached image still fits.
const (
	maxCopyEntries = 20_000
	maxCopyBytes   = 64 << 20

	maxIgnorePatterns = 1000
	maxIgnoreBytes    = 32 << 10
)

// A buildContext is the folder that COPY reads from, as the policy lets it be seen.
type buildContext struct {
	files           Files
	dir, dockerfile string

	ignore         *patternmatcher.PatternMatcher // read at the first COPY
	entries, bytes int                            // so far
}

// A gathering collects the files of one COPY.
type gathering struct {
	*buildContext
	found []File
}

// gather returns what the sources name, and whether that is one plain file.
func (c *buildContext) gather(sources []string) (files []File, single bool, err error) {
	if c.ignore == nil {
		if c.ignore, err = c.ignored(); err != nil {
			return nil, false, err
		}
	}
	g := &gathering{buildContext: c}
	for _, source := range sources {
		matches, err := g.glob(path.Join("/", source)[1:])
		if err != nil {
			return nil, false, err
		}
		if len(matches) == 0 && !strings.ContainsAny(source, "*?[") {
			return nil, false, fmt.Errorf("COPY: %.200q is not in the build context, or the policy hides it", source)
		}
		for _, name := range slices.Sorted(maps.Keys(matches)) {
			entry, as := matches[name], path.Base(name)
			if entry.IsDir() {
				as = "."
			}
			if err := g.add(name, as, entry); err != nil {
				return nil, false, err
			}
			single = len(g.found) == 1 && !entry.IsDir()
		}
	}
	return g.found, single, nil
}

func (c *buildContext) ignored() (*patternmatcher.PatternMatcher, error) {
	text, err := readText(c.files, c.dockerfile+".dockerignore")
	if missing(err) {
		text, err = readText(c.files, path.Join(c.dir, ".dockerignore"))
	}
	if err != nil && !missing(err) {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(strings.NewReader(text))
	if err != nil || len(patterns) > maxIgnorePatterns || len(strings.Join(patterns, "")) > maxIgnoreBytes {
		return nil, cmp.Or(err, fmt.Errorf(".dockerignore has more than %d patterns, or %d KiB of them", maxIgnorePatterns, maxIgnoreBytes>>10))
	}
	return patternmatcher.New(patterns)
}

// list returns a folder's entries, less those that .dockerignore rules out.
func (g *gathering) list(dir string) (kept []fs.DirEntry, err error) {
	entries, err := g.files.ReadDir(path.Join(g.dir, dir))
	if g.entries += len(entries); g.entries > maxCopyEntries {
		return nil, fmt.Errorf("COPY looks at more than %d files; name fewer, or add to .dockerignore", maxCopyEntries)
	}
	for _, entry := range entries {
		ignored, err := g.ignore.MatchesOrParentMatches(path.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		// git's own files change with every commit, and would undo the cache.
		if entry.Name() != ".git" && (!ignored || entry.IsDir() && g.ignore.Exclusions()) {
			kept = append(kept, entry)
		}
	}
	return kept, err
}

type contextRoot struct{ fs.DirEntry }

func (contextRoot) IsDir() bool { return true }

func (g *gathering) glob(pattern string) (map[string]fs.DirEntry, error) {
	matches := map[string]fs.DirEntry{".": contextRoot{}}
	for part := range strings.FieldsFuncSeq(pattern, func(r rune) bool { return r == '/' }) {
		below := map[string]fs.DirEntry{}
		for dir := range matches {
			entries, err := g.list(dir)
			if err != nil && !missing(err) {
				return nil, err
			}
			for _, entry := range entries {
				if fits, _ := path.Match(part, entry.Name()); fits || part == entry.Name() {
					below[path.Join(dir, entry.Name())] = entry
				}
			}
		}
		matches = below
	}
	return matches, nil
}

// add takes in the file or folder at name. A link to a file in the project is copied as that file.
func (g *gathering) add(name, as string, entry fs.DirEntry) error {
	if entry.IsDir() {
		entries, err := g.list(name)
		for _, child := range entries {
			// A folder is copied without what the policy hides in it.
			if err := g.add(path.Join(name, child.Name()), path.Join(as, child.Name()), child); err != nil && !missing(err) {
				return err
			}
		}
		return err
	}
	data, err := g.files.ReadFile(path.Join(g.dir, name), maxCopyBytes)
	if err != nil {
		return fmt.Errorf("COPY: %w", err)
	}
	if g.bytes += len(data); g.bytes > maxCopyBytes {
		return fmt.Errorf("COPY takes more than %d MiB; name less, or add to .dockerignore", maxCopyBytes>>20)
	}
	info, err := entry.Info()
	if err == nil {
		g.found = append(g.found, File{as, data, info.Mode()&0o100 != 0})
	}
	return err
}
