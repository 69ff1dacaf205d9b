package agent

import (
	"context"
	"errors"
	"slices"

	"pier/agent/config"
	"pier/agent/llm"
	"pier/agent/llm/models"
	"pier/agent/resource"
	"pier/agent/session"
	"pier/runner"
)

// Runner returns the gate that the session's calls pass, for a front end that shows and steers the sandbox.
func (s *Session) Runner() *runner.Runner { return s.runner }

// ContextFiles returns the paths of the instructions in the system prompt, as the model knows them.
func (s *Session) ContextFiles() []string { return s.contextFiles }

// Trusted reports whether the project's own settings and resources are in use.
func (s *Session) Trusted() bool { return s.trusted }

// Reload reads settings, credentials, models, instructions, skills and templates again. The conversation, the model
// and the sandbox stay. No other method of the session may be running, but for a command that has started.
func (s *Session) Reload() error {
	work, err := s.begin(context.Background(), Switching)
	if err != nil {
		return err
	}
	defer s.finish(work, nil, false)
	c := s.config
	c.Starting, c.Installing = work.ctx, nil
	loader, err := config.Load(s.home)
	if err != nil {
		return err
	}
	// All is read into a stand-in, so that a fault in a file changes nothing.
	next := &Session{config: c, home: s.home, cwd: s.cwd, stderr: s.stderr, settings: &loader.Settings, runner: s.runner, files: s.files, mounts: s.mounts, tree: s.Tree()}
	next.trustAnswer, next.toolset.current = s.trustAnswer, s.toolset.loadout()
	if next.trusted, err = next.trusts(c.Resources.Trust, nil); err == nil && next.trusted {
		err = loader.AddProject(s.files, s.projectConfig(), s.notice)
	}
	if err == nil {
		err = errors.Join(next.loadResources(c.Resources, next.trusted), next.openRegistry())
	}
	if err == nil && c.APIKey != "" {
		next.registry.SetAPIKey(s.keyProvider, c.APIKey)
	}
	if err == nil {
		err = next.chooseScope(c.Models)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.settings, s.trusted, s.registry, s.scope = next.settings, next.trusted, next.registry, next.scope
	s.system, s.declared, s.skills, s.templates, s.contextFiles = next.system, next.declared, next.skills, next.templates, next.contextFiles
	s.packages, s.promptParts = next.packages, next.promptParts
	s.adoptOptions()
	model := s.model
	if found, ok := s.registry.Find(model.Provider, model.ID); ok {
		model = found
	}
	// The old client has the old credentials, which the user may just have removed.
	if s.client, err = s.newClient(model); err != nil {
		s.client = unusable{err}
	}
	s.model = model
	s.mu.Unlock()
	s.ConfigureMCP()
	return nil
}

// unusable is the client of a model that has lost its credentials.
type unusable struct{ err error }

func (u unusable) Stream(context.Context, llm.Request, func(llm.Event)) (*llm.Message, error) {
	return &llm.Message{Role: llm.RoleAssistant, StopReason: llm.StopError, ErrorMessage: u.err.Error()}, u.err
}

// Scope returns the models that [Session.CycleModel] goes through, as "provider/id". With none, it goes through all.
func (s *Session) Scope() (names []string) {
	for _, choice := range s.scope {
		names = append(names, choice.Model.String())
	}
	return names
}

// SetScope replaces Config.Models.
func (s *Session) SetScope(patterns []string) (err error) {
	var scope []models.Choice
	if len(patterns) > 0 {
		scope, err = s.registry.Scope(patterns)
	}
	if err == nil {
		s.scope = scope
	}
	return err
}

// Aside asks the model a question about the conversation so far, and passes on its answer as it comes.
// It may run beside other work. It runs no tool, and nothing of it is saved.
func (s *Session) Aside(ctx context.Context, question string, answer func(piece string)) error {
	const framing = "This is a side question. Any work above goes on without you, and no tool call will run. Answer briefly from what you already know.\n\n"
	s.mu.Lock()
	client, err := s.newClient(s.model) // a client serves one history
	// The tools are declared all the same, so that the request shares the conversation's cache.
	request := llm.Request{
		System: s.system, Tools: s.toolset.loadout().declarations, Thinking: s.thinking, ThinkingBudgets: s.settings.ThinkingBudgets, SessionID: s.tree.Header().ID,
		Messages: append(slices.Clip(s.tree.Context().Messages), llm.User(llm.Text(framing+question))),
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	reply, err := client.Stream(ctx, request, func(event llm.Event) {
		if event.Type == llm.EventTextDelta {
			answer(event.Delta)
		}
	})
	if err == nil && reply.Text() == "" {
		err = errors.New("the model did not answer in words; ask it in the conversation, where it has tools")
	}
	return err
}

// Sessions lists the stored sessions of the working directory, the latest first.
func (s *Session) Sessions() ([]session.Info, error) { return s.store.List() }

// Import continues in a copy of the session at path, in this session's project.
func (s *Session) Import(path string) error {
	return s.replaceTree(func(*session.Tree) (*session.Tree, error) { return s.store.Fork(resource.Abs(s.cwd, path), "") })
}
