package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// procFigure returns the number after a label in a file of /proc, or 0 if the process has gone.
func procFigure(file, label string) (figure float64) {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(text), label)
	_, _ = fmt.Sscan(rest, &figure)
	return figure
}

// peakMB is the most memory that a process has had. Its rusage would count this program's own, from before the exec.
func peakMB(pid int) float64 { return procFigure(fmt.Sprintf("/proc/%d/status", pid), "VmHWM:") / 1024 }

func cpuTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		total += time.Duration(procFigure(thread, ""))
	}
	return total
}

// sandboxMB sums the memory of this home's guests, filters and supervisors, with each page that they share counted once.
// It is 0 where they cannot be seen: in a pod, in a VM, or as another user's processes.
func (p *place) sandboxMB() (total float64) {
	programs, _ := filepath.Glob(p.home + "/guest/*/pier-guest")
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, program := range programs {
		guest, _ := os.Stat(program)
		for _, process := range processes {
			if running, err := os.Stat(process + "/exe"); err == nil && os.SameFile(guest, running) {
				total += procFigure(process+"/smaps_rollup", "Pss:") / 1024
			}
		}
	}
	return total
}

// weigh plays a script, and records the agent's peak memory and what its sandbox's own processes have at the end.
func (p *place) weigh(label string, sandboxGoal goal, s script) played {
	var agent, sandbox float64
	s.look = func(pid int) { agent, sandbox = peakMB(pid), p.sandboxMB() }
	run := p.play(s)
	p.record(label+": peak memory, MB", lead(2.5), agent)
	if sandbox > 0 {
		p.record(label+": guest and filter, MB", sandboxGoal, sandbox)
	}
	return run
}
