package mirror

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

// Whatever is made of a damaged ledger is the same once it has been written again.
func FuzzLedger(f *testing.F) {
	sample, err := os.ReadFile("testdata/ledger-v1")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	name := filepath.Join(f.TempDir(), "ledger")
	f.Fuzz(func(t *testing.T, data []byte) {
		first, second := ledger{name: name}, ledger{name: name}
		defer first.close()
		defer second.close()
		for _, err := range []error{os.WriteFile(name, data, 0o600), first.load(true), first.rewrite(), second.load(false)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if !reflect.DeepEqual(first.nodes, second.nodes) {
			t.Error("it reads differently the second time")
		}
	})
}
