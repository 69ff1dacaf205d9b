package docker

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/system"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"pier/sandbox"
	"pier/sandbox/limits"
)

// rootless reports whether the daemon runs as an ordinary user. Podman 4.3 says so only in a field of its own.
func (e *Engine) rootless(ctx context.Context, info system.Info) (bool, error) {
	if slices.Contains(info.SecurityOptions, "name=rootless") {
		return true, nil
	}
	var socket unix.Stat_t
	if !e.remote() && unix.Stat(strings.TrimPrefix(e.host, "unix://"), &socket) == nil && socket.Uid == 0 {
		return false, nil
	}
	answer, err := e.get(ctx, "/info")
	if err != nil {
		return false, err
	}
	defer answer.Body.Close()
	var podman struct{ Rootless bool }
	err = json.NewDecoder(answer.Body).Decode(&podman)
	return podman.Rootless, err
}

// controllers returns those that the daemon's containers get. Only a daemon without root has an excuse for lacking one.
func controllers(info system.Info, rootless bool) (limits.Controllers, error) {
	if rootless && info.CgroupVersion != "2" {
		return nil, nil // Podman reports the machine's, which it cannot use
	}
	if !rootless && (!info.MemoryLimit || !info.PidsLimit) {
		return nil, errors.New("this Docker daemon cannot limit a container's memory and processes; `docker info` says which cgroup controller it lacks")
	}
	var found limits.Controllers
	for name, has := range map[string]bool{"memory": info.MemoryLimit, "pids": info.PidsLimit, "cpu": info.CPUCfsQuota} {
		if has {
			found = append(found, name)
		}
	}
	return found, nil
}

// fitLimits returns the container's spec with the limits that the daemon can enforce.
func (e *Engine) fitLimits(ctx context.Context, c sandbox.Container) (*specs.Spec, error) {
	if e.daemon.Load() == nil {
		if _, err := e.Machine(ctx); err != nil {
			return nil, err
		}
	}
	spec, err := c.CloneSpec()
	if err == nil {
		e.daemon.Load().controllers.Fit(spec)
	}
	return spec, err
}
