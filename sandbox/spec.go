package sandbox

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/images"
	"pier/sandbox/keeper/control"
	"pier/sandbox/workspace"
)

// Where things are in the work container.
const (
	Workspace = workspace.ProjectMount // the project
	HomeDir   = images.Home            // kept until the sandbox is removed

	guestMount = "/.pier"
	guestPath  = guestMount + "/" + guestName
	userName   = "pier"
	hostname   = "sandbox"
)

// confinedSpec is a container for untrusted programs that get no root.
func confinedSpec(p *Prepared, guest option, more ...option) *specs.Spec {
	return build(append([]option{
		ownNamespaces, loopbackOnly, readOnlyRoot, noNewPrivileges, filterSyscalls, kernelFiles,
		hostToolchain(p.image),
		guest,
		asUser(control.UID, control.GID),
		onlyCapabilities(),
		limit(p.config.Limits),
		sharedMemory(p.config.Limits.Memory / 4),
		lowPorts,
	}, more...)...)
}

// workSpec is the container that runs what the model asks for.
func workSpec(p *Prepared, in instance, guestDir string) *specs.Spec {
	return confinedSpec(p, runGuest(guestDir, "serve"),
		environment(images.Env(p.image.Env).Rootless(HomeDir, Workspace, control.GuestTmp)),
		generatedFiles(in.etcDir()),
		volume(p.project.homeVolume(), HomeDir),
		volume(in.tmpVolume(), control.GuestTmp),
		mountPoints(p.trees()),
		singleFiles(p.config.Mounts),
		attachedFiles(in, p.config.Limits),
	)
}

// keeperSpec is the trusted container. It runs nothing but pier's own guest binary.
func keeperSpec(p *Prepared, in instance, guestDir, settings string) *specs.Spec {
	return build(
		ownNamespaces, loopbackOnly, readOnlyRoot, noNewPrivileges, filterSyscalls, kernelFiles,
		runGuest(guestDir, "keep", settings),
		asUser(0, 0),
		onlyCapabilities(
			"CAP_SYS_ADMIN", "CAP_SYS_CHROOT", // to enter the work container's mount namespace and mount there
			"CAP_SETUID", "CAP_SETGID", // to become the host's user
			"CAP_CHOWN",                      // to hand volumes to the sandbox's user
			"CAP_DAC_OVERRIDE", "CAP_FOWNER", // for when the host's user is root
		),
		mayMountFUSE,
		sharedMemory(1<<20), // for the relay's socket
		bind(in.runDir(), control.RunDir, "rbind"),
		volume(p.project.stateVolume(), control.StateDir),
		volume(p.project.homeVolume(), control.HomeDir),
		volume(in.tmpVolume(), control.TmpDir),
		bind(p.project.heldDir(), control.HeldDir, "rbind"),
		bind(p.project.checkpointsDir(), control.CheckpointsDir, "rbind"),
		rawTrees(p.trees()),
		keeperSideLink(in),
	)
}

type option func(*specs.Spec)

func build(options ...option) *specs.Spec {
	s := &specs.Spec{Version: specs.Version, Hostname: hostname, Root: &specs.Root{}, Process: &specs.Process{Cwd: "/"}, Linux: &specs.Linux{Sysctl: map[string]string{}}}
	for _, apply := range options {
		apply(s)
	}
	return s
}

func ownNamespaces(s *specs.Spec) {
	for _, kind := range []specs.LinuxNamespaceType{specs.PIDNamespace, specs.MountNamespace, specs.IPCNamespace, specs.UTSNamespace, specs.CgroupNamespace} {
		s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: kind})
	}
}

func loopbackOnly(s *specs.Spec) {
	s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: specs.NetworkNamespace})
}

func readOnlyRoot(s *specs.Spec) { s.Root.Readonly = true }

func noNewPrivileges(s *specs.Spec) { s.Process.NoNewPrivileges = true }

func filterSyscalls(s *specs.Spec) {
	s.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActErrno}
}

func kernelFiles(s *specs.Spec) {
	s.Mounts = append(s.Mounts,
		specs.Mount{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "noexec", "nodev"}},
		specs.Mount{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"nosuid", "noexec", "nodev", "ro"}},
		specs.Mount{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=64m"}},
		specs.Mount{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"}},
	)
	s.Linux.MaskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
		"/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/devices/virtual/powercap", "/sys/firmware",
	}
	s.Linux.ReadonlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
}

func runGuest(dir string, args ...string) option {
	return func(s *specs.Spec) {
		bind(dir, guestMount, "bind", "ro")(s)
		s.Process.Args = append([]string{guestPath}, args...)
	}
}

func asUser(uid, gid uint32) option {
	return func(s *specs.Spec) { s.Process.User = specs.User{UID: uid, GID: gid} }
}

func onlyCapabilities(names ...string) option {
	return func(s *specs.Spec) {
		s.Process.Capabilities = &specs.LinuxCapabilities{Bounding: names, Permitted: names, Effective: names}
	}
}

func limit(l Limits) option {
	const guestThreads = 32 // without room for these, a low limit would keep the guest from starting
	return func(s *specs.Spec) {
		s.Linux.Resources = &specs.LinuxResources{
			Memory: &specs.LinuxMemory{Limit: &l.Memory, Swap: &l.Memory}, // Swap counts memory too: none is added
			Pids:   &specs.LinuxPids{Limit: new(l.Pids + guestThreads)},
		}
		if l.CPUs > 0 {
			const period = 100_000
			s.Linux.Resources.CPU = &specs.LinuxCPU{Period: new(uint64(period)), Quota: new(max(int64(l.CPUs*period), 1000))}
		}
		// A core dump is piped to a program on the host, which ignores every limit but this one value.
		s.Process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_CORE", Soft: 1, Hard: 1}}
		if l.Disk > 0 {
			s.Process.Rlimits = append(s.Process.Rlimits, specs.POSIXRlimit{Type: "RLIMIT_FSIZE", Soft: uint64(l.Disk), Hard: uint64(l.Disk)})
		}
	}
}

// sharedMemory bounds the memory that can outlive its process. Were that to fill the limit, every later call would be killed.
func sharedMemory(size int64) option {
	return func(s *specs.Spec) {
		options := []string{"nosuid", "noexec", "nodev", "mode=1777", fmt.Sprint("size=", size)}
		s.Mounts = append(s.Mounts, specs.Mount{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: options})
		s.Linux.Sysctl["kernel.shm_rmid_forced"] = "1" // a System V segment goes with its last user
	}
}

// lowPorts lets the guest answer on ports 53, 80 and 443 of its own loopback with no capability.
func lowPorts(s *specs.Spec) {
	s.Linux.Sysctl["net.ipv4.ip_unprivileged_port_start"] = "0"
}

// environment takes the image's variables and none of the host's.
func environment(image []string) option {
	// With LANG, every program would load twelve locale files as it starts. Only this one differs from C's.
	defaults := images.Env{"LC_CTYPE=C.UTF-8", "SHELL=/bin/sh"}
	fixed := []string{"HOME=" + HomeDir, "USER=" + userName, "LOGNAME=" + userName}
	return func(s *specs.Spec) { s.Process.Env = defaults.With(image...).With(fixed...) }
}

// etcFiles stand in for the image's, which lack the sandbox's user, and for the engine's, which describe the host's network.
func etcFiles() map[string]string {
	return map[string]string{
		"passwd":      fmt.Sprintf("root:x:0:0:root:/root:/bin/sh\n%s:x:%d:%d::%s:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", userName, control.UID, control.GID, HomeDir),
		"group":       fmt.Sprintf("root:x:0:\ntty:x:5:\n%s:x:%d:\nnogroup:x:65534:\n", userName, control.GID),
		"hosts":       "127.0.0.1 localhost " + hostname + "\n::1 localhost ip6-localhost ip6-loopback\n",
		"resolv.conf": "nameserver 127.0.0.1\n",
	}
}

func generatedFiles(dir string) option {
	return func(s *specs.Spec) {
		for _, name := range slices.Sorted(maps.Keys(etcFiles())) {
			bind(filepath.Join(dir, name), "/etc/"+name, "bind", "ro")(s)
		}
	}
}

// mountPoints are where the keeper will mount its filters. Until it has, they cannot be entered.
func mountPoints(trees []control.Tree) option {
	return func(s *specs.Spec) {
		for _, tree := range trees {
			tmpfs(tree.At, "ro", "mode=000", "size=4k")(s)
		}
	}
}

func singleFiles(mounts []Mount) option {
	return func(s *specs.Spec) {
		for _, m := range mounts {
			if m.isFile {
				bind(m.Host, m.At, "bind", "ro")(s)
			}
		}
	}
}

func rawTrees(trees []control.Tree) option {
	return func(s *specs.Spec) {
		for _, tree := range trees {
			access := "rw"
			if tree.ReadOnly {
				access = "ro"
			}
			bind(tree.Host, control.Source(tree.At), "rbind", access)(s)
		}
	}
}

func mayMountFUSE(s *specs.Spec) {
	const major, minor = 10, 229
	s.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/fuse", Type: "c", Major: major, Minor: minor}}
	s.Linux.Resources = &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{
		{Allow: true, Type: "c", Major: new(int64(major)), Minor: new(int64(minor)), Access: "rw"},
	}}
	// The stock AppArmor and SELinux rules for containers forbid every mount.
	s.Process.ApparmorProfile = Unconfined
}

func bind(source, at string, options ...string) option {
	return func(s *specs.Spec) {
		s.Mounts = append(s.Mounts, specs.Mount{Destination: at, Type: "bind", Source: source, Options: options})
	}
}

func tmpfs(at string, options ...string) option {
	return func(s *specs.Spec) {
		s.Mounts = append(s.Mounts, specs.Mount{Destination: at, Type: "tmpfs", Source: "tmpfs", Options: options})
	}
}

func volume(name, at string) option {
	return func(s *specs.Spec) {
		s.Mounts = append(s.Mounts, specs.Mount{Destination: at, Type: VolumeMount, Source: name})
	}
}
