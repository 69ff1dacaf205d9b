package docker

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"pier/images"
	"pier/sandbox"
)

// misread are the characters that Podman cannot take in a mount's paths.
// It joins a mount's fields with commas and parses them again, so a folder's name could add one.
const misread = ",\"\r\n"

// fitPodman undoes Podman's own defaults. Call done once the container has started.
func (e *Engine) fitPodman(ctx context.Context, c sandbox.Container, config *container.Config, host *container.HostConfig) (done func(), err error) {
	done = func() {}
	// Its seccomp list lets a container make user namespaces.
	switch daemon := e.daemon.Load(); {
	case !daemon.podman:
		return done, nil
	case daemon.local:
		scratch, err := os.MkdirTemp("", "pier-podman")
		if err != nil {
			return done, err
		}
		done = func() { os.RemoveAll(scratch) }
		if err := fitLocalPodman(c, host, scratch); err != nil {
			return done, err
		}
	case c.Spec.Process.ApparmorProfile != sandbox.Unconfined: // the keeper is trusted
		// Without the option, a program may not filter its own calls.
		if !c.Spec.Process.NoNewPrivileges {
			host.SecurityOpt = append(host.SecurityOpt, "no-new-privileges")
		}
		config.Entrypoint = append([]string{sandbox.GuestProgram, "pod", "confine"}, config.Entrypoint...)
	}
	for _, m := range host.Mounts {
		if strings.ContainsAny(m.Source+m.Target, misread) {
			return done, fmt.Errorf("a path with a comma, a quote or a line break cannot be mounted by Podman: %q at %q; rename it, or use another engine", m.Source, m.Target)
		}
	}
	config.Entrypoint = c.UnderLimits(config.Entrypoint) // without root it drops them, and does not say so
	config.Env = withoutProxies(config.Env)
	const empty = "ro,mode=755,notmpcopyup"
	if host.ReadonlyRootfs {
		host.Tmpfs["/run"], host.Tmpfs["/var/tmp"] = empty, empty // it would make them writable
	}
	host.Tmpfs["/run/secrets"] = empty // it would put the machine's subscription keys there
	return done, e.makeVolumes(ctx, c, host)
}

func (e *Engine) isPodman(ctx context.Context) (bool, error) {
	answer, err := e.get(ctx, "/_ping")
	if err != nil {
		return false, err
	}
	defer answer.Body.Close()
	return answer.Header.Get("Libpod-Api-Version") != "", nil
}

// get asks for what the client's own types leave out.
func (e *Engine) get(ctx context.Context, path string) (*http.Response, error) {
	ask, err := http.NewRequestWithContext(ctx, http.MethodGet, e.base+path, nil)
	if err != nil {
		return nil, err
	}
	answer, err := e.api.HTTPClient().Do(ask)
	return answer, e.explain(err)
}

// withoutProxies overrides the variables that `podman run` passes on, as they may hold a login.
func withoutProxies(env []string) []string {
	var empty images.Env
	for _, name := range []string{"http_proxy", "https_proxy", "ftp_proxy", "no_proxy"} {
		empty = append(empty, name+"=", strings.ToUpper(name)+"=")
	}
	return empty.With(env...)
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
