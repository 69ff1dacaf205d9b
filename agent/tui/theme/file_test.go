package theme

import (
	"strings"
	"testing"

	"github.com/charmbracelet/colorprofile"

	"pier/internal/plain"
)

func FuzzAdd(f *testing.F) {
	f.Add([]byte(`{"name": "t", "vars": {"a": "b", "b": "#f0a"}, "colors": {"accent": "a", "text": 200, "error": ""}}`))
	f.Add([]byte(`{"name": "t", "colors": {"accent": "okhsl(1e300deg 80% 0.5)", "text": "oklch(-1 9 30)"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		set := Set{}
		if set.Add("t.json", data) != nil {
			return
		}
		for _, theme := range set {
			for _, shown := range []Theme{theme, theme.For(colorprofile.ANSI256)} {
				if painted := shown.Paint(Accent, "x") + shown.Paint(Text, "y"); plain.Text(painted) != "xy" || strings.Contains(painted, "-") {
					t.Errorf("%s paints %q", data, painted)
				}
			}
		}
	})
}
