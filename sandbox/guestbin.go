package sandbox

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"pier"
	"pier/internal/home"
	"pier/internal/hostfile"
)

const guestName = "pier-guest"

// GuestProgram is the guest's path in a sandbox.
const GuestProgram = guestPath

// GuestPath is where pier keeps the guest that its containers run. The version is a [pier.GuestVersion].
func GuestPath(dir home.Dir, version, arch string) string {
	return dir.Path("guest", version+"-"+arch, guestName)
}

// installGuest returns a folder under PIER_HOME that holds this version's guest for arch.
// Containers never use the binary beside pier: an upgrade may replace it, and a VM may not see it.
func (p *Prepared) installGuest(ctx context.Context, arch string) (string, error) {
	installed := GuestPath(p.config.Home, p.guestVersion, arch)
	dir := filepath.Dir(installed)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	unlock, err := hostfile.Lock(ctx, dir+".lock", nil)
	if err != nil {
		return "", err
	}
	defer unlock()
	var both errgroup.Group
	both.Go(func() error { return installManual(dir) })
	both.Go(func() error { return p.placeGuest(ctx, installed, arch) })
	return dir, both.Wait()
}

func (p *Prepared) placeGuest(ctx context.Context, installed, arch string) error {
	if _, err := os.Stat(installed); err == nil {
		return nil
	}
	dir := filepath.Dir(installed)
	partial := dir + ".partial"
	defer os.Remove(partial)
	var err error
	if ready := guestBesidePier(); fitsAsGuest(ctx, ready, p.guestVersion, arch) {
		err = copyFile(ready, partial)
	} else if err = ctx.Err(); err == nil { // a run that ends cuts the check short
		fmt.Fprintf(p.config.Progress, "pier: building the sandbox's guest for linux/%s; this happens once\n", arch)
		err = p.buildGuest(ctx, dir+".source", partial, arch)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(partial, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	return os.Rename(partial, installed)
}

// guestBesidePier returns the path at which a guest may have been installed with pier, or "".
func guestBesidePier() string {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return ""
	}
	return filepath.Join(filepath.Dir(self), guestName)
}

// fitsAsGuest reports whether file is a static Linux binary for arch, built from the source that pier carries.
func fitsAsGuest(ctx context.Context, file, version, arch string) bool {
	info, err := buildinfo.ReadFile(file)
	if err != nil {
		return false
	}
	for key, value := range map[string]string{"GOOS": "linux", "GOARCH": arch, "CGO_ENABLED": "0", "-buildmode": "exe"} {
		if !slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value}) {
			return false
		}
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != arch {
		binary, err := os.ReadFile(file)
		return err == nil && pier.CarriesGuestSource(binary)
	}
	ask := exec.CommandContext(ctx, file, "version")
	ask.Dir, ask.Env = "/", []string{}
	answer, err := ask.Output()
	return err == nil && strings.TrimSpace(string(answer)) == version
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// buildGuest compiles in a folder of pier's own, where no go.mod or go.work of the project's has a say.
func (p *Prepared) buildGuest(ctx context.Context, scratch, output, arch string) error {
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, pier.GuestSource()); err != nil {
		return err
	}
	os.Remove(output) // go build will not replace what a killed copy left
	build := p.config.host().Command(ctx, "go", "build", "-buildvcs=false", "-buildmode=exe", "-mod=readonly", "-ldflags=-s", "-o", output, "./cmd/"+guestName)
	build.Dir = scratch
	build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOWORK=off")
	said, err := build.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("there is no static %s of this version for linux/%s beside pier, and no go on PATH to build one; "+
			"install both from one release, or with `CGO_ENABLED=0 go install ./cmd/...`", guestName, arch)
	}
	if err != nil {
		return fmt.Errorf("build %s: %w\n%s", guestName, err, said)
	}
	return nil
}
