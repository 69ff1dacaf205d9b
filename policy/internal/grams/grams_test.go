package grams

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEveryMatchIsACandidateOnce(t *testing.T) {
	word := rapid.StringOfN(rapid.RuneFrom([]rune("ab\x00é")), 0, 6, -1)
	rapid.Check(t, func(t *rapid.T) {
		patterns := rapid.SliceOfN(rapid.SliceOfN(word, 0, 2), 1, 30).Draw(t, "patterns")
		var x Index[int]
		for id, literals := range patterns {
			x.Add(id, literals...)
		}
		text := strings.Join(rapid.SliceOfN(word, 0, 4).Draw(t, "text"), "") + strings.Join(rapid.SampledFrom(patterns).Draw(t, "match"), "")
		times := make([]int, len(patterns))
		for id := range x.Candidates([]byte(text)) {
			times[id]++
		}
		for id, literals := range patterns {
			if matches := !slices.ContainsFunc(literals, func(l string) bool { return !strings.Contains(text, l) }); times[id] > 1 || matches && times[id] == 0 {
				t.Fatalf("%q came up %d times for %q", literals, times[id], text)
			}
		}
	})
}

func TestPatternsThatAreMostlyAlikeAreToldApart(t *testing.T) {
	var x Index[int]
	for id := range 10_000 {
		x.Add(id, "services-", fmt.Sprint("-report-", id, "-"), ".json")
	}
	found := slices.Collect(x.Candidates([]byte("services-a-report-7777-b.json")))
	if crowd := x.Crowd(func(int) int { return 1 }); !slices.Contains(found, 7777) || len(found) > 30 || crowd > 30 {
		t.Errorf("a crowd of %d, and the candidates %v", crowd, found)
	}
}
