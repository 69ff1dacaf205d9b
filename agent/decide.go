package agent

import (
	"context"
	"errors"

	"pier/agent/llm"
	"pier/agent/llm/decision"
	"pier/internal/interrupt"
)

// DecisionModels returns the models that [Session.Decide] knows, or only those that have a key.
func (s *Session) DecisionModels(onlyAvailable bool) []llm.Model {
	s.mu.Lock()
	registry := s.registry
	s.mu.Unlock()
	return registry.DecisionModels(onlyAvailable)
}

// Decide puts questions to a decision model, with the session's credentials, retries and budget.
// It may run beside other work, and nothing of it is saved. The result describes a failure too.
func (s *Session) Decide(ctx context.Context, provider, id string, request decision.Request) (result decision.Result, err error) {
	s.mu.Lock()
	registry, retry := s.registry, s.settings.Retry // a reload replaces both
	s.mu.Unlock()
	model, err := registry.DecisionModel(provider, id)
	if err != nil {
		return result.Conclude(ctx, llm.Model{Provider: provider, ID: id}, err), err
	}
	client := s.budget.Meter(traced{s, requestFunc(func() (*llm.Message, error) {
		var reply llm.Message
		if result, err = registry.Decide(ctx, provider, id, request); result.Usage != nil {
			reply.Usage = *result.Usage
		}
		return &reply, err
	}), model}, model)
	for attempt := 1; ; attempt++ {
		_, err = client.Stream(ctx, llm.Request{}, nil)
		failure, ok := errors.AsType[*llm.Error](err)
		if !ok || !failure.Retryable || failure.RetryAfter > longestWait || !s.Options().AutoRetry || attempt > retry.MaxRetries {
			return result.Conclude(ctx, model, err), err
		}
		if interrupt.Sleep(ctx, max(retry.Delay(attempt), failure.RetryAfter)) != nil {
			return result.Conclude(ctx, model, ctx.Err()), ctx.Err()
		}
	}
}

// A requestFunc lets a budget count a request that is no conversation.
type requestFunc func() (*llm.Message, error)

func (f requestFunc) Stream(context.Context, llm.Request, func(llm.Event)) (*llm.Message, error) {
	return f()
}
