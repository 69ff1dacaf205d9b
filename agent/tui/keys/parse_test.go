package keys

import "testing"

func FuzzParse(f *testing.F) {
	for _, key := range []string{"Shift + Ctrl + X", "ctrl++", "f12", "pageUp", "+", ""} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		stroke, err := parse(key)
		if again, againErr := parse(stroke); err == nil && (againErr != nil || again != stroke) {
			t.Errorf("%q is %q, but that is %q, %v", key, stroke, again, againErr)
		}
	})
}
