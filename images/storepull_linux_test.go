package images_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"pier/images"
	"pier/sandbox/sandboxtest"
)

func TestPullRunsNoProgramFromPath(t *testing.T) {
	project := t.TempDir()
	for _, name := range []string{"unpigz", "igzip"} {
		if err := os.WriteFile(filepath.Join(project, name), []byte("#!/bin/sh\n: >"+project+"/ran"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", project)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(sandboxtest.Layer(t, tar.Header{Name: "file"}))
	packer.Close()
	store := images.Store(t.TempDir())
	image, err := store.Pull(t.Context(), sandboxtest.Serve(t, sandboxtest.NewRegistry(t, ocispec.ImageConfig{}, sandboxtest.Blob(packed.Bytes()))), images.Login{}, io.Discard)
	if layers, _ := store.Layers(image.ID); err != nil || !slices.Equal(namesIn(layers[0]), []string{"file"}) || slices.Contains(namesIn(project), "ran") {
		t.Errorf("%v; the project has %v", err, namesIn(project))
	}
}

func TestPullStartsAgainWhenADownloadBreaksOff(t *testing.T) {
	padding := tar.Header{Name: "padding", Linkname: strings.Repeat("x", 100_000)}
	layer, forged := sandboxtest.Layer(t, tar.Header{Name: "real"}, padding), sandboxtest.Layer(t, tar.Header{Name: "fake"}, padding)
	registry := sandboxtest.NewRegistry(t, ocispec.ImageConfig{}, sandboxtest.Blob(layer))
	var breaks atomic.Int32
	ref := sandboxtest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		if registry.ServeHTTP(whole, r); bytes.Equal(whole.Body.Bytes(), layer) && breaks.Add(-1) >= 0 {
			_, _ = w.Write(forged[:len(forged)/2])
			panic(http.ErrAbortHandler)
		}
		registry.ServeHTTP(w, r)
	}))
	store := images.Store(t.TempDir())
	breaks.Store(3)
	if _, err := store.Pull(t.Context(), ref, images.Login{}, io.Discard); err == nil || !strings.Contains(err.Error(), "broke off") {
		t.Errorf("after three breaks: %v", err)
	}
	breaks.Store(2)
	image, err := store.Pull(t.Context(), ref, images.Login{}, io.Discard)
	if layers, _ := store.Layers(image.ID); err != nil || !slices.Equal(namesIn(layers[0]), []string{"padding", "real"}) {
		t.Errorf("after two breaks: %v", err)
	}
}

func TestPullRefusesWhatUnpacksPastTheLimit(t *testing.T) {
	var layer bytes.Buffer
	if err := tar.NewWriter(&layer).WriteHeader(&tar.Header{Name: "huge", Size: 65 << 30}); err != nil {
		t.Fatal(err)
	}
	store := t.TempDir()
	ref := sandboxtest.Serve(t, sandboxtest.NewRegistry(t, ocispec.ImageConfig{}, sandboxtest.Blob(layer.Bytes())))
	_, err := images.Store(store).Pull(t.Context(), ref, images.Login{}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "larger than 64 GiB") || !slices.Equal(namesIn(store), []string{"lock"}) {
		t.Errorf("%v, and the store has %v", err, namesIn(store))
	}
}
