package images

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"pier/internal/hostpath"
)

// Host names the image that is this machine's own toolchain.
const Host = "host"

// A Toolchain is the part of this machine that [Host] shows. Laid over an empty root, it makes an image.
type Toolchain struct {
	ID    string // changes when a container that has the old parts would be out of date
	Env   []string
	Parts []Part
	// Masked are places within the parts that must appear empty.
	Masked []string
	// Empty is a folder with nothing in it. An overlay needs two layers.
	Empty string
}

// A Part is a file or folder of the host's, to be mounted read-only.
type Part struct {
	Host, At string
	// Sealed is set for a folder that is not the package manager's. Anything may have put a socket there.
	Sealed bool
}

// A HostSearch says where to look for a toolchain.
type HostSearch struct {
	Getenv func(string) string
	// Guarded are the project and pier's own folder. Nothing in them is shown, and nothing in them decides what is.
	Guarded []string
	Cache   string // a folder for what is copied
}

// FindToolchain lists what is known to hold programs, and never takes a folder only to leave secrets out of it.
func FindToolchain(search HostSearch) (Toolchain, error) {
	if runtime.GOOS != "linux" {
		return Toolchain{}, errors.New("this machine's programs do not run in a Linux container; name an image with --image")
	}
	f := &finder{HostSearch: search, home: realPath(search.Getenv("HOME"))}
	f.Guarded = slices.Clone(f.Guarded)
	for i, dir := range f.Guarded {
		f.Guarded[i] = realPath(dir)
	}
	f.system()
	f.fromPath()
	f.maskGuarded()

	settings, err := copySettings("/etc", search.Cache)
	if err != nil {
		return Toolchain{}, fmt.Errorf("copy the harmless part of /etc: %w", err)
	}
	f.Parts, f.Empty = append(f.Parts, Part{Host: filepath.Join(settings, "etc"), At: "/etc"}), filepath.Join(settings, "empty")
	f.ID = f.fingerprint()
	return f.Toolchain, nil
}

type finder struct {
	HostSearch
	Toolchain
	home string
}

// prefixParts are the folders of an installation that hold programs. Its etc and var hold settings and data.
func prefixParts() []string {
	return []string{"bin", "sbin", "lib", "lib32", "lib64", "libx32", "libexec", "include", "share"}
}

func (f *finder) system() {
	for _, name := range prefixParts() {
		f.add(Part{Host: "/usr/" + name, At: "/usr/" + name})
	}
	for _, dir := range []string{"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"} {
		f.add(Part{Host: dir, At: dir})
	}
	crossCompilers, _ := filepath.Glob("/usr/*-*-*")
	for _, dir := range crossCompilers {
		f.prefix(dir, prefixParts()...)
	}
	f.prefix("/usr/local", prefixParts()...)
	for _, prefix := range []string{"/", "/usr", "/usr/local"} {
		f.maskNpmSettings(prefix)
	}
}

// prefix adds some parts of an installation. It leaves out a link that leads elsewhere.
func (f *finder) prefix(dir string, parts ...string) {
	real := realPath(dir)
	entries, _ := os.ReadDir(real)
	for _, entry := range entries {
		if !slices.Contains(parts, entry.Name()) {
			continue
		}
		if source := realPath(filepath.Join(real, entry.Name())); source != real && hostpath.Under(real, source) {
			f.add(Part{Host: source, At: filepath.Join(dir, entry.Name()), Sealed: true})
		}
	}
}

func (f *finder) add(part Part) {
	info, err := os.Stat(part.Host)
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return
	}
	if part.Host = realPath(part.Host); f.guarded(part.Host) || f.shows(part.At) || part.Host == f.home {
		return
	}
	part.Sealed = part.Sealed && info.IsDir()
	f.Parts = append(f.Parts, part)
}

func (f *finder) shows(path string) bool {
	return slices.ContainsFunc(f.Parts, func(part Part) bool { return hostpath.Under(part.At, path) })
}

func (f *finder) guarded(path string) bool {
	return slices.ContainsFunc(f.Guarded, func(dir string) bool { return hostpath.Under(dir, path) })
}

// maskGuarded covers a project or a home that lies in a part, such as one under /usr/share/nginx.
func (f *finder) maskGuarded() {
	for _, dir := range append(f.Guarded, f.home) {
		for _, part := range f.Parts {
			if rest, ok := strings.CutPrefix(dir, part.Host+"/"); ok {
				f.Masked = append(f.Masked, filepath.Join(part.At, rest))
			}
		}
	}
}

// maskNpmSettings covers the one settings file that npm keeps among its own code, if it holds a login.
func (f *finder) maskNpmSettings(prefix string) {
	if file := filepath.Join(prefix, "lib/node_modules/npm/npmrc"); holdsLogin(file) {
		f.Masked = append(f.Masked, file)
	}
}

func holdsLogin(file string) bool {
	content, _ := os.ReadFile(file)
	return slices.ContainsFunc([]string{"@", "_auth", "_password"}, func(sign string) bool { return strings.Contains(string(content), sign) })
}

// fingerprint covers the age of the parts that do not follow the host's changes: overlays, and files.
func (f *finder) fingerprint() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %#v", f.Env, f.Masked, f.Parts)
	for _, part := range f.Parts {
		info, err := os.Stat(part.Host)
		switch {
		case err != nil:
		case filepath.Base(part.At) == "shims": // every new shell touches this folder
			entries, _ := os.ReadDir(part.Host)
			fmt.Fprint(hash, entries)
		case part.Sealed || !info.IsDir():
			fmt.Fprint(hash, info.Sys().(*syscall.Stat_t).Ino, info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%s:%x", Host, hash.Sum(nil))
}

func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(real) {
		return real
	}
	return path
}
