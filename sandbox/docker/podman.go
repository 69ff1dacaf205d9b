package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"golang.org/x/sys/unix"

	"pier/sandbox"
)

// fitPodman undoes Podman's own defaults, if the daemon is Podman on this machine. Call done once the container has started.
func (e *Engine) fitPodman(ctx context.Context, c sandbox.Container, config *container.Config, host *container.HostConfig) (done func(), err error) {
	done = func() {}
	if !strings.HasPrefix(e.api.DaemonHost(), "unix://") {
		return done, nil
	}
	ping, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+client.DummyHost+"/_ping", nil)
	if err != nil {
		return done, err
	}
	answer, err := e.api.HTTPClient().Do(ping)
	if err != nil {
		return done, err
	}
	if answer.Body.Close(); answer.Header.Get("Libpod-Api-Version") == "" {
		return done, nil
	}

	scratch, err := os.MkdirTemp("", "pier-podman")
	if err != nil {
		return done, err
	}
	done = func() { os.RemoveAll(scratch) }
	if err := plainSources(host.Mounts, scratch); err != nil {
		return done, err
	}
	if err := e.makeVolumes(ctx, c, host); err != nil {
		return done, err
	}
	config.Entrypoint = c.UnderLimits(config.Entrypoint) // without root it drops them, and does not say so
	const empty = "ro,mode=755,notmpcopyup"
	if host.ReadonlyRootfs {
		host.Tmpfs["/run"], host.Tmpfs["/var/tmp"] = empty, empty // it would make them writable
	}
	host.Tmpfs["/run/secrets"] = empty // it would put the machine's subscription keys there

	// It asks for a million of each, which it may not be allowed to grant.
	for name, resource := range map[string]int{"nofile": unix.RLIMIT_NOFILE, "nproc": unix.RLIMIT_NPROC} {
		if slices.ContainsFunc(host.Ulimits, func(set *container.Ulimit) bool { return set.Name == name }) {
			continue
		}
		var own unix.Rlimit
		if err := unix.Getrlimit(resource, &own); err != nil {
			return done, err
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

	// Its seccomp list lets a container make user namespaces. It takes another only as a file.
	profile, err := os.Create(filepath.Join(scratch, "seccomp.json"))
	if err != nil {
		return done, err
	}
	host.SecurityOpt = append(host.SecurityOpt, "seccomp="+profile.Name())
	return done, errors.Join(json.NewEncoder(profile).Encode(seccomp.DefaultProfile(c.Spec)), profile.Close())
}

// plainSources puts a link in the place of each source that Podman would misread.
// It joins a mount's fields with commas and parses them again, so a folder's name could add one.
func plainSources(mounts []mount.Mount, links string) error {
	const special = ",\"\r\n"
	for i := range mounts {
		m := &mounts[i]
		if strings.ContainsAny(m.Source, special) {
			link := filepath.Join(links, strconv.Itoa(i))
			if err := os.Symlink(m.Source, link); err != nil {
				return err
			}
			m.Source = link
		}
		if strings.ContainsAny(m.Source+m.Target, special) {
			return fmt.Errorf("a path with a comma, a quote or a line break cannot be mounted by Podman: %q at %q; rename it, or use --engine embedded", m.Source, m.Target)
		}
	}
	return nil
}

// makeVolumes does what Podman would do without their labels and options, which would leave them in no list.
func (e *Engine) makeVolumes(ctx context.Context, c sandbox.Container, host *container.HostConfig) error {
	for i := range host.Mounts {
		m := &host.Mounts[i]
		if m.Type != mount.TypeVolume {
			continue
		}
		if m.Source == "" {
			m.Source = fmt.Sprintf("%s-host%d", c.Name, i)
		}
		options := volume.CreateOptions{Name: m.Source, Labels: m.VolumeOptions.Labels}
		if driver := m.VolumeOptions.DriverConfig; driver != nil {
			options.DriverOpts = driver.Options
		}
		// The sandbox's other container may be making the same one.
		if _, err := e.api.VolumeCreate(ctx, options); err != nil && !strings.Contains(err.Error(), "already exists") {
			return err
		}
	}
	return nil
}
