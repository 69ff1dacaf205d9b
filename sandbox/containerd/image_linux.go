package containerd

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/client"
	ctrimages "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/errdefs"
	"github.com/containerd/log"
	"github.com/distribution/reference"
	"github.com/docker/go-units"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sirupsen/logrus"

	"pier/images"
	"pier/sandbox"
)

// topLayer returns the snapshot that an image's ID names. The rest of the ID is the digest of its configuration.
func topLayer(id string) string {
	layer, _, _ := strings.Cut(id, "@")
	return layer
}

// Image returns an image of pier's namespace, which it first pulls and unpacks if it has to.
func (e *Engine) Image(ctx context.Context, ref string, pull sandbox.Pull) (sandbox.Image, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return sandbox.Image{}, fmt.Errorf("%q cannot name an image: %w", ref, err)
	}
	// This is a run's first request, so it is where a daemon that has hung shows.
	first, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	image, err := e.api.GetImage(first, named.String())
	if errdefs.IsNotFound(err) {
		if made, ok := e.committed(ctx, ref); ok {
			return made, nil
		}
		if err := pull.Do(ref, func(login images.Login) (err error) {
			image, err = e.pull(ctx, named, login, pull.Progress)
			return e.explain(err)
		}); err != nil {
			return sandbox.Image{}, err
		}
	} else if err != nil {
		return sandbox.Image{}, e.explain(err)
	}
	found, err := e.describe(ctx, image)
	return found, e.explain(err)
}

func (e *Engine) describe(ctx context.Context, image client.Image) (sandbox.Image, error) {
	spec, err := image.Spec(ctx)
	if err != nil {
		return sandbox.Image{}, err
	}
	top := identity.ChainID(spec.RootFS.DiffIDs).String()
	if _, err = e.api.SnapshotService(e.snapshotter).Stat(ctx, top); errdefs.IsNotFound(err) {
		err = image.Unpack(ctx, e.snapshotter) // it was imported, or unpacked for another snapshotter
	}
	return sandbox.Image{ID: top + "@" + image.Target().Digest.String(), Env: spec.Config.Env, Config: spec.Config}, err
}

// pull names the image only once it is unpacked. Until then a lease holds its parts, which go when that does.
func (e *Engine) pull(ctx context.Context, named reference.Named, login images.Login, progress io.Writer) (client.Image, error) {
	quiet := logrus.New()
	quiet.SetOutput(io.Discard)
	ctx = log.WithLogger(ctx, logrus.NewEntry(quiet))
	lease, err := e.api.LeasesService().Create(ctx, leases.WithRandomID(), leases.WithExpiration(24*time.Hour))
	if err != nil {
		return nil, err
	}
	defer func() {
		// Waiting for the collection keeps the next pull from resuming a damaged download. If this fails, the lease expires.
		_ = outlast(ctx, func(ctx context.Context) error {
			return e.api.LeasesService().Delete(ctx, lease, leases.SynchronousDelete)
		})
	}()

	registry, _ := docker.DefaultHost(reference.Domain(named))
	web := &http.Client{Transport: images.NewTransport()}
	authorizer := docker.NewDockerAuthorizer(docker.WithAuthClient(web), docker.WithAuthCreds(func(host string) (string, string, error) {
		switch {
		case host != registry: // a redirect
			return "", "", nil
		case login.IdentityToken != "":
			return "", login.IdentityToken, nil
		}
		return login.Username, login.Password, nil
	}))
	resolver := docker.NewResolver(docker.ResolverOptions{
		Hosts: docker.ConfigureDefaultRegistries(docker.WithClient(web), docker.WithAuthorizer(authorizer), docker.WithPlainHTTP(docker.MatchLocalhost)),
	})

	var reporter sync.WaitGroup
	defer reporter.Wait()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	reporter.Go(func() { e.report(watching, progress) })
	return e.api.Pull(leases.WithLease(ctx, lease.ID), named.String(),
		client.WithResolver(resolver), client.WithImageHandlerWrapper(checkParts), client.WithPullUnpack, client.WithPullSnapshotter(e.snapshotter))
}

// checkParts looks at what each manifest lists, before that is fetched. The client would follow a part's URLs anywhere.
func checkParts(next ctrimages.Handler) ctrimages.Handler {
	return ctrimages.HandlerFunc(func(ctx context.Context, parent ocispec.Descriptor) ([]ocispec.Descriptor, error) {
		parts, err := next.Handle(ctx, parent)
		if err != nil {
			return nil, err
		}
		var documents, layers []ocispec.Descriptor
		for _, part := range parts {
			if ctrimages.IsLayerType(part.MediaType) {
				layers = append(layers, part)
			} else {
				documents = append(documents, part)
			}
		}
		return parts, images.CheckParts(documents, layers)
	})
}

// report sums the downloads into a plain line every two seconds.
func (e *Engine) report(ctx context.Context, progress io.Writer) {
	for ticks := time.Tick(2 * time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		downloads, err := e.api.ContentStore().ListStatuses(ctx)
		var left int64
		for _, download := range downloads {
			left += download.Total - download.Offset
		}
		if left > 0 {
			fmt.Fprintf(progress, "pier: downloading, %s to go\n", units.HumanSize(float64(left)))
		} else if err == nil {
			fmt.Fprintln(progress, "pier: extracting")
		}
	}
}
