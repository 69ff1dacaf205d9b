package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"pier/agent/config"
	"pier/agent/tools"
	"pier/runner"
	"pier/sandbox"
)

func (s *Session) startSandbox(c Config) (err error) {
	if s.mounts, err = s.userMounts(c.Resources); err != nil {
		return err
	}
	s.runner, err = runner.New(s.runnerConfig(c))
	if err != nil {
		return err
	}
	s.mounts, s.budget = s.runner.Config().Mounts, s.budget.Capped(s.runner.Policy().Budget)
	if s.patient {
		s.runner.BePatient()
	}
	s.files.Project = s.runner
	s.runner.Locate(s.locator())
	return s.runner.SetSession(s.tree.Header().ID)
}

func (s *Session) runnerConfig(c Config) runner.Config {
	review := s.config.Sandbox.ReviewOf
	review.On = review.On || c.Sandbox.Review
	return runner.Config{
		Home: s.home, Cwd: s.cwd, Mounts: s.mounts, Asker: c.Asker, Yes: c.Unattended.Yes, Progress: s.stderr,
		Engine: c.Sandbox.Engine, Image: c.Sandbox.Image, Runtime: c.Sandbox.Runtime,
		PolicyFiles: c.Sandbox.PolicyFiles, Allow: c.Sandbox.Allow, ReadOnly: c.Sandbox.ReadOnly,
		Review: review, AuditLog: c.Storage.AuditLog,
	}
}

// Ready returns once it is known whether a sandbox can be had, which is sooner than the container is up.
// The error matches [ErrNoSandbox] if none can. Prompt checks this by itself.
func (s *Session) Ready(ctx context.Context) error { return s.runner.Available(ctx) }

// watchSandbox calls fail if the sandbox cannot start, so that no reply is paid for in vain.
func (s *Session) watchSandbox(fail context.CancelCauseFunc) (stop func()) {
	var watcher sync.WaitGroup
	done := make(chan struct{})
	watcher.Go(func() {
		select {
		case err := <-s.runner.Failed():
			fail(err)
		case <-done:
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

func (s *Session) chooseTools(c Config) error {
	var builtin []Tool
	for _, tool := range tools.All(tools.Options{
		Dir: s.runner.Dir(), Home: sandbox.HomeDir, CommandPrefix: s.settings.ShellCommandPrefix,
		Env: s.commandEnv, KeepImageSize: !s.settings.Images.AutoResize, Structured: s.structured.Load,
	}) {
		builtin = append(builtin, s.gated(tool))
	}
	known := names(builtin)
	for _, tool := range c.Tools {
		if slices.Contains(known, tool.Name) {
			return fmt.Errorf("the tool %q needs a name of its own and a Run function", tool.Name)
		}
		known = append(known, tool.Name)
	}
	err := s.SetTools(builtinSource, builtin)
	s.offerSearch(nil)
	return cmp.Or(err, s.SetTools(sdkSource, c.Tools))
}

// checkToolNames fails if the run's selection names a tool that is not known.
func (s *Session) checkToolNames() error {
	known := s.toolset.known()
	for _, name := range []string{searchTool, codemodeTool} {
		if !slices.Contains(known, name) {
			known = append(known, name)
		}
	}
	for _, list := range [][]string{s.settings.User.DefaultTools, s.settings.Project.DefaultTools} {
		// Settings brought from Pi may name tools that pier lacks.
		if _, unknown := config.SelectTools(known, nil, list); unknown != nil {
			s.notice(fmt.Sprintf("defaultTools in settings.json: %v", config.UnknownTools(known, unknown)))
		}
	}
	_, unknown := config.SelectTools(known, nil, s.config.UseTools)
	_, unknownOff := config.SelectTools(known, nil, s.config.ExcludeTools)
	// A server's tools are not known before it has started.
	unknown = slices.DeleteFunc(append(unknown, unknownOff...), func(name string) bool { return strings.HasPrefix(name, mcpPrefix) })
	return config.UnknownTools(known, unknown)
}

// commandEnv tells commands about the session, in Pi's variables. The session's file is on the host, so it is left out.
func (s *Session) commandEnv() []string {
	model := s.Model()
	return []string{
		"AI_AGENT=pier", "PI_SESSION_ID=" + s.Tree().Header().ID,
		"PI_PROVIDER=" + model.Provider, "PI_MODEL=" + model.ID, "PI_REASONING_LEVEL=" + string(s.Thinking()),
	}
}

// gated makes a built-in tool one whose every call passes the runner's gate.
func (s *Session) gated(tool tools.Tool) Tool {
	run := func(ctx context.Context, call Call) (result Result, err error) {
		prepared, err := tool.Prepare(call.Arguments)
		if err != nil {
			return result, err
		}
		gate := runner.Call{ID: call.ID, Tool: tool.Name, Command: prepared.Command, Path: prepared.Path}
		notes, err := s.runner.Call(ctx, gate, func(ctx context.Context, box *runner.Box) error {
			outcome, err := prepared.Run(ctx, box, func(partial tools.Result) { call.Update(resultOf(partial)) })
			result = resultOf(outcome)
			return err
		})
		if len(notes) > 0 {
			result.note(notes.String())
		}
		return result, err
	}
	return Tool{Name: tool.Name, Description: tool.Description, Parameters: tool.Parameters, Run: run, Dormant: !tool.Default}
}

func resultOf(r tools.Result) Result {
	return Result{Content: r.Content, Details: r.Details, Structured: r.Structured, IsError: r.IsError}
}
