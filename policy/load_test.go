package policy

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"pier/internal/home"
	"pier/internal/hostpath"
)

// A machine is a host with a project, and a user whose home folder and environment the test controls.
type machine struct {
	t testing.TB
	Sources
	dir string
	env map[string]string
}

func newMachine(t testing.TB) *machine {
	dir := hostpath.Real(t.TempDir())
	m := &machine{t: t, dir: dir, env: map[string]string{"HOME": dir + "/user"}}
	m.Sources = Sources{
		Organisation: dir + "/org.yaml", Home: home.Dir(dir + "/user/.pier"), Root: dir + "/project",
		Getenv: func(name string) string { return m.env[name] },
	}
	m.write("project/README", "")
	return m
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// write takes a layer's name, an absolute path, or a path from the machine's top.
func (m *machine) write(name, content string) *machine {
	switch name {
	case "org":
		name = m.Organisation
	case "user":
		name = UserFile(m.Home)
	case "mine":
		name = UserProjectFile(m.Home, m.Root)
	case "project":
		name = filepath.Join(m.Root, ProjectFile)
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(m.dir, name)
	}
	m.must(os.MkdirAll(filepath.Dir(name), 0o755))
	m.must(os.WriteFile(name, []byte(content), 0o644))
	return m
}

func (m *machine) load() *Policy {
	m.t.Helper()
	p, err := Load(m.Sources)
	m.must(err)
	return p
}

func (m *machine) approve() *machine {
	data, err := Approval(m.load().Requests)
	m.must(err)
	return m.write(ApprovalFile(m.Home, m.Root), string(data))
}

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("want %q in: %s", want, text)
	}
}

func TestWholeFormat(t *testing.T) {
	m := newMachine(t).write("user", sample(t, "full-v1.yaml")).write("user/datasets/a", "")
	p := m.load()
	equal(t, "notices", p.Notices, nil)
	equal(t, "hide", *p.Paths.Decide("a/secrets/b", false).Hide, Rule{"paths.hide", "secrets/", User, UserFile(m.Home), 3, false})
	equal(t, "expose", kinds(p.Paths, ".env.test"), "")
	equal(t, "mounts", p.Mounts, []Mount{{m.dir + "/user/datasets", "/data", false, p.Mounts[0].Rule}})
	equal(t, "host", p.Network.Decide("db.example.com", 5432).Rule.Line, 14)
	equal(t, "ports", [][]int{p.Network.HostPorts, p.Network.Publish}, [][]int{{5432}, {3000}})
	equal(t, "secrets", []string{p.Secrets[0].Command, p.Secrets[1].Variable}, []string{"forge auth token", "OTHER_TOKEN"})
	equal(t, "env", p.Env, map[string]string{"CI": "1"})
	equal(t, "command", p.Commands.Decide("make && git push").Verdict, Ask)
	equal(t, "limits", p.Limits, Limits{8 << 30, 2, 1024, 20 << 30, 10 * time.Minute, time.Hour, 4 << 30})
	equal(t, "sandbox", p.Sandbox, Sandbox{"auto", "auto", "runsc", "mirror.example.com/library", []string{"apt-get install -y postgresql-client"},
		map[string]Service{"db": {"postgres:17", []int{5432}, map[string]string{"POSTGRES_PASSWORD": "dev"}, []string{"postgres", "-F"}, []string{"/data"}}}})
}

func TestNoFilesGiveTheDefaults(t *testing.T) {
	p := newMachine(t).load()
	equal(t, "digest", p.Digest(), Default().Digest())
	equal(t, "network", p.Network.Decide("example.com", 443).Verdict, Ask)
	equal(t, "limits", p.Limits, Limits{Memory: 4 << 30, PIDs: 2048, Call: 30 * time.Minute, Idle: 30 * time.Minute, Checkpoints: 4 << 30})
}

func TestProjectOnlyTightensUntilApproved(t *testing.T) {
	text := sample(t, "full-v1.yaml")
	m := newMachine(t).write("project", text).write("user/datasets/a", "")
	p := m.load()
	equal(t, "paths", []string{kinds(p.Paths, "secrets/"), kinds(p.Paths, ".env.test"), kinds(p.Paths, "node_modules/")}, []string{"hide*", "hide", "private"})
	equal(t, "hosts", []Verdict{p.Network.Decide("a.example.com", 443).Verdict, p.Network.Decide("uploads.example.com", 443).Verdict}, []Verdict{Ask, Deny})
	equal(t, "command", p.Commands.Decide("terraform apply").Verdict, Deny)
	equal(t, "limits", p.Limits, Limits{4 << 30, 2, 1024, 20 << 30, 10 * time.Minute, 30 * time.Minute, 4 << 30})
	equal(t, "grants", len(p.Mounts)+len(p.Secrets)+len(p.Env)+len(p.Network.HostPorts)+len(p.Network.Publish)+len(p.Network.routes), 0)
	equal(t, "sandbox", p.Sandbox, Default().Sandbox)
	contains(t, strings.Join(p.Notices, "\n"), "are not approved")

	m.approve()
	equal(t, "stale", p.Stale(), true)
	p = m.load()
	equal(t, "approved", []any{p.Approved, p.Notices, p.Limits.Memory, len(p.Secrets), len(p.Mounts)}, []any{true, []string(nil), int64(8 << 30), 2, 1})

	m.write("project", "# a comment\n"+strings.Replace(text, "secrets/", "vault/", 1))
	equal(t, "after a change to restrictions", m.load().Approved, true)
	for old, changed := range map[string]string{
		"[GET]": "[GET, PUT]", "acme/**": "**", "at: /data": "at: /data, write: true", "forge auth": "forge  auth", "$OTHER_TOKEN": "$KEY",
		", example.org]": ", example.net]", ":8443": ":22", `"1"`: `"2"`, "8GiB": "9GiB", "PASSWORD: dev": "PASSWORD: x", "ports: [5432], e": "ports: [1], e",
		"runsc": "runc", "-y ": "-y x ", "[.env.test]": "[.env.test, .env]", "~/datasets": "~/",
	} {
		p := m.write("project", strings.Replace(text, old, changed, 1)).load()
		equal(t, "after "+changed, p.Approved || len(p.Secrets) > 0, false)
		contains(t, strings.Join(p.Notices, ""), "have changed since")
	}
}

func TestStoredApproval(t *testing.T) {
	m := newMachine(t).write("project", "network: {allow: [Example.COM., {host: example.org, methods: [get]}]}\nenv: {CI: 1}")
	stored := sample(t, "approval-v1.json")
	equal(t, "version 1", m.write(ApprovalFile(m.Home, m.Root), stored).load().Approved, true)
	for _, bad := range []string{stored[:40], strings.Replace(stored, ": 1,", ": 2,", 1)} {
		p := m.write(ApprovalFile(m.Home, m.Root), bad).load()
		equal(t, "approved", p.Approved, false)
		contains(t, strings.Join(p.Notices, ""), "cannot be read")
	}
}

func TestLayers(t *testing.T) {
	m := newMachine(t).write("org", "network: {deny: [bad.example.com]}\nlimits: {pids: 500}\nsandbox: {runtime: runsc, image: org}").
		write("user", "network: {allow: [bad.example.com], otherwise: deny}\nlimits: {memory: 8G, pids: 900, call: 2h}\nsandbox: {image: user}\nenv: {A: user, B: user}").
		write("project", "limits: {call: 1h}\nnetwork: {otherwise: ask}").
		write("mine", "limits: {memory: 16G}\nenv: {B: mine}")
	m.Image, m.Allow, m.ReadOnly = "flag", []string{"bad.example.com", "good.example.com"}, true
	p := m.load()
	equal(t, "refusal", p.Network.Decide("bad.example.com", 443).Rule.Layer, Organisation)
	equal(t, "flag", p.Network.Decide("good.example.com", 443).Decision, Decision{Verdict: Allow, Rule: Rule{"network.allow", "good.example.com", User, "--allow", 0, true}})
	equal(t, "otherwise", p.Network.Otherwise(), Deny)
	equal(t, "limits", p.Limits, Limits{Memory: 16 << 30, PIDs: 500, Call: time.Hour, Idle: 30 * time.Minute, Checkpoints: 4 << 30})
	equal(t, "sandbox", []string{p.Sandbox.Runtime, p.Sandbox.Image}, []string{"runsc", "flag"})
	equal(t, "env", p.Env, map[string]string{"A": "user", "B": "mine"})
	contains(t, Decision{Rule: *p.Paths.Decide("a/b", false).ReadOnly}.Explain("write a/b"), "A retry will not help. The user can run pier without --read-only.")
}

func TestLocked(t *testing.T) {
	m := newMachine(t).write("org", "network: {allow: [\"@npm\"]}\nsandbox: {runtime: runsc}\nlocked: [network, sandbox, paths, limits]").
		write("user", "network: {allow: [a.example.com], deny: [nodejs.org], otherwise: ask}\npaths: {expose: [.env], hide: [x]}\nlimits: {memory: 64G, pids: 99}\nenv: {A: b}").
		write("project", "sandbox: {image: theirs}").approve()
	m.Runtime, m.Allow, m.env["npm_config_registry"] = "runc", []string{"@web"}, "https://a.example.com"
	p := m.load()
	refusal := p.Network.Decide("a.example.com", 443)
	equal(t, "verdicts", []Verdict{refusal.Verdict, p.Network.Decide("nodejs.org", 443).Verdict, p.Network.Decide("registry.npmjs.org", 443).Verdict}, []Verdict{Deny, Deny, Allow})
	contains(t, refusal.Explain("connect"), "ask the administrator")
	equal(t, "sandbox", []string{p.Sandbox.Runtime, p.Sandbox.Image}, []string{"runsc", ""})
	equal(t, "paths", kinds(p.Paths, ".env")+" "+kinds(p.Paths, "x"), "hide hide*")
	equal(t, "limits", [2]int64{p.Limits.Memory, p.Limits.PIDs}, [2]int64{4 << 30, 99})
	equal(t, "an open section", p.Env, map[string]string{"A": "b"})
	equal(t, "notices", len(p.Notices), 6)
	m.write("org", "network: {otherwise: ask}\nlocked: [network]")
	equal(t, "the organisation's own choice", m.load().Network.Otherwise(), Ask)
}

func TestStaleAndDigest(t *testing.T) {
	m := newMachine(t).write("extra.yaml", "")
	m.Files = []string{m.dir + "/extra.yaml"}
	for _, file := range []string{"org", "user", "project", "mine", "extra.yaml"} {
		for _, host := range []string{"a", "b"} { // the same size, within one tick of the clock
			p := m.load()
			equal(t, "stale at first", p.Stale(), false)
			m.write(file, "network: {deny: ["+host+"."+file+"]}")
			equal(t, file+": stale", p.Stale(), true)
			equal(t, file+": same digest", m.load().Digest() == p.Digest(), false)
			equal(t, file+": digest of paths", m.load().Digest("paths"), p.Digest("paths"))
		}
	}
	p := m.load()
	m.must(os.Remove(m.Organisation))
	equal(t, "stale once removed", p.Stale(), true)
}

func TestFilesThatAreNotPlain(t *testing.T) {
	for name, test := range map[string]struct {
		prepare func(m *machine, project string) error
		want    string
	}{
		"link to a hidden file": {func(m *machine, project string) error {
			m.write("project/.env", "hunter2: x")
			return os.Symlink("../.env", project)
		}, "symbolic link"},
		"linked folder": {func(m *machine, project string) error {
			return errors.Join(os.Remove(filepath.Dir(project)), os.Symlink(m.dir, filepath.Dir(project)))
		}, "symbolic link"},
		"FIFO":          {func(_ *machine, project string) error { return syscall.Mkfifo(project, 0o644) }, "not a regular file"},
		"huge":          {func(m *machine, _ string) error { m.write("project", strings.Repeat("#", 2<<20)); return nil }, "larger than 1 MiB"},
		"other suffix":  {func(m *machine, _ string) error { m.write("project/.pier/policy.yml", ""); return nil }, "rename"},
		"dangling link": {func(m *machine, _ string) error { return os.Symlink("gone", m.Organisation) }, "does not exist"},
		"missing flag":  {func(m *machine, _ string) error { m.Files = []string{m.dir + "/no.yaml"}; return nil }, "no.yaml: cannot read"},
		"bad flag":      {func(m *machine, _ string) error { m.Allow = []string{"@nmp"}; return nil }, `--allow: unknown preset "@nmp" (did you mean "@npm"?)`},
	} {
		m := newMachine(t)
		m.must(os.Mkdir(m.Root+"/.pier", 0o755))
		m.must(test.prepare(m, filepath.Join(m.Root, ProjectFile)))
		if _, err := Load(m.Sources); err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTrustedFilesInTheProjectAreHeld(t *testing.T) {
	m := newMachine(t).write("project/ci/rules.yaml", "network: {allow: [\"@npm\"]}").write("project/dotfiles/pier.yaml", "").
		write("project/dotfiles/npm", "").write("user/.pier/x", "")
	m.must(errors.Join(os.Symlink("ci", m.Root+"/current"), os.Symlink(m.Root+"/dotfiles/pier.yaml", UserFile(m.Home)),
		os.Symlink(m.Root+"/dotfiles/npm", m.dir+"/user/.npmrc")))
	m.Files = []string{m.Root + "/current/rules.yaml"}
	p := m.load()
	for path, want := range map[string]string{"ci/rules.yaml": "hold*", "current": "hold*", "dotfiles/pier.yaml": "hold*", "dotfiles/npm": "hold*", "ci/other": ""} {
		equal(t, path, kinds(p.Paths, path), want)
	}
}

func TestMountsCannotGoRoundThePolicy(t *testing.T) {
	m := newMachine(t).write("data/a", "").write("rules/extra.yaml", "")
	m.Files = []string{m.dir + "/rules/extra.yaml"}
	m.must(errors.Join(os.Symlink(m.Root, m.dir+"/link"), os.Symlink("../data", m.Root+"/data"), syscall.Mkfifo(m.dir+"/fifo", 0o644)))
	for host, want := range map[string]string{
		m.dir: "overlaps the project", m.Root + "/README": "overlaps the project", m.dir + "/link": "overlaps the project",
		m.Root + "/data": "overlaps the project", "~/": "overlaps PIER_HOME", "~/.pier/policy.yaml": "overlaps PIER_HOME",
		m.dir + "/none": "does not exist", m.dir + "/fifo": "neither", m.dir + "/rules, write: true": "its policy comes from",
	} {
		p := m.write("user", "mounts: [{at: /m, host: "+host+"}]").load()
		equal(t, host, p.Mounts, nil)
		contains(t, strings.Join(p.Notices, ""), want)
	}
}

func BenchmarkLoad(b *testing.B) {
	m := newMachine(b).write("user", sample(b, "full-v1.yaml"))
	for b.Loop() {
		m.load()
	}
}

func BenchmarkStale(b *testing.B) {
	p := newMachine(b).write("user", sample(b, "full-v1.yaml")).write("project", "paths: {hide: [a]}").load()
	for b.Loop() {
		p.Stale()
	}
}
