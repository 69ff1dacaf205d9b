//go:build packages

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pier/internal/scripted"
)

// TestImage runs the image that scripts/check-image has built, as docs/install.md says to.
func TestImage(t *testing.T) {
	const socket = "/var/run/docker.sock"
	daemon, err := os.Stat(socket)
	must(t, err)
	home, project, scratch := t.TempDir(), t.TempDir(), t.TempDir()
	model := scripted.Start(t, scripted.Bash("echo made by $(id -un) >made.txt; cat .env"), scripted.Step{Forbid: []string{"canary"}, Text: "finished"})
	must(t, os.Mkdir(filepath.Join(home, ".pier"), 0o700))
	must(t, os.WriteFile(filepath.Join(home, ".pier/models.json"), []byte(model.ModelsJSON()), 0o600))
	must(t, os.WriteFile(filepath.Join(project, ".env"), []byte("canary"), 0o600))
	user := fmt.Sprint(os.Getuid(), ":", os.Getgid())
	if os.Getuid() == 0 {
		user = "4321:4321" // as most would be, it is not in the image's passwd
		run(t, "/", nil, "chown", "-R", user, home, project, scratch)
	}
	pier := func(args ...string) string {
		return run(t, "/", nil, append([]string{
			"docker", "run", "--rm", "--user", user, "--group-add", fmt.Sprint(daemon.Sys().(*syscall.Stat_t).Gid),
			"-v", socket + ":" + socket, "-v", project + ":" + project, "-w", project, "-v", home + "/.pier:" + home + "/.pier", "-e", "HOME=" + home,
			"-v", scratch + ":" + scratch, "-e", "TMPDIR=" + scratch,
			"--network", "host", // for the model on loopback
			os.Getenv("PIER_TEST_OWN_IMAGE"),
		}, args...)...)
	}
	t.Cleanup(func() { pier("sandbox", "rm") })

	if said := pier("--version"); !strings.Contains(said, "0.0.0-check") {
		t.Errorf("the version is %s", said)
	}
	said := pier("--image", os.Getenv("PIER_TEST_IMAGE"), "-p", "go")
	if made, _ := os.ReadFile(filepath.Join(project, "made.txt")); string(made) != "made by pier\n" || !strings.Contains(said, "finished") {
		t.Errorf("the task made %q, and pier said: %s", made, said)
	}
	t.Log(pier("--image", os.Getenv("PIER_TEST_IMAGE"), "doctor"))
}
