package policy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// manyRules gives the user 10,000 rules of each kind.
func manyRules(t testing.TB) *machine {
	m := newMachine(t).write("user", "extends: [literal, glob, hosts, requests, commands]")
	for name, text := range map[string]string{
		"literal":  "paths: {hide: [" + repeat(10_000, "services/s%d/secret.json,") + "]}",
		"glob":     "paths: {hold: [" + repeat(5000, `"*.ext%[1]d", "*-report-%[1]d-*",`) + "]}",
		"hosts":    "network: {deny: [" + repeat(10_000, "h%d.example,") + "]}",
		"requests": "network: {allow: [" + repeat(10_000, `{host: api.example, methods: [GET], paths: ["/repos/r%d/**"]},`) + "]}",
		"commands": "commands: {deny: [" + repeat(5000, "tool%[1]d deploy, git sub%[1]d --force,") + "]}",
	} {
		m.write("user/.pier/"+name, text)
	}
	return m
}

// lookups are decisions that one of the last rules of manyRules makes.
func lookups(p *Policy) map[string]func() bool {
	return map[string]func() bool{
		"literal":  func() bool { return p.Paths.Decide("services/s9998/secret.json", false).Hide != nil },
		"glob":     func() bool { return p.Paths.Decide("packages/web/src/x-report-4998-y.go", false).Hold != nil },
		"hosts":    func() bool { return p.Network.Decide("h9998.example", 443).Rule.Section == "network.deny" },
		"requests": func() bool { return p.Network.DecideRequest("api.example", 443, "GET", "/repos/r9998/pulls").Allowed() },
		"commands": func() bool { return !p.Commands.Decide("make test && git sub4998 --force").Allowed() },
	}
}

func TestTenThousandRulesOfEachKind(t *testing.T) {
	p := manyRules(t).load()
	for kind, decides := range lookups(p) {
		equal(t, kind, decides(), true)
	}
	// The work is counted, where a time would depend on the machine.
	q := request{method: "GET", effort: 100_000}
	q.path, q.plain = readPath("/repos/r9998/pulls")
	left := q.effort
	p.Network.allowing("api.example", 443).covering(&q, readingsOf)
	p.Commands.match([]string{"git", "sub4998", "--force"}, map[int]bool{}, &left)
	if crowd := p.Paths.index.all.Crowd(); q.effort < 0 || left < 0 || crowd > 4000 {
		t.Errorf("%d is left after a request and %d after a command; the crowd of paths is %d", q.effort, left, crowd)
	}
}

func TestTheCostOfLoadingARule(t *testing.T) {
	const rules, mostAllocated, mostSent = 50_000, 2400, 40
	m := manyRules(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	p := m.load()
	p.Digest()
	sent, err := json.Marshal(p.Paths)
	runtime.ReadMemStats(&after)
	allocated, each := (after.TotalAlloc-before.TotalAlloc)/rules, len(sent)/len(p.Paths.Rules())
	if t.Log(allocated, each); err != nil || allocated > mostAllocated || each > mostSent {
		t.Errorf("a rule allocates %d bytes, and a path rule is sent in %d (%v)", allocated, each, err)
	}
	var back Paths
	m.must(json.Unmarshal(sent, &back))
	equal(t, "the same rules arrive", slices.Equal(back.Rules(), p.Paths.Rules()), true)
}

// Audit logs have digests, and set-up layers are cached by them.
func TestTheDigestIsOfTheSortedRules(t *testing.T) {
	p := newMachine(t).write("org", "paths: {hide: [b, a]}").
		write("user", "paths: {hide: [a, a, ab, 'a b']}\nnetwork: {deny: [b.test, a.test]}\nsandbox: {setup: [z, y, z]}\nenv: {A: b}").load()
	var lines []string
	steps := 0
	for _, r := range p.Rules() {
		if lines = append(lines, r.Section+"\x00"+r.Pattern+"\x00"+string(r.Layer)); r.Section == "sandbox.setup" {
			steps++
			lines[len(lines)-1] += fmt.Sprint(steps)
		}
	}
	slices.Sort(lines)
	equal(t, "the digest", p.Digest(), fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(slices.Compact(lines), "\x00")))))
}

func BenchmarkTenThousandRules(b *testing.B) {
	m := manyRules(b)
	work := lookups(m.load())
	work["load"] = func() bool { return m.load().Digest() != "" }
	for kind, do := range work {
		b.Run(kind, func(b *testing.B) {
			for b.Loop() {
				do()
			}
		})
	}
}

func TestHostileProjectPoliciesAreRefused(t *testing.T) {
	laughs := "env: {a: &a0 x}\nsandbox: {setup: &a1 [" + strings.Repeat("*a0,", 9) + "]}\npaths: {hide: [&a2 [" + strings.Repeat("*a1,", 9) + "], *a2]}"
	forks := ""
	for i := range 1 << 12 {
		forks += `"` + strings.NewReplacer("0", "*/", "1", "?*/").Replace(fmt.Sprintf("%012b", i)) + `",`
	}
	for _, c := range []struct{ text, base, want string }{
		{laughs, "", "expected a single value"},
		{"paths: {hide: &a [*a]}", "", "expected a single value"},
		{"paths: " + strings.Repeat("[", 20_000), "", "max depth"},
		{"env: {a: &a " + strings.Repeat("x", 8000) + "}\nsandbox: {setup: [" + strings.Repeat("*a,", 3000) + "]}", "", "16777216 bytes"},
		{"paths: {hide: [&a " + strings.Repeat("a/", 500) + strings.Repeat(",*a", 1000) + "]}", "", "500000 names"},
		{"paths: {hide: [&a 'a" + strings.Repeat("?", 1000) + "'" + strings.Repeat(",*a", 500) + "]}", "", "500000 names"},
		{"extends: [" + strings.Repeat("b,", 100) + "]", "network: {deny: [" + strings.Repeat("a,", 20_000) + "]}", "100000 rules"},
		{"extends: [" + strings.Repeat("b,", 100) + "]", strings.Repeat("#", 1<<20), "16777216 bytes"},
		{"paths: {hide: [" + repeat(3000, `"*[a%d]*",`) + "]}", "", "slow every file lookup"},
		{"paths: {hide: [" + forks + "]}", "", "slow every file lookup"},
	} {
		m := newMachine(t).write("project", c.text).write("project/.pier/b", c.base)
		if _, err := Load(m.Sources); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.50q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestAnOrganisationsListsAreLimitedOneByOne(t *testing.T) {
	m := newMachine(t).write("org", "extends: [a, b, c]").write("project", "paths: {hide: [secret]}")
	for _, name := range []string{"a", "b", "c"} {
		m.write(name, "network: {deny: ["+repeat(maxRules/3+1, name+"%d.example,")+"]}")
	}
	equal(t, "a host of the last list", m.load().Network.Decide("c33000.example", 443).Rule.Section, "network.deny")
}

func TestRulesThatNoIndexHelpsCannotHoldTheHost(t *testing.T) {
	p := newMachine(t).write("user", "network: {allow: [a.example]}").write("project",
		"network: {deny: [{host: a.example, paths: [&a /**"+strings.Repeat("/a", 100)+"/b"+strings.Repeat(", *a", 1000)+"]}]}\n"+
			"commands: {deny: ["+strings.Repeat(`"* -x",`, 5000)+"]}").load()
	equal(t, "ordinary work", []bool{p.Network.DecideRequest("a.example", 443, "GET", "/a/a").Allowed(), p.Commands.Decide("ls -l; pwd").Allowed()}, []bool{true, true})
	for _, d := range []Decision{
		p.Network.DecideRequest("a.example", 443, "GET", strings.Repeat("/a", 8000)+"/b/c"),
		p.Commands.Decide(strings.Repeat("a "+strings.Repeat("b", 100)+";", 1000)),
	} {
		contains(t, d.String(), "deny: too many rules")
	}
}

func TestTheIndexOfRequestsMissesNoRule(t *testing.T) {
	pathOf := func(names ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(append(names, "", "a", "A", "abcde", "a;b", ";", "a%2fb", "%2561", "a%3fb")), 1, 3),
			func(names []string) string { return "/" + strings.Join(names, "/") })
	}
	rapid.Check(t, func(t *rapid.T) {
		q := request{effort: maxRequestEffort}
		q.path, q.plain = readPath(pathOf("b").Draw(t, "path"))
		var index ruleIndex
		for line, text := range rapid.SliceOfN(pathOf("*", "**", "a*e", "*b"), 3, 12).Draw(t, "patterns") {
			if pattern, err := parsePathPattern(text); err == nil {
				index.add(&netRule{rule: Rule{Line: -line}, host: hostPattern{"*", anyPort}, paths: []readings{pattern}})
			}
		}
		for _, enough := range []int{1, readingsOf} {
			var want *netRule
			for _, r := range index.rules {
				if q.plain && r.paths[0].agreement(q.path) >= enough {
					want = r
				}
			}
			if got := index.find("a", 80, hostPattern.coversPort).covering(&q, enough); got != want {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}

func TestASettledFileIsNotReadButStillWatched(t *testing.T) {
	m := newMachine(t).write("user", "env: {A: a}")
	file := UserFile(m.Home)
	before, err := os.Stat(file)
	m.must(err)
	p := m.load()
	watched := p.watched[slices.IndexFunc(p.watched, func(f *watchedFile) bool { return f.path == file })]
	for !watched.settled {
		equal(t, "stale while it settles", p.Stale(), false)
		time.Sleep(10 * time.Millisecond)
	}
	read, reads := watched.read, 0
	watched.read = func(buffer []byte) ([]byte, error) { reads++; return read(buffer) }
	equal(t, "stale, and reads", []any{p.Stale(), reads}, []any{false, 0})

	m.write("user", "env: {A: b}").must(os.Chtimes(file, before.ModTime(), before.ModTime()))
	equal(t, "stale with the same size and time, and again", []bool{p.Stale(), p.Stale()}, []bool{true, true})
}
