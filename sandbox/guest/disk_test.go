//go:build linux

package guest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"pier/sandbox/wire"
)

func TestDiskVerdict(t *testing.T) {
	const MiB = 1 << 20
	for _, c := range []struct {
		name                        string
		limit, used, stopped, spare int64
		want                        string
	}{
		{"within the limit", 160, 160, 0, 9000, ""},
		{"past the limit", 160, 161, 0, 9000, "limits.disk is 160 MiB"},
		{"making room, still past it", 160, 205, 200, 9000, ""},
		{"growing again", 160, 210, 200, 9000, "limits.disk is 160 MiB"},
		{"no limit", 0, 90000, 0, 1, ""},
		{"no limit, and the last of the disk", 0, 64, 0, 0, "the disk is nearly full"},
		{"a limit that is larger than the disk", 9000, 500, 0, -1, "the disk is nearly full"},
		{"someone else has filled it", 160, 63, 0, -1000, ""},
	} {
		g := diskGuard{Disk: wire.Disk{Limit: c.limit * MiB}, used: c.used * MiB, stopped: c.stopped * MiB, spare: c.spare * MiB}
		if got := g.breach(); got != c.want {
			t.Errorf("%s: %q, want %q", c.name, got, c.want)
		}
	}
}

func TestDiskUseCountsBlocksOnce(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	for _, err := range []error{
		os.WriteFile(file, make([]byte, 1<<20), 0o600), os.Link(file, file+"-link"), os.Symlink(file, file+"-symlink"),
		os.WriteFile(file+"-sparse", nil, 0o600), os.Truncate(file+"-sparse", 1<<30),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if used := diskUse([]string{dir}, nil, lifetime{began: time.Now().Add(-time.Hour)}); used < 1<<20 || used >= 2<<20 {
		t.Errorf("%d bytes, want one MiB", used)
	}
	if used := diskUse([]string{dir}, nil, lifetime{began: time.Now().Add(time.Hour)}); used != 0 {
		t.Errorf("%d bytes in files from before the run", used)
	}
	// The run begins tomorrow. Its clock is then set back, to the time of the files or to long before.
	for back, want := range map[time.Duration]bool{24 * time.Hour: true, 48 * time.Hour: false} {
		life := lifetime{began: time.Now().Add(24 * time.Hour)}
		life.note(life.began.Add(-back - time.Hour))
		life.note(life.began.Add(-back + time.Hour))
		if used := diskUse([]string{dir}, nil, life); used >= 1<<20 != want {
			t.Errorf("with the clock set back by %v, %d bytes count", back, used)
		}
	}
}
