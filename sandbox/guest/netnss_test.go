//go:build linux

package guest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNSSListKeepsTheSandboxsOwnEntries(t *testing.T) {
	home := t.TempDir()
	file := filepath.Join(home, ".local/share/pki/nssdb/pkcs11.txt")
	const own = "library=\nname=its own\n\n"
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{os.WriteFile(file, []byte(own), 0o600), listForNSS(home, "/earlier"), listForNSS(home, "/latest")} {
		if err != nil {
			t.Fatal(err)
		}
	}
	list, _ := os.ReadFile(file)
	if text := string(list); !strings.HasPrefix(text, own) || strings.Contains(text, "/earlier") || strings.Count(text, "sql:/latest") != 1 {
		t.Errorf("the list is now:\n%s", list)
	}
}
