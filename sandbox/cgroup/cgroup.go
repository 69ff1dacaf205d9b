// Package cgroup reads what this machine's control groups can limit, and what they have seen.
package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Root is where the hierarchies are mounted.
const Root = "/sys/fs/cgroup"

// Unified reports whether the machine has cgroup v2 alone.
func Unified() bool {
	_, err := os.Stat(Root + "/cgroup.controllers")
	return err == nil
}

// Controllers returns those of memory, pids and cpu that a user's containers can have.
// Root has the machine's. Anyone else has what systemd has handed them, which takes cgroup v2.
func Controllers(uid int) []string {
	wanted := []string{"memory", "pids", "cpu"}
	if uid == 0 && !Unified() {
		return slices.DeleteFunc(wanted, func(name string) bool {
			_, err := os.Stat(filepath.Join(Root, name, "tasks"))
			return err != nil
		})
	}
	dir := Root
	if uid != 0 {
		dir = fmt.Sprintf("%s/user.slice/user-%d.slice/user@%[2]d.service", Root, uid)
	}
	listed, _ := os.ReadFile(dir + "/cgroup.controllers")
	return slices.DeleteFunc(wanted, func(name string) bool { return !slices.Contains(strings.Fields(string(listed)), name) })
}

// LimitsSwap is false for a kernel that counts memory and not swap. A runtime fails there if it is given a limit on swap.
func LimitsSwap() bool { return limitsSwap(Root) }

func limitsSwap(root string) bool {
	has := func(pattern string) bool {
		found, _ := filepath.Glob(filepath.Join(root, pattern))
		return found != nil
	}
	if has("memory/memory.limit_in_bytes") {
		return has("memory/memory.memsw.limit_in_bytes")
	}
	// In version 2 the top group has neither file.
	return has("*/memory.swap.max") || !has("*/memory.max")
}

// OutOfMemory reports whether the kernel has killed a process of the group for want of memory.
func OutOfMemory(group string) bool {
	for _, file := range []string{filepath.Join(Root, group, "memory.events"), filepath.Join(Root, "memory", group, "memory.oom_control")} {
		events, _ := os.ReadFile(file)
		for line := range strings.Lines(string(events)) {
			if count, ok := strings.CutPrefix(line, "oom_kill "); ok {
				return strings.TrimSpace(count) != "0"
			}
		}
	}
	return false
}
