// Package e2e tests the real pier binary on a real engine. Only the model is scripted.
//
// Each testdata/*.txtar is a testscript that starts in a scratch project, $WORK, which holds the archive's files.
// Those under _home/, _pier/ and _outside/ go instead to $HOME, $PIER_HOME and $OUTSIDE, which lie elsewhere.
// The user's policy names the test image, unless the script brings its own; $IMAGE has the name.
//
// Each exported method of [commands] is a script command, under its name in lower case.
// What a script cannot say is a Go test that uses a [world].
package e2e

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"pier/internal/home"
	"pier/sandbox/engines"
	"pier/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	run := func() (int, error) { return withBinaries(m.Run) }
	if os.Getenv(governedSDK) != "" {
		run = func() (int, error) { return 0, widenThroughSDK() }
	}
	code, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// withBinaries puts pier and its static guest first on PATH.
func withBinaries(run func() int) (int, error) {
	dir, err := os.MkdirTemp("", "pier-e2e-bin")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	pier, err := sandboxtest.Build("pier/cmd/pier")
	if err == nil {
		err = errors.Join(
			os.Chmod(dir, 0o755), // some tests run it as another user
			os.WriteFile(filepath.Join(dir, "pier"), pier, 0o755),
			sandboxtest.WriteGuest(filepath.Join(dir, "pier-guest")),
			sandboxtest.WriteKubeProgram(dir),
			os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH")),
		)
	}
	if err != nil {
		return 0, err
	}
	return run(), nil
}

type commands struct{}

// A reporter fails a script after its last line. A script's own is its value for scriptKey.
type reporter interface {
	Errorf(format string, args ...any)
}

type scriptKey struct{}

func TestScripts(t *testing.T) {
	image := sandboxtest.Image(t)
	named := map[string]func(*testscript.TestScript, bool, []string){}
	for method, value := range reflect.ValueOf(commands{}).Methods() {
		named[strings.ToLower(method.Name)] = value.Interface().(func(*testscript.TestScript, bool, []string))
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Cmds: named, RequireExplicitExec: true, RequireUniqueNames: true,
		Condition: func(name string) (bool, error) { return name == "race" && sandboxtest.Racing(), nil },
		Setup: func(env *testscript.Env) error {
			w, err := makeWorld(env.WorkDir, image)
			env.Vars = append(env.Vars, w.Env...)
			script := env.T().(reporter)
			env.Values[scriptKey{}] = script
			env.Defer(func() {
				if err := w.remove(); err != nil {
					script.Errorf("%v", err)
				}
			})
			return err
		},
	})
}

// A world is a user with one project.
type world struct {
	Project, Home, PierHome, Outside string
	Env                              []string

	root string
}

// newWorld returns a world that is removed, with its sandboxes, when the test ends.
func newWorld(t *testing.T) *world {
	t.Helper()
	w, err := makeWorld("", sandboxtest.Image(t))
	t.Cleanup(func() {
		if err := w.remove(); err != nil {
			t.Error(err)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// makeWorld builds a world around a project, or around an empty one if that is "".
func makeWorld(project, image string) (*world, error) {
	root, err := os.MkdirTemp("", "pier-e2e")
	if err != nil {
		return &world{}, err
	}
	w := &world{Project: project, Home: root + "/home", PierHome: root + "/pier", Outside: root + "/outside", root: root}
	if project == "" {
		w.Project = root + "/project"
		err = os.Mkdir(w.Project, 0o755)
	}
	for from, to := range map[string]string{"_home": w.Home, "_pier": w.PierHome, "_outside": w.Outside, ".tmp": root + "/tmp"} {
		if moved := os.Rename(filepath.Join(w.Project, from), to); moved != nil {
			err = errors.Join(err, os.Mkdir(to, 0o755))
		}
	}
	policy := filepath.Join(w.PierHome, "policy.yaml")
	if _, missing := os.Stat(policy); errors.Is(missing, fs.ErrNotExist) {
		err = errors.Join(err, os.WriteFile(policy, fmt.Appendf(nil, "sandbox: {image: %q}\n", image), 0o644))
	}
	// The user has been told which engine auto takes, so a run starts in silence.
	_, unavailable := engines.Choose(context.Background(), engines.Request{Home: home.Dir(w.PierHome)})
	err = errors.Join(err, unavailable)
	w.Env = []string{"HOME=" + w.Home, "PIER_HOME=" + w.PierHome, "OUTSIDE=" + w.Outside, "TMPDIR=" + root + "/tmp", "IMAGE=" + image}
	if sandboxtest.Racing() {
		w.Env = append(w.Env, "GORACE=atexit_sleep_ms=0 log_path="+root+"/race")
	}
	for _, name := range []string{"PATH", "DOCKER_HOST", "CONTAINERD_ADDRESS", "PIER_TEST_PI"} {
		w.Env = append(w.Env, name+"="+os.Getenv(name))
	}
	return w, err
}

func (w *world) remove() error {
	if w.root == "" {
		return nil
	}
	found, err := engines.Reachable(context.Background(), engines.Request{Home: home.Dir(w.PierHome)})
	for _, engine := range found {
		err = errors.Join(err, sandboxtest.RemoveAll(engine, home.Dir(w.PierHome)))
	}
	races, _ := filepath.Glob(w.root + "/race.*")
	for _, name := range races {
		report, unread := os.ReadFile(name)
		err = errors.Join(err, unread, fmt.Errorf("pier has a data race:\n%s", report))
	}
	return errors.Join(err, os.RemoveAll(w.root))
}

// command returns a command that runs in the project, in the world's environment.
func (w *world) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = w.Project, w.Env
	return cmd
}

// run runs a command that must succeed, and returns its stdout less the space around it.
func (w *world) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := w.command(name, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}
