package sandboxtest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"pier/sandbox"
	"pier/sandbox/wire"
)

// awaitSpare makes a call, and returns the pid of the shell that the guest then starts ahead of the next.
func (b Box) awaitSpare(t *testing.T, env ...string) (pid int) {
	t.Helper()
	return b.spareAfter(t, b.exec(t, wire.Exec{Command: "echo $$", Env: env}).Text)
}

// spareAfter waits until a shell waits. It looks with file calls, since any process would dismiss that shell.
func (b Box) spareAfter(t *testing.T, lastPID string) (pid int) {
	t.Helper()
	last, err := strconv.Atoi(strings.TrimSpace(lastPID))
	must(t, err)
	Eventually(t, "a shell waits for the next call", func() bool {
		for pid = last + 1; pid < last+50; pid++ { // threads take numbers too
			if args, _ := b.Guest().ReadFile(t.Context(), fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(args), "eval") {
				return true
			}
		}
		return false
	})
	return pid
}

func (b Box) exec(t *testing.T, request wire.Exec) wire.ExecResult {
	t.Helper()
	if request.Dir == "" {
		request.Dir = sandbox.Workspace
	}
	result, err := b.Guest().Exec(t.Context(), request, nil)
	must(t, err)
	return result
}

// SpareShell checks that a shell which was started ahead runs a command as one started for it does.
func (s Suite) SpareShell(t *testing.T) {
	box := s.NewProject(t, map[string]string{
		"detach": "setsid sleep 1001 &", "sub/file": "", "tidy": "trap exit TERM; trap 'kill 0' EXIT; echo passed",
	}).Open(t)
	if s.ownKernel() { // gVisor cannot give it a command
		box.awaitSpare(t)
		box.Want(t, "echo started anew", "started anew")
		return
	}
	if pid := box.awaitSpare(t); box.Try(t, "echo $$").Output != strconv.Itoa(pid) {
		t.Fatal("the waiting shell did not get the call")
	}

	for _, script := range []string{
		`nope`, `-n`, `exit 7`, `kill -9 $$`, `echo ${x?}; echo after`, "echo 1\nnope\necho $LINENO\n(", "cat <<E\n\t$0 \\\nno end", `echo a\`,
		`  echo "$0 $# $- $? $PWD $BASH_EXECUTION_STRING" 'a  \n b' 2>&1 && printf '%q\n' "$IFS"  `, "printf %q 'é\x01\x7f\r'",
		`env | sort`, `ls /proc/$$/fd; cat; :`, `pgrep -c bash; :`, `cat /proc/self/oom_score_adj /proc/self/timerslack_ns`,
		`trap 'echo failed' ERR; false`, `set -x; :`, `setsid sh -c 'exit 3'`, `(while :; do :; done; : mine) & pgrep -fc '[m]ine'; kill -PIPE $!`,
		`bash tidy`, `cd . && python3 -c 'import os; os.kill(os.getpid(), 9)'`, `pgrep -f '[r]ead|[e]val'`, `[[ a b ]]`,
		`echo $_ $LINENO; printenv SHLVL`, `trap 'echo $BASH_COMMAND' EXIT; exit 3`, `ps -o args= -p $$; :`, `grep -E '^Sig(Blk|Ign)' /proc/self/status; :`,
		`set | grep -vE '^(PIPESTATUS|SECONDS|BASH_ARGC)='`, strings.Repeat(" ", 991) + "echo last", "echo " + strings.Repeat("long", 20_000) + " | wc -c",
	} {
		want := box.exec(t, wire.Exec{Command: script, Dir: sandbox.Workspace + "/."})
		box.awaitSpare(t)
		got := box.exec(t, wire.Exec{Command: script})
		if got.Text != want.Text || got.ExitCode != want.ExitCode {
			t.Errorf("%.100s\ngot  %d, %q\nwant %d, %q", script, got.ExitCode, got.Text, want.ExitCode, want.Text)
		}
	}

	box.awaitSpare(t, "NAME=old")
	if got := box.exec(t, wire.Exec{Command: "echo $NAME", Env: []string{"NAME=new"}}).Text; got != "new\n" {
		t.Errorf("the environment of an earlier call was used: %q", got)
	}
	box.awaitSpare(t)
	if got := box.exec(t, wire.Exec{Command: "pwd", Dir: sandbox.Workspace + "/sub"}).Text; got != "/workspace/sub\n" {
		t.Errorf("the folder of an earlier call was used: %q", got)
	}
	for i := range 20 {
		must(t, box.Guest().WriteFile(t.Context(), "/tmp/rc", fmt.Appendf(nil, "n=%d", i)))
		if got := box.exec(t, wire.Exec{Command: "echo $n", Env: []string{"BASH_ENV=/tmp/rc"}}).Text; got != fmt.Sprintln(i) {
			t.Fatalf("BASH_ENV was read before call %d: %q", i, got)
		}
		time.Sleep(5 * time.Millisecond) // for a shell that should not start
	}

	// On a busy machine a short timeout can pass before the shell has printed anything.
	for timeout, output := 250*time.Millisecond, ""; output != "started\n"; timeout *= 2 {
		box.awaitSpare(t)
		result := box.exec(t, wire.Exec{Command: `sh detach; ` + awaitSleepers("1") + `echo started; sleep 1002`, Timeout: timeout})
		if output = result.Text; !result.TimedOut || timeout > time.Minute {
			t.Fatalf("after %v: %+v", timeout, result)
		}
		box.Want(t, sleepers, "")
	}
}

// SpareShellIsNobodys checks that a waiting shell counts as no run's process, and becomes that of the run that calls.
func (s Suite) SpareShellIsNobodys(t *testing.T) {
	p := s.NewProject(t, map[string]string{"detach": "sleep 1001 &"})
	first, second := p.Open(t), p.Open(t)
	othersRunning := func(box Box) bool {
		running, err := box.Guest().OthersRunning(t.Context())
		must(t, err)
		return running
	}
	if first.awaitSpare(t); othersRunning(second) {
		t.Error("the waiting shell was taken for the first run's")
	}
	second.Try(t, "sh detach")
	if !othersRunning(first) || othersRunning(second) {
		t.Error("what the shell started was not taken for the second run's")
	}
}

// SpareShellIsNoOrphan checks that an interrupted call does not take the shell that starts as it ends for one of its own.
func (s Suite) SpareShellIsNoOrphan(t *testing.T) {
	box := s.NewProject(t, nil).Open(t)
	var lastPID string
	box.interrupt(t, "echo started; sleep 1001", func() { lastPID = box.exec(t, wire.Exec{Command: "echo $$"}).Text })
	box.spareAfter(t, lastPID)
}
