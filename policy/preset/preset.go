// Package preset holds the named sets of hosts that a policy can allow, such as "@npm".
//
// A preset allows downloads, never publishing. It covers an ecosystem's public registry and toolchain downloads,
// and the mirrors that the user's own environment and settings name. A project's settings are never read.
package preset

import (
	"path"
	"slices"
	"strings"
	"sync"
)

// A Preset is a named set of grants.
type Preset struct {
	Name    string // with its "@"
	Summary string
	Grants  []Grant
	// Markers are the names of lockfiles and manifests that show that a project needs the preset.
	Markers []string
	mirrors func(*finder)
}

// A Grant allows requests to a host, written as in a policy. No paths means all.
type Grant struct {
	Host    string
	Methods []string
	Paths   []string
}

func download(host string, paths ...string) Grant {
	return Grant{host, []string{"GET", "HEAD"}, paths}
}

func downloads(hosts string, more ...Grant) []Grant {
	var grants []Grant
	for host := range strings.FieldsSeq(hosts) {
		grants = append(grants, download(host))
	}
	return append(grants, more...)
}

// query allows POST to paths that only read.
func query(host string, paths ...string) Grant { return Grant{host, []string{"POST"}, paths} }

// npmAudit is the lookup of advisories that follows every npm install.
func npmAudit(host, prefix string) Grant {
	return query(host, prefix+"/-/npm/v1/security/advisories/bulk", prefix+"/-/npm/v1/security/audits/quick", prefix+"/-/npm/v1/security/audits")
}

// releases allows the release files of one GitHub repository, and the hosts to which GitHub redirects for them.
func releases(repository string) []Grant {
	return downloads("release-assets.githubusercontent.com objects.githubusercontent.com", download("github.com", "/"+repository+"/releases/**"))
}

// All returns every preset.
func All() []Preset {
	return []Preset{{
		Name: "@npm", Summary: "npm, Yarn and pnpm packages, and Node.js",
		Grants: downloads("registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com npm.jsr.io",
			download("nodejs.org", "/dist/**", "/download/**"),
			download("unofficial-builds.nodejs.org", "/download/**"), // node-gyp's headers on Alpine
			npmAudit("registry.npmjs.org", ""), npmAudit("registry.yarnpkg.com", "")),
		Markers: strings.Fields("package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb package.json"),
		mirrors: npmMirrors,
	}, {
		Name: "@go", Summary: "Go modules and toolchains",
		Grants: downloads("proxy.golang.org sum.golang.org vuln.go.dev", download("go.dev", "/dl/**"), download("golang.org", "/dl/**"),
			download("dl.google.com", "/go/**"), download("storage.googleapis.com", "/proxy-golang-org-prod/**")),
		Markers: strings.Fields("go.sum go.mod go.work"),
		mirrors: goMirrors,
	}, {
		Name: "@pypi", Summary: "Python packages and interpreters",
		Grants: append(downloads("pypi.org files.pythonhosted.org pypi.python.org bootstrap.pypa.io releases.astral.sh",
			download("www.python.org", "/ftp/python/**")), releases("astral-sh/python-build-standalone")...),
		Markers: strings.Fields("uv.lock poetry.lock pdm.lock Pipfile.lock pylock.toml requirements.txt pyproject.toml"),
		mirrors: pypiMirrors,
	}, {
		Name: "@crates", Summary: "Rust crates and toolchains",
		Grants:  downloads("index.crates.io static.crates.io crates.io static.rust-lang.org sh.rustup.rs"),
		Markers: strings.Fields("Cargo.lock Cargo.toml"),
		mirrors: cratesMirrors,
	}, {
		Name: "@maven", Summary: "Maven and Gradle artifacts, plugins and wrappers",
		Grants: append(downloads("repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org"+
			" downloads.gradle.org maven.google.com", download("dl.google.com", "/dl/android/maven2/**", "/android/maven2/**")),
			releases("gradle/gradle-distributions")...),
		Markers: strings.Fields("pom.xml gradle.lockfile build.gradle build.gradle.kts settings.gradle settings.gradle.kts build.sbt"),
		mirrors: mavenMirrors,
	}, {
		Name: "@rubygems", Summary: "Ruby gems and interpreters",
		Grants:  downloads("rubygems.org index.rubygems.org cache.ruby-lang.org"),
		Markers: strings.Fields("Gemfile.lock Gemfile gems.locked"),
		mirrors: gemMirrors,
	}, {
		Name: "@apt", Summary: "Debian and Ubuntu packages",
		Grants:  downloads("deb.debian.org security.debian.org archive.ubuntu.com *.archive.ubuntu.com security.ubuntu.com ports.ubuntu.com"),
		mirrors: aptMirrors,
	}, {
		Name: "@apk", Summary: "Alpine packages",
		Grants: downloads("dl-cdn.alpinelinux.org"),
	}, {
		Name: "@github", Summary: "clones, archives, releases and API reads from GitHub",
		Grants: downloads("github.com api.github.com codeload.github.com raw.githubusercontent.com gist.githubusercontent.com"+
			" objects.githubusercontent.com release-assets.githubusercontent.com media.githubusercontent.com patch-diff.githubusercontent.com",
			query("github.com", "/*/*/git-upload-pack")),
		Markers: []string{".gitmodules"},
	}, {
		Name: "@web", Summary: "GET to any public host; data can leave by it",
		Grants: downloads("*"),
	}}
}

var shared = sync.OnceValue(All)

// Find returns the preset with this name. Its lists must not be changed.
func Find(name string) (Preset, bool) {
	for _, p := range shared() {
		if p.Name == name {
			return p, true
		}
	}
	return Preset{}, false
}

// Names lists the names of all presets.
func Names() (names []string) {
	for _, p := range All() {
		names = append(names, p.Name)
	}
	return names
}

// Implied returns the names of the presets that a project with these files needs.
func Implied(files []string) (names []string) {
	for _, p := range All() {
		if slices.ContainsFunc(files, func(file string) bool { return slices.Contains(p.Markers, path.Base(file)) }) {
			names = append(names, p.Name)
		}
	}
	return names
}
