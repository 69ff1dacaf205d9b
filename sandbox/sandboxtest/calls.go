package sandboxtest

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"pier/sandbox"
	"pier/sandbox/wire"
)

// sleepers lists the arguments of the running sleep commands, which tell the tests' processes apart.
const sleepers = `echo $(ps -C sleep -o args= | cut -d' ' -f2 | sort -n)`

// awaitSleepers returns a script that waits until n sleep commands are running.
func awaitSleepers(n string) string {
	return `until [ "$(pgrep -cx sleep)" = ` + n + ` ]; do :; done; `
}

// interrupt runs a script, calls meanwhile once it has printed something, and then cancels it.
func (b Box) interrupt(t *testing.T, script string, meanwhile func()) wire.ExecResult {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var once sync.Once
	result, err := b.Guest().Exec(ctx, wire.Exec{Command: script}, func(wire.Output) {
		once.Do(meanwhile)
		cancel()
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("%s\nended with %v, exit code %d: %s", script, err, result.ExitCode, result.Text)
	}
	return result
}

// ProcessTrees checks that ending a call ends all of its processes, and no others.
func (s Suite) ProcessTrees(t *testing.T) {
	box := s.NewProject(t, nil).Open(t)
	box.Want(t, `sleep 1001 & (setsid sleep 1002 &); `+awaitSleepers("2")+`echo ok`, "ok")

	result := box.interrupt(t, `sleep 2001 & setsid sleep 2002 & (setsid env -i sleep 2003 >/dev/null 2>&1 &)
		(trap '' TERM HUP INT; setsid sleep 2004 &) & wait $!; (ulimit -m unlimited; setsid sh -c 'sleep 2005; :' &)
		set -m; sleep 2006 & `+awaitSleepers("8")+`echo started; exec sleep 2007`,
		func() { box.Sh(t, `(setsid sleep 1003 &); `+awaitSleepers("10")) })
	if result.Text != "started\n" {
		t.Errorf("the output so far was %q", result.Text)
	}
	box.Want(t, sleepers, "1001 1002 1003")

	// On a busy machine a short timeout can pass before the shell has printed anything.
	for timeout, output := 250*time.Millisecond, ""; output != "started\n"; timeout *= 2 {
		result, err := box.Guest().Exec(t.Context(), wire.Exec{Command: `sleep 4001 & setsid sleep 4002 & echo started; wait`, Timeout: timeout}, nil)
		if output = result.Text; err != nil || !result.TimedOut || timeout > time.Minute {
			t.Fatalf("after %v: %+v, %v", timeout, result, err)
		}
		box.Want(t, sleepers, "1001 1002 1003")
	}

	box.Sh(t, `pkill -x sleep`)
	Eventually(t, "the orphans are reaped", func() bool { return box.Sh(t, sleepers) == "" })
}

// Output checks what becomes of a flood, and of what a server prints after its call.
func (s Suite) Output(t *testing.T) {
	box := s.NewProject(t, nil).Open(t)
	box.Want(t, `mkfifo /tmp/go /tmp/done; { read </tmp/go; head -c 5000000 /dev/zero; echo $? >/tmp/done; } & echo ok`, "ok")
	box.Want(t, `echo >/tmp/go; cat /tmp/done`, "0")

	const line = "0123456789012345678901234567890123456789\n"
	flood, err := box.Guest().Exec(t.Context(), wire.Exec{Command: `yes ` + line[:40] + ` | head -c 205000000; echo end`}, nil)
	must(t, err)
	if flood.Text != strings.Repeat(line, 1248)+"end\n" || flood.TotalBytes != 205_000_004 || flood.TotalLines != 5_000_001 {
		t.Errorf("got %d bytes of %d, in %d lines", len(flood.Text), flood.TotalBytes, flood.TotalLines)
	}
	box.Want(t, `stat -c %s `+flood.LogPath+`; head -1 `+flood.LogPath, "8388608\n"+line[:40])
	box.Sh(t, `awk '/^VmHWM/ { print; exit $2 > 50000 }' /proc/1/status`)

	// A flood from the background does not keep the call from returning.
	box.Sh(t, `yes & head -c 1000000 /dev/zero`)
	box.Sh(t, `pkill -x yes`)
}

// Signals sends the guest every signal in both ways that a process can.
func (s Suite) Signals(t *testing.T) {
	box := s.NewProject(t, nil).Open(t)
	box.Want(t, `for n in $(seq 64); do kill -$n 1; /bin/kill -q 0 -s $n 1; done; echo alive`, "alive")
	box.Want(t, `env --list-signal-handling true`, "")
	// The guest wears the higher score while it forks, and a call can be quicker than that.
	own := "0"
	if s.inPods() || os.Geteuid() != 0 {
		own = "[0-9]{1,3}" // the kubelet's choice, or what a daemon without root passes on
	}
	box.Want(t, `timeout 60 sh -c 'until grep -Eqx "`+own+`" /proc/1/oom_score_adj; do :; done'; cat /proc/self/oom_score_adj`, "1000")
	// The guest's own timers may be late, but not a command's. gVisor has no such file.
	box.Want(t, `cat /proc/self/timerslack_ns 2>/dev/null || echo 50000`, "50000")
	if !s.ownKernel() { // gVisor shows them, though a socket cannot be opened that way
		box.Fails(t, `ls /proc/1/fd/`, "Permission denied")
	}
	box.Fails(t, `cat /proc/1/mem`, "Permission denied")
	box.Want(t, `ls /proc/$$/fd; :`, "0\n1\n2")
}

// ForkBomb uses up the process limit, first during a call and then after one.
func (s Suite) ForkBomb(t *testing.T) {
	p := s.NewProject(t, map[string]string{"file": "text"})
	p.Config.Limits = sandbox.Limits{Pids: 100}
	box := p.Open(t)
	box.Sh(t, `sleep 1001 & `+awaitSleepers("1"))

	pause := " 0.2"
	if s.ownKernel() {
		pause = " 20" // even a fork that fails takes gVisor tens of milliseconds
	} else if s.inPods() {
		pause = " 5" // the node's limit lets in several times as many
	}
	// Every process leaves its session, and takes any place that comes free.
	const bomb = `exec python3 -c '
import os, sys, time
first = os.getpid()
while True:
    try:
        if os.fork() == 0:
            os.setsid()
    except OSError:
        if os.getpid() == first:
            print("full", flush=True)
            if sys.argv[1] == "leave":
                os._exit(0)
        time.sleep(float(sys.argv[2]))
' `
	box.interrupt(t, bomb+"stay"+pause, func() {
		var calls sync.WaitGroup
		for range 50 {
			calls.Go(func() {
				if data, err := box.Guest().ReadFile(t.Context(), sandbox.Workspace+"/file"); err != nil || string(data) != "text" {
					t.Errorf("read %q, %v", data, err)
				}
				if _, err := box.Guest().Exec(t.Context(), wire.Exec{Command: ":"}, nil); err == nil || !strings.Contains(err.Error(), "process limit") {
					t.Errorf("with no room for a process: %v", err)
				}
			})
		}
		calls.Wait()
	})
	box.Want(t, `pgrep python3 || `+sleepers, "1001")

	box.Want(t, bomb+"leave"+pause, "full")
	Eventually(t, "the guest makes room", func() bool {
		result, err := box.Guest().Exec(t.Context(), wire.Exec{Command: ":"}, nil)
		must(t, err)
		return strings.Contains(result.Notice, "left by one earlier command were ended")
	})
	box.Want(t, `pgrep python3 || `+sleepers, "1001")
}

// Files checks the guest's file operations on the workspace, and when a write fails halfway.
func (s Suite) Files(t *testing.T) {
	p := s.NewProject(t, map[string]string{"script": "old", "first": "old", "target": "old", "locked": "old", "shut/file": "old"})
	p.Config.Limits = sandbox.Limits{Disk: 1 << 20}
	box := p.Open(t)
	write := func(path, content string) error { return box.Guest().WriteFile(t.Context(), path, []byte(content)) }

	box.Sh(t, `chmod 775 script; chmod 444 locked; chmod 555 shut; ln first second; ln -s target link`)
	mark, err := box.Begin(t.Context())
	must(t, err)
	for _, name := range []string{"script", "second", "link", "shut/file", "a/b/new"} {
		must(t, write(sandbox.Workspace+"/"+name, "new"))
	}
	_, err = box.End(t.Context(), mark)
	must(t, err)
	for _, name := range []string{"script", "first", "target", "shut/file", "a/b/new"} {
		if got := p.Read(t, name); got != "new" {
			t.Errorf("the host's %s holds %q", name, got)
		}
	}
	if err := write(sandbox.Workspace+"/locked", "new"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("writing a read-only file: %v", err)
	}
	box.Want(t, `chmod 755 shut; echo $(stat -c %a script a/b/new) $(stat -c %h first) $(readlink link) $(cat locked) $(find -name '.pier-write*')`,
		"775 644 2 target old")

	box.Sh(t, `mkdir /tmp/d; cd /tmp/d; echo old >single; echo old >linked; ln linked twin`)
	for _, name := range []string{"single", "linked", "new"} {
		if err := write("/tmp/d/"+name, strings.Repeat("x", 2<<20)); err == nil || !strings.Contains(err.Error(), "file too large") {
			t.Errorf("writing %s past the limit: %v", name, err)
		}
	}
	box.Want(t, `cd /tmp/d; echo $(ls -A) $(cat single linked)`, "linked single twin old old")

	box.Sh(t, `mkfifo /tmp/fifo`)
	for path, want := range map[string]string{"/tmp/fifo": "a named pipe", "/dev/zero": "a device"} {
		if _, err := box.Guest().ReadLines(t.Context(), wire.Lines{Path: path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("reading %s: %v", path, err)
		}
	}
}
