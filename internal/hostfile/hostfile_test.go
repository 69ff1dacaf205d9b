package hostfile

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFailedReplaceLeavesTheOldFileAlone(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("the disk is full")
	path := filepath.Join(dir, "file")
	for _, step := range []struct {
		text, want string
		err        error
	}{{"first", "first", nil}, {"half", "first", failure}, {"", "", nil}} {
		err := ReplaceAt(path, 0o600, func(file *os.File) error {
			_, err := file.WriteString(step.text)
			return cmp.Or(err, step.err)
		})
		data, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); !errors.Is(err, step.err) || string(data) != step.want || len(entries) != 1 {
			t.Errorf("writing %q: %v, and the folder has %v with %q", step.text, err, entries, data)
		}
	}
}

func TestALockIsAwaitedUntilTheContextEnds(t *testing.T) {
	name := filepath.Join(t.TempDir(), "new", "lock")
	unlock, err := Lock(t.Context(), name, func() { t.Error("waited for a free lock") })
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Lock(ctx, name, cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("a second lock: %v", err)
	}
	if unlock, err = Lock(t.Context(), name, unlock); err != nil {
		t.Fatal(err)
	}
	unlock()
}
