package budget

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"pier/agent/compact"
	"pier/agent/llm"
)

// Covers returns an error if b limits cost and the model has no price, so that its requests would seem free.
func (b *Budget) Covers(model llm.Model) error {
	for _, member := range b.chain {
		if member.limits.Cost > 0 && !priced(model) {
			return fmt.Errorf(`%s cannot be kept, as the price of %s is unknown: give it a "cost" in models.json, or use %s`, member.limitName("cost"), model, member.limitName("tokens"))
		}
	}
	return nil
}

func priced(model llm.Model) bool { return model.Cost.Input > 0 || model.Cost.Output > 0 }

// Meter returns a client of the model that counts each request against b, and sends none once b is spent.
func (b *Budget) Meter(client llm.Client, model llm.Model) llm.Client { return meter{b, client, model} }

type meter struct {
	budget *Budget
	client llm.Client
	model  llm.Model
}

func (m meter) Stream(ctx context.Context, request llm.Request, emit func(llm.Event)) (*llm.Message, error) {
	if err := m.admit(ctx); err != nil {
		return &llm.Message{
			Role: llm.RoleAssistant, Content: []llm.Block{}, Timestamp: time.Now().UnixMilli(),
			API: m.model.API, Provider: m.model.Provider, Model: m.model.ID, StopReason: llm.StopAborted, ErrorMessage: err.Error(),
		}, err
	}
	reply, err := m.client.Stream(ctx, request, emit)
	m.charge(request, reply)
	return reply, err
}

func (m meter) admit(ctx context.Context) error {
	b := m.budget
	if err := b.Covers(m.model); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	// The client sends nothing for a run that has been stopped, so that is no turn.
	if err := b.exhausted(); err != nil || ctx.Err() != nil {
		return err
	}
	for _, member := range b.chain {
		member.spent.Turns++
	}
	return nil
}

func (m meter) charge(request llm.Request, reply *llm.Message) {
	usage := reply.Usage
	// A stream that is cut has been paid for, though its count was to come last. Some servers never send one.
	noInput := usage.Input+usage.CacheRead+usage.CacheWrite == 0
	estimated := (usage.Output == 0 || noInput) && len(reply.Content) > 0
	if estimated {
		usage.Output = cmp.Or(usage.Output, compact.Estimate(&llm.Message{Content: reply.Content}))
		if noInput {
			usage.Input = compact.Estimate(request.Messages...)
		}
		usage.Cost.Total = max(usage.Cost.Total, m.model.Cost.Of(usage).Total)
	}
	tokens := usage.Input + usage.Output + usage.CacheRead + usage.CacheWrite
	m.budget.mu.Lock()
	defer m.budget.mu.Unlock()
	for _, member := range m.budget.chain {
		spent := &member.spent
		spent.Cost, spent.Tokens = spent.Cost+max(usage.Cost.Total, 0), spent.Tokens+max(tokens, 0)
		spent.Estimated = spent.Estimated || estimated
		spent.Unpriced = spent.Unpriced || tokens > 0 && usage.Cost.Total == 0 && !priced(m.model)
	}
}
