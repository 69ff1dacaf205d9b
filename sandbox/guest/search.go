//go:build linux

package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"pier/internal/plain"
	"pier/policy/ignore"
	"pier/sandbox/wire"
)

// errEnough ends a search that has all the results that it can return.
var errEnough = errors.New("enough results")

// A search is a request and its results so far.
type search struct {
	wire.Search
	listing wire.Listing
	text    []byte
	results int64
}

func serveSearch(run func(context.Context, *search) error) wire.Handler {
	return func(ctx context.Context, stream *wire.Stream) error {
		var s search
		if err := stream.Request(&s.Search); err != nil {
			return err
		}
		if err := run(stream.UntilCancelled(ctx), &s); err != nil && !errors.Is(err, errEnough) {
			return err
		}
		return stream.Answer(s.listing, s.text)
	}
}

// count admits one more result, if the limit allows.
func (s *search) count() error {
	if s.results >= s.Limit {
		s.listing.LimitReached = true
		return errEnough
	}
	s.results++
	return nil
}

func (s *search) addLine(line string) error {
	if len(s.text)+len(line)+1 > wire.MaxOutputBytes {
		s.listing.Full = true
		return errEnough
	}
	s.text = append(append(s.text, line...), '\n')
	return nil
}

func (s *search) addPath(name string, isDir bool) error {
	if err := s.count(); err != nil {
		return err
	}
	if isDir {
		name += "/"
	}
	return s.addLine(plain.Line(name))
}

func list(_ context.Context, s *search) error {
	entries, err := os.ReadDir(s.Path)
	if err != nil {
		return pathError(s.Path, err)
	}
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int {
		return cmp.Compare(strings.ToLower(a.Name()), strings.ToLower(b.Name()))
	})
	for _, entry := range entries {
		isDir := entry.IsDir()
		if entry.Type() == fs.ModeSymlink {
			target, err := os.Stat(path.Join(s.Path, entry.Name()))
			isDir = err == nil && target.IsDir()
		}
		if err := s.addPath(entry.Name(), isDir); err != nil {
			return err
		}
	}
	return nil
}

func find(ctx context.Context, s *search) error {
	// A pattern with no capitals matches either case.
	fold := func(name string) string { return name }
	if s.Glob == strings.ToLower(s.Glob) {
		fold = strings.ToLower
	}
	selects, err := compileGlob(s.Glob, s.Path)
	if err != nil {
		return err
	}
	return s.walk(ctx, func(name string, entry fs.DirEntry) error {
		if !selects(fold(name), entry.IsDir()) {
			return nil
		}
		return s.addPath(name, entry.IsDir())
	})
}

const (
	maxGlobBytes    = 16 << 10
	maxAlternatives = 1024
)

// compileGlob returns a test for paths relative to root. A leading "!" selects what does not
// match, and an empty glob selects everything.
func compileGlob(glob, root string) (func(name string, isDir bool) bool, error) {
	glob, negated := strings.CutPrefix(glob, "!")
	if glob == "" {
		return func(string, bool) bool { return true }, nil
	}
	if len(glob) > maxGlobBytes {
		return nil, fmt.Errorf("the glob is over the limit of %d KB", maxGlobBytes>>10)
	}
	if rest, ok := strings.CutPrefix(glob, strings.TrimSuffix(root, "/")+"/"); ok {
		glob = "/" + rest
	}
	glob = strings.TrimPrefix(glob, "./")
	patterns := []string{glob}
	for i := 0; i < len(patterns); {
		if alternatives := expandBraces(patterns[i]); alternatives != nil {
			patterns = slices.Replace(patterns, i, i+1, alternatives...)
		} else {
			if strings.HasPrefix(patterns[i], "#") || strings.HasPrefix(patterns[i], "!") {
				patterns[i] = `\` + patterns[i]
			}
			i++
		}
		if len(patterns) > maxAlternatives {
			return nil, fmt.Errorf("the glob has more than %d alternatives", maxAlternatives)
		}
	}
	matcher := ignore.ParseFile([]byte(strings.Join(patterns, "\n")))
	return func(name string, isDir bool) bool {
		matched, _ := matcher.Match(name, isDir)
		return matched != negated
	}, nil
}

// expandBraces expands the first {a,b} that has none inside it. It returns nil if there is none.
func expandBraces(pattern string) []string {
	open := -1
	for i := 0; i < len(pattern); i++ {
		switch {
		case pattern[i] == '\\':
			i++
		case pattern[i] == '{':
			open = i
		case pattern[i] == '}' && open >= 0:
			alternatives := strings.Split(pattern[open+1:i], ",")
			for j, alternative := range alternatives {
				alternatives[j] = pattern[:open] + alternative + pattern[i+1:]
			}
			return alternatives
		}
	}
	return nil
}
