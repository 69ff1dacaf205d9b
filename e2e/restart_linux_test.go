package e2e

import (
	"os"
	"strconv"
	"syscall"
	"testing"
)

func TestRunOutlastsARestartOfDocker(t *testing.T) {
	pidFile := os.Getenv("PIER_TEST_OWN_DAEMON")
	if pidFile == "" {
		t.Skip("it needs a daemon that it may end: scripts/test-on restart")
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			w := newWorld(t)
			w.put(t, "main.c", "old")
			w.put(t, ".env", "restart-canary")
			run := w.puppet(t, nil, "--engine", "docker", "--max-turns", "20")
			run.bash("echo kept >~/cache; echo new >main.c")
			run.start("echo once >>ran; touch begun; sleep 600")
			w.awaitOnHost(t, "begun")

			pid, err := strconv.Atoi(w.run(t, "cat", pidFile))
			if err == nil {
				err = syscall.Kill(pid, signal)
			}
			if err != nil {
				t.Fatal(err)
			}
			run.result().has("the sandbox ended during this call")
			run.bash("cat ~/cache main.c ran .env").has("kept\nnew\nonce\ncat: .env").lacks("canary")
			run.finish("done").has("The run is done")

			if records := w.audited(t); len(records) != 3 || records[1].Outcome != "lost" {
				t.Errorf("the log has %v", records)
			}
			w.pier(t, 0, "undo")
			w.wantFiles(t, map[string]string{"main.c": "old", "ran": "absent"})
		})
	}
}
