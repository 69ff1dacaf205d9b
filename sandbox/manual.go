package sandbox

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"pier/docs"
)

// ManualDir is where the sandbox has pier's docs. They lie beside the guest, so they need no mount of their own.
const ManualDir = guestMount + "/docs"

// installManual brings the pages in a guest's folder up to date. Two versions of pier may share a guest.
func installManual(guestDir string) error {
	dir := filepath.Join(guestDir, path.Base(ManualDir))
	pages, err := fs.Glob(docs.Pages, "*")
	if err := errors.Join(err, makeReadableDir(dir)); err != nil {
		return err
	}
	for _, name := range pages {
		page, _ := docs.Pages.ReadFile(name) // it is embedded
		if installed, _ := os.ReadFile(filepath.Join(dir, name)); !bytes.Equal(installed, page) {
			err = errors.Join(err, writeReadable(dir, name, string(page)))
		}
	}
	return err
}
