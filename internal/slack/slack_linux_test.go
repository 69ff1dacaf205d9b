package slack

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

func TestAStartedProgramHasTheUsualSlack(t *testing.T) {
	runtime.LockOSThread() // the thread ends with the test
	set(loose)
	for _, c := range []struct {
		start func(*exec.Cmd) error
		want  string
	}{{Start, "50000\n"}, {(*exec.Cmd).Start, "1000000\n"}} {
		var out strings.Builder
		cmd := exec.CommandContext(t.Context(), "cat", "/proc/self/timerslack_ns")
		cmd.Stdout = &out
		if err := c.start(cmd); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); err != nil {
			t.Skip("this kernel does not show the slack: ", err)
		}
		if out.String() != c.want {
			t.Errorf("got %q, want %q", out.String(), c.want)
		}
	}
}
