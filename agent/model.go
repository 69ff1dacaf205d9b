package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"pier/agent/extension"
	"pier/agent/llm"
	"pier/agent/llm/models"
)

func (s *Session) use(model llm.Model, level llm.ThinkingLevel) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil || s.model.String() != model.String() {
		client, err := s.newClient(model)
		if err != nil {
			return err
		}
		s.client = client
	}
	s.model, s.thinking = model, model.ClampThinking(level)
	return nil
}

func (s *Session) newClient(model llm.Model) (llm.Client, error) {
	if s.settings.Images.BlockImages {
		model.Input = []string{"text"}
	}
	if err := s.budget.Covers(model); err != nil {
		return nil, err
	}
	if model.API == extensionAPI {
		return s.budget.Meter(traced{s, extensionClient{&s.extensions, model}, model}, model), s.permitOwnModel(model)
	}
	client, err := s.registry.Client(model)
	if err != nil {
		return nil, err
	}
	return s.budget.Meter(s.config.Unattended.Backoff.Pace(traced{s, client, model}, model.Provider), model), nil
}

func (s *Session) stream(ctx context.Context, request llm.Request, emit func(llm.Event)) (*llm.Message, error) {
	s.mu.Lock()
	client := s.client
	request.Thinking, request.ThinkingBudgets = s.thinking, s.settings.ThinkingBudgets
	s.mu.Unlock()
	reply, err := client.Stream(ctx, request, emit)
	reply.ThinkingLevel = request.Thinking
	return reply, err
}

// Model returns the model that gets the next request.
func (s *Session) Model() llm.Model {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.model
}

// Thinking returns the thinking level of the next request.
func (s *Session) Thinking() llm.ThinkingLevel {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.thinking
}

// Models returns the models that have a key.
func (s *Session) Models() []llm.Model {
	return append(slices.Clip(s.registry.Available()), s.extensions.ownModels()...)
}

// SetModel switches model, from the next request on. The pattern is like Config.Model.
func (s *Session) SetModel(pattern string) error {
	if model, ok := s.extensions.ownModel(pattern); ok {
		return s.switchTo(models.Choice{Model: model})
	}
	choice, err := s.registry.Resolve("", pattern)
	if err != nil {
		return err
	}
	return s.switchTo(choice)
}

// SetThinking sets the thinking level, or the nearest that the model has.
func (s *Session) SetThinking(level llm.ThinkingLevel) error {
	level, err := llm.ParseThinkingLevel(string(level))
	if err != nil {
		return err
	}
	before := s.Thinking()
	if err := s.use(s.Model(), level); err != nil {
		return err
	}
	return s.recordThinking(before)
}

// CycleModel switches to the next of Config.Models (scoped), or else of all that have a key. With only one, it does not.
func (s *Session) CycleModel() (switched, scoped bool, err error) {
	switched, err = s.StepModel(1)
	return switched, len(s.scope) > 0, err
}

// StepModel is CycleModel forwards (1) or backwards (-1).
func (s *Session) StepModel(step int) (switched bool, err error) {
	choices := s.scope
	if len(choices) == 0 {
		for _, model := range s.Models() {
			choices = append(choices, models.Choice{Model: model})
		}
	}
	if len(choices) < 2 {
		return false, nil
	}
	current := s.Model().String()
	at := slices.IndexFunc(choices, func(c models.Choice) bool { return c.Model.String() == current })
	if at < 0 && step < 0 {
		at = 0
	}
	return true, s.switchTo(choices[(at+step+len(choices))%len(choices)])
}

func (s *Session) switchTo(choice models.Choice) error {
	model, previous, before := choice.Model, s.Model(), s.Thinking()
	if err := s.use(model, cmp.Or(choice.Thinking, s.settings.ThinkingFor(model), before)); err != nil {
		return err
	}
	if model.String() != previous.String() {
		defer s.extensions.post(event{"type": "model_select", "model": extension.Offered(model), "previousModel": extension.Offered(previous), "source": "set"})
	}
	return errors.Join(s.Tree().SetModel(model.Provider, model.ID), s.recordThinking(before))
}

// recordThinking saves and announces the thinking level, if it is no longer what it was.
func (s *Session) recordThinking(before llm.ThinkingLevel) error {
	after := s.Thinking()
	if after == before {
		return nil
	}
	defer s.events.post(ThinkingChanged{after})
	defer s.extensions.post(event{"type": "thinking_level_select", "level": after, "previousLevel": before})
	return s.Tree().SetThinking(after)
}
