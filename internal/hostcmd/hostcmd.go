// Package hostcmd starts the user's own programs on the host, away from a project that may be hostile.
package hostcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"pier/internal/hostpath"
)

const (
	outputTimeout = time.Minute // long enough to unlock a password manager
	maxOutput     = 64 << 10
)

// A Host runs programs so that nothing in Project decides what they do.
type Host struct{ Project string }

// Command is like [exec.CommandContext]. The program runs in the root folder, since git and version managers obey
// files in the working directory and above it, and with a PATH that has nothing of the project's.
func (h Host) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	path := h.SearchPath()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Err = fmt.Errorf("%s is not installed on the host: %w", name, exec.ErrNotFound)
	for _, dir := range path {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			cmd.Path, cmd.Err = found, nil
			break
		}
	}
	cmd.Dir = "/"
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		// git sets these for a hook or alias, which may be what started pier.
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE"}, name)
	})
	cmd.Env = append(cmd.Env, "PATH="+strings.Join(path, string(filepath.ListSeparator)))
	cmd.WaitDelay = time.Second // a helper that it leaves behind may hold its output open
	return cmd
}

// SearchPath returns the folders of PATH, less the relative ones and the project's.
func (h Host) SearchPath() []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), h.inProject)
}

func (h Host) inProject(dir string) bool {
	if !filepath.IsAbs(dir) {
		return true
	}
	return h.Project != "" && len(hostpath.Through(h.Project, dir)) > 0
}

// Output runs a program that prints a credential, and returns that without the space around it.
// The error never quotes the program's output. The program is asked not to prompt on the terminal.
func (h Host) Output(ctx context.Context, stdin, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, outputTimeout)
	defer cancel()
	var out boundedBuffer
	cmd := h.Command(ctx, name, args...)
	cmd.Stdin, cmd.Stdout = strings.NewReader(stdin), &out
	cmd.Env = append(cmd.Env, "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never", "GH_PROMPT_DISABLED=1")
	err := cmd.Run()
	switch {
	case len(out) > maxOutput:
		return "", errTooMuch
	case ctx.Err() != nil:
		return "", fmt.Errorf("it did not finish: %w", ctx.Err())
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", err
	}
	return strings.TrimSpace(string(out)), nil
}

var errTooMuch = errors.New("it printed more than 64 KiB")

type boundedBuffer []byte

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if *b = append(*b, p...); len(*b) > maxOutput {
		return 0, errTooMuch
	}
	return len(p), nil
}
