// Package sandbox starts, shares and removes the containers in which tool calls run.
//
// A sandbox is a pair of containers. The work container runs the guest and everything that the model asks for;
// it has no host folder that it can write. The keeper is trusted: it alone has the project, and mounts a filtered
// view of it inside the work container. Either ends when the other does.
//
// This package decides what the pair looks like, as two OCI specs. An [Engine] only runs them.
package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/images"
	"pier/internal/home"
)

// ErrUnavailable marks every failure to get a sandbox. There is no fallback: nothing runs on the host.
var ErrUnavailable = errors.New("no sandbox")

// An Engine runs containers. Its methods may be called concurrently.
type Engine interface {
	// Name tells this engine from every other, including another daemon of the same kind.
	Name() string
	// Image returns the image that ref names. It pulls a missing one.
	Image(ctx context.Context, ref string, pull Pull) (Image, error)
	// Machine describes where containers run. It fails if they could not be confined there.
	Machine(ctx context.Context) (Machine, error)
	// Start creates a container and the volumes that it lacks, and starts it. The container outlives pier.
	Start(ctx context.Context, c Container) error
	// State reports on a container. For one that does not exist, the error wraps [io/fs.ErrNotExist].
	State(ctx context.Context, name string) (State, error)
	// Exec runs a program in a container and returns its stdin and stdout. Close waits for the program to end.
	Exec(ctx context.Context, name string, argv []string) (io.ReadWriteCloser, error)
	// List returns the containers and volumes that carry all the labels.
	List(ctx context.Context, labels map[string]string) ([]Resource, error)
	// Remove deletes a volume or a container, running or not. It is no error if there is none.
	Remove(ctx context.Context, r Resource) error
}

// Kind is what --engine calls an engine: the first word of its name.
func Kind(e Engine) string {
	kind, _, _ := strings.Cut(e.Name(), " ")
	return kind
}

// A Pull is what an engine needs if it lacks an image.
type Pull struct {
	Login     func() (images.Login, error) // may start a program, so it is called only for a pull
	Progress  io.Writer
	Untrusted bool   // a project named the image
	Runtime   string // for an engine that has to run an image to learn of it
	Never     bool   // do not pull; the error then wraps [io/fs.ErrNotExist]
}

// Do has an engine fetch an image that it lacks, and words the start, the end and a failure alike for all engines.
func (p Pull) Do(ref string, fetch func(images.Login) error) error {
	if p.Never {
		return fmt.Errorf("the image %s: %w", ref, fs.ErrNotExist)
	}
	login, err := p.Login()
	if err == nil {
		fmt.Fprintf(p.Progress, "pier: pulling %s\n", ref)
		err = fetch(login)
	}
	switch {
	case err == nil:
		fmt.Fprintf(p.Progress, "pier: pulled %s\n", ref)
		return nil
	case strings.Contains(err.Error(), "no space left on device"): // a daemon passes on only the text
		return fmt.Errorf("the image %s does not fit on the disk: %w", ref, err)
	}
	return fmt.Errorf("the image %s is not on this machine and could not be pulled: %w; check its name, the network and `docker login`, or choose another with --image", ref, err)
}

// An Image is a root file system that an engine holds.
type Image struct {
	ID  string // changes whenever the content does
	Env []string
	// Config matters to set-up steps and services. The sandbox itself takes only Env.
	Config ocispec.ImageConfig

	// The host's toolchain is no image of an engine's. It is these, over an empty root.
	mounts []specs.Mount
	masked []string
}

// An ImageMaker is an [Engine] that can keep a container's files as an image.
type ImageMaker interface {
	// Commit saves the root of a container that has ended, without its mounts, whole or not at all.
	Commit(ctx context.Context, container, ref string) error
	// RemoveImage forgets a name that Commit gave. It is no error if there is none.
	RemoveImage(ctx context.Context, ref string) error
}

// A Machine is where an engine's containers run.
type Machine struct {
	Arch string // as GOARCH spells it
	VM   bool   // it has its own kernel, so a socket in a shared folder does not connect

	OwnKernel bool // each container has one, as under gVisor
	NoFUSE    bool // no keeper can mount the filter here
	Remote    bool // it shares no files with this one
	OneUser   bool // a container has one user, whichever its spec names, and new volumes belong to that user
	SELinux   bool // it confines the containers

	Gaps []Gap
}

// A Gap is a limit that a machine cannot enforce in full.
type Gap struct {
	Limit  string // its key in a policy: "memory", "pids" or "cpus"
	Effect string // what holds in its place, as a clause
	Fix    string
}

// MayUseFUSE reports whether an engine that runs on this machine as a user can open /dev/fuse.
func MayUseFUSE(uid int) bool {
	if uid != os.Geteuid() {
		_, err := os.Stat("/dev/fuse")
		return err == nil
	}
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	return err == nil && device.Close() == nil
}

// A Container is what an engine starts.
//
// Three things in Spec are left for the engine to complete. Root has no path: it is Image, or an empty folder.
// A mount of type [VolumeMount] has a name for its source. And Linux.Seccomp allows nothing: the engine adds
// its default list of calls for the spec's capabilities.
type Container struct {
	Name    string
	Image   string // an [Image.ID]; "" for an empty root
	Runtime string // an OCI runtime that the engine knows; "" for its default
	Labels  map[string]string
	Spec    *specs.Spec
}

// CloneSpec returns a copy of the spec, which an engine may change.
func (c Container) CloneSpec() (spec *specs.Spec, err error) {
	data, err := json.Marshal(c.Spec)
	if err == nil {
		err = json.Unmarshal(data, &spec)
	}
	return spec, err
}

// UnderLimits returns a command in which the guest sets the spec's resource limits and then becomes argv, for an engine that cannot.
func (c Container) UnderLimits(argv []string) []string {
	limits := map[string]uint64{}
	for _, limit := range c.Spec.Process.Rlimits {
		limits[limit.Type] = limit.Hard
	}
	encoded, _ := json.Marshal(limits) // it holds only strings and numbers
	return append([]string{guestPath, "pod", "limit", string(encoded)}, argv...)
}

// Project is the container's, with no engine.
func (c Container) Project() Project {
	return Project{Home: home.Dir(c.Labels[labelHome]), Root: c.Labels[labelRoot]}
}

// Outlasts reports whether one of the container's volumes is to be kept after it.
func (c Container) Outlasts(volume string) bool {
	return c.Project().lasting(Resource{Name: volume, Volume: true})
}

// Group is the same for the containers of one sandbox, which may have to share a user namespace.
func (c Container) Group() string {
	return home.Dir(c.Labels[labelHome]).ProjectID(c.Labels[labelRoot] + "\x00" + c.Labels[labelInstance])
}

// Guest returns the host's path of the guest binary that the container has.
func (c Container) Guest() string {
	for _, m := range c.Spec.Mounts {
		if m.Destination == guestMount {
			return filepath.Join(m.Source, guestName)
		}
	}
	return ""
}

// VolumeMount is the type of a mount whose source names storage that the engine keeps until it is removed.
// A new volume is empty, and has the labels of the container that first names it.
const VolumeMount = "volume"

// CopyUp, among a volume's mount options, has a new volume start as a copy of the image's folder, with its owner and mode.
const CopyUp = "copyup"

// Unconfined, as a spec's AppArmor profile, turns AppArmor and SELinux off for that container.
const Unconfined = "unconfined"

// State says whether a container runs, and if not, why.
type State struct {
	Running     bool
	ExitCode    int
	OutOfMemory bool
	// MaybeOutOfMemory is set by an engine that does not always notice.
	MaybeOutOfMemory bool
	// Cause is the engine's own reason for ending it, as a clause.
	Cause string
}

// A Resource is a container or a volume.
type Resource struct {
	Name    string
	Volume  bool
	Running bool
	Labels  map[string]string
}

// HasLabels reports whether labels include all that are wanted.
func HasLabels(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if labels[key] != value {
			return false
		}
	}
	return true
}
