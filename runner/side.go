package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"pier/images"
	"pier/internal/plain"
	"pier/runner/audit"
	"pier/sandbox"
	"pier/sandbox/wire"
)

// A Side describes a long-lived process, and the container beside the sandbox that it runs in. That container has
// the same view of the project and the same network rules, and the model's commands cannot reach into it.
// What the process does to either is reported with the call during which it does so, or else with the next.
type Side struct {
	Role  string // one lower-case word, such as "mcp"; each role has its own container and home
	Title string // what the audit log says was started, in place of the command
	// Node asks for Node 22.19 or later: the sandbox's image if it has that, or else the official one.
	// "node" as the program then means that one.
	Node bool
	// Guard says that the process checks the model's calls, so the project must have no hold on it.
	// It gets a [sandbox.VaultDir], and never the Node of an image that the project named.
	Guard  bool
	Mounts []sandbox.Mount // see [sandbox.SideConfig]
	Exec   wire.Exec       // as for a call: it starts in [Runner.Dir], with the proxy's and the policy's variables
	Stderr io.Writer       // gets raw bytes; nil drops them

	// Serve, if set, gets each connection to Port on the container's loopback, and returns when it is done with it.
	Port  uint16
	Serve func(net.Conn)
}

// A Process runs in a side container. It ends with the run, and whenever the sandbox is replaced.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.Reader // must be read, or the process blocks; ends when the process has

	stop context.CancelFunc
	done chan struct{}
	err  error
}

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns how the process ended: nil for status 0.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Kill ends the process and its descendants, and waits for that.
func (p *Process) Kill() {
	p.stop()
	<-p.done
}

// Start starts a process, and records that in the audit log. ctx bounds only the start.
func (r *Runner) Start(ctx context.Context, want Side) (*Process, error) {
	r.open.RLock()
	defer r.open.RUnlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	if err := r.life.Err(); err != nil {
		return nil, errors.New("the run has ended")
	}
	side, request, err := r.enterSide(ctx, want)
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(r.life)
	input, stdin := io.Pipe()
	stdout, output := io.Pipe()
	p := &Process{Stdin: stdin, Stdout: stdout, stop: stop, done: make(chan struct{})}
	context.AfterFunc(life, func() { output.Close() }) // a write may be waiting for a reader that has gone
	go func() {
		defer close(p.done)
		defer stop()
		defer side.Close()
		defer input.Close()
		code, err := side.Guest().Attach(life, request, wire.Stdio{Stdin: input, Stdout: output, Stderr: want.Stderr})
		if p.err = err; err == nil && code != 0 {
			p.err = fmt.Errorf("exit status %d", code)
		}
	}()
	return p, nil
}

// enterSide attaches to the side container of the sandbox that fits the policy now, and completes the request.
func (r *Runner) enterSide(ctx context.Context, want Side) (_ *sandbox.Side, request wire.Exec, err error) {
	a, rules, err := r.currentSandbox(ctx)
	if err != nil {
		return nil, request, err
	}
	config := sandbox.SideConfig{Role: want.Role, Mounts: want.Mounts, Vault: want.Guard}
	if projects := a.toolchain.Access != images.WithLogin; want.Node && (want.Guard && projects || !hasNode(ctx, a.box.Guest(), "PATH="+a.box.ImagePath())) {
		if config.Image, err = rules.OfficialImage(nodeImage); err != nil {
			return nil, request, err
		}
	}
	side, err := a.box.Side(ctx, config)
	if err != nil {
		return nil, request, errors.New(plain.Text(err.Error()))
	}
	r.furnishHome(ctx, side.Guest())
	env, err := r.proxy.Join(ctx, side.Guest(), want.Port, want.Serve)
	request = want.Exec
	if err == nil {
		p := passage{record: r.newRecord(Call{Tool: want.Role, Command: cmp.Or(want.Title, request.Command, strings.Join(request.Argv, " "))})}
		r.under(&p, rules)
		p.record.Outcome = audit.Done
		err = r.write(&p.record)
	}
	if err != nil {
		side.Close()
		return nil, request, err
	}
	r.used.Store(true)
	a.commanded.Store(true)
	request.Dir, request.Env = cmp.Or(request.Dir, r.Dir()), slices.Concat(env(), rules.env, request.Env)
	if want.Node {
		request.Env = slices.Insert(request.Env, 0, "PATH="+side.Path+":"+sandbox.HomeDir+"/.local/bin")
	}
	return side, request, nil
}

// currentSandbox is the berth's, unless that has died since the last call.
func (r *Runner) currentSandbox(ctx context.Context) (*attachment, *rules, error) {
	a, err := r.berth.ready(ctx)
	if err == nil && guestAlive(a.box.Guest()) != nil {
		r.berth.lost(a)
		a, err = r.berth.ready(ctx)
	}
	return a, r.policies.enforced.Load(), err
}

// hasNode reports whether a container has a Node that is new enough for Pi's package.
func hasNode(ctx context.Context, guest *wire.Client, env ...string) bool {
	probe := wire.Exec{Argv: []string{"node", "--version"}, Dir: "/", Env: append(env, "NODE_OPTIONS="), Timeout: time.Minute}
	result, _ := guest.Exec(ctx, probe, nil) // it fails where there is none
	var major, minor int
	_, _ = fmt.Sscanf(result.Text, "v%d.%d", &major, &minor)
	return major > 22 || major == 22 && minor >= 19
}
