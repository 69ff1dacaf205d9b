// Package grams finds, among many patterns, the few that a text could match.
//
// Each pattern is filed under one gram: up to four bytes that every text it matches must contain.
package grams

import (
	"iter"
	"math/bits"
	"slices"
)

const (
	longest = 4
	// few is how many items are quicker to try than to look up.
	few = 2
)

// An Index holds items that stand for patterns. The zero value is empty. Lookups may run concurrently.
type Index[T any] struct {
	always  []T
	buckets []bucket[T]
	byGram  map[uint64]int32
	// lengths has, for each byte, a bit for each length of gram that starts with it.
	lengths *[256]uint8
}

type bucket[T any] struct {
	items []T
	// common marks a gram so short that any text may have it.
	common bool
}

func key[S string | []byte](gram S) uint64 {
	k := uint64(1)
	for i := range len(gram) {
		k = k<<8 | uint64(gram[i])
	}
	return k
}

// Add files an item whose pattern matches only texts that contain all the literals.
func (x *Index[T]) Add(item T, literals ...string) {
	gram := x.rarest(literals)
	if gram == "" || len(x.always) < few {
		x.always = append(x.always, item)
		return
	}
	if x.byGram == nil {
		x.byGram, x.lengths = map[uint64]int32{}, new([256]uint8)
	}
	at, known := x.byGram[key(gram)]
	if !known {
		at, x.buckets = int32(len(x.buckets)), append(x.buckets, bucket[T]{common: len(gram) <= 2})
		x.byGram[key(gram)] = at
		x.lengths[gram[0]] |= 1 << len(gram)
	}
	x.buckets[at].items = append(x.buckets[at].items, item)
}

// rarest returns the gram with the fewest items so far, and of those the longest.
func (x *Index[T]) rarest(literals []string) (best string) {
	fewest := 0
	for _, literal := range literals {
		size := min(len(literal), longest)
		for i := 0; size > 0 && i+size <= len(literal); i++ {
			gram, count := literal[i:i+size], 0
			if at, known := x.byGram[key(gram)]; known {
				count = len(x.buckets[at].items)
			}
			if best == "" || count < fewest || count == fewest && size > len(best) {
				best, fewest = gram, count
			}
		}
	}
	return best
}

// Candidates yields, once each, the items whose patterns text could match. It allocates nothing for a short text.
func (x *Index[T]) Candidates(text []byte) iter.Seq[T] {
	return func(yield func(T) bool) { x.each(text, yield) }
}

func (x *Index[T]) each(text []byte, yield func(T) bool) {
	for _, item := range x.always {
		if !yield(item) {
			return
		}
	}
	if x.byGram == nil {
		return
	}
	found := make([]int32, 0, 64)
	for i, first := range text {
		for lengths := x.lengths[first]; lengths != 0; lengths &= lengths - 1 {
			if end := i + bits.TrailingZeros8(lengths); end <= len(text) {
				if at, known := x.byGram[key(text[i:end])]; known {
					found = append(found, at)
				}
			}
		}
	}
	slices.Sort(found)
	for _, at := range slices.Compact(found) {
		for _, item := range x.buckets[at].items {
			if !yield(item) {
				return
			}
		}
	}
}

// Crowd adds up the weights of the items that the index cannot tell apart: those that any text may bring up,
// and those of the heaviest other gram.
func (x *Index[T]) Crowd(weight func(T) int) int {
	sum := func(items []T) (total int) {
		for _, item := range items {
			total += weight(item)
		}
		return total
	}
	common, heaviest := sum(x.always), 0
	for _, b := range x.buckets {
		if b.common {
			common += sum(b.items)
		} else {
			heaviest = max(heaviest, sum(b.items))
		}
	}
	return common + heaviest
}
