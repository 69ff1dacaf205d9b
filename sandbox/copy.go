package sandbox

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
	"pier/sandbox/workspace/journal"
	"pier/sandbox/workspace/mirror"
)

// copyPrefix starts the names of the volumes that hold copies of the project.
const copyPrefix = "copy-"

// SharesKernel is false for gVisor and Kata, and for any runtime that is not known to use the machine's own kernel.
func SharesKernel(runtime string) bool {
	return slices.Contains([]string{"", "runc", "crun", "youki", "nvidia", "io.containerd.runc.v2"}, runtime)
}

// fit chooses between the filter and a copy. There is no third way.
func (r *record) fit(machine Machine, config Config) {
	foreign := machine.Remote || !SharesKernel(config.Runtime)
	r.Copy, r.Relay = foreign || machine.NoFUSE || config.Review != nil, foreign || machine.VM
	r.Seed, r.Remote = runtime.GOOS == "linux" && !machine.Remote, machine.Remote
}

func (p Project) copiesDir() string {
	return p.Home.Project(p.Root, "copies", shortHash(p.Engine.Name()))
}

func (in instance) door() door { return door{in.project.Engine, in.work(), in.runDir(), in.Relay} }

func (in instance) makeDoor() error { return in.door().make() }

// copySpec is the work container, with a volume wherever a keeper would have mounted a filter.
func copySpec(p *Prepared, in instance, machine Machine, guestDir string) *specs.Spec {
	s := workSpec(p, in, guestDir)
	runSolo(s, in.door(), machine, control.Solo{Volumes: copyVolumes(s, p, in)})
	return s
}

// copyVolumes puts a volume at each tree's mount point, and returns those.
func copyVolumes(s *specs.Spec, p *Prepared, in instance) (points []string) {
	for i, tree := range p.trees() {
		// The project's copy outlives the container, with the private folders in it.
		name := fmt.Sprintf("%s-mount%d", in.work(), i)
		if tree.At == Workspace || tree.At == workspace.GitMount {
			name = p.project.name(fmt.Sprintf("%s%d-%s", copyPrefix, in.Slot, path.Base(tree.At)))
		}
		s.Mounts = slices.DeleteFunc(s.Mounts, func(m specs.Mount) bool { return m.Destination == tree.At })
		volume(name, tree.At)(s)
		points = append(points, tree.At)
	}
	return points
}

// copied is the workspace of a run that carries changes to and from a copy.
type copied struct {
	mirror *mirror.Mirror
	seat   *seat
}

// attachCopy needs the project's lock.
func (p *Prepared) attachCopy(ctx context.Context, in instance, terms control.Terms) (_ *Sandbox, err error) {
	seat, alone, err := in.takeSeat(terms)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			seat.leave()
		}
	}()
	guest, err := in.door().enter(ctx, control.Hello{Alone: alone, Idle: p.config.Limits.Idle})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = guest.Session.Close() })()
	slow := time.AfterFunc(3*time.Second, func() { fmt.Fprintln(p.config.Progress, "pier: copying the project into the sandbox") })
	defer slow.Stop()
	config := p.mirrorConfig(in, alone)
	config.OthersRunning = func() bool { return in.othersRunning(context.WithoutCancel(ctx), guest) }
	m, err := mirror.Open(ctx, guest, config)
	if err != nil {
		guest.Close()
		return nil, control.Error("copy the project into the sandbox: " + err.Error())
	}
	return &Sandbox{in, p, copied{m, seat}, guest}, nil
}

func (p *Prepared) mirrorConfig(in instance, alone bool) mirror.Config {
	project := p.config.tree()
	config := mirror.Config{
		Config: workspace.Config{Project: project, Tree: project.Root, GitTree: project.GitDir, Held: p.project.heldDir(), Rules: p.config.Rules, Seed: in.Seed},
		State:  filepath.Join(p.project.copiesDir(), fmt.Sprint(in.Slot)), Alone: alone, MaxFile: p.config.Limits.Disk,
	}
	if p.config.Review != nil {
		config.Original, config.Salvage = &p.config.Project, true
	}
	config.Checkpoints = p.project.checkpointsDir()
	for _, tree := range p.trees() {
		if tree.At != Workspace && tree.At != workspace.GitMount {
			config.Mounts = append(config.Mounts, mirror.Mount(tree))
		}
	}
	return config
}

func (c copied) begin(ctx context.Context) (Mark, error) {
	mark, err := c.mirror.Begin(history.CallOf(ctx))
	return Mark(mark), err
}

func (c copied) end(_ context.Context, mark Mark) (workspace.Report, error) {
	return c.mirror.End(journal.Mark(mark))
}

func (c copied) setRules(ctx context.Context, terms control.Terms, rules workspace.Rules) error {
	unlock, err := c.seat.instance.project.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	changed, err := c.seat.change(terms)
	if err != nil || !changed {
		return err
	}
	return c.mirror.SetRules(rules)
}

func (c copied) claim(ctx context.Context) error {
	unlock, err := c.seat.instance.project.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return c.seat.claim()
}

func (c copied) close(guest *wire.Client) {
	c.mirror.Close()
	_ = guest.Close() // the mirror has closed its session
	c.seat.leave()
}
