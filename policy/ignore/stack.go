package ignore

import "strings"

// A Stack is the ignore files of a folder and of those above it. Nil ignores nothing.
type Stack struct {
	folder   string // ends with a slash
	patterns *File
	above    *Stack
}

// With adds an ignore file of the folder dir, which comes before those that are there.
func (s *Stack) With(dir string, data []byte) *Stack {
	return &Stack{strings.TrimSuffix(dir, "/") + "/", ParseFile(data), s}
}

// Match reports whether a path is ignored, leaving its ancestors aside. It is named in the same way as the folders.
func (s *Stack) Match(path string, isDir bool) bool {
	for ; s != nil; s = s.above {
		if ignored, decided := s.patterns.Match(strings.TrimPrefix(path, s.folder), isDir); decided {
			return ignored
		}
	}
	return false
}
