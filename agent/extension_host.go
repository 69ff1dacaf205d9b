package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"pier/agent/extension"
)

func (x *Extensions) patience() time.Duration {
	x.s.mu.Lock()
	defer x.s.mu.Unlock()
	return cmp.Or(time.Duration(max(x.s.settings.ExtensionTimeoutMs, 0))*time.Millisecond, defaultPatience)
}

// launch starts a host and loads the set in it. The caller has the turn.
func (x *Extensions) launch(ctx context.Context, set *extensionSet, reason string) error {
	staged := set.staged.Load()
	host, err := extension.Start(ctx, extension.Config{
		Runner: x.s.runner, Staged: staged, Methods: x.methods(), Gateway: x.gateway(), Patience: x.patience(),
		Log:   func(line string) { x.s.notice("an extension says: " + x.s.runner.Mask(staged.Reword(line))) },
		Alert: func() { x.show(extension.Update{Kind: extension.Alert}) },
	})
	if err != nil {
		return err
	}
	x.host.Store(host)
	var loaded atomic.Bool
	x.tasks.Go(func() {
		<-host.Stopped()
		if err := host.Err(); !errors.Is(err, errRetired) && x.life.Err() == nil && loaded.Load() {
			x.s.notice(err.Error() + "; it is started again when it is next needed")
			x.show(extension.Update{Kind: extension.Cleared})
		}
		host.Wait()
	})
	err = x.load(ctx, set, host, reason)
	loaded.Store(err == nil)
	return err
}

// load has the host run each extension afresh. If one fails, it ends the host.
func (x *Extensions) load(ctx context.Context, set *extensionSet, host *extension.Host, reason string) (err error) {
	defer func() {
		if err != nil {
			host.Stop(errRetired)
		}
	}()
	s, staged, model := x.s, set.staged.Load(), x.s.Model()
	var failures []struct{ Path, Error string }
	// A first start compiles much, which takes long on a busy machine and answers nothing meanwhile.
	loading, cancel := context.WithTimeoutCause(ctx, max(x.patience(), 2*time.Minute), errors.New("they took too long to load"))
	defer cancel()
	err = host.Call(loading, "load", event{
		"paths": append([]string{}, staged.Paths...), "codemode": set.codemode, "flags": s.config.Resources.ExtensionFlags, "screen": x.screen(), "data": staged.Data,
		"providers": extension.Providers(x.hostModels()), "defaults": event{"defaultProvider": model.Provider, "defaultModel": model.ID},
	}, &failures)
	for _, failure := range failures[:min(len(failures), len(staged.Paths)+1)] {
		err = errors.Join(err, errors.New(staged.Reword(extension.Line(failure.Path+": "+failure.Error))))
	}
	if err == nil {
		x.askHost(ctx, host, event{"type": "session_start", "reason": reason}, nil)
		err = host.Err()
	}
	// Some tools are registered only once the session has started.
	if err == nil && reason == "startup" {
		err = cmp.Or(x.checkFlags(), s.checkToolNames())
	}
	return err
}

func (x *Extensions) checkFlags() (err error) {
	flags := x.Registered().Flags
	for name, value := range x.s.config.Resources.ExtensionFlags {
		switch i := slices.IndexFunc(flags, func(f extension.Flag) bool { return f.Name == name }); {
		case i < 0:
			return fmt.Errorf("unknown flag: --%s (see `pier --help`)", name)
		case flags[i].Type == "boolean" && !slices.Contains([]string{"", "true", "false"}, value):
			return fmt.Errorf("--%s takes no value: put %q before it, or write --%[1]s=true", name, value)
		case flags[i].Type != "boolean" && value == "":
			return fmt.Errorf("--%s needs a value, as in --%[1]s=VALUE", name)
		}
	}
	return nil
}

// live returns the host, which it starts again if it has died.
func (x *Extensions) live(ctx context.Context) (*extension.Host, error) {
	select {
	case x.turn <- struct{}{}:
		defer func() { <-x.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	set, host := x.current.Load(), x.host.Load()
	switch {
	case host == nil || set == nil || set.staged.Load() == nil || x.life.Err() != nil:
		return nil, extension.ErrEnded
	case host.Err() == nil:
		return host, nil
	}
	x.restarts = slices.DeleteFunc(x.restarts, func(at time.Time) bool { return time.Since(at) > time.Minute })
	if len(x.restarts) >= maxRestarts {
		return nil, fmt.Errorf("%w, and has been started again %d times in a minute", host.Err(), maxRestarts)
	}
	x.restarts = append(x.restarts, time.Now())
	<-host.Stopped()
	err := x.launch(ctx, set, "reload")
	return x.host.Load(), err
}
