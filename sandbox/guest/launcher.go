//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"pier/internal/slack"
)

// A launcher starts, reaps and ends processes.
type launcher struct {
	isInit   bool
	oomScore *os.File      // this process's oom_score_adj; nil if it cannot be set
	ownScore []byte        // what that is between forks
	started  chan struct{} // wakes the reaper
	killing  sync.Mutex    // one search of /proc at a time, since each can hold a thread

	mu       sync.Mutex
	calls    uint32
	running  map[int]*process
	spare    *spare
	wanted   *program // the next spare
	noSpares bool     // they cannot be given their commands here
}

// A process is the first process of a call. It leads a session of its own.
type process struct {
	pid      int
	mark     mark
	notice   string
	exited   chan struct{}
	exitCode int // set before exited is closed
}

func newLauncher(isInit bool) *launcher {
	l := &launcher{isInit: isInit, started: make(chan struct{}, 1), running: map[int]*process{}}
	if isInit {
		// This cannot be opened once the process is shielded. Some runtimes lack it.
		l.oomScore, _ = os.OpenFile("/proc/self/oom_score_adj", os.O_WRONLY, 0)
		l.ownScore, _ = os.ReadFile("/proc/self/oom_score_adj")
		go l.reapForever()
	}
	return l
}

// start starts a program for a run, with stdin, stdout and stderr from stdio.
func (l *launcher) start(run runID, p program, stdio [3]int, terminal bool) (*process, error) {
	files := stdio[:]
	if p.script != "" {
		script, err := memoryFile(p.script)
		if err != nil {
			return nil, err
		}
		defer script.Close()
		files = append(files, int(script.Fd()))
	}

	started, err := l.fork(run, p, files, terminal)
	if errors.Is(err, unix.EAGAIN) {
		if ended := l.makeRoom(); ended > 0 {
			if started, err = l.fork(run, p, files, terminal); err == nil {
				started.notice = fmt.Sprintf("The sandbox had reached its process limit, so %d processes left by one earlier command were ended.", ended)
			}
		}
	}
	if err != nil {
		return nil, p.explain(err)
	}
	return started, nil
}

func (l *launcher) fork(run runID, p program, files []int, terminal bool) (_ *process, err error) {
	// The lock also keeps the reaper from reporting the process before it is listed.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dismissSpare()
	started := l.newProcess(run)
	defer started.mark.wear()()
	if started.pid, err = l.spawn(p, files, terminal); err != nil {
		return nil, err
	}
	l.running[started.pid] = started
	if !l.isInit {
		go l.reap(started.pid)
	}
	l.wakeReaper()
	return started, nil
}

func (l *launcher) newProcess(run runID) *process {
	l.calls++
	return &process{mark: newMark(run, l.calls), exited: make(chan struct{})}
}

// spawn is for a caller that has the lock.
func (l *launcher) spawn(p program, files []int, terminal bool) (pid int, err error) {
	attr := &syscall.ProcAttr{Dir: p.dir, Env: p.env, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: terminal}}
	for _, fd := range files {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	// The child inherits these settings. Giving them to it afterwards would miss its own children.
	defer slack.Tighten()()
	if l.oomScore != nil {
		// When memory runs out, the kernel should pick any of a call's processes before the guest.
		_, _ = l.oomScore.WriteString("1000")
		defer func() { _, _ = l.oomScore.Write(l.ownScore) }()
	}
	return syscall.ForkExec(p.path, p.argv, attr)
}

func (l *launcher) wakeReaper() {
	select {
	case l.started <- struct{}{}:
	default:
	}
}

func (l *launcher) reapForever() {
	for range l.started {
		for l.reap(-1) {
		}
		l.startSpare()
	}
}

// reap waits for one child, and reports whether there was one.
func (l *launcher) reap(pid int) bool {
	runtime.Gosched() // whoever can run goes first, as the wait keeps the only processor for a while
	var status unix.WaitStatus
	pid, err := retry(func() (int, error) { return unix.Wait4(pid, &status, unix.WALL, nil) })
	if err != nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.running[pid]; p != nil {
		delete(l.running, pid)
		p.exitCode = status.ExitStatus()
		if status.Signaled() {
			p.exitCode = 128 + int(status.Signal())
		}
		close(p.exited)
	}
	return true
}

func (l *launcher) isRunning(m mark) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.running {
		if p.mark == m {
			return true
		}
	}
	return false
}

// retry repeats a system call that a signal interrupted.
func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
