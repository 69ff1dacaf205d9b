// Package pier holds the source of the guest, the program that runs inside a sandbox.
//
// The guest must be a static Linux binary that matches pier exactly. `go install` does not always make one
// (with cgo, or on a Mac), so pier carries the source and builds it when it has to.
package pier

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

//go:embed go.mod go.sum source.go changelog.go CHANGELOG.md cmd/pier-guest policy internal/bounded internal/descriptor internal/home internal/hostfile internal/hostpath internal/plain internal/slack internal/socket
//go:embed sandbox/cgroup sandbox/embedded/supervisor sandbox/guest sandbox/keeper sandbox/wire sandbox/workspace
var source embed.FS

// GuestSource returns a module in which ./cmd/pier-guest builds.
func GuestSource() fs.FS { return source }

// GuestVersion is a hash of [GuestSource], less its tests.
func GuestVersion() string {
	hash := sha256.New()
	buffer := make([]byte, 32<<10)
	for _, path := range guestFiles() {
		file, _ := source.Open(path)
		size, _ := io.CopyBuffer(hash, file, buffer)
		fmt.Fprintf(hash, "\x00%s\x00%d\x00", path, size)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// CarriesGuestSource reports whether a program's binary holds every file that [GuestVersion] covers.
// A guest carries the source that it was built from, so this tells the version of one that cannot be run to ask.
func CarriesGuestSource(binary []byte) bool {
	return !slices.ContainsFunc(guestFiles(), func(path string) bool {
		text, _ := source.ReadFile(path)
		return !bytes.Contains(binary, text)
	})
}

// guestFiles lists what the guest is built from. Reading an embedded file cannot fail.
func guestFiles() (paths []string) {
	_ = fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, _ error) error {
		if entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if !entry.IsDir() && !strings.HasSuffix(path, "_test.go") {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
