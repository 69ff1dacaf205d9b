package sandboxtest

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"pier/images"
	"pier/sandbox"
)

// BadImages checks that an image which is malformed or past a limit is refused, with the cause.
func (s Suite) BadImages(t *testing.T) {
	if s.inPods() {
		return // a repository cannot name one there, as Pulls checks
	}
	config := s.NewProject(t, nil).Config
	refused := func(want string, settings ocispec.ImageConfig, change func(*ocispec.Manifest)) {
		t.Helper()
		registry := NewRegistry(t, settings, Blob(Layer(t, tar.Header{Name: rand.Text(), Mode: 0o644})))
		var manifest ocispec.Manifest
		must(t, json.Unmarshal(registry.manifest, &manifest))
		change(&manifest)
		registry.manifest, _ = json.Marshal(manifest)
		config.Image, config.Access = Serve(t, registry), images.Anonymous
		_, err := sandbox.Prepare(t.Context(), s.Engine, config)
		if !errors.Is(err, sandbox.ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		must(t, s.Engine.(sandbox.ImageMaker).RemoveImage(context.Background(), config.Image))
	}
	volumes := map[string]struct{}{}
	for i := range 101 {
		volumes[fmt.Sprint("/", i)] = struct{}{}
	}
	refused("more than 100 volumes", ocispec.ImageConfig{Volumes: volumes}, func(*ocispec.Manifest) {})
	refused(`the variable "*" has no value`, ocispec.ImageConfig{Env: []string{"*"}}, func(*ocispec.Manifest) {})
	if sandbox.Kind(s.Engine) == "docker" {
		return // its daemon reads the manifest
	}
	for want, change := range map[string]func(*ocispec.Manifest){
		"more than 256 layers":         func(m *ocispec.Manifest) { m.Layers = slices.Repeat(m.Layers, 257) },
		"larger than 64 GiB":           func(m *ocispec.Manifest) { m.Layers[0].Size = 65 << 30 },
		"configuration is larger than": func(m *ocispec.Manifest) { m.Config.Size = 5 << 20 },
		"no stated size":               func(m *ocispec.Manifest) { m.Config.Size = -1 },
		"kept outside its registry":    func(m *ocispec.Manifest) { m.Layers[0].URLs = []string{Serve(t, nil)} },
		"manifest":                     func(m *ocispec.Manifest) { m.Annotations = map[string]string{"a": strings.Repeat("a", 5<<20)} },
	} {
		refused(want, ocispec.ImageConfig{}, change)
	}
}
