package untar_test

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pier/internal/untar"
)

func pack(headers ...tar.Header) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, header := range headers {
		_ = archive.WriteHeader(&header) // a fuzzer's header may be one that tar cannot hold
	}
	return packed.Bytes()
}

// extract fails the test if anything appears beside the root.
func extract(t *testing.T, archive []byte) error {
	above := t.TempDir()
	dir := filepath.Join(above, "root")
	_ = os.Mkdir(dir, 0o700) // OpenRoot reports a failure
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	_, err = untar.Extract(bytes.NewReader(archive), root, untar.Limits{Bytes: 1 << 30, Entries: 3}, nil)
	if beside, _ := os.ReadDir(above); len(beside) != 1 {
		t.Errorf("the folder above has %v", beside)
	}
	return err
}

func TestLimits(t *testing.T) {
	if err := extract(t, pack(tar.Header{Name: "a"}, tar.Header{Name: "b"}, tar.Header{Name: "c"})); err != nil {
		t.Error(err)
	}
	for want, archive := range map[string][]byte{
		"3 files":          pack(tar.Header{Name: "a"}, tar.Header{Name: "b"}, tar.Header{Name: "c"}, tar.Header{Name: "d"}),
		"more than 1 GiB":  pack(tar.Header{Name: "a", Size: 1<<30 + 1}),
		"128 folders deep": pack(tar.Header{Name: strings.Repeat("a/", 100_000)}),
	} {
		if err := extract(t, archive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzExtract(f *testing.F) {
	f.Add(byte(tar.TypeSymlink), "link", "..", byte(tar.TypeReg), "link/file", "")
	f.Add(byte(tar.TypeDir), "../folder", "", byte(tar.TypeLink), "../hard", "folder")
	f.Fuzz(func(t *testing.T, kind byte, name, target string, kind2 byte, name2, target2 string) {
		_ = extract(t, pack(tar.Header{Typeflag: kind, Name: name, Linkname: target}, tar.Header{Typeflag: kind2, Name: name2, Linkname: target2}))
	})
}
