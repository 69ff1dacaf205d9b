package e2e

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pier/internal/scripted"
	"pier/sandbox/sandboxtest"
)

// withJumpyClock gives the world a pier whose clock jump sets, to the true time plus a shift. The sandbox's clock and the
// times of files stay true, as do those of an engine's VM or a file server.
func (w *world) withJumpyClock(t *testing.T) (program string, jump func(time.Duration)) {
	jumpy, err := sandboxtest.Build("pier/e2e/testdata/jumpy")
	program = w.Outside + "/bin/pier"
	w.put(t, program, string(jumpy))
	clock, failure := os.Create(w.Outside + "/clock")
	if err := cmp.Or(err, failure, sandboxtest.WriteGuest(program+"-guest")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { clock.Close() })
	w.Env = append(w.Env, "CLOCK="+clock.Name())
	return program, func(shift time.Duration) {
		if _, err := clock.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(shift/time.Second)), 0); err != nil {
			t.Fatal(err)
		}
	}
}

func TestClockJumps(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * time.Hour
	w := newWorld(t)
	program, jump := w.withJumpyClock(t)
	w.userPolicy(t, "network: {allow: [{host: '*.site.test', methods: [POST]}]}")
	w.put(t, "main.c", "old\n")

	shifts := []time.Duration{2 * year, -2 * year, time.Hour, -time.Hour, 0}
	jump(shifts[0])
	run := w.puppetOf(t, program, nil, "--max-time", "30m", "--session-id", "s")
	for i, shift := range shifts {
		// The clock is set in the middle of a call.
		run.start(fmt.Sprintf("echo %d >main.c; touch begun; until [ ! -e begun ]; do sleep .02; done; echo ended", i))
		w.awaitOnHost(t, "begun")
		jump(shift)
		w.run(t, "rm", "begun")
		run.result().has("ended").lacks("timed out")
		// Only through a certificate that the sandbox accepts can the proxy name the method that it refuses.
		run.bash(fmt.Sprintf("curl -sS https://h%d.site.test/", i)).has("GET /").lacks("certificate")
	}
	run.finish("done").has("The run is done")

	records := w.audited(t)
	for i, shift := range shifts {
		if off := time.Until(records[2*i+1].Time) - shift; off.Abs() > 30*time.Minute {
			t.Errorf("the clock was %v from where the test had set it", off)
		}
	}
	for _, record := range records {
		if record.Millis < 0 || record.Millis > (30*time.Minute).Milliseconds() {
			t.Errorf("%q took %d ms", record.Command, record.Millis)
		}
	}

	t.Log("files whose times lie far from now, as they do after a jump")
	for i, when := range []string{"2 years", "2 years ago"} {
		w.run(t, "find", w.PierHome, w.Project, "-exec", "touch", "-h", "-d", when, "{}", "+")
		next := w.puppet(t, nil, "-c")
		if got := len(next.model.Last().Results()); got != 2*len(shifts)+i {
			t.Errorf("the session has %d results", got)
		}
		next.bash("cat main.c; echo " + strings.ReplaceAll(when, " ", "-") + " >main.c").has([]string{"4\n", "2-years\n"}[i])
		next.finish("done")
	}
	w.audited(t)
	w.pier(t, 0, "undo")
	w.wantFiles(t, map[string]string{"main.c": "2-years\n"})
	w.pier(t, 0, "undo", "2")
	w.wantFiles(t, map[string]string{"main.c": "1\n"})
	w.pier(t, 0, "undo", "0")
	w.wantFiles(t, map[string]string{"main.c": "old\n"})
}

func TestLatestAfterTheClockIsSetBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	program, jump := w.withJumpyClock(t)
	model := w.serveModel(t)
	w.fakeInhibitor(t)
	for _, task := range []string{"earlier", "later"} {
		jump(map[string]time.Duration{"earlier": time.Hour}[task])
		w.run(t, "pier", "logs", "-f", w.stopAtEnd(t, w.run(t, program, "--detach", task+" task")))
		if task == "earlier" {
			w.run(t, "find", w.PierHome+"/sessions", "-exec", "touch", "-d", "1 hour", "{}", "+")
		}
	}
	w.pier(t, 0, "logs").has("later task").lacks("earlier task")
	for range 2 {
		if w.run(t, "pier", "-c", "-p", "more"); model.Last().Messages[0].Text != "later task" {
			t.Errorf("continued %q", model.Last().Messages[0].Text)
		}
	}
}

func TestTreeAfterTheClockIsSetBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	program, jump := w.withJumpyClock(t)
	w.put(t, "f", "zero")
	w.put(t, w.PierHome+"/settings.json", `{"branchSummary": {"skipPrompt": true}}`)
	w.serveModel(t, scripted.Bash("echo one >f"), scripted.Text("Apples."), scripted.Bash("echo two >f"), scripted.Text("Bananas."))
	jump(time.Hour)
	p := w.interactive(t, program+" apple")
	p.settles("Apples.")
	jump(0)
	p.say("banana")
	p.settles("Bananas.")
	for checkpoint, prompt := range slices.Backward([]string{"apple", "banana"}) {
		p.press("C-u")
		p.say("/tree")
		p.sees("Tree (default)")
		p.write("you: " + prompt)
		p.sees("1/1")
		p.press("Enter")
		p.sees("Bring the files to that point too?")
		p.press("Down", "Enter")
		p.settles(fmt.Sprintf("at checkpoint %d (changed f)", checkpoint))
	}
}
