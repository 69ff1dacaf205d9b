//go:build linux

package images

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pier/internal/hostpath"
)

// plant makes files under dir. A content that starts with "->" is a link's target.
func plant(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, ok := strings.CutPrefix(content, "->"); ok {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestHostShowsToolchainsAndNoMoreOfHome(t *testing.T) {
	home := realPath(t.TempDir())
	node, python, rust := ".nvm/versions/node/v22.1.0/", ".pyenv/versions/3.12.1/", ".rustup/toolchains/stable/"
	shown := []string{node + "bin/node", node + "include/node/x.h", ".pyenv/libexec/pyenv", ".pyenv/shims/python", ".pyenv/version", python + "bin/python",
		".pyenv/pyenv.d/rehash/source.bash", ".cargo/bin/cargo", ".cargo/bin/rustup", ".rustup/settings.toml", rust + "bin/rustc", "sdk/go/bin/go", "sdk/go/VERSION", "sdk/go/pkg/tool/x"}
	secret := []string{node + "etc/npmrc", node + "lib/node_modules/npm/npmrc", python + "pip.conf", ".pyenv/.git/config", ".cargo/credentials.toml", ".cargo/config.toml",
		"sdk/go/go.env", "bin/deploy", ".local/bin/node", ".local/include/node/x.h", ".local/share/keyrings/x", "go/bin/tool", "go/src/x", ".ssh/id",
		"project/v1/bin/node", "project/v1/include/node/x.h", "other/v2/bin/node", "other/v2/include/node/x.h", python + "lib/site/project/.env",
		".pyenv/pyenv.d/exec/pip-rehash.bash"} // no secret, but with it `pip install` exits 1
	files := map[string]string{"project/link": "->../other/v2", python + "include": "->../../../.ssh", ".pyenv/versions/linked": "->../../.local"}
	for _, name := range slices.Concat(shown, secret) {
		files[name] = "_authToken=x"
	}
	plant(t, home, files)
	path := "."
	for _, dir := range []string{node + "bin", ".pyenv/shims", ".cargo/bin", "sdk/go/bin", "bin", ".local/bin", "go/bin", "project/v1/bin", "project/link/bin"} {
		path += ":" + filepath.Join(home, dir)
	}
	search := HostSearch{
		Getenv:  func(name string) string { return map[string]string{"HOME": home, "PATH": path}[name] },
		Guarded: []string{home + "/project", filepath.Join(home, python, "lib/site/project")}, Cache: t.TempDir(),
	}
	found, err := FindToolchain(search)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Concat(shown, secret) {
		file := filepath.Join(home, name)
		visible := slices.ContainsFunc(found.Parts, func(p Part) bool { return hostpath.Under(p.Host, file) }) &&
			!slices.ContainsFunc(found.Masked, func(masked string) bool { return hostpath.Under(masked, file) })
		if visible != slices.Contains(shown, name) {
			t.Errorf("%s is visible: %v", name, visible)
		}
	}
	want := strings.ReplaceAll("PATH=~/"+node+"bin:~/.pyenv/shims:~/.cargo/bin:~/sdk/go/bin:/usr/", "~", home)
	if !slices.ContainsFunc(found.Env, func(entry string) bool { return strings.HasPrefix(entry, want) }) || !slices.Contains(found.Env, "RUSTUP_HOME="+home+"/.rustup") {
		t.Errorf("the environment is %q", found.Env)
	}

	plant(t, home, map[string]string{".pyenv/shims/.lock": ""})
	os.Remove(home + "/.pyenv/shims/.lock")
	if again, _ := FindToolchain(search); again.ID != found.ID {
		t.Error("a new shell changed the image")
	}
	plant(t, home, map[string]string{".pyenv/shims/pytest": ""})
	if again, _ := FindToolchain(search); again.ID == found.ID {
		t.Error("a new program did not change the image")
	}
}

func TestHostTakesOnlyHarmlessSettings(t *testing.T) {
	etc := t.TempDir()
	plant(t, etc, map[string]string{
		"ld.so.cache": "x", "alternatives/cc": "->/usr/bin/gcc", "ssl/certs/ca.crt": "x", "java-17/security/java.security": "x",
		"shadow": "s", "passwd": "s", "pip.conf": "s", "npmrc": "s", "ssh/ssh_host_key": "s", "ssl/private/site.pem": "s", "maven/settings.xml": "s",
		"ssl/certs/both.pem": "-----BEGIN PRIVATE KEY-----", "ssl/certs/site.key": "s", "ssl/certs/own.crt": "s", "java-17/management/jmxremote.password": "s",
	})
	if err := os.Chmod(etc+"/ssl/certs/own.crt", 0o600); err != nil {
		t.Fatal(err)
	}
	dir, err := copySettings(etc, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	_ = fs.WalkDir(os.DirFS(dir+"/etc"), ".", func(name string, entry fs.DirEntry, _ error) error {
		if info, _ := entry.Info(); !entry.IsDir() && info.Size() > 0 {
			got = append(got, name)
		}
		return nil
	})
	if got, want := strings.Join(got, " "), "alternatives/cc java-17/security/java.security ld.so.cache mtab nsswitch.conf ssl/certs/ca.crt"; got != want {
		t.Errorf("copied %s\nwant   %s", got, want)
	}
}
