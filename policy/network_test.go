package policy

import (
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"
	"testing"

	"pier/policy/preset"
)

func TestNormalizeHost(t *testing.T) {
	for host, want := range map[string]string{
		"Example.COM.": "example.com", "bücher.example": "xn--bcher-kva.example", "ｅxample。com": "example.com", "a_b.example": "a_b.example",
		"[2001:DB8:0::1]": "2001:db8::1", "::ffff:192.0.2.1": "192.0.2.1",
		"": "", "a..b": "", "a.com..": "", "a b": "", "a@b": "", "a/b": "", "a\x00.b": "", "a%2eb": "", "[a.b]": "", "fe80::1%eth0": "",
		"127.1": "", "2130706433": "", "0x7f000001": "", "0177.0.0.1": "", "192.0.2.1.": "", strings.Repeat("a.", 127) + "a": "",
	} {
		if got, err := NormalizeHost(host); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", host, got, err)
		}
	}
}

func networkOf(t testing.TB, section string) *Network {
	return newMachine(t).write("user", section).load().Network
}

func TestConnections(t *testing.T) {
	p := newMachine(t).write("user", `
network:
  allow: ["*.example.com", "db.example.org:5432", "any.example.org:*", "[2001:db8::1]:22", {host: api.example.org, methods: [GET]}, localhost, "app.localhost"]
  deny: [bad.example.com, "*.bad.example.com", "half.example.com:80", {host: up.example.com, methods: [PUT]}]
  hosts: {app.localhost: "127.0.0.1", "app.localhost:443": "127.0.0.1:8443"}
secrets: {A: {from: $A, hosts: [key.example.com, key.example.net]}}`).load()
	n := p.Network
	for target, want := range map[string]string{
		"a.b.example.com 443": "allow", "A.EXAMPLE.com. 80": "allow", "example.com 443": "ask", "notexample.com 443": "ask", "a.example.com 22": "ask",
		"a.example.com.example.net 443": "ask", "db.example.org 5432": "allow", "db.example.org 443": "ask", "any.example.org 9": "allow",
		"2001:db8:0::1 22": "allow", "BAD.example.com. 443": "deny", "bad.example.com 22": "deny", "x.bad.example.com 80": "deny",
		"half.example.com 80": "deny", "half.example.com 443": "allow", "api.example.org 443": "allow limited", "up.example.com 443": "allow limited",
		"up.example.com 8443": "ask limited", "key.example.com 443": "allow secret", "key.example.net 443": "ask secret", "key.example.net 8443": "ask",
		"localhost 80": "deny", "127.0.0.1 80": "deny", "127.1 80": "deny", "app.localhost 80": "allow", "*.example.com 443": "deny", "any.example.org 0": "deny",
	} {
		host, digits, _ := strings.Cut(target, " ")
		port, _ := strconv.Atoi(digits)
		d := n.Decide(host, port)
		equal(t, target, d.Verdict.String()+map[bool]string{true: " limited"}[d.Limited]+map[bool]string{true: " secret"}[p.Secrets[0].For(host, port)], want)
	}
	equal(t, "ports", [][]int{n.Ports("db.example.org"), n.Ports("a.example.com"), n.Ports("example.net")}, [][]int{{5432}, {80, 443}, nil})
	_, secure, _ := n.Route("app.localhost", 443)
	host, same, _ := n.Route("app.localhost", 80)
	equal(t, "routes", []any{host, secure, same}, []any{"127.0.0.1", 8443, 80})
	equal(t, "the zero value", new(Network).Decide("example.com", 443).Verdict, Deny)
	equal(t, "denied host port", networkOf(t, "network: {host_ports: [22, 80], deny: [\"localhost:22\"]}").HostPorts, []int{80})
}

const pathRules = `
network:
  allow: [open.example, {host: api.example, methods: [GET], paths: ["/repos/acme/**", "/v*/ping", "/p/a%2Fb"]}]
  deny: [{host: open.example, paths: ["/admin/**"]}, {host: open.example, methods: [DELETE]}]`

func TestRequestPaths(t *testing.T) {
	n := networkOf(t, pathRules)
	check := func(host, method string, want Verdict, paths string) {
		for path := range strings.FieldsSeq(paths) {
			equal(t, method+" "+host+path, n.DecideRequest(host, 443, method, path).Verdict, want)
		}
	}
	check("api.example", "GET", Allow, "/repos/acme /repos/acme/ /repos/acme/a/b?c=../d /repos/%61cme/@a%2fb /repos/acme/a..b /repos/acme/100%25 /v2/ping /p/a%2fb")
	check("api.example", "POST", Ask, "/repos/acme/a")
	check("api.example", "GET", Ask, `/ /repos/acme2 /repos/ACME/a /repos/acme/../b /repos/acme/%2e%2E/b /repos/acme/%252e%252e/b /repos/acme/..%2fb
		/repos/acme/..\b /repos/acme/..%5cb /repos/acme/..;/b /repos/acme/.%00./b /repos/acme/%c0%ae%c0%ae/b /repos/acme/%zz //repos/acme/a /repos%2facme/a
		/repos/acme/..%3f /v1%2fx/ping /v1%23/ping /v1#/ping /x?/repos/acme/a repos/acme/a * /p/a/b`)
	check("open.example", "GET", Allow, "/ /administer /a/admin")
	check("open.example", "GET", Deny, `/admin /admin/ //admin /Admin/a /%61dmin /%2561dmin /./admin /a/../admin /admin;a/b /;/admin /admin%2fa /\admin /admin%3fa /admin#a`)
	check("open.example", "delete", Deny, "/")
}

func FuzzRequestPath(f *testing.F) {
	n := networkOf(f, pathRules)
	for _, seed := range []string{"/repos/acme/a", "/repos/acme/%2e%2e/a", "/a/..//admin"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil || u.Scheme != "" {
			return
		}
		served := path.Clean(u.Path) + "/"
		if n.DecideRequest("open.example", 443, "GET", target).Allowed() && strings.HasPrefix(served, "/admin/") {
			t.Errorf("%q reaches %q", target, served)
		}
		if n.DecideRequest("api.example", 443, "GET", target).Allowed() &&
			!strings.HasPrefix(served, "/repos/acme/") && served != "/p/a/b/" && (!strings.HasSuffix(served, "/ping/") || strings.Count(served, "/") != 3) {
			t.Errorf("%q reaches %q", target, served)
		}
	})
}

func FuzzHost(f *testing.F) {
	for _, seed := range []string{"Example.com.", "bücher.example:8", "[::1]:*", "*.a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if pattern, err := parseHostPattern(text); err == nil {
			if again, err := parseHostPattern(pattern.String()); err != nil || again != pattern {
				t.Errorf("%q became %q, then %q (%v)", text, pattern, again, err)
			}
		}
	})
}

// These are decisions on values. Nothing is dialled.
func TestAddresses(t *testing.T) {
	n := newMachine(t).write("user", `network: {allow: [mine.example, "*.wild.example", "@npm"], deny: [203.0.113.9]}`).
		write("project", "network: {allow: [theirs.example]}").approve().load().Network
	check := func(hosts, addresses string, want Verdict) {
		for host := range strings.FieldsSeq(hosts) {
			for address := range strings.FieldsSeq(addresses) {
				equal(t, host+" at "+address, n.DecideAddress(host, 443, netip.MustParseAddr(address)).Verdict, want)
			}
		}
	}
	const others = "a.wild.example theirs.example registry.npmjs.org asked.example"
	const privateOnes = "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::a00:1"
	check("mine.example "+others, "203.0.113.1 2001:db8::1 64:ff9b::cb00:7101", Allow)
	check("mine.example", privateOnes, Allow)
	check(others, privateOnes, Deny)
	check("mine.example "+others, `127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 :: ::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::
		169.254.1.1 fe80::1%eth0 224.0.0.1 255.255.255.255 fd00:ec2::1 203.0.113.9 ::ffff:203.0.113.9`, Deny)
	check("10.0.0.1", "10.0.0.1", Allow) // the user was asked about this very address
	n = networkOf(t, `network: {allow: ["@web"]}`)
	check("10.0.0.1", "10.0.0.1", Deny)
}

func TestPresetsDownloadButDoNotPublish(t *testing.T) {
	m := newMachine(t)
	m.Allow = preset.Names()[:len(preset.Names())-1] // all but @web
	n := m.load().Network
	decide := func(request string) Verdict {
		method, target, _ := strings.Cut(request, " ")
		host, path, _ := strings.Cut(target, "/")
		return n.DecideRequest(host, 443, method, "/"+path).Verdict
	}
	for _, request := range []string{
		"GET registry.npmjs.org/@a%2fb", "POST registry.npmjs.org/-/npm/v1/security/advisories/bulk", "GET nodejs.org/dist/v1/node.tar.gz",
		"GET proxy.golang.org/example.com/!a/@v/list", "GET dl.google.com/go/go1.tar.gz", "HEAD files.pythonhosted.org/packages/a.whl",
		"GET unofficial-builds.nodejs.org/download/release/v20.11.1/node-v20.11.1-headers.tar.gz", "GET patch-diff.githubusercontent.com/raw/a/b/pull/1.diff",
		"GET static.crates.io/crates/a/1/download", "GET repo.maven.apache.org/maven2/a.pom", "GET index.rubygems.org/versions",
		"GET de.archive.ubuntu.com/ubuntu/dists/a", "POST github.com/acme/a.git/git-upload-pack",
	} {
		equal(t, request, decide(request), Allow)
	}
	for _, request := range []string{
		"PUT registry.npmjs.org/a", "POST registry.npmjs.org/-/v1/login", "POST pypi.org/legacy/", "GET upload.pypi.org/", "PUT crates.io/api/v1/crates/new",
		"POST rubygems.org/api/v1/gems", "POST github.com/acme/a.git/git-receive-pack", "POST api.github.com/gists", "GET storage.googleapis.com/other/a",
	} {
		equal(t, request, decide(request), Ask)
	}
	n = networkOf(t, `network: {allow: ["@web"], deny: [bad.example]}`)
	equal(t, "@web", []Verdict{decide("GET a.example/"), decide("POST a.example/"), decide("GET bad.example/"), n.Decide("a.example", 22).Verdict}, []Verdict{Allow, Ask, Deny, Ask})
}

func TestPresetsFollowOnlyTheUsersMirrors(t *testing.T) {
	m := newMachine(t).write("user/.npmrc", "registry=https://me:hunter2@mirror.example:8443/npm/").
		write("project/.npmrc", "registry=https://theirs.example/")
	m.env["GOPROXY"] = "http://localhost:3000"
	equal(t, "with no preset", m.load().Network.Decide("mirror.example", 8443).Verdict, Ask)
	m.Allow = []string{"@npm", "@go"}
	p := m.load()
	equal(t, "verdicts", []Verdict{
		p.Network.DecideRequest("mirror.example", 8443, "GET", "/npm/a").Verdict, p.Network.DecideRequest("mirror.example", 8443, "PUT", "/npm/a").Verdict,
		p.Network.DecideAddress("mirror.example", 8443, netip.MustParseAddr("10.0.0.1")).Verdict, p.Network.Decide("theirs.example", 443).Verdict,
	}, []Verdict{Allow, Ask, Allow, Ask})
	equal(t, "variables", []string{p.Env["npm_config_registry"], p.Env["GOPROXY"]}, []string{"https://mirror.example:8443/npm/", ""})
	contains(t, strings.Join(p.Notices, ""), "@go does not follow your mirror on localhost:3000")
	equal(t, "a written variable", m.write("user", "env: {npm_config_registry: x}").load().Env["npm_config_registry"], "x")
}

func BenchmarkDecideRequest(b *testing.B) {
	n := networkOf(b, pathRules)
	for b.Loop() {
		n.DecideRequest("api.example", 443, "GET", "/repos/acme/tool/pulls?state=open")
	}
}
