package sandboxtest

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pier/internal/home"
	"pier/sandbox"
	"pier/sandbox/wire"
)

// Reuse follows a project's sandbox through several runs.
func (s Suite) Reuse(t *testing.T) {
	p := s.NewProject(t, nil)
	first := p.Open(t)
	first.Sh(t, `echo kept >~/cache; echo scratch >/tmp/file; setsid sleep 1000 & sleep 1001 &`)
	first.Close()

	p.Config.ShareKey, p.Config.Limits.Idle = "other", time.Hour
	second := p.Open(t)
	if second.Name() != first.Name() {
		t.Errorf("an unused container was replaced: %s, then %s", first.Name(), second.Name())
	}
	second.Want(t, `cat ~/cache /tmp/file; while pgrep -x sleep >/dev/null; do :; done`, "kept\nscratch")
	second.Close()

	p.Config.Limits.Memory = 1 << 30
	third := p.Open(t)
	third.Want(t, `cat ~/cache; test ! -e /tmp/file`, "kept")
	p.wantOnly(t, third)
	third.Close()

	// As after `rm -rf` and a new clone.
	must(t, os.Remove(p.Root))
	p.Write(t, "new.txt", "new")
	fourth := p.Open(t)
	fourth.Want(t, `cat new.txt`, "new")
	p.wantOnly(t, fourth)
}

// Sharing checks which runs meet in a container.
func (s Suite) Sharing(t *testing.T) {
	p := s.NewProject(t, nil)
	first, twin := p.Open(t), p.Open(t)
	if twin.Name() != first.Name() {
		t.Fatal("runs with the same key got two containers")
	}
	first.Sh(t, `echo shared >~/file; sleep 1000 &`)

	stricter := p.Config.Rules
	stricter.HooksPaths = []string{"hooks"}
	if err := twin.SetRules(t.Context(), "stricter", stricter); !errors.Is(err, sandbox.ErrShared) {
		t.Errorf("changing the rules under another run: %v", err)
	}
	must(t, twin.SetRules(t.Context(), "same rules", p.Config.Rules))
	if err := twin.Claim(t.Context()); !errors.Is(err, sandbox.ErrShared) {
		t.Errorf("claiming the container under another run: %v", err)
	}
	twin.Close()
	if err := first.Claim(t.Context()); !errors.Is(err, sandbox.ErrShared) {
		t.Errorf("claiming a container in which another run may have left a process: %v", err)
	}
	must(t, first.SetRules(t.Context(), "stricter", stricter))

	other := p.Open(t)
	must(t, other.Claim(t.Context()))
	late := p.Open(t)
	other.Want(t, `cat ~/file; pgrep -c sleep || true`, "shared\n0")
	p.Config.Limits.Pids = 500
	limited := p.Open(t)
	first.Want(t, `pgrep -c sleep`, "1")
	other.Sh(t, `true`)
	p.wantOnly(t, first, other, late, limited)
}

// ManyStarts begins twenty runs at once.
func (s Suite) ManyStarts(t *testing.T) {
	p := s.NewProject(t, nil)
	boxes, errs := make([]*sandbox.Sandbox, 20), make([]error, 20)
	var runs sync.WaitGroup
	for i := range boxes {
		runs.Go(func() { boxes[i], errs[i] = sandbox.Open(t.Context(), p.Engine, p.Config) })
	}
	runs.Wait()
	must(t, errors.Join(errs...))
	p.wantOnly(t, Box{boxes[0]})
	for _, box := range boxes {
		Box{box}.Sh(t, `echo >>runs`)
		box.Close()
	}
	if got := len(p.Read(t, "runs")); got != 20 {
		t.Errorf("%d of 20 runs wrote", got)
	}
}

// cutShort starts only some containers and then ends the run, as if pier had been killed.
type cutShort struct {
	sandbox.Engine
	keeper  bool // which of the two starts
	stopRun context.CancelFunc
}

func (e cutShort) Start(ctx context.Context, c sandbox.Container) error {
	if alone := len(c.Spec.Process.Args) > 2 && c.Spec.Process.Args[1] == "serve"; !alone && e.keeper != (c.Image == "") {
		<-ctx.Done()
		return ctx.Err()
	}
	defer e.stopRun()
	return errors.Join(e.Engine.Start(ctx, c), context.Canceled)
}

// InterruptedStart checks that what a half-finished start left is cleared away.
func (s Suite) InterruptedStart(t *testing.T) {
	p := s.NewProject(t, nil)
	for _, keeper := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		if _, err := sandbox.Open(ctx, cutShort{p.Engine, keeper, cancel}, p.Config); !errors.Is(err, context.Canceled) {
			t.Fatalf("an interrupted start: %v", err)
		}
	}
	box := p.Open(t)
	box.Sh(t, `true`)
	p.wantOnly(t, box)
}

// Death removes each container in turn, in the middle of a call.
func (s Suite) Death(t *testing.T) {
	p := s.NewProject(t, nil)
	for suffix, why := range map[string]string{"": "it was removed", "-keeper": "the container that serves its files was stopped"} {
		box := p.Open(t)
		if box.Copied() {
			suffix, why = "", "it was removed" // it has no keeper
		}
		box.Sh(t, `echo >>~/lives; rm -f started`)
		call := make(chan error)
		go func() {
			_, err := box.Guest().Exec(t.Context(), wire.Exec{Command: `touch /workspace/started; sleep 1000`}, nil)
			call <- err
		}()
		Eventually(t, "the call runs", func() bool { _, err := os.Stat(p.Path("started")); return err == nil })
		must(t, p.Engine.Remove(t.Context(), sandbox.Resource{Name: box.Name() + suffix}))
		if err := <-call; !errors.Is(err, wire.ErrLost) {
			t.Errorf("the call ended with %v", err)
		}
		Eventually(t, "the other container ends", func() bool { return len(p.running(t)) == 0 })
		if _, err := box.Begin(t.Context()); !errors.Is(err, wire.ErrLost) {
			t.Errorf("the next call began with %v", err)
		}
		if got := box.Why(t.Context()); got != why {
			t.Errorf("why: %q, want %q", got, why)
		}
	}
	box := p.Open(t)
	box.Want(t, `wc -l <~/lives`, "2")
	p.wantOnly(t, box)
}

// OutOfMemory gives the guest itself more than it can hold.
func (s Suite) OutOfMemory(t *testing.T) {
	p := s.NewProject(t, nil)
	p.Config.Limits.Memory = 48 << 20
	box := p.Open(t)
	if err := box.Guest().WriteFile(t.Context(), "/tmp/large", make([]byte, wire.MaxFileBytes)); !errors.Is(err, wire.ErrLost) {
		t.Fatalf("the write ended with %v", err)
	}
	want := "it ran out of memory (the limit is 48MiB)"
	if s.hasGap(t, "memory") {
		want = "its first process exited with status 2" // it was refused the memory, and not killed
	}
	got := box.Why(t.Context())
	if state, _ := p.Engine.State(t.Context(), box.Name()); state.MaybeOutOfMemory && strings.Contains(got, "perhaps") {
		want = "it was killed, perhaps for want of memory (the limit is 48MiB)"
	}
	if got != want {
		t.Errorf("why: %q, want %q", got, want)
	}
}

// Idle lets a sandbox stop by itself, and then prunes and removes it.
func (s Suite) Idle(t *testing.T) {
	p := s.NewProject(t, nil)
	project := sandbox.Project{Engine: p.Engine, Home: p.Config.Home, Root: p.Root}
	p.Config.Limits.Idle = time.Millisecond
	box := p.Open(t)
	must(t, project.Prune(t.Context()))
	box.Sh(t, `sleep 0.1; echo kept >~/file`)
	box.Close()
	Eventually(t, "both containers stop", func() bool { return len(p.running(t)) == 0 })

	must(t, project.Prune(t.Context()))
	p.wantOnly(t)
	p.Open(t).Want(t, `cat ~/file`, "kept")

	must(t, project.Stop(t.Context()))
	must(t, os.Remove(p.Root))
	must(t, project.Prune(t.Context()))
	if left := p.resources(t); len(left) > 0 {
		t.Errorf("left of a project that is gone: %v", left)
	}
}

// inVM makes pier reach the keeper as it must on a Mac.
type inVM struct{ sandbox.Engine }

func (e inVM) Machine(ctx context.Context) (sandbox.Machine, error) {
	machine, err := e.Engine.Machine(ctx)
	machine.VM = true
	return machine, err
}

// Relay uses a sandbox whose socket the host cannot reach.
func (s Suite) Relay(t *testing.T) {
	p := s.NewProject(t, nil)
	p.Engine = inVM{p.Engine}
	first := p.Open(t)
	large := strings.Repeat("0123456789", 500_000)
	must(t, first.Guest().WriteFile(t.Context(), "/workspace/large", []byte(large)))
	if read, err := first.Guest().ReadFile(t.Context(), "/workspace/large"); err != nil || string(read) != large {
		t.Errorf("read %d of %d bytes: %v", len(read), len(large), err)
	}
	first.Want(t, `sleep 1000 & echo started`, "started")
	first.Close()

	p.Config.ShareKey = "other"
	second := p.Open(t)
	second.Sh(t, `while pgrep -x sleep; do :; done`)
	p.wantOnly(t, first)
	second.Close()

	p.Config.Limits.Pids = 500
	p.wantOnly(t, p.Open(t))
}

// AwkwardPaths puts PIER_HOME and the project where a socket's address cannot, under names that option lists split.
func (s Suite) AwkwardPaths(t *testing.T) {
	p := s.NewProject(t, nil)
	awkward := strings.Repeat("long ", 30) + `a:b,c=d"é`
	moved := home.Dir(t.TempDir() + "/" + awkward)
	must(t, os.Rename(string(p.Config.Home), string(moved)))
	t.Cleanup(func() { must(t, RemoveAll(p.Engine, moved)) })
	p.Root = p.Path(awkward)
	p.Config.Home, p.Config.Project.Root = moved, p.Root
	p.Write(t, "file", "found")
	p.Open(t).Want(t, `cat file`, "found")
}

func (p *Project) resources(t *testing.T) []sandbox.Resource {
	t.Helper()
	resources, err := p.Engine.List(t.Context(), map[string]string{"pier.home": string(p.Config.Home)})
	must(t, err)
	return resources
}

func (p *Project) running(t *testing.T) []sandbox.Resource {
	t.Helper()
	return slices.DeleteFunc(p.resources(t), func(r sandbox.Resource) bool { return !r.Running })
}

// wantOnly checks that the engine holds the project's lasting volumes, what the boxes need, and nothing else.
func (p *Project) wantOnly(t *testing.T, boxes ...Box) {
	t.Helper()
	prefix := "pier-" + p.Config.Home.ProjectID(p.Root)
	want, kept := []string{prefix + "-home"}, 0
	var got []string
	for _, r := range p.resources(t) {
		if r.Name == prefix+"-state" || strings.HasPrefix(r.Name, prefix+"-copy-") {
			kept++
		} else if !slices.ContainsFunc(boxes, func(box Box) bool {
			return r.Volume && (box.Copied() && r.Name == box.Name()+"-files" || !box.Copied() && r.Name == box.Name()+"-link")
		}) {
			got = append(got, r.Name)
		}
	}
	if kept == 0 || kept > max(1, len(boxes)) {
		t.Errorf("the engine holds %d volumes for private folders", kept)
	}
	for _, box := range boxes {
		if want = append(want, box.Name(), box.Name()+"-tmp"); !box.Copied() {
			want = append(want, box.Name()+"-keeper")
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the engine holds\n%v, want\n%v", got, want)
	}
}
