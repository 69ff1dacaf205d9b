package e2e

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"pier"
	"pier/internal/home"
	"pier/runner/audit"
	"pier/sandbox"
	"pier/sandbox/sandboxtest"
)

// peakMemory returns the most that a running pier has had, in MB.
func (p *puppet) peakMemory() (mb int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	if _, unread := fmt.Sscan(line, &mb); unread != nil {
		p.t.Fatal(err, unread)
	}
	return mb >> 10
}

func TestGuestThatLiesAndFloods(t *testing.T) {
	t.Parallel()
	w, site := newWorld(t), startEchoSite(t)
	liar, err := sandboxtest.Build("pier/e2e/testdata/liar", "CGO_ENABLED=0", "GOOS=linux")
	if err != nil {
		t.Fatal(err)
	}
	w.put(t, sandbox.GuestPath(home.Dir(w.PierHome), pier.GuestVersion(), runtime.GOARCH), string(liar))
	w.userPolicy(t, "network: {"+site.as("site.test")+"}")
	w.put(t, ".env", "hidden-canary")
	w.put(t, "main.c", "old")
	run := w.puppet(t, nil, "--mode", "json", "--tools", "+ls")
	run.bash("truth").has("told")
	atRest := run.peakMemory()
	wantGrowthUnder := func(mb int) {
		if grown := run.peakMemory() - atRest; grown > mb && !sandboxtest.Racing() {
			t.Errorf("pier has grown by %d MB, want under %d", grown, mb)
		}
	}

	t.Log("what it says of itself is not what counts")
	_, port, _ := strings.Cut(site.address, ":")
	run.bash("innocence "+port).has("Held", ".envrc", "site.test:80", "host_ports", "unknown request").lacks("canary", "reached site")
	w.wantFiles(t, map[string]string{".envrc": "absent", "on-the-host": "absent", "main.c": "changed"})
	if site.hits.Load() > 0 {
		t.Error("the site was reached")
	}

	t.Log("its words stay text")
	run.bash("escapes").has("told").lacks("\x1b", "\a", "\u009b")
	run.tool("edit", "path", "main.c", "oldText", "a", "newText", "b").has("failed").lacks("\x1b", "\a", "\u009b")
	run.tool("read", "path", "main.c").has("read")
	run.tool("ls").has("listed")

	t.Log("floods are taken in with little memory")
	for _, lie := range []string{"unknown-id", "progress", "names"} {
		if result := run.bash(lie).has("told"); len(result.text) > 10_000 {
			t.Errorf("%s: the model got %d bytes", lie, len(result.text))
		}
	}

	t.Log("a broken protocol ends the sandbox, and the next call has a new one")
	broken := []string{"huge-frame", "past-the-window", "hosts-id", "endless-streams", "no-answer"}
	for _, lie := range broken {
		run.bash(lie).has("the sandbox ended during this call").lacks("told")
	}
	wantGrowthUnder(100)
	run.bash("endless-headers").has("told") // 2 GB, of which each stream can hold a window and a header
	wantGrowthUnder(900)

	stderr := run.finish("done")
	told{t, stderr.text + run.stdout.String() + w.run(t, "pier", "audit")}.lacks("\x1b", "\a", "\u009b")
	lost := 0
	for _, record := range w.audited(t) {
		if record.Outcome == audit.Lost {
			lost++
		}
		if strings.HasPrefix(record.Command, "innocence") && fmt.Sprint(record.Changed, record.Held, len(record.Refusals)) != "[main.c] [.envrc] 3" {
			t.Errorf("the log has %v", record)
		}
	}
	if lost != len(broken) {
		t.Errorf("%d calls were lost, want %d", lost, len(broken))
	}
	w.pier(t, 0, "undo", "0")
	w.wantFiles(t, map[string]string{"main.c": "old"})
}
