//go:build linux

package guest

import (
	"bytes"
	"iter"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A mark says which run and call a process descends from.
//
// It is kept in the process's soft limit on resident memory. Linux does not enforce that limit,
// shows it in /proc/PID/stat, and passes it on through fork, exec, setsid and the death of a
// parent. So it does the work of a cgroup with no privilege, for one system call.
type mark uint64

type runID uint32

const (
	markBase mark  = 1 << 62 // far above any real limit, for programs that read it
	maxRunID runID = 1 << 29
)

func newMark(run runID, call uint32) mark { return markBase | mark(run)<<32 | mark(call) }

func (m mark) valid() bool { return m>>61 == markBase>>61 }

func (m mark) run() runID {
	if !m.valid() {
		return 0
	}
	return runID((m - markBase) >> 32)
}

// wear marks this process, and so the children that it starts, until remove is called. Where a
// hard limit forbids that, they go unmarked.
func (m mark) wear() (remove func()) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_RSS, &limit) != nil ||
		unix.Setrlimit(unix.RLIMIT_RSS, &unix.Rlimit{Cur: uint64(m), Max: limit.Max}) != nil {
		return func() {}
	}
	return func() { _ = unix.Setrlimit(unix.RLIMIT_RSS, &limit) }
}

// give marks a process that has no children yet.
func (m mark) give(pid int) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_RSS, &limit); err != nil {
		return err
	}
	return unix.Prlimit(pid, unix.RLIMIT_RSS, &unix.Rlimit{Cur: uint64(m), Max: limit.Max}, nil)
}

// markOf returns the mark of a process or, if it has changed its limit, of its nearest ancestor.
func markOf(pid int) mark {
	for pid > 1 {
		status, ok := statusOf(pid)
		if !ok {
			break
		}
		if status.mark.valid() {
			return status.mark
		}
		pid = status.parent
	}
	return 0
}

// A status is what /proc/PID/stat says of a process.
type status struct {
	pid, parent, session int
	threads              int
	zombie               bool
	started              uint64 // in clock ticks since boot
	mark                 mark
	argumentsEnd         uint64 // an address
}

func statusOf(pid int) (status, bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return status{}, false
	}
	defer unix.Close(fd)
	var line [1024]byte
	n, err := unix.Read(fd, line[:])
	if err != nil {
		return status{}, false
	}
	// The second field is the program's name in brackets, and may hold anything.
	fields := bytes.Fields(line[bytes.LastIndexByte(line[:n], ')')+1 : n])
	const first, last = 3, 49 // numbered as in proc(5)
	if len(fields) <= last-first {
		return status{}, false
	}
	field := func(number int) uint64 {
		value, _ := strconv.ParseUint(string(fields[number-first]), 10, 64)
		return value
	}
	return status{
		pid: pid, zombie: fields[0][0] == 'Z', parent: int(field(4)), session: int(field(6)),
		threads: int(field(20)), started: field(22), mark: mark(field(25)), argumentsEnd: field(49),
	}, true
}

// otherProcesses yields every process but this one, reading each status when its turn comes.
func otherProcesses() iter.Seq2[int, status] {
	return func(yield func(int, status) bool) {
		entries, _ := os.ReadDir("/proc") // what could be read is all that can be acted on
		self := os.Getpid()
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != self {
				if status, ok := statusOf(pid); ok && !yield(pid, status) {
					return
				}
			}
		}
	}
}

// othersRunning reports whether another run has a process, whether or not that run is still attached.
func othersRunning(id runID) bool {
	for pid, s := range otherProcesses() {
		if owner := markOf(pid).run(); owner != 0 && owner != id && !s.zombie {
			return true
		}
	}
	return false
}
