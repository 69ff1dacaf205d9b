package ignore

// A Set holds patterns that match without regard to case or Unicode form. The zero value is empty.
// Lookups may run concurrently, and allocate nothing for ASCII paths of ordinary length.
type Set struct {
	trie   trie
	parser parser
}

// A Match is a pattern that covers a path.
type Match struct {
	ID    int
	Depth int  // how many names of the path the pattern matched
	Whole bool // whether those are all of them
}

// Add adds a pattern under an id of the caller's choice. A leading "!" or "#" has no special meaning.
func (s *Set) Add(text string, id int) error {
	p, err := s.parser.parse(text, true)
	if err == nil {
		s.trie.add(p, id)
	}
	return err
}

// Check returns the error that [Set.Add] would.
func (s *Set) Check(text string) error {
	_, err := s.parser.parse(text, true)
	return err
}

// Crowd tells how many bytes of patterns a path may have to be compared with one by one, for want of literal text
// in which they differ.
func (s *Set) Crowd() int { return s.trie.root.crowd() }

// Each reports every pattern that matches path or one of its ancestors, outermost first.
func (s *Set) Each(path string, isDir bool, found func(Match)) {
	var buffer [512]byte
	s.trie.walk(fold(buffer[:0], path), isDir, found)
}

// Leads reports whether some pattern depends on the place of the folder at path:
// it matches things inside the folder that it would miss if the folder were elsewhere.
func (s *Set) Leads(path string) bool {
	var buffer [512]byte
	return s.trie.walk(fold(buffer[:0], path), true, func(Match) {})
}
