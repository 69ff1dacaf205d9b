package images

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Home is the sandbox user's folder: the one place outside the project that is writable and lasts.
const Home = "/home/pier"

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// An Env is a list of NAME=value, with each name once.
type Env []string

// Get returns a variable's value.
func (e Env) Get(name string) (string, bool) {
	for _, entry := range e {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// With returns a copy in which the entries replace those of the same names.
func (e Env) With(entries ...string) Env {
	all := slices.Concat(e, entries)
	slices.Reverse(all)
	seen := make(map[string]bool, len(all))
	all = slices.DeleteFunc(all, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		replaced := seen[name]
		seen[name] = true
		return replaced
	})
	slices.Reverse(all)
	return all
}

// WithPath returns a copy that has the PATH which a runtime assumes, if it had none.
func (e Env) WithPath() Env { return Env{"PATH=" + defaultPath}.With(e...) }

// Rootless points package managers at [Home], since the image is read-only and its user is not root.
// A variable that already names a place under one of the writable folders stays.
func (e Env) Rootless(writable ...string) Env {
	e = e.WithPath()
	point := func(name, dir string) {
		value, _ := e.Get(name)
		if !slices.ContainsFunc(writable, func(w string) bool { return strings.HasPrefix(value+"/", w+"/") }) {
			e = e.With(name + "=" + Home + "/" + dir)
		}
	}
	point("NPM_CONFIG_PREFIX", ".local")
	if gems, set := e.Get("GEM_HOME"); set {
		e = e.With("GEM_PATH=" + gems + ":")
	}
	// Each of these tools would use the home folder, had the image not told it otherwise.
	for _, tool := range [][2]string{
		{"GOPATH", "go"}, {"CARGO_HOME", ".cargo"}, {"GEM_HOME", ".local"}, {"PNPM_HOME", ".local/bin"},
		{"PIPX_HOME", ".local/pipx"}, {"PIPX_BIN_DIR", ".local/bin"}, {"UV_TOOL_DIR", ".local/share/uv/tools"}, {"UV_TOOL_BIN_DIR", ".local/bin"},
	} {
		if _, set := e.Get(tool[0]); set {
			point(tool[0], tool[1])
		}
	}
	path, _ := e.Get("PATH")
	return Env{
		"PIP_BREAK_SYSTEM_PACKAGES=1", // Debian's pip refuses even the home folder without it
		"UV_LINK_MODE=copy",           // uv warns that it cannot link from its cache to the project's file system
	}.With(e...).With("PATH=" + Home + "/.local/bin:" + Home + "/go/bin:" + Home + "/.cargo/bin:" + path)
}

// A variable's value may still hold ${containerEnv:NAME}.
type variable struct{ name, value string }

// Far above what any image needs, these keep a file from making pier, or the engine, do unbounded work.
const (
	maxVariables = 500
	maxEnvBytes  = 128 << 10
)

func (e Env) check() error {
	size := 0
	for _, entry := range e {
		if size += len(entry); strings.ContainsRune(entry, 0) || strings.HasPrefix(entry, "=") {
			return errors.New("a variable has no name, or holds a NUL")
		}
		// Podman would fill it in from its own environment, and takes * for all of that.
		if !strings.Contains(entry, "=") {
			return fmt.Errorf("the variable %.80q has no value", entry)
		}
	}
	if len(e) > maxVariables || size > maxEnvBytes {
		return errors.New("it sets more than 500 variables, or more than 128 KiB of them")
	}
	return nil
}
