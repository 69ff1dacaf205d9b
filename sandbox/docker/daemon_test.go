package docker_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"pier/images"
	"pier/sandbox"
	"pier/sandbox/docker"
	"pier/sandbox/sandboxtest"
)

func fakeDaemon(t *testing.T, answer http.HandlerFunc) sandbox.Engine {
	daemon := httptest.NewServer(answer)
	t.Cleanup(daemon.Close)
	engine, err := docker.At(strings.Replace(daemon.URL, "http", "tcp", 1))
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func TestPodmanPullsOnlyPublicImagesForARepository(t *testing.T) {
	var pulls atomic.Int32
	engine := fakeDaemon(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Libpod-Api-Version", "4.3.1")
		switch path.Base(r.URL.Path) {
		case "create":
			pulls.Add(1)
		case "json":
			http.NotFound(w, r)
		}
	})
	public := sandboxtest.Serve(t, sandboxtest.NewRegistry(t, ocispec.ImageConfig{}))
	private := sandboxtest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	for _, c := range []struct {
		ref       string
		untrusted bool
		want      int32
	}{{private, true, 0}, {private, false, 1}, {public, true, 1}} {
		_, err := engine.Image(t.Context(), c.ref, sandbox.Pull{Untrusted: c.untrusted, Progress: io.Discard, Login: func() (images.Login, error) { return images.Login{}, nil }})
		if got := pulls.Swap(0); got != c.want {
			t.Errorf("%+v: %d pulls, %v", c, got, err)
		}
	}
}

func TestListTakesOnlyWhatHasEveryLabel(t *testing.T) {
	engine := fakeDaemon(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"json":    `[{"Names": ["/paused"], "State": "paused", "Labels": {"home": "h", "root": "a"}}]`,
			"volumes": `{"Volumes": [{"Name": "own", "Labels": {"home": "h", "root": "a"}}, {"Name": "other", "Labels": {"home": "h", "root": "b"}}]}`,
		}[path.Base(r.URL.Path)])
	})
	found, err := engine.List(t.Context(), map[string]string{"home": "h", "root": "a"})
	if err != nil || len(found) != 2 || !found[0].Running || found[1].Name != "own" {
		t.Errorf("%+v, %v", found, err)
	}
}
