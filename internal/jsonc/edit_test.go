package jsonc

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

func TestSaveEditsListsAndRemoves(t *testing.T) {
	for _, c := range []struct {
		before, after string
		value         any
		names         []string
	}{
		{"", "{\n  \"l\": [\n    \"a&b\"\n  ]\n}\n", "a&b", []string{"l", Append}},
		{"{\"l\": [\n    1 // one\n  ]}", "{\"l\": [\n    1, // one\n    2\n  ]}\n", 2, []string{"l", Append}},
		{`{"l": [1, /* two */ 2]}`, "{\"l\": [ /* two */ 2]}\n", Delete{}, []string{"l", "0"}},
		{`{"l": [1, 2]}`, "{\"l\": [1]}\n", Delete{}, []string{"l", "1"}},
		{`{"a": 1, "b": 2, "a": 3}`, "{ \"b\": 2}\n", Delete{}, []string{"a"}},
		{`{"l": {}}`, `{"l": {}}`, 1, []string{"l", Append}},
		{`{"l": [1]}`, `{"l": [1]}`, 1, []string{"l", "1"}},
	} {
		path := filepath.Join(t.TempDir(), "f.json")
		_ = os.WriteFile(path, []byte(c.before), 0o600)
		err := Save(path, c.value, c.names...)
		if got, _ := os.ReadFile(path); string(got) != c.after || (err != nil) != (c.before == c.after) {
			t.Errorf("%q, %q: got %q, %v", c.before, c.names, got, err)
		}
	}
}

func TestSaveInProjectFollowsNoLinkOut(t *testing.T) {
	project, outside := t.TempDir(), t.TempDir()
	_ = os.WriteFile(project+"/hidden.json", []byte("{}"), 0o600)
	_ = os.Symlink(outside, project+"/.pi")
	_ = os.Symlink("hidden.json", project+"/link.json")
	for _, name := range []string{"/.pi/settings.json", "/link.json"} {
		if SaveInProject(project, project+name, 1, "a") == nil {
			t.Errorf("%s was written", name)
		}
	}
	if made, _ := os.ReadDir(outside); len(made) > 0 {
		t.Errorf("outside the project: %v", made)
	}
}

func TestSavesAtOnceAllCount(t *testing.T) {
	path := filepath.Join(t.TempDir(), "settings.json")
	var savers sync.WaitGroup
	for i := range 20 {
		savers.Go(func() {
			if err := Save(path, i, strconv.Itoa(i)); err != nil {
				t.Error(err)
			}
		})
	}
	savers.Wait()
	var saved map[string]int
	if err := ReadFile(path, &saved); err != nil || len(saved) != 20 {
		t.Errorf("saved %v, %v", saved, err)
	}
}

func FuzzEdit(f *testing.F) {
	f.Add([]byte("\ufeff// why\r\n{\"a\": {\"b\": 1, /* x */},}"))
	f.Add([]byte("null // none"))
	f.Fuzz(func(t *testing.T, data []byte) {
		edited, err := edit("a.json", data, "set", []string{"a", "b"})
		if err != nil {
			return
		}
		var file, inner map[string]json.RawMessage
		if err := Unmarshal("a.json", edited, &file); err != nil || json.Unmarshal(file["a"], &inner) != nil || string(inner["b"]) != `"set"` {
			t.Errorf("%q became %q: %v", data, edited, err)
		}
	})
}
