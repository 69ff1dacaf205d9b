// Package extension runs Pi's extensions on Node, in a side container.
//
// [Stage] copies their approved code, and [Start] runs the bridge on it. The bridge (bridge/*.ts) uses the pinned Pi
// package's loader and runner, and keeps no state of the session: it asks pier. Extensions share its process, so
// all that comes from it is hostile. Package agent decides what their requests mean.
package extension

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"pier/agent/packages"
	"pier/runner"
	"pier/sandbox"
	"pier/sandbox/wire"
)

// Pi is the package whose loader and runner the bridge uses. The bridge leans on details of this release.
const Pi = "@earendil-works/pi-coding-agent@1.11.0"

// Where the side container has things.
const (
	root     = "/pier"
	stageDir = root + "/stage"
)

// Config is what a [Host] needs.
type Config struct {
	Runner  *runner.Runner
	Staged  *Staged
	Methods map[string]Method
	Gateway http.Handler // answers at [GatewayURL]
	// Patience is how long an event's handlers may take before the host is asked whether it is alive.
	Patience time.Duration

	Log   func(line string) // gets what extensions print, as plain text
	Alert func()            // an extension has printed a desktop notification's sequence
}

// A Host is a running bridge.
type Host struct {
	*peer
	patience time.Duration
	stopped  chan struct{}
}

// Start installs Pi's package unless it is cached, and starts the bridge. That has loaded nothing yet.
func Start(ctx context.Context, c Config) (*Host, error) {
	installed, err := packages.Own(ctx, c.Runner.Config(), Pi)
	if err != nil {
		return nil, err
	}
	h := &Host{peer: newPeer(c.Methods, func(err error) { c.Log(Line(err.Error())) }), patience: c.Patience, stopped: make(chan struct{})}
	output := &logWriter{log: c.Log, alert: c.Alert}
	gateway := serveGateway(h.peer, c.Gateway)
	process, err := c.Runner.Start(ctx, runner.Side{
		Role: "extensions", Title: strings.Join(c.Staged.Names(), " "), Node: true, Guard: true, Stderr: output,
		Port: gatewayPort, Serve: gateway.accept,
		Mounts: append([]sandbox.Mount{{Host: filepath.Join(installed, "node_modules"), At: root + "/node_modules"}}, c.Staged.mounts...),
		Exec: wire.Exec{
			// The conversation moves to descriptors of its own, out of the way of console.log and of child processes.
			// Those could otherwise open Node's debugger with a signal, or plant a module in the home folder.
			Argv: []string{
				"sh", "-c", `exec node "$@" 3<&0 4>&1 </dev/null >&2`, "sh",
				"--disable-sigusr1", "--no-global-search-paths", "--require", stageDir + "/bridge/fence.cjs", stageDir + "/bridge/main.ts",
			},
			Env: []string{
				"PIER_GATEWAY=" + GatewayURL, "NODE_COMPILE_CACHE=" + sandbox.VaultDir + "/node", "NODE_NO_WARNINGS=1", "NODE_OPTIONS=",
				"PI_OFFLINE=1", "PI_TELEMETRY=0", "COLORTERM=truecolor", "FORCE_COLOR=3",
			},
		},
	})
	if err != nil {
		h.end(err)
		gateway.close()
		return nil, err
	}
	go func() {
		defer close(h.stopped)
		var parts sync.WaitGroup
		parts.Go(func() { h.write(process.Stdin) })
		parts.Go(func() {
			<-h.life.Done()
			process.Kill()
			gateway.close()
		})
		err := h.read(process.Stdout)
		if err == nil {
			err = process.Wait()
		}
		switch {
		case errors.Is(err, wire.ErrLost):
			err = errors.New("its container was replaced or stopped")
		case err == nil:
			err = errors.New("an extension made it exit")
		}
		h.end(err)
		parts.Wait()
	}()
	return h, nil
}

// Stop ends the host and its child processes. Requests of its own that are still being served are cancelled.
func (h *Host) Stop(why error) {
	h.end(why)
	<-h.stopped
}

// Stopped is closed once the process has ended.
func (h *Host) Stopped() <-chan struct{} { return h.stopped }

// Wait returns once a host that has ended has no request of its own in progress.
func (h *Host) Wait() {
	<-h.stopped
	h.serving.Wait()
}

// Ask is Call for what the agent cannot go on without. A host that has stopped answering is ended.
func (h *Host) Ask(ctx context.Context, method string, params, result any) error {
	return h.watched(ctx, false, method, params, result)
}

// Demand is Ask, but also gives up on a host that is alive and waiting for nothing that pier knows of.
func (h *Host) Demand(ctx context.Context, method string, params, result any) error {
	return h.watched(ctx, true, method, params, result)
}

func (h *Host) watched(ctx context.Context, strict bool, method string, params, result any) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	silence := fmt.Errorf("it gave no answer within %v (extensionTimeoutMs)", h.patience)
	helped := h.helped.Load()
	watch := time.AfterFunc(h.patience, func() {
		for ctx.Err() == nil {
			ping, cancel := context.WithTimeout(ctx, h.patience)
			err := h.Call(ping, "ping", nil, nil)
			now := h.helped.Load()
			if err != nil && ctx.Err() == nil {
				h.end(silence)
			} else if strict && now == helped && now < helping {
				giveUp(silence)
			}
			helped = now
			<-ping.Done()
			cancel()
		}
	})
	defer watch.Stop()
	err := h.Call(ctx, method, params, result)
	if errors.Is(context.Cause(ctx), silence) {
		return silence // whatever a handler answers to being cancelled
	}
	return err
}

// A logWriter passes on what extensions print, up to a limit.
type logWriter struct {
	log     func(string)
	alert   func()
	partial []byte
	lines   int
}

const maxLogLines = 500

func (w *logWriter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("\x1b]")) && regexp.MustCompile(`\x1b\](777;notify|99|9);`).Match(p) {
		w.alert()
	}
	for piece := range bytes.Lines(p) {
		if len(w.partial) < maxLine {
			w.partial = append(w.partial, piece...)
		}
		if !bytes.HasSuffix(piece, []byte("\n")) {
			continue
		}
		if line := Line(string(w.partial)); line != "" && w.lines < maxLogLines {
			if w.lines++; w.lines == maxLogLines {
				line = "no more of what extensions print is shown"
			}
			w.log(line)
		}
		w.partial = w.partial[:0]
	}
	return len(p), nil
}
