package images

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pier/internal/hostpath"
)

// fromPath adds the toolchains that PATH leads to, and keeps of PATH what the sandbox then has.
func (f *finder) fromPath() {
	var path []string
	standard := []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
	for _, dir := range append(filepath.SplitList(f.Getenv("PATH")), standard...) {
		if dir = filepath.Clean(dir); slices.Contains(path, dir) || !f.trusted(dir) {
			continue
		}
		if !f.shows(dir) {
			dir = f.recognise(dir)
		}
		if f.shows(dir) && !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	f.Env = append(f.Env, "PATH="+strings.Join(path, ":"))
}

// trusted reports whether dir exists, and no link in the project has a say in where it leads.
func (f *finder) trusted(dir string) bool {
	return filepath.IsAbs(dir) && exists(dir) && !slices.ContainsFunc(f.Guarded, func(guarded string) bool { return len(hostpath.Through(guarded, dir)) > 0 })
}

// recognise adds the toolchain that a folder on PATH belongs to, and returns the folder's name in the sandbox.
// A folder such as ~/bin is none: people keep tokens in their scripts.
func (f *finder) recognise(dir string) string {
	switch parent := filepath.Dir(dir); {
	case filepath.Base(dir) == "shims" && (exists(parent, "libexec/pyenv") || exists(parent, "versions") && strings.HasSuffix(parent, "pyenv")):
		f.pyenv(parent)
		return dir
	case exists(dir, "rustup") && exists(dir, "cargo") && strings.HasSuffix(parent, "cargo"):
		f.rustup(dir)
		return dir
	}
	dir = realPath(dir)
	switch prefix := filepath.Dir(dir); {
	case filepath.Base(dir) != "bin":
	case exists(prefix, "VERSION") && exists(prefix, "pkg/tool"):
		f.prefix(prefix, "bin", "pkg", "src", "lib", "VERSION")
		if !holdsLogin(filepath.Join(prefix, "go.env")) {
			f.prefix(prefix, "go.env")
		}
	case exists(dir, "node") && exists(prefix, "include/node") && versioned(prefix):
		f.prefix(prefix, "bin", "lib", "include")
		f.maskNpmSettings(prefix)
	case (hostpath.Under("/opt", filepath.Dir(prefix)) || hostpath.Under("/usr", prefix)) && (f.home == "/" || !hostpath.Under(f.home, prefix)):
		f.prefix(prefix, append(prefixParts(), "jmods", "release")...)
		if exists(dir, "javac") {
			f.prefix(prefix, "conf")
		}
		f.maskNpmSettings(prefix)
	}
	return dir
}

// versioned reports whether a folder holds one version of Node and nothing else, as those of nvm and fnm do.
func versioned(prefix string) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(filepath.Base(prefix), "node-"), "v")
	return name == "installation" || name != "" && name[0] >= '0' && name[0] <= '9'
}

func (f *finder) pyenv(root string) {
	f.prefix(root, "bin", "libexec", "shims", "pyenv.d", "version")
	f.versions(filepath.Join(root, "versions"), "bin", "lib", "lib64", "include", "pyvenv.cfg")
	// This hook rewrites the shims after pip has installed something, and makes pip fail when it cannot.
	for _, code := range []string{root, "/usr/share/pyenv"} {
		if hook := filepath.Join(code, "pyenv.d/exec/pip-rehash.bash"); exists(hook) {
			f.Masked = append(f.Masked, hook)
		}
	}
	f.setEnv("PYENV_ROOT", root)
	f.setEnv("PYENV_VERSION", f.Getenv("PYENV_VERSION"))
}

// rustup leaves CARGO_HOME, with its credentials.toml, behind: the sandbox has one of its own.
func (f *finder) rustup(bin string) {
	root := cmp.Or(f.Getenv("RUSTUP_HOME"), filepath.Join(f.Getenv("HOME"), ".rustup"))
	if !f.trusted(root) {
		return
	}
	f.prefix(filepath.Dir(bin), filepath.Base(bin))
	f.prefix(root, "settings.toml", "update-hashes", "tmp", "downloads") // it would fail to make those it lacks
	f.versions(filepath.Join(root, "toolchains"), "bin", "lib", "libexec")
	f.setEnv("RUSTUP_HOME", root)
	f.setEnv("RUSTUP_TOOLCHAIN", f.Getenv("RUSTUP_TOOLCHAIN"))
}

func (f *finder) versions(dir string, parts ...string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if version := filepath.Join(dir, entry.Name()); entry.IsDir() || f.trusted(version) && hostpath.Under(realPath(dir), realPath(version)) {
			f.prefix(version, parts...)
		}
	}
}

func (f *finder) setEnv(name, value string) {
	if value != "" {
		f.Env = append(f.Env, name+"="+value)
	}
}

func exists(elem ...string) bool {
	_, err := os.Stat(filepath.Join(elem...))
	return err == nil
}
