//go:build linux

package guest

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"pier/sandbox/wire"
)

// No engine offers a quota on its volumes, and the project is on the user's own disk. So the guest watches free space,
// which costs next to nothing, and only when enough has gone does it look at files, to see whether the sandbox took it.
const (
	// With or without a limit, a run may not take the last of a disk: this much, or a twentieth of a small one.
	diskReserve = 1 << 30
	// reserveStep is how much a run must take, with the reserve reached, to be the cause.
	reserveStep = 64 << 20
	// fastestWrite, in bytes a second, sets how long the space that is left can go unwatched.
	fastestWrite  = 4 << 30
	shortestWatch = 10 * time.Millisecond
	longestWatch  = 250 * time.Millisecond
)

// A diskGuard ends a run's processes when they take too much disk.
type diskGuard struct {
	mu       sync.Mutex
	watching bool
	started  bool   // a process, since the watcher last asked
	verdict  string // for the next result

	// The rest belongs to the watcher, while there is one.
	wire.Disk
	life    lifetime
	free    map[int64]int64 // by the size of the file system, which is the same through any mount
	spare   int64           // above the reserve, on the fullest
	taken   int64           // by anyone, since used was measured
	used    int64
	stopped int64 // the use at which processes were last ended
}

// watchDisk comes before each process of the run. The watch lasts for as long as the run has any.
func (s *Server) watchDisk(r *run, disk *wire.Disk) {
	if disk == nil || !s.isInit {
		return
	}
	g := &r.disk
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.started = true; g.watching {
		return
	}
	if g.life.began.IsZero() {
		g.life.began = time.Now().Add(-20 * time.Millisecond) // files are stamped by a coarser clock
		g.free, g.spare = map[int64]int64{}, math.MaxInt64
	}
	g.watching, g.Disk = true, *disk
	g.Folders = append([]string{"/workspace", os.Getenv("HOME"), "/tmp"}, disk.Folders...)
	if g.Limit > 0 {
		g.sample()
	}
	go g.watch(s.launcher, r.id)
}

func (g *diskGuard) watch(l *launcher, id runID) {
	for asked := time.Now(); ; {
		seconds := float64(g.allowance()-g.taken) / fastestWrite
		time.Sleep(max(shortestWatch, time.Duration(min(seconds, longestWatch.Seconds())*float64(time.Second))))
		if g.sample(); g.taken >= g.allowance() {
			g.judge(l, id)
		}
		if time.Since(asked) > time.Second {
			if asked = time.Now(); g.retire(l, id) {
				return
			}
		}
	}
}

// retire ends the watch if the run has had no process since it was last called.
func (g *diskGuard) retire(l *launcher, id runID) bool {
	alive := slices.ContainsFunc(processesOf(id), func(pid int) bool { return !l.isSpare(pid) })
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watching, g.started = alive || g.started, false
	return !g.watching
}

func processesOf(id runID) (pids []int) {
	for pid, s := range otherProcesses() {
		if belongsTo(id, s) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// belongsTo also takes a process that has shed its mark, unless it has an ancestor with another run's.
func belongsTo(id runID, s status) bool {
	owner := s.mark.run()
	if owner == 0 {
		owner = markOf(s.parent).run()
	}
	return owner == id || owner == 0 && s.parent != 0 && !s.zombie
}

func (g *diskGuard) sample() {
	g.life.note(time.Now())
	g.spare = math.MaxInt64
	for _, folder := range g.Folders {
		var disk unix.Statfs_t
		if unix.Statfs(folder, &disk) != nil || disk.Blocks == 0 {
			continue
		}
		size, free := int64(disk.Blocks)*disk.Frsize, int64(disk.Bavail)*disk.Frsize
		g.taken += max(0, g.free[size]-free)
		g.free[size], g.spare = free, min(g.spare, free-min(diskReserve, size/20))
	}
}

// allowance is how much may be taken in all before the files are looked at again.
func (g *diskGuard) allowance() int64 {
	allowed := max(reserveStep, g.taken+min(g.spare, math.MaxInt64/2))
	if g.Limit > 0 {
		allowed = min(allowed, max(g.Limit-g.used, g.step()))
	}
	return allowed
}

// step is how much more a run that is over its bound may take. A command that makes room writes a little too.
func (g *diskGuard) step() int64 {
	if g.Limit > 0 {
		return min(g.Limit/16, reserveStep)
	}
	return reserveStep
}

// breach says which bound the run has broken since its processes were last ended, if any.
func (g *diskGuard) breach() string {
	switch {
	case g.used < g.stopped+g.step():
	case g.Limit > 0 && g.used > g.Limit:
		return fmt.Sprintf("limits.disk is %d MiB", g.Limit>>20)
	case g.spare <= 0 && g.used >= reserveStep:
		return "the disk is nearly full"
	}
	return ""
}

func (g *diskGuard) judge(l *launcher, id runID) {
	defer g.measure(id)()
	g.stopped = min(g.stopped, g.used)
	verdict := g.breach()
	if verdict == "" {
		return
	}
	g.mu.Lock()
	g.verdict = fmt.Sprintf("This run's processes were ended, since its files take %d MiB and %s. "+
		"A retry will not help: delete what is not needed. The user can raise limits.disk in their policy, or free some space.", g.used>>20, verdict)
	// The lock holds back the run's next process, which the search would end too.
	l.killing.Lock()
	l.endAll(func(s status) bool { return belongsTo(id, s) })
	l.killing.Unlock()
	g.mu.Unlock()
	// What they wrote up to their end must not be held against the command that comes to clean up.
	g.sample()
	g.measure(id)()
	g.stopped = g.used
}

// measure sets used. A large tree takes a while, so if space keeps going meanwhile, the run is held until resume.
func (g *diskGuard) measure(id runID) (resume func()) {
	measured := make(chan int64)
	go func(life lifetime) { measured <- diskUse(g.Folders, processesOf(id), life) }(g.life)
	var held []int
	for g.taken = 0; ; {
		select {
		case g.used = <-measured:
			return func() {
				for _, pid := range held {
					_ = unix.Kill(pid, unix.SIGCONT) // it may have gone
				}
			}
		case <-time.After(shortestWatch):
			before := g.taken
			if g.sample(); g.taken > before && g.taken > max(g.step(), reserveStep/4) {
				for _, pid := range processesOf(id) {
					_, held = unix.Kill(pid, unix.SIGSTOP), append(held, pid)
				}
			}
		}
	}
}

// A lifetime is the times of day that a run has seen: all since it began, and those that the clock was set back to.
type lifetime struct{ began, from, to time.Time }

func (l *lifetime) note(now time.Time) {
	if now = now.Round(0); !now.Before(l.began) { // unrounded, the clock that cannot be set is compared
		return
	}
	if l.from.IsZero() || now.Before(l.from) {
		l.from = now
	}
	if now.After(l.to) {
		l.to = now
	}
}

func (l lifetime) covers(t time.Time) bool {
	const unwatched = 4 * longestWatch
	return !t.Before(l.began) || t.After(l.from.Add(-unwatched)) && t.Before(l.to.Add(time.Minute)) // a search takes a while
}

// diskUse adds up the files that were made or changed in a lifetime: in the folders, or deleted but open in the processes.
func diskUse(folders []string, pids []int, life lifetime) (total int64) {
	seen := map[[2]uint64]bool{}
	add := func(info fs.FileInfo) {
		stat := info.Sys().(*syscall.Stat_t)
		if !life.covers(time.Unix(stat.Ctim.Unix())) {
			return
		}
		if file := [2]uint64{stat.Dev, stat.Ino}; stat.Nlink != 1 && !info.IsDir() {
			if seen[file] {
				return
			}
			seen[file] = true
		}
		total += stat.Blocks * 512
	}
	for _, folder := range folders {
		_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil {
				if info, err := entry.Info(); err == nil {
					add(info)
				}
			}
			return nil // what cannot be read is left out
		})
	}
	for _, pid := range pids {
		open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is sound
		for _, name := range open {
			if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 0 {
				add(info)
			}
		}
	}
	return total
}

// takeVerdict returns, once, why processes were ended.
func (g *diskGuard) takeVerdict() (verdict string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	verdict, g.verdict = g.verdict, ""
	return verdict
}
