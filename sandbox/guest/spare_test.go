//go:build linux

package guest

import (
	"io"
	"testing"

	"golang.org/x/sys/unix"
)

func newSpare(t *testing.T) (*launcher, *program) {
	l, shell := newLauncher(false), &program{path: findShell()}
	var err error
	if l.spare, err = l.spawnSpare(*shell); err != nil {
		t.Fatal(err)
	}
	return l, shell
}

func TestAKilledSpareGetsNoCommand(t *testing.T) {
	l, shell := newSpare(t)
	pid := l.spare.pid
	defer l.dismissSpare()
	if err := unix.Kill(pid, unix.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if _, err := retry(func() (int, error) { return 0, unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil) }); err != nil {
		t.Fatal(err)
	}
	if p, _ := l.useSpare(1, shell, "echo lost"); p != nil {
		t.Error("a dead shell was given the call")
	}
}

func TestASpareRunsNoHalfCommand(t *testing.T) {
	for sent, want := range map[string]string{"echo ran": "\x00", "echo ran\x00": "\x00ran\n"} {
		l, _ := newSpare(t)
		if _, err := unix.Write(l.spare.command, []byte(sent)); err != nil {
			t.Fatal(err)
		}
		unix.Close(l.spare.command)
		output := pollable(l.spare.output)
		if got, err := io.ReadAll(output); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", sent, got, err)
		}
		output.Close()
		l.reap(l.spare.pid)
	}
}
