package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"pier/images"
	"pier/internal/home"
	"pier/internal/hostcmd"
	"pier/internal/hostpath"
	"pier/sandbox/keeper/control"
	"pier/sandbox/workspace"
)

// Config describes the sandbox that a run wants.
type Config struct {
	Home    home.Dir
	Project workspace.Project
	// Review is the checkout that the sandbox gets in Project's place, or nil. It has its own containers, and always a copy.
	Review  *workspace.Project
	Image   string // "" for [images.Default]
	Access  images.Access
	Runtime string // "" for the engine's default
	Limits  Limits
	Mounts  []Mount

	// Runs are in one container at the same time only if they give the same ShareKey and Rules.
	ShareKey string
	Rules    workspace.Rules

	// Progress is told of anything slow, such as a pull. It may be nil.
	Progress io.Writer
}

// Limits bound a sandbox. A zero field takes its default.
type Limits struct {
	Memory int64         // bytes; 4 GiB
	Pids   int64         // processes and threads; 2048
	CPUs   float64       // all of them
	Disk   int64         // bytes in any one file, as a call bounds their sum itself; no limit
	Idle   time.Duration // how long the containers stay with no run; 30 minutes
}

// A Mount shows a file or folder of the host in the sandbox.
type Mount struct {
	Host, At string
	Write    bool // for a folder only
	Hold     bool // in place of Write: changes wait for approval, and secret files are hidden as in the project

	isFile bool
}

// tree is the checkout that the sandbox works on.
func (c Config) tree() workspace.Project { return *cmp.Or(c.Review, &c.Project) }

func (c Config) host() hostcmd.Host { return hostcmd.Host{Project: c.Project.Root} }

// complete fills in the defaults, and refuses what would breach the sandbox.
func (c Config) complete() (Config, error) {
	c.Image = cmp.Or(c.Image, images.Default)
	c.Limits.Memory = cmp.Or(c.Limits.Memory, 4<<30)
	c.Limits.Pids = cmp.Or(c.Limits.Pids, 2048)
	c.Limits.Idle = cmp.Or(c.Limits.Idle, 30*time.Minute)
	if c.Progress == nil {
		c.Progress = io.Discard
	}
	taken := []string{Workspace, workspace.GitMount, guestMount, control.SoloDir, "/proc", "/sys", "/dev", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf"}
	c.Mounts = slices.Clone(c.Mounts)
	for i, given := range c.Mounts {
		m, err := c.resolve(given, taken)
		if err != nil {
			return c, fmt.Errorf("cannot mount %s at %s: %w", given.Host, given.At, err)
		}
		c.Mounts[i], taken = m, append(taken, m.At)
	}
	return c, nil
}

func (c Config) resolve(m Mount, taken []string) (_ Mount, err error) {
	if !filepath.IsAbs(m.Host) || !path.IsAbs(m.At) {
		return m, errors.New("both must be absolute paths")
	}
	m.At = path.Clean(m.At)
	for _, at := range taken {
		if hostpath.Under(at, m.At) || hostpath.Under(m.At, at) {
			return m, fmt.Errorf("%s is in use in the sandbox", at)
		}
	}
	// The sandbox could swap a mount point in one of these for a link before the next start.
	for _, writable := range []string{HomeDir, control.GuestTmp} {
		if hostpath.Under(writable, m.At) || hostpath.Under(m.At, writable) {
			return m, fmt.Errorf("%s belongs to the sandbox; choose a place such as /data", writable)
		}
	}
	if m.Host, err = filepath.EvalSymlinks(m.Host); err != nil {
		return m, err
	}
	info, err := os.Stat(m.Host)
	switch {
	case err != nil:
		return m, err
	case !info.IsDir() && !info.Mode().IsRegular():
		return m, errors.New("it is neither a folder nor a plain file")
	case m.Write && !info.IsDir():
		return m, errors.New("only a folder can be mounted for writing")
	case contains(m.Host, string(c.Home)):
		return m, fmt.Errorf("it holds pier's own folder %s, with your keys", c.Home)
	case m.Write && contains(string(c.Home), m.Host):
		return m, fmt.Errorf("it is part of pier's own folder %s", c.Home)
	}
	m.isFile = !info.IsDir()
	for _, guarded := range []string{c.Project.Root, c.Project.GitDir} {
		if guarded != "" && (contains(m.Host, guarded) || contains(guarded, m.Host)) {
			return m, fmt.Errorf("it overlaps %s, and would get round the project's path rules", guarded)
		}
	}
	return m, nil
}

// sandboxWrites reports whether the sandbox can change what is at a path in the container.
func sandboxWrites(at string) bool {
	return hostpath.Under(Workspace, at) || hostpath.Under(HomeDir, at) || hostpath.Under(control.GuestTmp, at)
}

// contains is [hostpath.Under] for the host's files, which may have several spellings.
func contains(dir, p string) bool {
	outer, err := os.Stat(dir)
	if err != nil {
		return false
	}
	if resolved, err := filepath.EvalSymlinks(p); err == nil {
		p = resolved
	}
	for ; ; p = filepath.Dir(p) {
		if info, err := os.Stat(p); err == nil && os.SameFile(outer, info) {
			return true
		}
		if p == filepath.Dir(p) {
			return false
		}
	}
}
