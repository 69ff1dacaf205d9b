// Package kube runs sandboxes on a Kubernetes cluster.
//
// A container is a Job with one pod, so that the cluster removes it once the guest has ended. A volume that outlives its
// container is a PersistentVolumeClaim. Nothing of pier's need be in the image: an init container is sent the guest.
// The engine runs in the program pier-kube, as client-go would slow every start of pier.
//
// A pod cannot be without a network, so the cluster's NetworkPolicy must cut it off, and pier checks that it does.
// The second pod of that check is the scout, which also tells pier what it must know of the image.
package kube

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"

	"github.com/moby/sys/atomicwriter"

	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/sandbox"
	"pier/sandbox/wire/resume"
)

// Engine implements [sandbox.Engine].
type Engine struct {
	*cluster
	progress io.Writer
	// secret tells this PIER_HOME's objects from those of another machine, which may have the same paths.
	secret []byte

	mu       sync.Mutex
	arch     string          // of the node on which the last image was seen
	isolated map[string]bool // the pods whose network has been checked, by uid
}

// New finds the cluster as kubectl does. It does not contact it, and takes no file or program from the project.
func New(dir home.Dir, project string, progress io.Writer) (sandbox.Engine, error) {
	found, err := findCluster(project)
	var secret []byte
	if err == nil {
		secret, err = readSecret(dir.Path("kubernetes.key"))
	}
	if err != nil {
		return nil, err
	}
	return &Engine{cluster: found, progress: progress, secret: secret, arch: runtime.GOARCH, isolated: map[string]bool{}}, nil
}

func readSecret(file string) ([]byte, error) {
	unlock, err := hostfile.Lock(context.Background(), file+".lock", nil)
	if err != nil {
		return nil, err
	}
	defer unlock()
	secret, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		secret = []byte(rand.Text())
		err = atomicwriter.WriteFile(file, secret, 0o600)
	}
	return secret, err
}

// derive returns a value that only this PIER_HOME can work out.
func (e *Engine) derive(purpose, name string) resume.Key {
	mac := hmac.New(sha256.New, e.secret)
	fmt.Fprintf(mac, "%s\x00%s", purpose, name)
	return resume.Key(mac.Sum(nil))
}

func (e *Engine) tag(purpose, name string) string {
	sum := e.derive(purpose, name)
	return fmt.Sprintf("%x", sum[:6])
}

// object is the cluster's name for a container or a volume.
func (e *Engine) object(name string) string {
	plain := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(name), "-")
	return plain[:min(len(plain), 40)] + "-" + e.tag("name", name)
}

// Name is "kubernetes", the API server and the namespace.
func (e *Engine) Name() string { return "kubernetes " + e.config.Host + " " + e.namespace }

// Machine refuses a namespace whose policies leave a sandbox any network.
func (e *Engine) Machine(ctx context.Context) (sandbox.Machine, error) {
	if err := e.checkPolicies(ctx, labelsOf(componentSandbox)); err != nil {
		return sandbox.Machine{}, err
	}
	return sandbox.Machine{Arch: e.nodeArch(), VM: true, NoFUSE: true, Remote: true, OneUser: true, Gaps: []sandbox.Gap{{
		Limit: "pids", Effect: "a pod cannot ask for it, so only the node's limit holds", Fix: "set podPidsLimit in the kubelet's configuration",
	}}}, nil
}

func (e *Engine) nodeArch() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.arch
}
