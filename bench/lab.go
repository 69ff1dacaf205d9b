package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A lab has what all trials share.
type lab struct {
	options
	ctx       context.Context
	stderr    io.Writer
	repo, dir string
	scripts   map[string]string // what each script of the repository printed
	trees     map[string]string
	results   results
}

func newLab(ctx context.Context, o options, plan []entry, stderr io.Writer) (*lab, error) {
	l := &lab{options: o, ctx: ctx, stderr: stderr, scripts: map[string]string{}, trees: map[string]string{}}
	var err error
	if l.repo, err = l.tool("go", "list", "-m", "-f", "{{.Dir}}", "pier"); err != nil {
		return nil, fmt.Errorf("run this in pier's repository: %w", err)
	}
	if l.bin == "" {
		l.bin = filepath.Join(l.repo, "bin")
		_, err = l.tool(l.repo + "/scripts/build")
		if err == nil && slices.ContainsFunc(plan, func(e entry) bool { return e.via == "sdk" }) {
			_, err = l.tool("go", "build", "-o", filepath.Join(l.bin, sdkProgram), "pier/bench/sdk")
		}
	}
	if err == nil {
		l.bin, err = filepath.Abs(l.bin)
	}
	if err == nil {
		// /tmp may be in memory, and Codex's sandbox treats it specially.
		l.dir, err = os.MkdirTemp("/var/tmp", "pier-bench")
	}
	return l, err
}

// tool runs a program in the repository, and returns what it printed.
func (l *lab) tool(name string, args ...string) (string, error) {
	cmd := exec.CommandContext(l.ctx, name, args...)
	cmd.Dir, cmd.Stderr = l.repo, l.stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// errSkipped marks work that cannot be done on a set-up, for a reason that is no fault.
var errSkipped = errors.New("skipped")

// A trial is one player doing one work. Its methods end it at the first error, as a test's Fatal does.
type trial struct {
	*lab
	entry
	cleanups []func() error
}

type abort struct{ error }

func (l *lab) try(e entry) (err error) {
	t := &trial{lab: l, entry: e}
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			err = errors.Join(err, cleanup())
		}
		if cause := recover(); cause != nil {
			ended, ok := cause.(abort)
			if !ok {
				panic(cause)
			}
			err = errors.Join(ended.error, err)
		}
	}()
	e.work.run(t)
	return nil
}

func (t *trial) check(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func (t *trial) failf(format string, args ...any) { t.check(fmt.Errorf(format, args...)) }

func (t *trial) atEnd(cleanup func() error) { t.cleanups = append(t.cleanups, cleanup) }

// size scales the size of an input.
func (t *trial) size(n int) int { return max(2, int(float64(n)*t.scale)) }

// repeats is how many samples to take of what gives only one. Below full size, nobody is after the times.
func (t *trial) repeats(n int) int { return min(n, max(1, int(float64(n)*t.scale))) }

// script returns what a script of the repository prints. Each installs something, unless that is there.
func (t *trial) script(name string, args ...string) string {
	if t.scripts[name] == "" {
		var err error
		t.scripts[name], err = t.tool(filepath.Join(t.repo, "scripts", name), args...)
		t.check(err)
	}
	return t.scripts[name]
}

func (t *trial) write(name, text string) {
	t.check(os.MkdirAll(filepath.Dir(name), 0o755))
	t.check(os.WriteFile(name, []byte(text), 0o644))
}

// output runs a command that must succeed.
func (t *trial) output(cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.failf("%s: %w: %s", cmd, err, tail(string(out)))
	}
	return strings.TrimSpace(string(out))
}

// onHost runs a shell script in a folder, without the user's git settings.
func (t *trial) onHost(dir, script string) string {
	cmd := exec.CommandContext(t.ctx, "bash", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.dir}
	return t.output(cmd)
}

func tail(text string) string { return text[max(0, len(text)-600):] }
