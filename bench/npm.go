package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
)

// npmInstall installs Pi, with all that it depends on, from a registry on loopback.
func npmInstall(t *trial) {
	wanted := piPackage
	if t.scale < 1 {
		wanted = "cross-spawn" // one of its dependencies, with a few of its own
	}
	registry := t.npmRegistry(t.piModules())
	project := t.tree("app", func(dir string) { t.write(dir+"/package.json", fmt.Sprintf(`{"dependencies": {%q: "*"}}`, wanted)) })
	p := t.withPlainFolder(project, fmt.Sprint(registry.Listener.Addr().(*net.TCPAddr).Port))
	install := "npm install --ignore-scripts --prefer-offline --no-audit --no-fund --no-update-notifier --loglevel error --registry " + registry.URL +
		"; test -s node_modules/" + wanted + "/package.json"
	// This fills npm's cache and writes the lockfile, which a project usually has.
	p.run(t.bash("set -e; cd "+plainFolder+"; "+install+"; cp package-lock.json /workspace; echo $((6*7))", "42"))
	p.compare(comparison{"npm install of " + wanted, 1.15, "rm -rf node_modules", install, ""}, 1, 0)
}

// npmRegistry serves the packages that are installed in a node_modules.
func (t *trial) npmRegistry(modules string) *httptest.Server {
	files := map[string][]byte{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if file, found := files[r.URL.Path[1:]]; found {
			_, _ = w.Write(file) // npm says if it is cut short
		} else {
			http.NotFound(w, r)
		}
	}))
	t.atEnd(func() error { server.Close(); return nil })

	lock, err := os.ReadFile(modules + "/.package-lock.json")
	t.check(err)
	versions := map[string]map[string]json.RawMessage{}
	for folder := range gjson.GetBytes(lock, "packages").Map() {
		folder = filepath.Join(modules, "..", folder)
		manifest, err := os.ReadFile(folder + "/package.json")
		t.check(err)
		name, version := gjson.GetBytes(manifest, "name").Str, gjson.GetBytes(manifest, "version").Str
		if t.scale < 1 && strings.HasPrefix(name, "@") {
			continue // the large ones
		}
		archive, err := packed(folder)
		t.check(err)
		file, sum := name+"/-/"+version+".tgz", sha512.Sum512(archive)
		dist := fmt.Sprintf(`{"dist": {"tarball": "http://%s/%s", "integrity": "sha512-%s"},`, server.Listener.Addr(), file, base64.StdEncoding.EncodeToString(sum[:]))
		if versions[name] == nil {
			versions[name] = map[string]json.RawMessage{}
		}
		files[file], versions[name][version] = archive, bytes.Replace(manifest, []byte("{"), []byte(dist), 1)
	}
	for name, manifests := range versions {
		list, err := json.Marshal(manifests)
		t.check(err)
		files[name] = fmt.Appendf(nil, `{"name": %q, "dist-tags": {}, "versions": %s}`, name, list)
	}
	server.Start()
	return server
}

// packed returns an installed package as a registry has it.
func packed(folder string) ([]byte, error) {
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // it fails only on an unknown level
	archive := tar.NewWriter(zipped)
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == "node_modules":
			return fs.SkipDir
		case err != nil || !entry.Type().IsRegular():
			return err
		}
		data, err := os.ReadFile(filepath.Join(folder, name))
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: path.Join("package", name), Mode: 0o644, Size: int64(len(data))})
		}
		if err == nil {
			_, err = archive.Write(data)
		}
		return err
	})
	err = errors.Join(err, archive.Close(), zipped.Close())
	return out.Bytes(), err
}
