// Package hostpath tells how the host's paths relate once links are followed.
//
// The host reads some files that the user named, and trusts them. One that lies in the project, or is reached
// through a link there, is the sandbox's to change.
package hostpath

import (
	"os"
	"path/filepath"
	"strings"
)

// Within returns path relative to dir, if it is dir or inside it. It is blind to case, as the file system may be.
func Within(dir, path string) (string, bool) {
	dir = strings.TrimSuffix(dir, "/") + "/"
	path += "/"
	if len(path) < len(dir) || !strings.EqualFold(path[:len(dir)], dir) {
		return "", false
	}
	return strings.TrimSuffix(path[len(dir):], "/"), true
}

// Under reports whether path is dir or lies below it, by their letters alone. Nothing is under "".
func Under(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return dir != "" && err == nil && filepath.IsLocal(rel)
}

// Real resolves the links in an absolute path, which need not exist.
func Real(path string) string {
	places := stations(path)
	return places[len(places)-1]
}

// Through returns the places inside dir, relative to it, that decide where an absolute path leads:
// links on the way, and the end.
func Through(dir, path string) (inside []string) {
	if dir == "" {
		return nil
	}
	dir = Real(dir)
	for _, place := range stations(path) {
		if rel, ok := Within(dir, place); ok {
			inside = append(inside, rel)
		}
	}
	return inside
}

func stations(path string) (places []string) {
	const maxLinks = 64
	at, rest := "/", strings.Split(path, "/")
	for len(rest) > 0 && len(places) < maxLinks {
		next := filepath.Join(at, rest[0])
		target, err := os.Readlink(next)
		if rest = rest[1:]; err != nil {
			at = next
			continue
		}
		places, rest = append(places, next), append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			at = "/"
		}
	}
	return append(places, at)
}
