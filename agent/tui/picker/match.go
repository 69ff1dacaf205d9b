package picker

import (
	"slices"
	"strings"
)

// Rank returns the items in whose label the letters of each word of the query come in order, the closest first.
func Rank(items []Item, query string) []Item {
	words := strings.Fields(strings.ToLower(query))
	if len(words) == 0 {
		return items
	}
	type match struct{ index, cost int }
	var matches []match
next:
	for i := range items {
		label, total := strings.ToLower(items[i].Label), 0
		for _, word := range words {
			cost, found := distance(label, word)
			if !found {
				continue next
			}
			total += cost
		}
		matches = append(matches, match{i, total + min(len(label), 99)})
	}
	slices.SortStableFunc(matches, func(a, b match) int { return a.cost - b.cost })
	ranked := make([]Item, len(matches))
	for i, m := range matches {
		ranked[i] = items[m.index]
	}
	return ranked
}

// distance favours a word that starts the last part of a path, then one that is whole, then one with few gaps.
func distance(label, word string) (cost int, found bool) {
	const step = 100
	name := label[strings.LastIndexByte(strings.TrimSuffix(label, "/"), '/')+1:]
	switch {
	case strings.HasPrefix(name, word):
		return 0, true
	case strings.Contains(name, word):
		return step, true
	case strings.Contains(label, word):
		return 2 * step, true
	}
	cost = 2 * step
	for _, r := range word {
		i := strings.IndexRune(label, r)
		if i < 0 {
			return 0, false
		}
		if i > 0 {
			cost += step
		}
		label = label[i+len(string(r)):]
	}
	return cost, true
}

// Search returns the items that hold every word of the query, in the order that they have.
func Search(items []Item, query string) []Item {
	words := strings.Fields(strings.ToLower(query))
	if len(words) == 0 {
		return items
	}
	var found []Item
	for i := range items {
		item := &items[i]
		if item.searched == "" {
			item.searched = strings.ToLower(item.Label + " " + item.Detail + " " + item.Hidden)
		}
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(item.searched, word) }) {
			found = append(found, *item)
		}
	}
	return found
}
