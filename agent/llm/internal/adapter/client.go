// Package adapter holds what every provider's API has in common: repairing and encoding the history once,
// building a reply from deltas, timeouts, and sorting errors. A Dialect supplies the rest.
package adapter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"pier/agent/llm"
	"pier/internal/jsonw"
)

// Config says how to reach one model.
type Config struct {
	Model       llm.Model
	Authorize   func(context.Context) (Credentials, error) // called for each request, as tokens expire
	HTTP        *http.Client
	IdleTimeout time.Duration
	LongCache   bool // ask the provider to keep its prompt cache for longer, at a higher price
}

// Credentials authorise one request.
type Credentials struct {
	Key          string // empty for a server that needs none
	Subscription bool   // Key comes from a sign-in to a plan
	Beta         string // a feature of Anthropic's that the credential needs
	Headers      map[string]string
}

// Compat reads the model's compat switches over the defaults in switches.
func (c Config) Compat(switches any) error {
	if len(c.Model.Compat) == 0 {
		return nil
	}
	data, err := json.Marshal(c.Model.Compat)
	if err == nil {
		err = json.Unmarshal(data, switches)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		for name := range c.Model.Compat {
			if strings.EqualFold(name, wrong.Field) {
				return fmt.Errorf("%s: compat.%s cannot be a %s", c.Model, name, wrong.Value)
			}
		}
	}
	return err
}

// A Dialect is one API. The body that it writes is an object that starts with the tools and the history,
// so that all but the end of it can be kept from one request to the next.
type Dialect interface {
	// Open writes the body up to the first turn, from the call's System, Tools and NoCache alone.
	Open(w *jsonw.Writer, call *Call)
	// Turn writes the elements for one turn.
	Turn(w *jsonw.Writer, call *Call, turn *Turn)
	// Close ends the list of turns and writes the rest of the body.
	Close(w *jsonw.Writer, call *Call)
	// Post sends the body.
	Post(ctx context.Context, call *Call, body []byte) (*http.Response, error)
	// Decode reads the stream into reply, and returns when the reply is complete or the stream ends.
	Decode(stream io.Reader, reply *Reply) error
}

// New returns a client that speaks dialect.
func New(config Config, dialect Dialect) llm.Client {
	return &client{config: config, dialect: dialect}
}

type client struct {
	config  Config
	dialect Dialect
	// A request takes the history and returns it only on success: until then the transport may be reading its bytes.
	history atomic.Pointer[history]
}

func (c *client) Stream(ctx context.Context, req llm.Request, emit func(llm.Event)) (*llm.Message, error) {
	call := &Call{Request: req, Model: &c.config.Model}
	call.Thinking = call.Model.ClampThinking(req.Thinking)
	reply := newReply(call.Model, emit)
	began := time.Now()
	err := c.exchange(ctx, call, reply)
	reply.ThinkingLevel = call.Thinking
	reply.Extra = []llm.Field{{Name: "durationMs", JSON: strconv.FormatInt(time.Since(began).Milliseconds(), 10)}}
	if err == nil {
		return reply.Message, nil
	}
	if reply.excess != nil {
		reply.dropFlood()
	}
	if ctx.Err() != nil {
		reply.StopReason, reply.ErrorMessage = llm.StopAborted, "The request was cancelled"
		return reply.Message, ctx.Err()
	}
	failure := asFailure(err)
	failure.Message = call.redact(failure.Message)
	reply.StopReason, reply.ErrorMessage = llm.StopError, failure.Error()
	return reply.Message, failure
}

func (c *client) exchange(ctx context.Context, call *Call, reply *Reply) (err error) {
	if call.Credentials, err = c.config.Authorize(ctx); err != nil {
		return err
	}
	var past *history
	if !call.NoCache {
		past = c.history.Swap(nil)
	}
	past, body := encode(past, c.dialect, call)

	tap := llm.TapOf(ctx)
	if tap.Request != nil {
		tap.Request(body)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(c.config.IdleTimeout, func() {
		cancel(&llm.Error{Message: fmt.Sprintf("%s sent nothing for %s", call.Model.Provider, c.config.IdleTimeout), Retryable: true})
	})
	defer timer.Stop()

	res, err := c.dialect.Post(ctx, call, body)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer res.Body.Close()
	call.tapResponse(tap, res)
	if res.StatusCode >= http.StatusMultipleChoices {
		return refusal(res, call.Model.Provider)
	}
	reply.emit(llm.Event{Type: llm.EventStart, Partial: reply.Message})
	stream := &watched{body: res.Body, reply: reply, timer: timer, idle: c.config.IdleTimeout, grewAt: time.Now()}
	if err := cmp.Or(c.dialect.Decode(stream, reply), reply.excess); err != nil {
		return cmp.Or(context.Cause(ctx), reply.excess, err)
	}
	if err := reply.finish(); err != nil {
		return err
	}
	stream.drain()
	if !call.NoCache {
		c.history.Store(past)
	}
	return nil
}

// redact keeps a credential that a server echoes out of the session and off the screen.
func (c *Call) redact(text string) string {
	hide := func(secret string) {
		// Anything shorter is a placeholder, such as "ollama", and an ordinary word.
		if len(secret) >= 12 {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	hide(c.Key)
	for _, value := range c.Headers {
		hide(strings.TrimPrefix(value, "Bearer "))
	}
	return text
}
