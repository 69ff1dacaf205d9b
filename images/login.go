package images

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"pier/internal/hostcmd"
	"pier/internal/jsonc"
)

// A Login opens a registry. The zero value is anonymous.
type Login struct {
	Username, Password string
	IdentityToken      string
}

// DockerDir is where the docker command keeps its settings and logins.
func DockerDir() string {
	home, _ := os.UserHomeDir()
	// With no home, a relative path would name a file in the project.
	return cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join("/", home, ".docker"))
}

// FindLogin returns what `docker login` saved for the registry of ref.
// Docker's own library would start a credential helper in the project's folder; host does not.
func FindLogin(ctx context.Context, host hostcmd.Host, ref string) (Login, error) {
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return Login{}, err
	}
	registry := parsed.Context().RegistryStr()
	server := registry
	if registry == name.DefaultRegistry {
		server = "https://index.docker.io/v1/"
	}
	var config struct {
		Auths map[string]struct {
			Login
			Auth []byte // user:password
		}
		CredsStore  string
		CredHelpers map[string]string
	}
	if err := jsonc.ReadFile(filepath.Join(DockerDir(), "config.json"), &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Login{}, err
	}
	helper, named := config.CredHelpers[server]
	if !named {
		helper = config.CredsStore
	}
	if helper != "" {
		return askHelper(ctx, host, helper, server), nil
	}
	// Older versions saved a URL for a key.
	for _, key := range append([]string{server}, slices.Sorted(maps.Keys(config.Auths))...) {
		saved, ok := config.Auths[key]
		keyHost, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
		if ok && (keyHost == registry || keyHost == "docker.io" && registry == name.DefaultRegistry) {
			if user, password, ok := strings.Cut(string(saved.Auth), ":"); ok {
				saved.Username, saved.Password = user, password
			}
			return saved.Login, nil
		}
	}
	return Login{}, nil
}

// askHelper takes a failure to mean that there is no login: that is how a helper says so, and a public image needs none.
func askHelper(ctx context.Context, host hostcmd.Host, helper, server string) Login {
	var answer struct{ Username, Secret string }
	out, err := host.Output(ctx, server, "docker-credential-"+helper, "get")
	if err != nil || json.Unmarshal([]byte(out), &answer) != nil {
		return Login{}
	}
	if answer.Username == "<token>" {
		return Login{IdentityToken: answer.Secret}
	}
	return Login{Username: answer.Username, Password: answer.Secret}
}
