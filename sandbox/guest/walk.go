//go:build linux

package guest

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"pier/policy/ignore"
)

const maxIgnoreFileBytes = 4 << 20

// rulesWithin returns the ignore rules for a folder, given those of its parent.
func rulesWithin(r *ignore.Stack, folder string, has func(name string) bool) *ignore.Stack {
	var names []string
	if has(".git") {
		r, names = nil, []string{".git/info/exclude"} // another repository's rules stop here
	}
	for _, name := range []string{".gitignore", ".ignore"} {
		if has(name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		if data, err := readFile(folder+name, maxIgnoreFileBytes); err == nil {
			r = r.With(folder, data)
		}
	}
	return r
}

// rulesAbove returns the rules that a folder inherits.
func rulesAbove(folder string) (rules *ignore.Stack) {
	for i := range len(folder) - 1 {
		if ancestor := folder[:i+1]; folder[i] == '/' {
			rules = rulesWithin(rules, ancestor, func(name string) bool {
				_, err := os.Lstat(ancestor + name)
				return err == nil
			})
		}
	}
	return rules
}

// walk visits what is under the search's path and not ignored, in order, by relative name.
// It follows no links, and enters a folder unless visit returns [fs.SkipDir].
func (s *search) walk(ctx context.Context, visit func(name string, entry fs.DirEntry) error) error {
	root := strings.TrimSuffix(path.Clean(s.Path), "/") + "/"
	var enter func(folder string, rules *ignore.Stack) error
	enter = func(folder string, rules *ignore.Stack) error {
		entries, err := os.ReadDir(folder)
		if err != nil {
			if folder == root {
				return pathError(s.Path, err)
			}
			s.listing.Unreadable++
		}
		rules = rulesWithin(rules, folder, func(name string) bool {
			return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
		})
		for _, entry := range entries {
			name := folder + entry.Name()
			if entry.Name() == ".git" || rules.Match(name, entry.IsDir()) {
				continue
			}
			err := ctx.Err()
			if err == nil {
				err = visit(name[len(root):], entry)
			}
			if err == nil && entry.IsDir() {
				err = enter(name+"/", rules)
			}
			if err != nil && !errors.Is(err, fs.SkipDir) {
				return err
			}
		}
		return nil
	}
	return enter(root, rulesAbove(root))
}
