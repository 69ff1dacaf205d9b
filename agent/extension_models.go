package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"pier/agent/extension"
	"pier/agent/llm"
	"pier/agent/llm/decision"
	"pier/runner"
)

// extensionAPI marks a model whose provider an extension has registered. Its requests are made in the side container,
// under the network policy, and with whatever placeholder the extension has for a key.
const extensionAPI llm.API = "extension"

// ownModels returns the models of extensions' providers.
func (x *Extensions) ownModels() (models []llm.Model) {
	for _, m := range x.Registered().Models {
		price := m.Cost
		models = append(models, llm.Model{
			API: extensionAPI, Provider: extension.Line(m.Provider), ID: extension.Line(m.ID), Name: extension.Line(m.Name),
			Reasoning: m.Reasoning, ThinkingLevelMap: m.ThinkingLevelMap, Input: m.Input, ContextWindow: m.ContextWindow, MaxTokens: m.MaxTokens,
			// A price below zero would give the budget money back.
			Cost: llm.Prices{Input: max(price.Input, 0), Output: max(price.Output, 0), CacheRead: max(price.CacheRead, 0), CacheWrite: max(price.CacheWrite, 0)},
		})
	}
	return models
}

// ownModel finds one by its full name, unless pier has that model itself.
func (x *Extensions) ownModel(name string) (llm.Model, bool) {
	own := x.ownModels()
	named := func(m llm.Model) bool { return strings.EqualFold(m.String(), name) }
	if i := slices.IndexFunc(own, named); i >= 0 && !slices.ContainsFunc(x.s.registry.Available(), named) {
		return own[i], true
	}
	return llm.Model{}, false
}

// hostModels returns the models that pier has keys for.
func (x *Extensions) hostModels() []llm.Model {
	x.s.mu.Lock()
	registry, model := x.s.registry, x.s.model
	x.s.mu.Unlock()
	models := slices.Clone(registry.Available())
	// The session's own may be one that no list has.
	if model.API != extensionAPI && !slices.ContainsFunc(models, func(m llm.Model) bool { return m.String() == model.String() }) {
		models = append(models, model)
	}
	return models
}

// stream makes an extension's request on the run's budget, and records it.
func (x *Extensions) stream(ctx context.Context, model llm.Model, request llm.Request, emit func(llm.Event)) (*llm.Message, error) {
	s, reply := x.s, &llm.Message{}
	return reply, s.runner.Record(runner.Call{Tool: "model", Command: model.String()}, func() (string, error) {
		s.mu.Lock()
		client, err := s.newClient(model)
		request.ThinkingBudgets = s.settings.ThinkingBudgets
		s.mu.Unlock()
		if err != nil {
			return "", err
		}
		streamed, err := client.Stream(ctx, request, emit)
		*reply = *streamed
		return spentByExtension(reply.Usage), err
	})
}

func spentByExtension(u llm.Usage) string {
	return fmt.Sprintf(" for an extension: %d tokens in, %d out, $%.4f", u.Input+u.CacheRead+u.CacheWrite, u.Output, u.Cost.Total)
}

func (x *Extensions) deciders(onlyAvailable bool) (models []llm.Model, _ error) {
	for _, model := range x.s.DecisionModels(onlyAvailable) {
		offered := extension.Offered(model)
		offered.API = model.API
		models = append(models, offered)
	}
	return models, nil
}

// decide is stream for a decision model.
func (x *Extensions) decide(ctx context.Context, asked struct {
	Provider, ID string
	Request      decision.Request
}) (result decision.Result, err error) {
	err = x.s.runner.Record(runner.Call{Tool: "model", Command: extension.Line(asked.Provider + "/" + asked.ID)}, func() (string, error) {
		result, err = x.s.Decide(ctx, asked.Provider, asked.ID, asked.Request)
		return spentByExtension(*cmp.Or(result.Usage, new(llm.Usage))), err
	})
	return result.Conclude(ctx, llm.Model{API: result.API, Provider: asked.Provider, ID: asked.ID}, err), nil
}

type extensionClient struct {
	x     *Extensions
	model llm.Model
}

// Stream implements [llm.Client]. It passes on the text as it comes, and the rest with the whole reply.
func (c extensionClient) Stream(ctx context.Context, request llm.Request, emit func(llm.Event)) (*llm.Message, error) {
	x, id := c.x, rand.Text()
	reply := &llm.Message{Role: llm.RoleAssistant, API: extensionAPI, Provider: c.model.Provider, Model: c.model.ID, Timestamp: time.Now().UnixMilli()}
	if emit == nil {
		emit = func(llm.Event) {}
	}
	emit(llm.Event{Type: llm.EventStart, Partial: reply})
	var whole llm.Message
	host, err := x.live(ctx)
	if err = cmp.Or(x.s.permitOwnModel(c.model), err); err == nil {
		err = x.following(id, func(soFar Result) {
			for i, block := range soFar.Content {
				if block.Type != llm.BlockText && block.Type != llm.BlockThinking {
					return
				}
				if i == len(reply.Content) {
					reply.Content = append(reply.Content, llm.Block{Type: block.Type})
					emit(llm.Event{Type: llm.EventType(block.Type) + "_start", Index: i, Partial: reply})
				}
				if delta, grown := strings.CutPrefix(block.Text, reply.Content[i].Text); grown && delta != "" {
					reply.Content[i].Text = block.Text
					emit(llm.Event{Type: llm.EventType(reply.Content[i].Type) + "_delta", Index: i, Delta: delta, Partial: reply})
				}
			}
		}, func() error {
			return host.Ask(ctx, "stream", event{
				"id": id, "provider": c.model.Provider, "model": c.model.ID, "system": request.System, "messages": request.Messages, "tools": request.Tools,
				"thinking": c.model.ClampThinking(request.Thinking), "maxTokens": request.MaxTokens, "sessionId": request.SessionID,
			}, &whole)
		})
	}
	u := whole.Usage
	reply.Usage = llm.Usage{Input: max(u.Input, 0), Output: max(u.Output, 0), CacheRead: max(u.CacheRead, 0), CacheWrite: max(u.CacheWrite, 0)}
	reply.Usage.TotalTokens = reply.Usage.Input + reply.Usage.Output + reply.Usage.CacheRead + reply.Usage.CacheWrite
	reply.Usage.Cost = c.model.Cost.Of(reply.Usage)
	if err == nil && !slices.Contains([]llm.StopReason{llm.StopDone, llm.StopLength, llm.StopToolUse}, whole.StopReason) {
		err = errors.New(cmp.Or(extension.Line(whole.ErrorMessage), "the extension's provider gave no reply"))
	}
	switch {
	case ctx.Err() != nil:
		reply.StopReason, reply.ErrorMessage = llm.StopAborted, "The request was cancelled"
		return reply, ctx.Err()
	case err != nil:
		reply.StopReason, reply.ErrorMessage = llm.StopError, err.Error()
		return reply, &llm.Error{Message: err.Error()}
	}
	reply.Content, reply.StopReason = whole.Content, whole.StopReason
	return reply, nil
}
