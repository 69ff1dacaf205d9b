package bounded_test

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pier/internal/bounded"
)

func TestReadFile(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(os.WriteFile(in("full"), make([]byte, 1024), 0o600), os.WriteFile(in("over"), make([]byte, 1025), 0o600), syscall.Mkfifo(in("fifo"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if data, err := bounded.ReadFile(in("full"), 1024); err != nil || len(data) != 1024 {
		t.Errorf("a file at the limit: %d bytes, %v", len(data), err)
	}
	if data, err := bounded.ReadFile(os.DevNull, 1024); err != nil || len(data) != 0 {
		t.Errorf("%s: %d bytes, %v", os.DevNull, len(data), err)
	}
	for path, want := range map[string]error{in("over"): syscall.EFBIG, in("fifo"): bounded.ErrNotRegular, dir: bounded.ErrNotRegular, "/dev/zero": bounded.ErrNotRegular, in("none"): fs.ErrNotExist} {
		if data, err := bounded.ReadFile(path, 1024); data != nil || !errors.Is(err, want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: %d bytes, %v; want %v", path, len(data), err, want)
		}
	}
}

func TestReadAll(t *testing.T) {
	if data, err := bounded.ReadAll(strings.NewReader("abc"), 3); err != nil || string(data) != "abc" {
		t.Errorf("a stream at the limit: %q, %v", data, err)
	}
	for limit, want := range map[int64]string{1000: "larger than 1000 bytes", 64 << 10: "larger than 64 KiB", 1 << 20: "larger than 1 MiB"} {
		if _, err := bounded.ReadAll(rand.Reader, limit); err == nil || err.Error() != want {
			t.Errorf("an endless stream: %v, want %s", err, want)
		}
	}
}
