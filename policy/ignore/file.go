package ignore

import "strings"

// A File holds the patterns of one .gitignore.
type File struct {
	trie    trie
	negated []bool
}

// ParseFile reads a .gitignore. Like git, it passes over lines that can never match.
func ParseFile(data []byte) *File {
	f, reader := new(File), new(parser)
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		line, _, _ = strings.Cut(line, "\x00") // git reads a line as a C string
		line, negated := strings.CutPrefix(line, "!")
		if p, err := reader.parse(line, false); err == nil {
			f.trie.add(p, len(f.negated))
			f.negated = append(f.negated, negated)
		}
	}
	return f
}

// Match applies the last pattern that matches path, which is relative to the file's folder.
// If none does, decided is false and the files of outer folders have their say.
// Ancestors are not considered: a walk does not enter an ignored folder.
func (f *File) Match(path string, isDir bool) (ignored, decided bool) {
	var buffer [512]byte
	last := -1
	f.trie.walk(append(buffer[:0], path...), isDir, func(m Match) {
		if m.Whole {
			last = max(last, m.ID)
		}
	})
	return last >= 0 && !f.negated[last], last >= 0
}
