package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"pier/internal/scripted"
	"pier/internal/ttytest"
	"pier/sandbox/sandboxtest"
)

// serveModel makes a scripted model the user's only one.
func (w *world) serveModel(t *testing.T, steps ...scripted.Step) *scripted.Server {
	t.Helper()
	server := scripted.Start(t, steps...)
	saveFile(t, filepath.Join(w.PierHome, "models.json"), server.ModelsJSON())
	return server
}

func saveFile(t *testing.T, path, text string) {
	t.Helper()
	_ = os.MkdirAll(filepath.Dir(path), 0o755) // the write reports a failure
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// startUntil starts cmd and returns once it has written text on stderr.
func startUntil(t *testing.T, cmd *exec.Cmd, text string) {
	t.Helper()
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	var seen strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(stderr, &seen)); text != ""; {
		if !lines.Scan() {
			t.Fatalf("stderr ended without %q:\n%s", text, &seen)
		}
		if strings.Contains(lines.Text(), text) {
			return
		}
	}
}

func interrupt(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("after SIGINT: %v, want exit status 130", err)
	}
}

func TestFirstRequestIsSmallAndStable(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.serveModel(t)
	w.run(t, "pier", "-p", "go")
	w.run(t, "pier", "-c", "-p", "again")
	first, second := model.Requests()[0], model.Requests()[1]
	if len(first.Body) >= 5400 || strings.Join(first.Tools, " ") != "read bash edit write" {
		t.Errorf("%d bytes, with the tools %v", len(first.Body), first.Tools)
	}
	if first.System != second.System || len(second.Messages) != 3 {
		t.Errorf("the continued session has %d messages, and the system prompt\n%s", len(second.Messages), second.System)
	}
}

func TestOpenStdinIsAnnounced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.serveModel(t)
	cmd := w.command("pier", "-p", "go")
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	startUntil(t, cmd, "waiting for stdin")
	fmt.Fprint(stdin, "late input")
	stdin.Close()
	if err := cmd.Wait(); err != nil || strings.TrimSpace(model.Last().News()) != "late input\n\ngo" {
		t.Errorf("%v; the prompt was %q", err, model.Last().News())
	}
}

func TestRetryAfterIsHonouredAndCancellable(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	saveFile(t, filepath.Join(w.PierHome, "settings.json"), `{"retry": {"baseDelayMs": 1}}`)
	model := w.serveModel(t, scripted.Step{Status: 429, RetryAfter: "1"}, scripted.Step{Status: 429, RetryAfter: "600"})
	cmd := w.command("pier", "-p", "go")
	startUntil(t, cmd, "retry 2 of 3 in 10m0s")
	interrupt(t, cmd)
	requests := model.Requests()
	if waited := requests[1].Time.Sub(requests[0].Time); len(requests) != 2 || waited < time.Second {
		t.Errorf("%d requests, the second after %v", len(requests), waited)
	}
}

func TestInterruptLeavesASessionThatResumes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.serveModel(t, scripted.Calls(
		scripted.Tool("bash", "command", "echo so far; touch started; sleep 600"),
		scripted.Tool("bash", "command", "touch second"),
	))
	cmd := w.command("pier", "-p", "go")
	startUntil(t, cmd, "")
	sandboxtest.Eventually(t, "the call starts", func() bool {
		_, err := os.Stat(filepath.Join(w.Project, "started"))
		return err == nil
	})
	interrupt(t, cmd)

	model.Add(
		scripted.Step{Expect: []string{"so far", "interrupted", "not run"}, Calls: []scripted.Call{scripted.Tool("bash", "command", "pgrep -a sleep; ls")}},
		scripted.Step{Expect: []string{"started"}, Forbid: []string{"600", "second"}, Text: "clean"},
	)
	if got := w.run(t, "pier", "-c", "-p", "go on"); got != "clean" {
		t.Errorf("got %q", got)
	}
}

func TestResumeOffersTheFoldersSessions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.serveModel(t)
	w.run(t, "pier", "-p", "older task")
	w.run(t, "pier", "-p", "newer task", "--name", "by name")

	unattended := w.command("pier", "-r", "-p", "more")
	unattended.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if out, _ := unattended.CombinedOutput(); unattended.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "older task") {
		t.Errorf("with no terminal: %s", out)
	}

	term, cmd := ttytest.New(t), w.command("pier", "-r", "-p", "more")
	term.Start(cmd)
	term.Expect("by name")
	term.Expect("older task")
	term.Type(ttytest.Down + ttytest.Enter)
	if err := cmd.Wait(); err != nil || model.Last().Messages[0].Text != "older task" {
		t.Errorf("%v; continued %+v", err, model.Last().Messages)
	}

	// A folder with none of its own is offered the others', which continue where they began.
	saveFile(t, filepath.Join(w.Project, "AGENTS.md"), "THE FIRST FOLDER")
	term, cmd = ttytest.New(t), w.command("pier", "-r", "-p", "more")
	cmd.Dir = w.Outside
	term.Start(cmd)
	term.Expect("by name")
	term.Type("/by name" + ttytest.Enter)
	if err := cmd.Wait(); err != nil || model.Last().Messages[0].Text != "newer task" || !strings.Contains(model.Last().System, "THE FIRST FOLDER") {
		t.Errorf("%v; continued %s", err, model.Last().Body)
	}
}

func TestResumeReachesOldSessions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.serveModel(t)
	w.run(t, "pier", "-p", "oldest task")
	w.run(t, "pier", "-p", "--session-id", "common", "common task")
	w.run(t, "sh", "-ec", `cd "$PIER_HOME"/sessions/*; for i in $(seq 400); do cp *_common.jsonl $i.jsonl; done`)

	term, cmd := ttytest.New(t), w.command("pier", "-r", "-p", "more")
	term.Start(cmd)
	for _, rest := range []string{"(202)", "(2)"} {
		term.Expect("common task")
		term.Type("/Older")
		term.Expect(rest)
		term.Type(ttytest.Enter)
	}
	term.Expect("oldest task")
	term.Type("/oldest" + ttytest.Enter)
	if err := cmd.Wait(); err != nil || model.Last().Messages[0].Text != "oldest task" {
		t.Errorf("%v; continued %+v", err, model.Last().Messages)
	}
}

func TestTrustIsAskedForAtTheStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.serveModel(t)
	saveFile(t, filepath.Join(w.Project, ".pi", "SYSTEM.md"), "PROJECT SYSTEM")
	const unasked = -1
	for i, c := range []struct {
		answer  int
		trusted bool
	}{{0, false}, {1, true}, {2, true}, {unasked, true}} {
		model.Add(scripted.Text("finished"))
		term, cmd := ttytest.New(t), w.command("pier", "go")
		cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), "TERM=xterm"), term.Device, term.Device, term.Device
		term.Start(cmd)
		if c.answer != unasked {
			term.Expect(".pi/SYSTEM.md")
			term.Expect("for this run")
			term.Type(strings.Repeat(ttytest.Down, c.answer) + ttytest.Enter)
		}
		term.Expect("finished")
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
		if got := strings.Contains(model.Last().System, "PROJECT SYSTEM"); got != c.trusted {
			t.Errorf("run %d: trusted is %v", i, got)
		}
	}
}

func TestExportedPageInABrowser(t *testing.T) {
	t.Parallel()
	browser, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not installed")
	}
	w := newWorld(t)
	const hostile = `</pre></title>"><script>document.body.remove()</script><iframe src=x></iframe><!--`
	w.serveModel(t, scripted.Step{Thinking: hostile, Text: hostile, Calls: []scripted.Call{scripted.Tool("nothing", hostile, hostile)}}, scripted.Text("the end"))
	session, page := filepath.Join(w.Outside, "s.jsonl"), filepath.Join(w.Outside, "page.html")
	w.run(t, "pier", "--session", session, "--name", hostile, "-p", hostile)
	w.run(t, "pier", "--export", session, page)

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + w.Home, "--dump-dom", "file://" + page,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	dom := w.run(t, browser, args...)
	if strings.Contains(dom, "<script") || strings.Contains(dom, "<iframe") || !strings.Contains(dom, "<pre>the end</pre>") ||
		!strings.Contains(dom, "&lt;script&gt;document.body.remove()") {
		t.Errorf("the browser made this of it:\n%s", dom)
	}
}
