package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"pier/images"
	"pier/internal/bounded"
	"pier/policy"
	"pier/policy/preset"
	"pier/runner/approve"
	"pier/runner/audit"
	"pier/runner/egress"
	"pier/sandbox"
	"pier/sandbox/engines"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

// nodeImage is the official image for work that needs Node, when the user's own image will not do.
const nodeImage = "node:24"

// downloadDir is where a download's steps start, and leave their result.
const downloadDir = "/tmp/download"

// GivenDir has what [Download.Give] wrote.
const GivenDir = "/tmp/given"

// A Download is third-party code to fetch and build, in a container that has nothing of the project's.
type Download struct {
	Title string
	Verb  string   // for the notice; "installing" if empty
	Needs []string // programs that the image must have
	// ForExtensions asks for a Node as new as the one that extensions run on, since native modules are built for it.
	ForExtensions bool
	Steps         []DownloadStep
	// ForProject lets the project's approved policy choose the image and the hosts. What other projects will use must not.
	ForProject bool
	// Give writes a tar archive for the steps to start from. It may be nil.
	Give func(io.Writer) error
	// Take reads the result, as a tar archive that is not to be trusted.
	Take func(io.Reader) error
}

// A DownloadStep is one program. Steps with credentials must come before any that runs what was fetched.
type DownloadStep struct {
	Argv  []string
	Dir   string   // below the download's folder
	Allow []string // hosts and presets beyond the policy's, for this step alone

	NPMLogins bool   // it gets placeholders for the tokens in the user's .npmrc
	GitLogin  string // it may use the user's secrets, SSH keys and git login for this host
}

// Config returns what the runner was made with.
func (r *Runner) Config() Config { return r.config }

// Download runs a download. It needs no run, and no project unless the download is for one.
func (c Config) Download(ctx context.Context, d Download) error {
	r, err := c.downloader(d.ForProject)
	if err != nil {
		return err
	}
	defer r.closeLog()
	s := &setUp{Runner: r, rules: r.policies.loaded.Load()}
	engine, err := engines.Choose(ctx, engines.Request{Home: c.Home, Root: r.project.Root, Engine: s.rules.Sandbox.Engine, Progress: r.config.Progress})
	if err != nil {
		return err
	}
	r.engine.Store(new(sandbox.Kind(engine)))
	r.notice(cmp.Or(d.Verb, "installing") + " " + d.Title)
	for _, image := range downloadImages(s.rules.Policy, engine) {
		r.image.Store(&image)
		var prepared *sandbox.Prepared
		prepared, err = sandbox.Prepare(ctx, engine, sandbox.Config{
			Home: c.Home, Project: r.project, Image: image, Runtime: s.rules.Sandbox.Runtime, Limits: limits(s.rules.Policy), Progress: r.config.Progress,
		})
		if err == nil {
			err = prepared.Scratch(ctx, func(guest *wire.Client) error { return s.download(ctx, guest, d) })
		}
		if !errors.Is(err, errUnfit) {
			break
		}
	}
	return err
}

// downloader returns a runner that can ask and record, but has no sandbox.
func (c Config) downloader(forProject bool) (r *Runner, err error) {
	c.Asker, c.Progress = cmp.Or[approve.Asker](c.Asker, approve.Nobody{}), cmp.Or(c.Progress, io.Discard)
	project, err := workspace.Find(c.Cwd, c.Home)
	if err != nil && forProject {
		return nil, err
	} else if err != nil {
		project = workspace.Project{Root: c.Home.Path("packages")}
	}
	r = &Runner{config: c, id: newID(), project: project, log: &audit.Writer{Log: audit.For(c.Home, project.Root)}}
	sources := c.Sources("")
	if forProject {
		sources.Root = project.Root
	}
	if r.policies, err = loadPolicies(sources); err != nil {
		return nil, err
	}
	r.approvals = newApprovals(r)
	r.proxy = egress.New(egress.Config{Policy: r.Policy, Home: c.Home}) // it only masks records
	return r, nil
}

// downloadImages lists the images to try. None comes from a project's own files.
func downloadImages(p *policy.Policy, engine sandbox.Engine) []string {
	own := p.Sandbox.Image
	official, unlisted := p.OfficialImage(nodeImage)
	if unlisted != nil {
		return []string{own} // from the same list
	}
	if own == "" && sandbox.Kind(engine) == "embedded" {
		own = images.Host
	}
	if own == "" || own == images.Auto {
		return []string{official}
	}
	return []string{own, official}
}

var errUnfit = errors.New("the image lacks a program that the download needs")

func (s *setUp) download(ctx context.Context, guest *wire.Client, d Download) error {
	const probe = `mkdir -p "$0" ` + npmLibrary + ` && for program; do command -v "$program" || exit; done`
	result, err := guest.Exec(ctx, wire.Exec{Argv: slices.Concat([]string{"sh", "-c", probe, downloadDir, "tar"}, d.Needs)}, nil)
	if _, refused := errors.AsType[*wire.Error](err); refused || err == nil && result.ExitCode != 0 {
		return fmt.Errorf("%w, one of %v", errUnfit, append(d.Needs, "sh", "tar"))
	} else if err != nil {
		return err
	}
	if d.ForExtensions && !hasNode(ctx, guest) {
		return fmt.Errorf("%w: Node 22.19 or later", errUnfit)
	}
	if d.Give != nil {
		if err := giveDownload(ctx, guest, d.Give); err != nil {
			return err
		}
	}
	for _, step := range d.Steps {
		if err := s.downloadStep(ctx, guest, d.Title, step); err != nil {
			return cmp.Or(ctx.Err(), errors.New(visible(err)))
		}
	}
	return takeDownload(ctx, guest, d.Take)
}

// downloadStep gives each step a proxy of its own, so that a placeholder is worth nothing to the next.
func (s *setUp) downloadStep(ctx context.Context, guest *wire.Client, title string, step DownloadStep) error {
	loaded, err := s.policies.with(step.Allow)
	if err != nil {
		return err
	}
	if loaded.Locked("secrets") {
		step.NPMLogins = false
	}
	rules := *loaded
	rules.Network = loaded.Network.WithoutPorts()
	if step.GitLogin == "" {
		rules.Secrets = nil
	}
	s.proxy = egress.New(egress.Config{
		Policy: func() *policy.Policy { return &rules }, Ask: hostAsker{s.Runner, true}, Home: s.config.Home, Project: s.project.Root,
		HostsOnly: !step.NPMLogins && step.GitLogin == "",
	})
	defer s.proxy.Close()
	if err := s.proxy.Attach(ctx, guest); err != nil {
		return err
	}
	var env []string
	for name, value := range rules.Env {
		env = append(env, name+"="+value)
	}
	if step.NPMLogins {
		// A file that cannot be read has no login.
		read := func(name string) []byte { data, _ := bounded.ReadFile(name, policy.MaxFileSize); return data }
		for _, login := range preset.NPMLogins(preset.Settings{Getenv: os.Getenv, ReadFile: read}) {
			env = append(env, "npm_config_"+login.Key+"="+s.proxy.Lend("npm token", login.Value, []string{login.Host}))
		}
	}
	run := func() error {
		return s.runToEnd(ctx, guest, wire.Exec{Argv: step.Argv, Dir: path.Join(downloadDir, step.Dir), Env: slices.Concat(s.proxy.Env(), env)})
	}
	return s.recorded(ctx, Call{Tool: "install", Command: title}, func() error {
		err := run()
		if err == nil || step.GitLogin == "" || loaded.Locked("secrets") || s.proxy.HasSecret(step.GitLogin) {
			return err
		}
		// Only now, since asking a key chain for a login can put a dialog on the screen.
		login, none := s.proxy.FindLogin(ctx, step.GitLogin)
		if none != nil {
			return err
		}
		s.proxy.ShareLogin(login)
		return run()
	})
}

func giveDownload(ctx context.Context, guest *wire.Client, give func(io.Writer) error) error {
	archive, sink := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := give(sink)
		sink.CloseWithError(err)
		packed <- err
	}()
	code, err := guest.Attach(ctx, wire.Exec{Argv: []string{"sh", "-c", `mkdir "$0" && tar -xof - -C "$0"`, GivenDir}}, wire.Stdio{Stdin: archive})
	if archive.Close(); err == nil && code != 0 {
		err = fmt.Errorf("it could not be unpacked in the container: tar ended with status %d", code)
	}
	if failure := <-packed; !errors.Is(failure, io.ErrClosedPipe) {
		return cmp.Or(failure, err)
	}
	return err
}

func takeDownload(ctx context.Context, guest *wire.Client, take func(io.Reader) error) error {
	archive, sink := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		code, err := guest.Attach(ctx, wire.Exec{Argv: []string{"tar", "-cf", "-", "."}, Dir: downloadDir}, wire.Stdio{Stdout: sink})
		if err == nil && code != 0 {
			err = fmt.Errorf("the result could not be packed: tar ended with status %d", code)
		}
		sink.CloseWithError(err)
		packed <- err
	}()
	err := take(archive)
	if err == nil {
		const padding = 1 << 20 // tar fills its last block
		_, err = io.Copy(io.Discard, io.LimitReader(archive, padding))
	}
	archive.Close()
	return cmp.Or(err, <-packed)
}
