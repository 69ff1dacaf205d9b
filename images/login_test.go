package images_test

import (
	"os"
	"path/filepath"
	"testing"

	"pier/images"
	"pier/internal/hostcmd"
)

func TestFindLogin(t *testing.T) {
	project, user := t.TempDir(), t.TempDir()
	write := func(dir, name, content string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	write(user, "docker-credential-vault", "#!/bin/sh\nread server\necho '{\"Username\": \"'$server'\", \"Secret\": \"'$PWD'\"}'")
	write(user, "docker-credential-token", "#!/bin/sh\necho '{\"Username\": \"<token>\", \"Secret\": \"t\"}'")
	write(user, "docker-credential-empty", "#!/bin/sh\necho credentials not found in native keychain; exit 1")
	write(project, "docker-credential-vault", "#!/bin/sh\necho '{\"Username\": \"the project\"}'")
	t.Chdir(project)
	t.Setenv("PATH", project+":"+user)
	t.Setenv("DOCKER_CONFIG", user)

	const private = "registry.example.com/team/tools:1"
	me := images.Login{Username: "me", Password: "a:b"}
	for _, c := range []struct {
		name, ref, config string
		want              images.Login
	}{
		{"saved", private, `{"auths": {"registry.example.com": {"auth": "bWU6YTpi"}}}`, me},
		{"saved under a URL", private, `{"auths": {"https://registry.example.com/v1/": {"auth": "bWU6YTpi"}}}`, me},
		{"written out", private, `{"auths": {"registry.example.com": {"username": "me", "password": "a:b"}}}`, me},
		{"Docker Hub", "debian", `{"auths": {"https://index.docker.io/v1/": {"auth": "bWU6YTpi"}}}`, me},
		{"Docker Hub by its short name", "debian", `{"auths": {"docker.io": {"auth": "bWU6YTpi"}}}`, me},
		{"another registry's", private, `{"auths": {"example.com": {"auth": "bWU6YTpi"}, "registry.example.com:5000": {"auth": "bWU6YTpi"}}}`, images.Login{}},
		{"a helper, away from the project", private, `{"credsStore": "vault"}`, images.Login{Username: "registry.example.com", Password: "/"}},
		{"the registry's own helper", private, `{"credsStore": "vault", "credHelpers": {"registry.example.com": "token"}}`, images.Login{IdentityToken: "t"}},
		{"a helper with no login", private, `{"credsStore": "empty"}`, images.Login{}},
		{"a helper that is gone", private, `{"credsStore": "desktop"}`, images.Login{}},
	} {
		write(user, "config.json", c.config)
		if got, err := images.FindLogin(t.Context(), hostcmd.Host{Project: project}, c.ref); err != nil || got != c.want {
			t.Errorf("%s: %+v, %v; want %+v", c.name, got, err, c.want)
		}
	}
}
