package docker

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"

	"pier/sandbox"
)

// fitLocalPodman does what needs a Podman that has this machine's limits and can read the folder scratch.
func fitLocalPodman(c sandbox.Container, host *container.HostConfig, scratch string) error {
	for i, m := range host.Mounts {
		if strings.ContainsAny(m.Source, misread) {
			host.Mounts[i].Source = filepath.Join(scratch, strconv.Itoa(i))
			if err := os.Symlink(m.Source, host.Mounts[i].Source); err != nil {
				return err
			}
		}
	}

	// It asks for a million of each, which it may not be allowed to grant.
	for name, resource := range map[string]int{"nofile": unix.RLIMIT_NOFILE, "nproc": unix.RLIMIT_NPROC} {
		if slices.ContainsFunc(host.Ulimits, func(set *container.Ulimit) bool { return set.Name == name }) {
			continue
		}
		var own unix.Rlimit
		if err := unix.Getrlimit(resource, &own); err != nil {
			return err
		}
		limit := int64(min(own.Max, 1<<20))
		if resource == unix.RLIMIT_NPROC {
			// It has lowered its own to this.
			text, _ := os.ReadFile("/proc/sys/kernel/pid_max")
			if pids, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				limit = min(limit, pids)
			}
		}
		host.Ulimits = append(host.Ulimits, &container.Ulimit{Name: name, Soft: limit, Hard: limit})
	}

	// It takes another seccomp list only as a file.
	profile, err := os.Create(filepath.Join(scratch, "seccomp.json"))
	if err != nil {
		return err
	}
	host.SecurityOpt = append(host.SecurityOpt, "seccomp="+profile.Name())
	return errors.Join(json.NewEncoder(profile).Encode(seccomp.DefaultProfile(c.Spec)), profile.Close())
}
