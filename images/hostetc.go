package images

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// harmlessSettings match what programs need of /etc. Where a tool keeps logins too (pip.conf, npmrc, gitconfig,
// maven/settings.xml, apt), it does without its settings.
func harmlessSettings() []string {
	return strings.Fields(`
		alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-*.path
		os-release lsb-release debian_version localtime timezone locale.alias
		services protocols mime.types magic terminfo inputrc fonts
		ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted crypto-policies
		pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf pki/ca-trust/extracted pki/java
		python3/debian_config maven/m2.conf maven/logging chromium.d/default-flags
		java-*/security java-*/jvm-*.cfg java-*/logging.properties`)
}

// ownSettings are written afresh. The empty ones are mount points.
func ownSettings() map[string]string {
	return map[string]string{
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
		"passwd":        "", "group": "", "hosts": "", "hostname": "", "resolv.conf": "",
	}
}

// copySettings returns a folder in cache that holds "etc", a copy of the harmless settings, and "empty".
func copySettings(etc, cache string) (string, error) {
	var names []string
	hash := sha256.New()
	top, _ := os.ReadDir(etc)
	for _, pattern := range harmlessSettings() {
		// Reading /etc once is much of the cost of a start, so Glob is left only the names below it.
		first, rest, _ := strings.Cut(pattern, "/")
		for _, entry := range top {
			if matched, _ := filepath.Match(first, entry.Name()); matched {
				matches, _ := fs.Glob(os.DirFS(etc), filepath.Join(entry.Name(), rest))
				names = append(names, matches...)
			}
		}
	}
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(etc, name)); err == nil {
			fmt.Fprintln(hash, name, info.ModTime().UnixNano())
		}
	}
	dir := filepath.Join(cache, fmt.Sprintf("v1-%x", hash.Sum(nil)[:8]))
	if exists(dir) {
		return dir, nil
	}

	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", err
	}
	removeOld(cache)
	partial, err := os.MkdirTemp(cache, "partial")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := writeSettings(etc, names, partial); err != nil {
		return "", err
	}
	if err := os.Rename(partial, dir); err != nil && !exists(dir) { // another run may have been first
		return "", err
	}
	return dir, nil
}

// removeOld clears away the copies that were superseded over a month ago. A container may still have a later one.
func removeOld(cache string) {
	entries, _ := os.ReadDir(cache)
	var old []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 30*24*time.Hour {
			old = append(old, info)
		}
	}
	slices.SortFunc(old, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range old[min(1, len(old)):] {
		os.RemoveAll(filepath.Join(cache, info.Name()))
	}
}

func writeSettings(etc string, names []string, dir string) error {
	files := map[string][]byte{}
	links := map[string]map[string]string{".": {"mtab": "/proc/mounts"}} // by folder and name
	for name, content := range ownSettings() {
		files[name] = []byte(content)
	}
	for _, name := range names {
		// What cannot be read is left out, like all that others may not read.
		_ = filepath.WalkDir(filepath.Join(etc, name), func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return nil
			}
			name := strings.TrimPrefix(path, etc+"/")
			if entry.Type() == fs.ModeSymlink {
				if target, err := os.Readlink(path); err == nil {
					parent := filepath.Dir(name)
					if links[parent] == nil {
						links[parent] = map[string]string{}
					}
					links[parent][entry.Name()] = target
				}
				return nil
			}
			info, err := entry.Info()
			if public := err == nil && info.Mode()&0o004 != 0; !public && entry.IsDir() {
				return fs.SkipDir
			} else if public && entry.Type().IsRegular() && !slices.Contains([]string{".key", ".p12", ".pfx"}, filepath.Ext(name)) {
				if content, err := os.ReadFile(path); err == nil && !bytes.Contains(content, []byte("PRIVATE KEY")) {
					files[name] = content
				}
			}
			return nil
		})
	}

	made := map[string]bool{dir: true}
	var folder func(path string) error
	folder = func(path string) error { // modes are set apart from the umask: the sandbox's user may be another
		if made[path] {
			return nil
		}
		made[path] = true
		return errors.Join(folder(filepath.Dir(path)), os.Mkdir(path, 0o755), os.Chmod(path, 0o755))
	}
	err := folder(filepath.Join(dir, "empty"))
	for name, content := range files {
		if path := filepath.Join(dir, "etc", name); err == nil {
			err = errors.Join(folder(filepath.Dir(path)), os.WriteFile(path, content, 0o644), os.Chmod(path, 0o644))
		}
	}
	// Links are most of the work, and a folder takes one at a time.
	var linking errgroup.Group
	for parent, targets := range links {
		parent = filepath.Join(dir, "etc", parent)
		err = cmp.Or(err, folder(parent))
		linking.Go(func() (err error) {
			for name, target := range targets {
				err = cmp.Or(err, os.Symlink(target, filepath.Join(parent, name)))
			}
			return err
		})
	}
	return cmp.Or(err, linking.Wait())
}
