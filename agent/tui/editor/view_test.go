package editor

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"pier/agent/tui/keys"
)

func TestLayoutAfterAnEditIsThatOfTheWholeDraft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := New(keys.Default())
		for range 20 {
			e.width = rapid.SampledFrom([]int{6, 6, 6, 9}).Draw(t, "width")
			chars := []rune(e.text)
			from := rapid.IntRange(0, len(chars)).Draw(t, "from")
			to := min(from+rapid.IntRange(0, 3).Draw(t, "length"), len(chars))
			e.Replace(len(string(chars[:from])), len(string(chars[:to])), rapid.StringOf(rapid.RuneFrom([]rune("ab \n\t界\u0301"))).Draw(t, "text"))
			if got, want := e.layout(), e.wrap(nil, 0); !slices.Equal(got, want) {
				t.Fatalf("%q: got %v, want %v", e.text, got, want)
			}
		}
	})
}
