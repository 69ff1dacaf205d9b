package kube

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pier/sandbox"
	"pier/sandbox/wire"
)

// startWithin is how long a pod may wait for room, its volumes and its image.
// It also removes a pod whose pier has died before the guest could run.
const startWithin = 15 * time.Minute

// Start returns once the pod runs and is known to be cut off.
func (e *Engine) Start(ctx context.Context, c sandbox.Container) error {
	guest, err := os.Stat(c.Guest())
	if err != nil {
		return err
	}
	p, err := e.translate(c, guest.Size())
	if err != nil {
		return err
	}
	for _, name := range p.lasting {
		if err := e.claim(ctx, e.meta(c, note{Name: name})); err != nil {
			return err
		}
	}
	wanted := newJob(e.meta(c, note{Name: c.Name, Volumes: p.passing}), p.spec, startWithin)
	for tries := 1; ; tries++ {
		err := e.start(ctx, wanted, c.Guest(), p.sources)
		// The scout has had the image, so a failed pull may be only the kubelet's limit on pulls a second.
		if !passing(err) && !errors.Is(err, errNoImage) || tries == 3 {
			return err
		}
		if err := e.Remove(ctx, sandbox.Resource{Name: c.Name}); err != nil {
			return err
		}
	}
}

// passing reports whether another pod may fare better. One can be evicted at any time, and a connection can drop.
func passing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errTurnedOut) || errors.Is(err, errStream)
}

func (e *Engine) start(ctx context.Context, wanted job, guest string, sources []string) error {
	if _, err := ensure(ctx, e.cluster, jobs(), wanted.Name, wanted); err != nil {
		return err
	}
	pod, err := e.awaitRunning(ctx, wanted.Name, loadContainer)
	if err != nil {
		return err
	}
	if err := e.load(ctx, pod.Name, guest, sources); err != nil {
		return fmt.Errorf("send pier's files to the pod: %w", err)
	}
	if pod, err = e.awaitRunning(ctx, wanted.Name, mainContainer); err != nil {
		return err
	}
	// From here on, the guest ends the pod.
	if _, err := e.do(ctx, e.request(http.MethodPatch, jobs(), wanted.Name).SetHeader("Content-Type", "application/merge-patch+json").
		Body([]byte(`{"spec": {"activeDeadlineSeconds": null}}`))); err != nil {
		return err
	}
	return e.checkIsolation(ctx, pod, guest)
}

// claim makes a volume unless it exists. It waits for room in the quota, and for a namesake that is on its way out.
func (e *Engine) claim(ctx context.Context, meta metav1.ObjectMeta) error {
	size, err := resource.ParseQuantity(cmp.Or(os.Getenv("PIER_KUBE_VOLUME_SIZE"), "10Gi"))
	if err != nil {
		return fmt.Errorf("PIER_KUBE_VOLUME_SIZE must be a size such as 20Gi: %w", err)
	}
	wanted := corev1.PersistentVolumeClaim{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}, ObjectMeta: meta}
	wanted.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	wanted.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size}
	if class := os.Getenv("PIER_KUBE_STORAGE_CLASS"); class != "" {
		wanted.Spec.StorageClassName = &class
	}
	for p, told := newPoll(), false; ; {
		found, err := ensure(ctx, e.cluster, claims(), meta.Name, wanted)
		switch {
		case err == nil && found.Spec.StorageClassName == nil:
			return errors.Join(errors.New("the cluster has no default StorageClass for the sandbox's home folder and copy; name one in PIER_KUBE_STORAGE_CLASS"),
				e.remove(ctx, claims(), found.Name, string(found.UID)))
		case err == nil && found.DeletionTimestamp == nil, err != nil && !overQuota(err.Error()):
			return err
		case p.elapsed() > startWithin:
			return cmp.Or(err, fmt.Errorf("the claim %s is still being deleted", meta.Name))
		case err != nil && !told:
			told = true
			fmt.Fprintf(e.progress, "pier: waiting for the cluster: %v\n", err)
		}
		if err := p.wait(ctx); err != nil {
			return err
		}
	}
}

// load talks to the init container.
func (e *Engine) load(ctx context.Context, pod, guest string, sources []string) error {
	loader, err := e.connect(ctx, pod, loadContainer, nil)
	if err != nil {
		return err
	}
	defer loader.Close()
	if err := sendFile(loader, guest); err != nil {
		return err
	}
	if said, err := loader.line(); err != nil || said != wire.Ready {
		return cmp.Or(err, fmt.Errorf("the guest said %q", said))
	}
	buffered := bufio.NewWriterSize(loader, 32<<10)
	for _, source := range sources {
		if err := pack(buffered, source); err != nil {
			return err
		}
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, loader) // the pod's status says how it went
	return nil
}

func sendFile(to io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

// singleFile is the name in its archive of a source that is no folder.
const singleFile = "file"

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func pack(to io.Writer, source string) error {
	archive := tar.NewWriter(to)
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = archive.AddFS(os.DirFS(source))
	} else if err = archive.WriteHeader(&tar.Header{Name: singleFile, Mode: int64(info.Mode().Perm() | 0o400), Size: info.Size()}); err == nil {
		err = sendFile(archive, source)
	}
	return cmp.Or(err, archive.Close())
}
