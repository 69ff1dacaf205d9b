package resource

import (
	"strings"

	"pier/policy/ignore"
)

// Ignores is the ignore files of a folder and those above it. Nil ignores nothing.
type Ignores struct {
	dir      string
	patterns *ignore.File
	above    *Ignores
}

// With adds an ignore file of the folder dir.
func (i *Ignores) With(dir string, data []byte) *Ignores {
	return &Ignores{dir, ignore.ParseFile(data), i}
}

// Match reports whether a path is ignored. It is named in the same way as the folders.
func (i *Ignores) Match(path string, isDir bool) bool {
	for ; i != nil; i = i.above {
		if ignored, decided := i.patterns.Match(strings.TrimPrefix(path, i.dir+"/"), isDir); decided {
			return ignored
		}
	}
	return false
}
