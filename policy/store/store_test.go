package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"pier/internal/home"
	"pier/policy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func write(t *testing.T, name, content string) {
	must(t, os.MkdirAll(filepath.Dir(name), 0o700))
	must(t, os.WriteFile(name, []byte(content), 0o600))
}

func load(t *testing.T, dir home.Dir, root string) *policy.Policy {
	t.Helper()
	p, err := policy.Load(policy.Sources{Home: dir, Root: root, Organisation: dir.Path("none.yaml")})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestRulesAreAddedAndCommentsKept(t *testing.T) {
	for _, old := range []string{
		"# one\n# two",
		"\ufeff# one\r\nnetwork:\r\n  allow:\r\n    - old.example # two\r\n",
		"# one\nnetwork: {allow: [old.example]} # two\n",
		"network: # one\n  allow: # two\n",
		"network:\n  allow: [] # one\n# two\n",
		"# one\nnetwork:\n  deny: &d [bad.example] # two\n  allow: *d\n",
		"# one\nnetwork:\n  allow: &d [bad.example] # two\n  deny: *d\n",
		"---\n# one\n# two\n",
	} {
		dir, root := home.Dir(t.TempDir()), t.TempDir()
		write(t, policy.UserProjectFile(dir, root), old)
		must(t, Allow(dir, root, "@npm", "*.new.example", "[2001:db8::1]:22"))
		must(t, Allow(dir, root, "@npm"))
		data, _ := os.ReadFile(policy.UserProjectFile(dir, root))
		p, text := load(t, dir, root), string(data)
		if !p.Network.Decide("a.new.example", 443).Allowed() || !p.Network.Decide("2001:db8::1", 22).Allowed() ||
			p.Network.Decide("old.example", 443).Allowed() != strings.Contains(old, "old.example") ||
			strings.Count(text, "@npm") != 1 || !strings.Contains(text, "# one") || !strings.Contains(text, "# two") {
			t.Errorf("%q became:\n%s", old, text)
		}
	}
}

func TestNothingInvalidIsWrittenOrOverwritten(t *testing.T) {
	dir, root := home.Dir(t.TempDir()), t.TempDir()
	for old, host := range map[string]string{"networks: {}\n": "a.example", "env: {A: b}\n": "a.example\npaths: {expose: [.env]}"} {
		write(t, policy.UserProjectFile(dir, root), old)
		err := Allow(dir, root, host)
		if now, _ := os.ReadFile(policy.UserProjectFile(dir, root)); err == nil || string(now) != old {
			t.Errorf("%q became %q (%v)", old, now, err)
		}
	}
}

func TestConcurrentAdditionsAreAllKept(t *testing.T) {
	dir, root := home.Dir(t.TempDir()), t.TempDir()
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() { must(t, Allow(dir, root, fmt.Sprintf("h%d.example", i))) })
	}
	group.Wait()
	for i := range 8 {
		if !load(t, dir, root).Network.Decide(fmt.Sprintf("h%d.example", i), 443).Allowed() {
			t.Errorf("host %d was lost", i)
		}
	}
}

func TestApprovalCoversWhatWasShown(t *testing.T) {
	dir, root, other := home.Dir(t.TempDir()), t.TempDir(), t.TempDir()
	ask := func(root, host string) {
		write(t, filepath.Join(root, policy.ProjectFile), "network: {allow: ["+host+"]}")
	}
	ask(root, "a.example")
	ask(other, "a.example")
	shown := load(t, dir, root).Requests
	ask(root, "b.example")
	must(t, Approve(dir, root, shown))
	swapped := load(t, dir, root).Approved
	ask(root, "a.example")
	if swapped || !load(t, dir, root).Approved || load(t, dir, other).Approved {
		t.Error("the approval should cover just these requests, in this project")
	}
	if must(t, Revoke(dir, root)); load(t, dir, root).Approved {
		t.Error("still approved")
	}
}
