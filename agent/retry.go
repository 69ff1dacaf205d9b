package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"pier/agent/llm"
	"pier/internal/interrupt"
)

const (
	// longestWait bounds Retry-After. A provider that asks for more has cut the user off, and they should hear of it.
	longestWait = time.Hour
	// longestOutage is how long a patient run goes on trying a provider that serves no request.
	longestOutage = 24 * time.Hour
	// notableOutage is how long it does so before it tells the user's notifyCommand.
	notableOutage = 10 * time.Minute
)

// nextRetry reports whether a request that failed with err gets that attempt, and after what wait.
func (s *Session) nextRetry(ctx context.Context, attempt int, err error) (RetryStart, bool) {
	failure, ok := errors.AsType[*llm.Error](err)
	if !ok || failure.Overflow || ctx.Err() != nil || !s.Options().AutoRetry {
		return RetryStart{}, false
	}
	retry := s.settings.Retry
	attempts, delay := retry.MaxRetries, max(retry.Delay(attempt), failure.RetryAfter+time.Millisecond-1)
	if attempt > attempts || !failure.Retryable {
		attempts, delay = 0, max(delay, time.Second)
	}
	switch usual := attempts > 0 && failure.RetryAfter <= longestWait; {
	case !s.outlasts(attempt, failure, delay) && !usual:
		return RetryStart{}, false
	case s.budget.Err() != nil:
		delay = 0 // the budget will refuse the attempt, however long the wait
	}
	return RetryStart{attempt, attempts, delay.Milliseconds(), failure.Error()}, true
}

// outlasts reports whether the session is patient enough for a failure, and for the wait after it.
func (s *Session) outlasts(attempt int, failure *llm.Error, delay time.Duration) bool {
	s.mu.Lock()
	if attempt == 1 {
		s.failingSince = time.Now()
	}
	patient, since := s.patient, s.failingSince
	s.mu.Unlock()
	outage := time.Since(since) + delay
	if !patient || !failure.Retryable && !failure.UsageLimit || outage > longestOutage {
		return false
	}
	if outage > notableOutage {
		s.notifyNeed(since.String(), notification{Event: "waiting", Message: fmt.Sprintf("The run is waiting %v for the provider: %v", delay.Round(time.Second), failure)})
	}
	return true
}

// String describes the wait in one sentence.
func (e RetryStart) String() string {
	delay := time.Duration(e.DelayMs) * time.Millisecond
	if e.MaxAttempts == 0 {
		return fmt.Sprintf("retry %d in %s", e.Attempt, delay)
	}
	return fmt.Sprintf("retry %d of %d in %s", e.Attempt, e.MaxAttempts, delay)
}

// prepareWait makes the coming wait one that AbortRetry can end, from before it is announced.
func (s *Session) prepareWait(ctx context.Context, retry RetryStart) (wait func() error) {
	ctx, cancel := context.WithCancelCause(ctx)
	s.mu.Lock()
	s.abortRetry = func() { cancel(fmt.Errorf("the retry was cancelled after: %s", retry.Error)) }
	s.mu.Unlock()
	return func() error {
		defer cancel(nil)
		// Timers stand still while the machine sleeps, but a provider's limit does not: so the wall clock can end the wait too.
		end := time.Now().Add(time.Duration(retry.DelayMs) * time.Millisecond)
		for time.Now().Before(end) && time.Now().Before(end.Round(0)) {
			if interrupt.Sleep(ctx, min(time.Until(end), 10*time.Second)) != nil {
				return context.Cause(ctx)
			}
		}
		return nil
	}
}

// AbortRetry gives up on a request that is waiting to be sent again.
func (s *Session) AbortRetry() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.abortRetry != nil {
		s.abortRetry()
	}
}

func isOverflow(err error) bool {
	failure, ok := errors.AsType[*llm.Error](err)
	return ok && failure.Overflow
}
