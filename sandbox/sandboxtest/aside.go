package sandboxtest

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"pier/images"
	"pier/policy"
	"pier/sandbox"
	"pier/sandbox/wire"
)

// SetUpIsCachedInLayers also checks that a layer which fails leaves nothing.
func (s Suite) SetUpIsCachedInLayers(t *testing.T) {
	project := s.NewProject(t, nil)
	base, err := sandbox.Prepare(t.Context(), s.Engine, project.Config)
	must(t, err)
	ran := 0
	setUp := func(commands ...string) (*sandbox.Prepared, error) {
		plan, err := images.Recipe{}.Plan(nil, base.Base(), commands)
		must(t, err)
		return base.SetUp(t.Context(), sandbox.SetUp{Plan: plan, Run: func(ctx context.Context, guest *wire.Client, layer images.Layer) error {
			ran++
			result, err := guest.Exec(ctx, wire.Exec{Argv: sandbox.AsUser("", layer.Steps[0].Argv)}, nil)
			if err == nil && result.ExitCode != 0 {
				err = errors.New(result.Text)
			}
			return err
		}})
	}
	const first = `{ id -u; awk -F: 'NR > 2 {print $1}' /proc/net/dev | xargs; } >/first; chown 7:7 /first; rm /usr/bin/sqlite3`
	if s.inPods() {
		if _, err := setUp(first); !errors.Is(err, sandbox.ErrUnavailable) || !strings.Contains(err.Error(), "takes images ready-made") || ran > 0 {
			t.Errorf("a set-up on a cluster: %v", err)
		}
		return
	}
	if _, err := setUp(first, "touch /half; echo broken; false"); err == nil || !strings.Contains(err.Error(), "broken") {
		t.Fatalf("a step that fails: %v", err)
	}
	var prepared *sandbox.Prepared
	for range 2 {
		prepared, err = setUp(first, "cp /first /second")
		must(t, err)
	}
	if ran != 3 {
		t.Errorf("%d layers ran, want each of the 3 once", ran)
	}
	opened, err := prepared.Open(t.Context())
	must(t, err)
	defer opened.Close()
	Box{opened}.Want(t, `cat /second; ls /half /usr/bin/sqlite3 2>/dev/null || ! touch /second 2>/dev/null`, "0\nlo")
}

// ServiceKeepsItsData until the sandbox is removed.
func (s Suite) ServiceKeepsItsData(t *testing.T) {
	project := s.NewProject(t, nil)
	prepared, err := sandbox.Prepare(t.Context(), s.Engine, project.Config)
	must(t, err)
	const server = `
import socket
with open("/tmp/starts", "a") as starts: starts.write("+")
listener = socket.create_server(("", 80))
while True:
    with listener.accept()[0] as client: client.sendall(open("/tmp/starts", "rb").read())`
	want := func(starts string) {
		t.Helper()
		service, err := prepared.Service(t.Context(), "counter--with-a-name-of-nearly-the-longest-that-a-policy-takes", policy.Service{
			Image: s.Image, Ports: []int{80}, Data: []string{"/tmp"}, Command: []string{"python3", "-c", server},
		})
		must(t, err)
		defer service.Close()
		conn, err := service.Dial(80)
		must(t, err)
		defer conn.Close()
		if got, err := io.ReadAll(conn); string(got) != starts {
			t.Errorf("the service counts %q, want %q (%v)", got, starts, err)
		}
	}
	all := sandbox.Project{Engine: s.Engine, Home: project.Config.Home, Root: project.Root}
	want("+")
	want("+")
	must(t, all.Stop(t.Context()))
	want("++")
	must(t, all.Remove(t.Context()))
	want("+")
}
