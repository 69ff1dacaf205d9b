package agent

import (
	"context"
	"errors"
	"fmt"

	"pier/agent/compact"
	"pier/agent/config"
	"pier/agent/llm"
	"pier/agent/session"
)

// CompactionReason says what set off a compaction.
type CompactionReason string

// The reasons.
const (
	Manual    CompactionReason = "manual"
	Threshold CompactionReason = "threshold"
	Overflow  CompactionReason = "overflow"
)

// A Compaction is the outcome of compacting.
type Compaction struct {
	session.Compaction
	TokensAfter int `json:"estimatedTokensAfter"`
}

// Compact replaces the older part of the context with a summary, which attends to focus if that is not empty.
// The session file keeps every message. After a failure, the context is as it was.
func (s *Session) Compact(ctx context.Context, focus string) (*Compaction, error) {
	work, err := s.begin(ctx, Compacting)
	if err != nil {
		return nil, err
	}
	defer s.finish(work, nil, false)
	if err := closeOpenCalls(s.Tree()); err != nil {
		return nil, err
	}
	return s.compact(work.ctx, Manual, focus)
}

func (s *Session) compaction() config.Compaction {
	settings := s.settings.CompactionFor(s.Model())
	settings.Enabled = s.Options().AutoCompaction
	return settings
}

func (r *run) makeRoom(ctx context.Context) {
	select {
	case asked := <-r.extensions.compactions:
		asked(r)
	default:
	}
	settings, window := r.compaction(), r.Model().ContextWindow
	if !settings.Enabled || window <= 0 || r.cannotShrink || ctx.Err() != nil || r.budget.Err() != nil {
		return
	}
	if tokens, _ := compact.Tokens(r.Tree().Context()); tokens > window-settings.ReserveTokens {
		// A failure is in the event stream, and the context may well have room for some more turns.
		_, err := r.compact(ctx, Threshold, "")
		r.cannotShrink = err != nil && !errors.Is(err, compact.ErrNothing)
		if err == nil && (r.Unattended() || r.forgetful.Load() && !r.extensions.wants(AgentEnd{}.Type())) {
			r.added = []*llm.Message{} // or one attempt would hold all that was said in hours
		}
	}
}

// ForgetCompacted lets [AgentEnd] leave out the messages from before a compaction, so that a long run need not hold them.
// An unattended session always does so.
func (s *Session) ForgetCompacted() { s.forgetful.Store(true) }

func (r *run) recoverFromOverflow(ctx context.Context, overflow error) error {
	if err := r.omitFailure(); err != nil {
		return err
	}
	if _, err := r.compact(ctx, Overflow, ""); err != nil {
		return fmt.Errorf("%w; %w", overflow, err)
	}
	r.cannotShrink = false
	return nil
}

func (s *Session) compact(ctx context.Context, reason CompactionReason, focus string) (result *Compaction, err error) {
	tree := s.Tree()
	conversation := tree.Context()
	cut, err := compact.Cut(conversation, s.compaction().KeepRecentTokens)
	if err != nil && reason == Overflow {
		// The provider's word counts for more than the estimate: keep as little as can be.
		cut, err = compact.Cut(conversation, 0)
	}
	if err != nil && reason != Manual {
		return nil, err
	}
	s.events.emit(CompactionStart{reason})
	defer func() {
		end := CompactionEnd{Reason: reason, Result: result, Aborted: err != nil && ctx.Err() != nil || errors.Is(err, ErrCancelled), WillRetry: err == nil && reason == Overflow}
		if err != nil && !end.Aborted {
			err = fmt.Errorf("compaction failed, and the context is kept: %w", err)
			end.Error = err.Error()
		}
		s.extensions.afterCompact(ctx, end)
		s.events.emit(end)
	}()
	if err != nil {
		return nil, err
	}
	var compaction session.Compaction
	written, err := s.extensions.beforeCompact(ctx, conversation, cut, reason, focus)
	if written != nil {
		compaction = *written
	} else if err == nil {
		compaction, err = s.summariser(SummaryRetryStart{"compaction", reason}, focus).Compact(ctx, conversation, cut)
	}
	if err == nil {
		err = tree.AddCompaction(compaction)
	}
	if err != nil {
		return nil, err
	}
	return &Compaction{compaction, compact.Estimate(tree.Context().Messages...)}, nil
}

// summariser asks the session's model, with the session's retries.
func (s *Session) summariser(retrying SummaryRetryStart, focus string) compact.Summariser {
	complete := func(ctx context.Context, request llm.Request) (*llm.Message, error) {
		for attempt := 1; ; attempt++ {
			reply, err := s.stream(ctx, request, nil)
			retry, again := s.nextRetry(ctx, attempt, err)
			if !again {
				return reply, err
			}
			if attempt == 1 {
				defer s.events.emit(SummaryRetryEnd{})
			}
			wait := s.prepareWait(ctx, retry)
			s.events.emit(SummaryRetryScheduled(retry))
			if err := wait(); err != nil {
				return nil, err
			}
			s.events.emit(retrying)
		}
	}
	return compact.Summariser{Complete: complete, Window: s.Model().ContextWindow, Focus: focus}
}
