package ignore

import (
	"bytes"
	"slices"

	"pier/policy/internal/grams"
)

// A trie holds patterns by their globs, so that those that start alike are followed as one.
type trie struct {
	root  node
	edges map[edgeKey]*node // where each glob with a wildcard leads
}

type edgeKey struct {
	from   *node
	source string
}

// A node is a place in the patterns that share its leading globs.
type node struct {
	// Most nodes have one literal name after them, and are spared the map.
	name     string
	named    *node
	literals map[string]*node

	wild     *grams.Index[*edge]
	anyDepth *node // the place after a "**"
	ends     []end
}

// An end is a pattern that is matched in full.
type end struct {
	id      int
	dirOnly bool
}

type edge struct {
	glob glob
	to   node
}

func (t *trie) add(p pattern, id int) {
	n := &t.root
	for _, g := range p.globs {
		switch {
		case g.anyDepth():
			if n.anyDepth == nil {
				n.anyDepth = new(node)
			}
			n = n.anyDepth
		case g.literal():
			n = n.literalChild(g.tokens[0].text)
		default:
			n = t.wildChild(n, g)
		}
	}
	n.ends = append(n.ends, end{id, p.dirOnly})
}

func (n *node) literalChild(name string) *node {
	if n.named == nil {
		n.name, n.named = name, new(node)
	}
	if n.name == name {
		return n.named
	}
	if n.literals == nil {
		n.literals = map[string]*node{}
	}
	child := n.literals[name]
	if child == nil {
		child = new(node)
		n.literals[name] = child
	}
	return child
}

func (t *trie) wildChild(n *node, g glob) *node {
	key := edgeKey{n, g.source}
	if known := t.edges[key]; known != nil {
		return known
	}
	if t.edges == nil {
		t.edges = map[edgeKey]*node{}
	}
	if n.wild == nil {
		n.wild = new(grams.Index[*edge])
	}
	literals := make([]string, 0, 8)
	for _, token := range g.tokens {
		literals = append(literals, token.text)
	}
	g.tokens = slices.Clone(g.tokens)
	e := &edge{glob: g}
	n.wild.Add(e, literals...)
	t.edges[key] = &e.to
	return &e.to
}

// step appends the places that name leads to from n.
func (n *node) step(next []*node, name []byte) []*node {
	if n.name == string(name) {
		next = append(next, n.named)
	} else if to := n.literals[string(name)]; to != nil {
		next = append(next, to)
	}
	if n.wild != nil {
		for e := range n.wild.Candidates(name) {
			if e.glob.match(name) {
				next = append(next, &e.to)
			}
		}
	}
	return next
}

func (n *node) continues() bool { return n.named != nil || n.wild != nil || n.anyDepth != nil }

// crowd is [Set.Crowd] for the patterns that pass through n, which may be nil.
func (n *node) crowd() int {
	if n == nil {
		return 0
	}
	const visit = 8 // as dear as this many bytes of a glob
	total := n.named.crowd()
	for _, to := range n.literals {
		total = max(total, to.crowd())
	}
	if n.wild != nil {
		total += n.wild.Crowd(func(e *edge) int { return len(e.glob.source) + e.to.crowd() })
	}
	return total + visit + len(n.ends) + n.anyDepth.crowd()
}

// walk follows all patterns along path at once, and reports each match of the path or an ancestor, outermost first.
// It returns whether a pattern has been matched in part by the names in path.
func (t *trie) walk(path []byte, isDir bool, found func(Match)) (partial bool) {
	var places, spare, deepPlaces [16]*node
	current, next, deep := append(places[:0], &t.root), spare[:0], deepPlaces[:0]
	var deeper map[*node]bool // those of deep that are too many to search
	for depth := 1; len(path) > 0; depth++ {
		var name []byte
		name, path, _ = bytes.Cut(path, []byte("/"))
		if len(name) == 0 || string(name) == "." {
			depth--
			continue
		}
		for _, at := range current {
			next = at.step(next, name)
			if at = at.anyDepth; at == nil || slices.Contains(deep[:min(len(deep), len(deepPlaces))], at) || deeper[at] {
				continue
			}
			if deep = append(deep, at); len(deep) > len(deepPlaces) {
				if deeper == nil {
					deeper = map[*node]bool{}
				}
				deeper[at] = true
			}
		}
		for _, at := range deep {
			next = at.step(next, name)
		}
		partial = false
		for _, at := range next {
			partial = partial || at.continues()
			for _, e := range at.ends {
				if !e.dirOnly || isDir || len(path) > 0 {
					found(Match{ID: e.id, Depth: depth, Whole: len(path) == 0})
				}
			}
		}
		current, next = next, current[:0]
	}
	// A leading "**" does not count: such a pattern goes along with a folder that moves.
	return partial || slices.ContainsFunc(deep, func(at *node) bool { return at != t.root.anyDepth })
}
