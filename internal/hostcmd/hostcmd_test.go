package hostcmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNothingOfTheProjectIsRun(t *testing.T) {
	project, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	for _, name := range []string{"sh", "cat"} {
		if err := os.WriteFile(filepath.Join(project, name), []byte("#!/bin/sh\necho planted\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(project, link); err != nil {
		t.Fatal(err)
	}
	t.Chdir(project)
	t.Setenv("PATH", strings.Join([]string{".", "", project, link, os.Getenv("PATH")}, ":"))
	t.Setenv("GIT_DIR", filepath.Join(project, ".git"))
	if got, err := (Host{project}).Output(t.Context(), "input ", "sh", "-c", `cat; echo "$PWD$GIT_DIR"`); got != "input /" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFailuresQuoteNoOutput(t *testing.T) {
	for command, want := range map[string]string{"echo secret; echo secret >&2; exit 3": "exit status 3", "yes secret": "more than 64 KiB"} {
		got, err := Host{}.Output(t.Context(), "", "sh", "-c", command)
		if got != "" || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %q, %v", command, got, err)
		}
	}
}
