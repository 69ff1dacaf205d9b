package bundle

import (
	"fmt"
	"slices"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/sandbox"
	"pier/sandbox/cgroup"
	"pier/sandbox/limits"
)

// Cgroups says how containers get their control groups. The zero value gives them none.
type Cgroups struct {
	limits.Controllers
	Systemd bool // the user's systemd makes the groups; otherwise the runtime does, as root
}

// Path is the spec's name for a container's group.
func (g Cgroups) Path(container string) string {
	switch {
	case len(g.Controllers) == 0:
		return ""
	case g.Systemd:
		return "user.slice:pier:" + container
	}
	return "/pier/" + container
}

// ForgetsKills reports whether a group goes with its last process, and with it the count of those killed for want of memory.
func (g Cgroups) ForgetsKills() bool { return g.Systemd && slices.Contains(g.Controllers, "memory") }

// Complete returns a copy of the container's spec with all that it leaves to the engine, but for its root.
// volume returns the folder of a volume, which it makes if need be.
func Complete(c sandbox.Container, groups Cgroups, volume func(name string) (string, error)) (*specs.Spec, error) {
	spec, err := c.CloneSpec()
	if err != nil {
		return nil, err
	}
	spec.Version = "1.0.2" // the newest that Debian 12's crun accepts
	spec.Root.Path = "rootfs"
	spec.Linux.Seccomp = seccomp.DefaultProfile(spec)
	if spec.Process.ApparmorProfile == sandbox.Unconfined {
		spec.Process.ApparmorProfile = "" // a runtime applies none unless it is told to
	}
	for i, m := range spec.Mounts {
		if m.Type == sandbox.VolumeMount {
			dir, err := volume(m.Source)
			if err != nil {
				return nil, fmt.Errorf("volume %s: %w", m.Source, err)
			}
			options := slices.DeleteFunc(m.Options, func(option string) bool { return option == sandbox.CopyUp })
			spec.Mounts[i] = specs.Mount{Destination: m.Destination, Type: "bind", Source: dir, Options: append(options, "bind", "nosuid", "nodev")}
		}
	}
	limit(spec, groups)
	spec.Linux.CgroupsPath = groups.Path(c.Name)
	return spec, nil
}

func limit(spec *specs.Spec, groups Cgroups) {
	groups.Fit(spec)
	resources := spec.Linux.Resources
	if len(groups.Controllers) == 0 {
		spec.Linux.Resources = nil
		return
	}
	if resources.Memory != nil && !cgroup.LimitsSwap() {
		resources.Memory.Swap = nil
	}
	if groups.Systemd {
		resources.Devices = nil // only root can set these, and only root could make a device
	} else {
		// The runtime adds /dev/null and its like.
		resources.Devices = slices.Insert(resources.Devices, 0, specs.LinuxDeviceCgroup{Allow: false, Access: "rwm"})
	}
	// Java, Go and Node size themselves by what they read here.
	spec.Mounts = append(spec.Mounts, specs.Mount{Destination: cgroup.Root, Type: "cgroup", Source: "cgroup", Options: []string{"nosuid", "noexec", "nodev", "ro"}})
}
