// Package sandboxtest is the suite that every engine must pass, and gives other packages' tests a real sandbox.
//
// Each exported method of [Suite] that takes a *testing.T and returns nothing is a case.
package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pier"
	"pier/internal/home"
	"pier/sandbox"
)

// A Suite runs its cases on one engine.
type Suite struct {
	Engine  sandbox.Engine
	Image   string
	Runtime string // from PIER_TEST_RUNTIME
}

// Run runs every case, in parallel.
func Run(t *testing.T, newEngine func() (sandbox.Engine, error)) { RunSuite(t, New(t, newEngine)) }

// RunSuite is [Run] for an engine that has the test image under another name.
func RunSuite(t *testing.T, suite Suite) {
	var skipped atomic.Bool
	t.Cleanup(func() {
		if !skipped.Load() {
			Receipt(t, sandbox.Kind(suite.Engine))
		}
	})
	for method, value := range reflect.ValueOf(suite).Methods() {
		if run, ok := value.Interface().(func(*testing.T)); ok {
			t.Run(method.Name, func(t *testing.T) {
				t.Parallel()
				defer func() { skipped.CompareAndSwap(false, t.Skipped()) }()
				run(t)
			})
		}
	}
}

// Receipt tells scripts/test that a test has run in full on an engine. It fails the run if one is missing.
func Receipt(t *testing.T, engine string) {
	if dir := os.Getenv("PIER_TEST_RECEIPTS"); dir != "" && !t.Failed() {
		must(t, os.WriteFile(filepath.Join(dir, engine+"-"+strings.ReplaceAll(t.Name(), "/", "-")), nil, 0o644))
	}
}

// New returns a suite, for tests that want its projects without its cases.
func New(t testing.TB, newEngine func() (sandbox.Engine, error)) Suite {
	t.Helper()
	image := Image(t)
	engine, err := newEngine()
	if err != nil {
		t.Fatal(err)
	}
	return Suite{engine, image, os.Getenv("PIER_TEST_RUNTIME")}
}

// ownKernel reports whether containers run on a kernel other than the machine's, such as gVisor's.
func (s Suite) ownKernel() bool { return !sandbox.SharesKernel(s.Runtime) }

// inPods reports whether containers are a cluster's, which has its own say in their images, network and limits.
func (s Suite) inPods() bool { return sandbox.Kind(s.Engine) == "kubernetes" }

// Image returns the image that scripts/test made. Without one it skips the test; nothing else may skip for an engine's sake.
func Image(t testing.TB) string {
	t.Helper()
	image := os.Getenv("PIER_TEST_IMAGE")
	if image == "" {
		t.Skip("needs a container engine: run scripts/test")
	}
	return image
}

// NewHome returns a scratch PIER_HOME that has the guest already. Its sandboxes are removed when the test ends.
func (s Suite) NewHome(t testing.TB) home.Dir {
	t.Helper()
	dir := home.Dir(t.TempDir())
	if err := WriteGuest(sandbox.GuestPath(dir, pier.GuestVersion(), runtime.GOARCH)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := RemoveAll(s.Engine, dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// RemoveAll removes every sandbox of a PIER_HOME.
func RemoveAll(engine sandbox.Engine, dir home.Dir) error {
	summaries, err := sandbox.List(context.Background(), engine, dir)
	for _, summary := range summaries {
		err = errors.Join(err, summary.Remove(context.Background()))
	}
	return errors.Join(err, sandbox.PruneLayers(context.Background(), engine, dir, time.Now()))
}

// WriteGuest writes the static guest to a file.
func WriteGuest(file string) error {
	binary, err := staticGuest()
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, binary, 0o755))
}

var staticGuest = sync.OnceValues(func() ([]byte, error) {
	return Build("pier/cmd/pier-guest", "CGO_ENABLED=0", "GOOS=linux")
})

// Build returns a program's binary. Unlike go build, go run keeps what it links in Go's cache.
// A test that has become a user with no compiler finds its programs in the folder PIER_TEST_BUILT.
func Build(pkg string, env ...string) ([]byte, error) {
	if built := os.Getenv("PIER_TEST_BUILT"); built != "" {
		return os.ReadFile(filepath.Join(built, filepath.Base(pkg)))
	}
	var complaints strings.Builder
	// The detector needs cgo, with which the guest could not change the capabilities of all its threads.
	race := Racing() && !slices.Contains(env, "CGO_ENABLED=0")
	build := exec.Command("go", "run", fmt.Sprint("-race=", race), "-exec", "cat", pkg)
	build.Env, build.Stderr = append(os.Environ(), env...), &complaints
	binary, err := build.Output()
	if err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", pkg, err, &complaints)
	}
	return binary, nil
}

// Racing reports whether this is a run of `scripts/test --race`, in which pier takes several times the memory.
func Racing() bool { return os.Getenv("PIER_TEST_RACE") != "" }

// Eventually waits until a condition holds, for long enough that only a fault can make it fail.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
