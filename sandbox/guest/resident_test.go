//go:build linux

package guest

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLoadedWithFindsWhatTheShellMaps(t *testing.T) {
	shell := findShell()
	maps, err := exec.CommandContext(t.Context(), shell, "-c", `cat /proc/$$/maps; true`).Output()
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, path := range loadedWith(shell) {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			found = append(found, real)
		}
	}
	checked := 0
	for field := range strings.FieldsSeq(string(maps)) {
		if name := filepath.Base(field); name == "bash" || strings.HasPrefix(name, "libc.so") || strings.HasPrefix(name, "ld-") {
			if checked++; !slices.Contains(found, field) {
				t.Errorf("%s is not among %q", field, found)
			}
		}
	}
	if checked == 0 {
		t.Errorf("nothing was recognised in:\n%s", maps)
	}
}
