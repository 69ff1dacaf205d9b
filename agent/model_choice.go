package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"pier/agent/llm"
	"pier/agent/llm/models"
	"pier/agent/session"
)

// chooseModel takes the first of: the caller's choice, the session's last model, the settings', and any that has a key.
func (s *Session) chooseModel(c Config) (err error) {
	switch {
	case c.Provider != "" && c.Model == "":
		return errors.New("--provider needs --model")
	case c.APIKey != "" && c.Model == "" && len(c.Models) == 0:
		return errors.New("--api-key needs --model or --models, to say whose key it is")
	}
	if err := s.openRegistry(); err != nil {
		return err
	}
	choice := &s.named
	switch {
	case c.APIKey != "":
		*choice, err = s.registry.ResolveWithKey(c.Provider, cmp.Or(slices.Concat([]string{c.Model}, c.Models)...), c.APIKey)
		s.keyProvider = choice.Model.Provider
	case c.Model != "":
		*choice, err = s.registry.Resolve(c.Provider, c.Model)
	}
	if err != nil {
		return err
	}
	if err := s.chooseScope(c.Models); err != nil {
		return err
	}
	if choice.Notice != "" {
		s.notice(choice.Notice)
	}
	if c.Thinking != "" {
		if choice.Thinking, err = llm.ParseThinkingLevel(string(c.Thinking)); err != nil {
			return err
		}
	}
	return s.openingModel()
}

// openingModel gives a conversation that has just been opened the model that a new process would give it.
func (s *Session) openingModel() error {
	tree := s.Tree()
	last, choice := tree.Context(), s.named
	if choice.Model.ID == "" {
		implicit, err := s.implicitModel(last)
		if err != nil {
			return err
		}
		if implicit.Notice != "" {
			s.notice(implicit.Notice)
		}
		choice.Model, choice.Thinking = implicit.Model, cmp.Or(choice.Thinking, implicit.Thinking)
	} else if current, ok := s.registry.Find(choice.Model.Provider, choice.Model.ID); ok {
		choice.Model = current // a reload may have changed it
	}
	err := s.use(choice.Model, cmp.Or(choice.Thinking, last.Thinking, s.settings.ThinkingFor(choice.Model), llm.ThinkingMedium))
	// Opening a conversation adds nothing to it that it has already; each reply names its own model.
	fresh := len(last.Messages) == 0
	if err == nil && fresh {
		err = tree.SetModel(choice.Model.Provider, choice.Model.ID)
	}
	if err == nil && (fresh || last.Thinking == "") {
		err = tree.SetThinking(s.Thinking())
	}
	return err
}

func (s *Session) openRegistry() (err error) {
	s.registry, err = models.Open(models.Config{Home: s.home, Project: s.files.Root, IdleTimeout: time.Duration(s.settings.HTTPIdleTimeout)})
	return err
}

// chooseScope fails only when the caller's own patterns select nothing at all.
func (s *Session) chooseScope(given []string) (err error) {
	patterns := given
	if len(given) == 0 {
		patterns = s.settings.EnabledModels
	}
	if len(patterns) == 0 {
		return nil
	}
	if s.scope, err = s.registry.Scope(patterns); err != nil && (len(given) == 0 || len(s.scope) > 0) {
		s.notice(err.Error())
		return nil
	}
	return err
}

func (s *Session) implicitModel(last session.Context) (models.Choice, error) {
	if model, ok := s.lastModel(); ok {
		return models.Choice{Model: model}, nil
	}
	choice, err := s.defaultModel()
	if err == nil && last.Model != "" {
		s.notice(fmt.Sprintf("the session's model %s/%s is not available; using %s", last.Provider, last.Model, choice.Model))
	}
	return choice, err
}

func (s *Session) lastModel() (llm.Model, bool) {
	last := s.Tree().Context()
	if last.Model == "" {
		return llm.Model{}, false
	}
	model, ok := s.registry.Find(last.Provider, last.Model)
	return model, ok && s.registry.Ready(model.Provider) == nil
}

func (s *Session) defaultModel() (models.Choice, error) {
	provider, id := strings.TrimSpace(s.settings.DefaultProvider), strings.TrimSpace(s.settings.DefaultModel)
	switch {
	case len(s.scope) > 0:
		preferred := slices.IndexFunc(s.scope, func(c models.Choice) bool {
			return strings.EqualFold(c.Model.Provider, cmp.Or(provider, c.Model.Provider)) && strings.EqualFold(c.Model.ID, cmp.Or(id, c.Model.ID))
		})
		if preferred < 0 && len(s.config.Models) == 0 {
			s.notice(fmt.Sprintf("the default model %s is not among enabledModels; using %s", path.Join(provider, id), s.scope[0].Model))
		}
		return s.scope[max(preferred, 0)], nil
	case provider+id != "":
		// Falling back to another provider would send the user's code where they did not mean it to go.
		choice, err := s.registry.Resolve(provider, id)
		if err != nil {
			err = fmt.Errorf("the default model in settings.json: %w", err)
		}
		return choice, err
	}
	model, err := s.registry.Default()
	return models.Choice{Model: model}, err
}
