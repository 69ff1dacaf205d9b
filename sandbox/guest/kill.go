//go:build linux

package guest

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// killPatience is how long to wait for a process that is stuck in the kernel to die.
const killPatience = 5 * time.Second

// endTree ends a call's process and all that descend from it, and waits until they are gone.
func (l *launcher) endTree(p *process) {
	// Stopping the group first is atomic, and gets the CPU back from a fork bomb.
	_ = unix.Kill(-p.pid, unix.SIGSTOP)
	l.killing.Lock()
	defer l.killing.Unlock()
	leader, leaderAlive := statusOf(p.pid)
	l.endAll(func(s status) bool {
		if s.mark == p.mark || s.session == p.pid {
			return true
		}
		// An orphan that has changed its limit and its session can only be known by its age.
		return l.isInit && leaderAlive && !s.mark.valid() && s.parent == 1 && s.started >= leader.started
	})
	_ = unix.Kill(-p.pid, unix.SIGKILL) // in case /proc could not be read
}

// endEverything ends every other process in the PID namespace. Anywhere but in PID 1 the same
// signal would reach all of the user's processes, so there it does nothing.
func (l *launcher) endEverything() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dismissSpare(); os.Getpid() == 1 {
		_ = unix.Kill(-1, unix.SIGKILL) // fails only when there are none
	}
}

// endAll ends the processes that match. It stops them all before it kills any, or a fork bomb
// would fill each place as it came free.
func (l *launcher) endAll(matches func(status) bool) {
	stopped := map[int]bool{}
	for deadline := time.Now().Add(killPatience); ; {
		var found []int
		settled := true
		for _, s := range otherProcesses() {
			// Only init can count on a zombie being reaped.
			if !matches(s) || s.zombie && s.threads <= 1 && !l.isInit {
				continue
			}
			found = append(found, s.pid)
			if !stopped[s.pid] {
				stopped[s.pid], settled = true, false
				_ = unix.Kill(s.pid, unix.SIGSTOP) // it may have gone
			}
		}
		late := time.Now().After(deadline)
		if !settled && !late {
			continue
		}
		for _, pid := range found {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		if len(found) == 0 || late {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// makeRoom ends what a finished call left behind, if that holds most of the sandbox's processes,
// and returns their number. Otherwise no command could start again, not even one to end them.
func (l *launcher) makeRoom() int {
	l.killing.Lock()
	defer l.killing.Unlock()
	tasks := map[mark]int{}
	total := 0
	for _, s := range otherProcesses() {
		tasks[s.mark] += s.threads
		total += s.threads
	}
	for m, count := range tasks {
		if l.isInit && m.valid() && count > total/2 && !l.isRunning(m) {
			l.endAll(func(s status) bool { return s.mark == m })
			return count
		}
	}
	return 0
}
