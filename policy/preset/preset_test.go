package preset

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestImplied(t *testing.T) {
	if got := Implied([]string{"README.md", "web/pnpm-lock.yaml", "go.sum", "go.mod"}); !slices.Equal(got, []string{"@npm", "@go"}) {
		t.Error(got)
	}
}

func TestMirrors(t *testing.T) {
	for _, test := range []struct {
		preset   string
		settings map[string]string // variables and files
		hosts    string
		env      string
	}{
		{"@npm", map[string]string{"/u/.npmrc": "\ufeff; mine\r\nregistry = \"https://a.example/npm/\" # work\r\n//a.example/:_authToken=hunter2\r\n@acme:registry=http://b.example:81\r\n"},
			"a.example:443 a.example:443 b.example:81", "npm_config_@acme:registry=http://b.example:81"},
		{"@npm", map[string]string{"/u/.npmrc": "registry=https://a.example", "NPM_CONFIG_REGISTRY": "https://u:hunter2@b.example/?k=hunter2"},
			"b.example:443 b.example:443", "npm_config_registry=https://b.example/"},
		{"@npm", map[string]string{"/u/.npmrc": "registry=https://a.example/${T}/", "T": "hunter2"}, "", ""},
		{"@npm", map[string]string{"/u/.npmrc": "registry=https://a.example/hunter2AbCdEf012345/npm"}, "", ""},
		{"@npm", map[string]string{"NPM_CONFIG_USERCONFIG": ".npmrc", ".npmrc": "registry=https://a.example"}, "", ""},
		{"@npm", map[string]string{"npm_config_registry": "https://registry.npmjs.org/"}, "", "npm_config_registry=https://registry.npmjs.org/"},
		{"@go", map[string]string{"/u/.config/go/env": "GOPROXY=https://u:hunter2@a.example/go|file:///x,b.example,direct\n"},
			"a.example:443 b.example:443", "GOPROXY=https://a.example/go|https://b.example,direct"},
		{"@pypi", map[string]string{"/u/.config/pip/pip.conf": "[global]\nindex_url: https://a.example/simple\nextra-index-url =\n  https://b.example\n  https://c.example\n"},
			"a.example:443 b.example:443 c.example:443", "PIP_EXTRA_INDEX_URL=https://b.example https://c.example"},
		{"@crates", map[string]string{"/u/.cargo/config.toml": "[source.crates-io]\nreplace-with='m'\n[source.m]\nregistry='sparse+https://a.example/'\n[registries]\nmy-own={index='sparse+https://b.example/',token='hunter2'}"},
			"a.example:443 b.example:443", "CARGO_REGISTRIES_MY_OWN_INDEX=sparse+https://b.example/"},
		{"@maven", map[string]string{"/u/.m2/settings.xml": `<?xml version="1.0" encoding="ISO-8859-1"?><settings><mirrors><!-- <mirror><url>https://old.example</url></mirror> --><mirror><url> https://a.example/m </url></mirror></mirrors></settings>`},
			"a.example:443", ""},
		{"@rubygems", map[string]string{"/u/.gemrc": "---\n:sources:\n- https://a.example/\n", "/u/.bundle/config": "---\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"https://b.example\"\n"},
			"a.example:443 b.example:443", "BUNDLE_MIRROR__RUBYGEMS__ORG=https://b.example"},
		{"@apt", map[string]string{"/etc/apt/sources.list": "# deb http://old.example/ a b\ndeb [arch=amd64] http://a.example/debian a b\n", "/etc/apt/sources.list.d/debian.sources": "URIs: https://b.example/\n"},
			"a.example:80 b.example:443", ""},
	} {
		found := mirrorsOf(test.preset, test.settings)
		var hosts []string
		for _, grant := range found.Grants {
			hosts = append(hosts, grant.Host)
		}
		name, value, _ := strings.Cut(test.env, "=")
		if strings.Join(hosts, " ") != test.hosts || found.Env[name] != value || strings.Contains(fmt.Sprint(found), "hunter2") {
			t.Errorf("%s with %q: got %+v", test.preset, test.settings, found)
		}
	}
}

func mirrorsOf(name string, settings map[string]string) Mirrors {
	p, _ := Find(name)
	settings["HOME"] = "/u"
	return p.Mirrors(Settings{
		Getenv:   func(name string) string { return settings[name] },
		ReadFile: func(name string) []byte { return []byte(settings[name]) },
		Usable:   func(string) bool { return true },
	})
}

func TestSettingsFiles(t *testing.T) {
	for _, test := range []struct{ preset, file, own, want string }{
		{"@crates", ".cargo/config.toml", "[source.crates-io]\nreplace-with='a'\n[source.a]\nreplace-with='m'\n[registries.m]\nindex='sparse+https://a.example/'\ntoken='hunter2'",
			"[source] [source.crates-io] replace-with = 'm' [source.m] registry = 'sparse+https://a.example/'"},
		{"@crates", ".cargo/config.toml", "[source.crates-io]\nreplace-with='v'\n[source.v]\ndirectory='/u/vendor'", ""},
		{"@maven", ".m2/settings.xml", `<settings xmlns="urn:m"><mirrors><mirror><id>no</id><url>http://b.example/</url><blocked>true</blocked></mirror>` +
			`<mirror><id>a&amp;b</id><mirrorOf>*</mirrorOf><url>https://u:hunter2@a.example/m</url></mirror></mirrors></settings>`,
			"<settings> <mirrors> <mirror> <id>a&amp;b</id> <mirrorOf>*</mirrorOf> <url>https://a.example/m</url> </mirror> </mirrors> </settings>"},
		{"@maven", ".m2/settings.xml", "<settings><mirrors><mirror><url>https://a.example/${env.HOME}</url></mirror></mirrors></settings>", ""},
		{"@rubygems", ".gemrc", "\ufeff:sources:\r\n- https://hunter2@a.example/\r\ngem: hunter2\r\n", ":sources: - https://a.example/"},
	} {
		text, listed := mirrorsOf(test.preset, map[string]string{"/u/" + test.file: test.own}).Files[test.file]
		first, rest, _ := strings.Cut(text, "\n")
		if !listed || strings.Join(strings.Fields(rest), " ") != test.want || strings.Contains(first, FileMark) != (test.want != "") {
			t.Errorf("%s gave:\n%s", test.own, text)
		}
	}
}

func TestAptArchives(t *testing.T) {
	for _, test := range []struct{ system, sources, want string }{
		{"debian", "deb https://tool.example/ x stable\ndeb [ arch=amd64 ] http://a.example/d x main # ours\ndeb http://security.debian.org/debian-security x-security main",
			"map[deb.debian.org/debian:http://a.example/d]"},
		{"ubuntu", "URIs: http://old.example/\nSuites: x\nComponents: main\nEnabled: no\n\nURIs: http://a.example/\r\n# all\r\nSuites: x x-security\r\nComponents: main universe",
			"map[archive.ubuntu.com/ubuntu:http://a.example/ security.ubuntu.com/ubuntu:http://a.example/]"},
		{"debian", "deb http://deb.debian.org/debian/ x main", "map[]"},
		{"other", "deb http://a.example/ x main", "map[]"},
	} {
		found := mirrorsOf("@apt", map[string]string{"/etc/os-release": "ID=" + test.system + "\nVERSION_CODENAME=x", "/etc/apt/sources.list": test.sources})
		if got := fmt.Sprint(found.Archives); got != test.want {
			t.Errorf("%q gave %s", test.sources, got)
		}
	}
}

// FuzzSettings holds that no settings file makes pier panic, or gets a login into the sandbox.
func FuzzSettings(f *testing.F) {
	for _, text := range []string{
		"registry=https://u:p@m.test/\n@a:registry = ${X}\nGOPROXY=a.test|direct\nindex-url:\n  https://m.test/simple",
		"deb [a=b] http://m.test/debian stable main\n\nURIs: http://u:p@m.test\nSuites: sid\nComponents: main\nID=debian",
		"[source.crates-io]\nreplace-with='m'\n[source.m]\nregistry='sparse+https://u:p@m.test/'",
		"<settings><mirrors><mirror><url>https://u:p@m.test</url></mirror></mirrors></settings>", ":sources: ['https://u:p@m.test']",
	} {
		f.Add(text)
	}
	login := regexp.MustCompile(`^[a-z+]+://[^/]*@`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, p := range All() {
			found := p.Mirrors(Settings{
				Getenv:   func(name string) string { return map[string]string{"HOME": "/h"}[name] },
				ReadFile: func(string) []byte { return []byte(text) }, Usable: func(host string) bool { return !strings.Contains(host, "@") },
			})
			for name, value := range found.Env {
				if login.MatchString(value) {
					t.Errorf("%s is %s", name, value)
				}
			}
		}
	})
}
