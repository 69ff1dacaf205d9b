package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// A repository can name an image, and so a registry is no more trusted than the repository is.
const (
	maxDocument   = 4 << 20 // the distribution specification's size for a manifest
	maxLayers     = 256
	maxImageBytes = 64 << 30
	maxVolumes    = 100

	silence = time.Minute
)

var errImageSize = fmt.Errorf("it is larger than %d GiB", maxImageBytes>>30)

// CheckParts refuses what a manifest lists, before any of it is downloaded. Documents are the parts that are read into memory.
func CheckParts(documents, layers []ocispec.Descriptor) error {
	if len(layers) > maxLayers {
		return fmt.Errorf("it has more than %d layers", maxLayers)
	}
	var total int64
	for i, part := range slices.Concat(documents, layers) {
		switch {
		case len(part.URLs) > 0:
			return errors.New("it has a part that is kept outside its registry")
		case part.Size < 0:
			return errors.New("it has a part of no stated size")
		case i < len(documents) && part.Size > maxDocument:
			return fmt.Errorf("its configuration is larger than %d MiB", maxDocument>>20)
		case part.Size > maxImageBytes-total:
			return errImageSize
		}
		total += part.Size
	}
	return nil
}

// CheckConfig refuses an image that no engine should be asked to run.
func CheckConfig(config ocispec.ImageConfig) error {
	if len(config.Volumes) > maxVolumes {
		return fmt.Errorf("it declares more than %d volumes", maxVolumes)
	}
	return Env(config.Env).check()
}

// CheckPublic fails unless the registry of ref hands it to anyone.
func CheckPublic(ctx context.Context, ref string) error {
	_, err := fetchManifest(ctx, ref, Login{})
	return err
}

func fetchManifest(ctx context.Context, ref string, login Login) (*remote.Descriptor, error) {
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return nil, err
	}
	auth := authn.Anonymous
	if login != (Login{}) {
		auth = authn.FromConfig(authn.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken})
	}
	return remote.Get(parsed, remote.WithContext(ctx), remote.WithAuth(auth), remote.WithUserAgent("pier"), remote.WithTransport(NewTransport()),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
}

// NewTransport returns the way to a registry for one pull.
func NewTransport() http.RoundTripper { return newTransport(silence) }

func newTransport(patience time.Duration) *transport {
	next := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}
	next.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, patience}, nil
	}
	return &transport{next: next}
}

type transport struct {
	next     http.RoundTripper
	received atomic.Int64 // of all that is not a blob
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	// A registry's own storage may have no TLS. It gets no login, and what it sends is checked against a digest.
	blob := first.Method == http.MethodGet && first.URL.RawQuery == "" && strings.Contains(first.URL.Path, "/blobs/")
	storage := blob && first != request && request.Header.Get("Authorization") == ""
	// go-containerregistry falls back to plain HTTP for any private address, where anyone on the network could ask for the login.
	if request.URL.Scheme != "https" && !storage && !onLoopback(request.URL.Hostname()) {
		return nil, fmt.Errorf("pier uses plain HTTP only on loopback, and %s is not", request.URL.Host)
	}
	response, err := t.next.RoundTrip(request)
	if err == nil && (!blob || response.StatusCode >= http.StatusMultipleChoices) {
		response.Body = document{response.Body, &t.received}
	}
	return response, err
}

func onLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

// A document is a reply that is read into memory. They share a limit, as one index can lead to another.
type document struct {
	io.ReadCloser
	received *atomic.Int64
}

func (d document) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if d.received.Add(int64(n)) > maxDocument {
		return 0, fmt.Errorf("the registry sent more than %d MiB of manifests and tokens", maxDocument>>20)
	}
	return n, err
}

// A watchedConn fails when the other side has been silent for too long.
type watchedConn struct {
	net.Conn
	patience time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // if it is closed, Read says so
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // the Read that awaits the reply began while the connection was idle
	return c.Conn.Write(p)
}
