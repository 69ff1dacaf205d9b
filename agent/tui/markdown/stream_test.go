package markdown

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pier/agent/tui/theme"
)

func TestALongBlockIsNotLaidOutAgain(t *testing.T) {
	var code strings.Builder
	for i := range 600 {
		fmt.Fprintf(&code, "# line %d of the *code*, which is no heading\n", i)
	}
	source, plain := "Before.\n\n```sh\n"+code.String()+"```\n\nAfter.\n\nThe end.", &theme.Theme{}
	var stream Stream
	for end := 0; end < len(source); end += 777 {
		if stream.Render(plain, source[:end], 80); end-stream.settled > longestOpen+100 {
			t.Fatalf("%d bytes are laid out for each piece", end-stream.settled)
		}
	}
	if got, want := stream.Render(plain, source, 80), Render(plain, source, 80); !slices.Equal(got, want) {
		t.Errorf("got %d rows, want %d:\n%s", len(got), len(want), strings.Join(got, "\n"))
	}
}
