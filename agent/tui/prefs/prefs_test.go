package prefs

import (
	"os"
	"path/filepath"
	"testing"

	"pier/internal/jsonc"
)

func TestSaveKeepsTheRest(t *testing.T) {
	for before, want := range map[string]string{
		"":                        "{\n  \"terminal\": {\n    \"showImages\": false\n  }\n}\n",
		"// none yet":             "// none yet\n{\n  \"terminal\": {\n    \"showImages\": false\n  }\n}\n",
		"{\n  \"a\": 1 // why\n}": "{\n  \"a\": 1, // why\n  \"terminal\": {\n    \"showImages\": false\n  }\n}\n",
		"\uFEFF{\"terminal\": {\"showImages\": true /* x */, \"b\": 2,},}": "{\"terminal\": {\"showImages\": false /* x */, \"b\": 2,},}\n",
		`{"terminal": 3}`: "",
		`{"broken`:        "",
	} {
		path := filepath.Join(t.TempDir(), "settings.json")
		if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		err := jsonc.Save(path, false, "terminal", "showImages")
		if refused := want == ""; refused != (err != nil) {
			t.Errorf("saving into %q: %v", before, err)
		} else if refused {
			want = before
		} else if p, err := Load(path); err != nil || p.Terminal.ShowImages {
			t.Errorf("after saving into %q, Load gives %+v, %v", before, p, err)
		}
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%q became %q, want %q", before, got, want)
		}
	}
}
