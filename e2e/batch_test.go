package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pier/agent/report"
	"pier/internal/scripted"
	"pier/internal/ttytest"
	"pier/sandbox/sandboxtest"
)

// obey runs a session's first prompt as a command, and then repeats what that printed.
func obey(request scripted.Request) scripted.Step {
	if results := request.Results(); len(results) > 0 {
		return scripted.Text(results[0])
	}
	return scripted.Bash(promptOf(request))
}

func promptOf(request scripted.Request) string {
	i := slices.IndexFunc(request.Messages, func(m scripted.Message) bool { return m.Role == "user" && !strings.HasPrefix(m.Text, "The goal") })
	return request.Messages[i].Text
}

// always answers every request of any session with one function.
func always(answer func(scripted.Request) scripted.Step) []scripted.Step {
	return slices.Repeat([]scripted.Step{{Func: answer}}, 2000)
}

// batch runs pier batch on the file tasks.yaml outside the project, into the project's folder out.
func (w *world) batch(flags ...string) *exec.Cmd {
	return w.command("pier", append([]string{"batch", filepath.Join(w.Outside, "tasks.yaml"), "--out", "out"}, flags...)...)
}

func ends(t *testing.T, cmd *exec.Cmd, status int) told {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%s: %v, want status %d\n%s", cmd, err, status, out)
	}
	return told{t, string(out)}
}

func (w *world) taskReport(t *testing.T, name string) report.Report {
	t.Helper()
	r, err := report.Read(filepath.Join(w.Project, "out", name, "report.json"))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestBatchGoesOnAfterAKill(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put(t, "notes", "base\n")
	w.commitAll(t)
	const tasks = 6
	file := "tasks:\n"
	for i := range tasks {
		file += fmt.Sprintf("- {name: t%d, prompt: 'echo t%[1]d >>notes; echo t%[1]d >>~/mine; ls -A . ; cat ~/mine'}\n", i)
	}
	w.put(t, w.Outside+"/tasks.yaml", file)
	var stalled atomic.Int32
	killed := make(chan struct{})
	release := sync.OnceFunc(func() { close(killed) })
	defer release()
	model := w.serveModel(t, always(func(request scripted.Request) scripted.Step {
		if len(request.Results()) > 0 && regexp.MustCompile(`t[23]`).MatchString(promptOf(request)) {
			stalled.Add(1)
			<-killed
		}
		return obey(request)
	})...)

	first := w.batch("--parallel", "2")
	if err := first.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = first.Process.Kill() }()
	sandboxtest.Eventually(t, "two tasks are done, and two under way", func() bool { return stalled.Load() == 2 })
	ends(t, w.batch(), 1).has("another pier is running a batch")
	_ = first.Process.Kill()
	_ = first.Wait()
	w.run(t, "docker", "rm", "-f", regexp.MustCompile(`pier-\w{16}-\w+`).FindString(w.run(t, "pier", "sandbox", "ls")))
	if got := w.run(t, "sh", "-c", "pier reviews; echo out/*/report.json"); got != "out/t0/report.json out/t1/report.json" {
		t.Errorf("after the kill there is %s", got)
	}

	// The two that were cut off count too, though they have no report.
	ends(t, w.batch("--max-turns", "6"), 4).has("t2: budget", "t3: budget")

	second := w.batch("--parallel", "2")
	if err := second.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = second.Process.Kill() }()
	sandboxtest.Eventually(t, "the two are under way again", func() bool { return stalled.Load() == 4 })
	_ = second.Process.Signal(os.Interrupt)
	if _ = second.Wait(); second.ProcessState.ExitCode() != 130 || w.taskReport(t, "t2").Outcome != report.Stopped || w.run(t, "pier", "sandbox", "ls") != "" {
		t.Errorf("after an interrupt: %v, %+v", second.ProcessState, w.taskReport(t, "t2"))
	}
	w.onHost(t, "out/t3/changes.patch").has("+t3")
	release()

	before := len(model.Requests())
	ends(t, w.batch("--parallel", "4"), 0).has("t2: done", "[6/6]", "done earlier").lacks("t0: ", "t1: ")
	ends(t, w.batch(), 0).lacks("started")
	if asked := len(model.Requests()) - before; asked != 2*1+2*2 {
		t.Errorf("the later runs made %d requests", asked)
	}
	for i := range tasks {
		name := fmt.Sprint("t", i)
		if got := w.run(t, "sh", "-ec", `git apply out/$0/changes.patch; cat notes; git checkout -q notes`, name); got != "base\n"+name {
			t.Errorf("the patch of %s gives %q", name, got)
		}
		// It saw neither the results nor another task's home.
		if r := w.taskReport(t, name); r.Outcome != report.Done || strings.TrimSpace(r.Reply) != ".git\nnotes\n"+name || !slices.Equal(r.Changed, []string{"notes"}) || r.Turns < 2 {
			t.Errorf("%s reports %+v", name, r)
		}
		w.onHost(t, "out/"+name+"/session.jsonl").has("echo " + name)
		w.run(t, "pier", "audit", "--verify", "out/"+name+"/audit.jsonl")
		if calls := w.run(t, "pier", "audit", "--json", "out/"+name+"/audit.jsonl"); strings.Contains(calls, "\n") || !strings.Contains(calls, "echo "+name) {
			t.Errorf("%s has the calls %s", name, calls)
		}
	}
	if left := w.run(t, "sh", "-c", "pier sandbox ls; git status -s; ls $PIER_HOME/projects/*/tasks"); left != "?? out/" {
		t.Errorf("left behind: %s", left)
	}
	w.put(t, w.Outside+"/tasks.yaml", "tasks: [{name: t0, prompt: other}]")
	ends(t, w.batch(), 2).has("holds the results of another prompt")
}

func TestBatchFetchesInASandbox(t *testing.T) {
	t.Parallel()
	n := newInternet(t)
	n.put(t, ".gitignore", "*.log\n")
	n.put(t, ".vscode/tasks.json", "{}\n")
	n.commitAll(t)
	n.run(t, "sh", "-ec", `save() { echo $1 >version; echo $1 >.vscode/tasks.json; git add -A; git -c user.name=u -c user.email=u@example.com commit -qm $1; }
		ln -s nowhere link; save one; git tag 1.10; save two; git clone -q --bare . $OUTSIDE/repo.git
		save three; git push -q $OUTSIDE/repo.git HEAD:refs/pull/7/head; echo dirty >version; echo >untracked`)
	n.put(t, n.Outside+"/tasks.yaml", `tasks:
- &look {name: standing, prompt: 'echo $(cat version .vscode/tasks.json; readlink link; git status -s); echo edited >>version; echo >a.log; echo {} >.mcp.json'}
- {<<: *look, name: tag, ref: 1.10}
- {<<: *look, name: bare, repository: repo.git}
- {<<: *look, name: pull, repository: https://git.example.com/git/repo.git, ref: refs/pull/7/head}
- {<<: *look, name: missing, ref: none}
`)
	n.serveModel(t, always(obey)...)
	cmd := n.batch()
	cmd.Env = append(cmd.Env, "PATH="+filepath.SplitList(os.Getenv("PATH"))[0]) // which has no git
	ends(t, cmd, 1).has("missing: failed: cannot check out none", "1 of 5 tasks are not done")
	for name, saw := range map[string]string{"standing": "dirty three nowhere M version ?? untracked", "tag": "one one nowhere", "bare": "two two nowhere", "pull": "three three nowhere"} {
		r := n.taskReport(t, name)
		if first, _, _ := strings.Cut(r.Reply, "\n"); first != saw || fmt.Sprint(r.Changed, r.Held) != "[version] [.mcp.json]" {
			t.Errorf("%s reports %+v", name, r)
		}
		n.onHost(t, "out/"+name+"/changes.patch").has("\n "+strings.Fields(saw)[0]+"\n+edited\n").lacks("a.log", "mcp", "vscode")
		n.run(t, "git", "apply", "--check", "out/"+name+"/held.patch")
	}

	// The user's login and SSH key serve the clone, at hosts that no rule allows, and the task has neither.
	n.write(n.Home+"/.gitconfig", "[credential]\n\thelper = \"!echo username=me; echo password="+networkToken+" #\"\n")
	n.put(t, n.PierHome+"/policy.yaml", strings.Replace(n.rules, "- ssh.example.com:22", "", 1))
	n.put(t, n.Outside+"/tasks.yaml", `tasks:
- &try {name: login, prompt: 'cat version; env; cat .git/config; git fetch || echo no way', repository: https://later.example.com/git/repo.git}
- {<<: *try, name: key, repository: git@ssh.example.com:repo.git}
`)
	ends(t, n.batch(), 0)
	for _, name := range []string{"login", "key"} {
		told{t, n.taskReport(t, name).Reply}.has("two\n", "no way").lacks(networkToken)
	}
	if left := n.run(t, "sh", "-c", "ls $PIER_HOME/checkouts; cat version"); left != "dirty" {
		t.Errorf("left behind: %s", left)
	}
}

func TestBatchSharesItsBudgetAndBacksOffTogether(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put(t, w.Outside+"/tasks.yaml", `tasks:
- {name: limited, prompt: echo limited >a, until: test -e never, max_turns: 3}
- {name: a, prompt: echo a >a}
- {name: b, prompt: echo b >a}
- {name: c, prompt: echo c >a}
`)
	var refuse atomic.Bool
	var refused atomic.Pointer[time.Time]
	model := w.serveModel(t, always(func(request scripted.Request) scripted.Step {
		if refuse.Swap(false) {
			refused.Store(new(time.Now()))
			return scripted.Step{Status: 429, RetryAfter: "2"}
		}
		return obey(request)
	})...)
	ends(t, w.batch("--parallel", "1", "--max-turns", "6"), 4).has("limited: budget", "--max-turns 3", "a: done", "b: budget", "--max-turns 6", "not started")
	if asked := len(model.Requests()); asked != 6 {
		t.Errorf("%d requests", asked)
	}
	w.onHost(t, "out/limited/changes.patch").has("+limited")
	if left := w.run(t, "pier", "sandbox", "ls"); left != "" {
		t.Errorf("left behind: %s", left)
	}

	// To start it again buys nothing, for the total or for a task.
	ends(t, w.batch("--parallel", "1", "--max-turns", "6"), 4).has("b: budget", "counting earlier runs")
	w.put(t, w.Outside+"/tasks.yaml", "tasks: [{name: limited, prompt: echo limited >a, max_turns: 3}]")
	ends(t, w.batch(), 4).has("limited: budget")
	if asked := len(model.Requests()); asked != 6 {
		t.Errorf("%d requests in all", asked)
	}

	// The task that is refused has no turn left to try again, so only the shared wait holds the next one back.
	w.put(t, w.Outside+"/tasks.yaml", "tasks: [{name: b, prompt: echo b >a, max_turns: 2}, {name: c, prompt: echo c >a}]")
	refuse.Store(true)
	term, cmd := ttytest.New(t), w.command("sh", "-c", `exec pier batch $OUTSIDE/tasks.yaml --out out --parallel 1 2>/dev/tty`)
	cmd.Env = append(cmd.Env, "TERM=xterm")
	term.Start(cmd)
	term.Expect("all tasks wait 2s")
	term.Expect("[2/2] c: done")
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 4 {
		t.Errorf("%v:\n%s", cmd.ProcessState, term.Shown())
	}
	told{t, term.Shown()}.has("of 2 ended, 1 running")
	if waited := model.Requests()[7].Time.Sub(*refused.Load()); waited < 2*time.Second {
		t.Errorf("the next task asked after %v", waited)
	}
}

func TestBatchSetsUpOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.choosingPolicy(t, fmt.Sprintf("sandbox: {image: %q, setup: ['echo set-up-ran | tee /made']}", sandboxtest.Image(t)))
	w.put(t, w.Outside+"/tasks.yaml", "tasks: [{name: a, prompt: cat /made}, {name: b, prompt: cat /made}]")
	w.serveModel(t, always(obey)...)
	events := ends(t, w.batch("--mode", "json"), 0).has(`{"type":"batch","task":"a","state":"done"`)
	for _, name := range []string{"a", "b"} {
		told{t, w.taskReport(t, name).Reply}.has("set-up-ran")
	}
	if steps := w.run(t, "sh", "-c", "for log in out/*/audit.jsonl; do pier audit --json $log; done | grep -c 'tee /made'"); steps != "1" {
		t.Errorf("the set-up ran %s times:\n%s", steps, events.text)
	}
}

func TestBatchNeedsAFolder(t *testing.T) {
	t.Parallel()
	newWorld(t).pier(t, 2, "batch", "tasks.yaml").has("add --out FOLDER")
}
