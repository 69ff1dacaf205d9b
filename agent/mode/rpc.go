package mode

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tidwall/gjson"

	"pier/agent"
)

// maxCommand bounds a line of input. A prompt may carry several images.
const maxCommand = 128 << 20

const maxWaiting = 64

// RPC speaks Pi's RPC protocol: commands in, and responses and events out, as JSON lines.
// It is also the session's Asker, and puts each approval to the client as an extension-UI request.
type RPC struct {
	in  io.Reader
	out *lines

	session *agent.Session
	stop    context.CancelCauseFunc
	pending sync.WaitGroup // commands that outlive their turn at the input
	quit    chan struct{}  // an extension wants the process to end

	mu         sync.Mutex
	dialogs    map[string]chan<- dialogReply
	deaf       bool // the input has ended
	unattended bool // a dialog went unanswered, and the client has sent no prompt since
	bash       context.Context
	abortBash  context.CancelFunc
}

// NewRPC returns a server that reads commands from in and writes to out.
func NewRPC(in io.Reader, out io.Writer) *RPC {
	return &RPC{in: in, out: newLines(out), dialogs: map[string]chan<- dialogReply{}, quit: make(chan struct{}, 1)}
}

// Serve carries out commands until the input or ctx ends, and then aborts what is still running.
func (r *RPC) Serve(ctx context.Context, s *agent.Session) error {
	r.session = s
	s.WantStructured()
	ctx, r.stop = context.WithCancelCause(ctx)
	defer s.Subscribe(r.out.event)()
	r.pending.Go(func() { r.stopIfFatal(s.Ready(ctx)) })

	r.pending.Go(func() { r.stopIfFatal(s.Extensions().Ready(ctx)) })

	// A command may be waiting for the answer to a dialog, which must get past those that follow it.
	commands := make(chan []byte, maxWaiting)
	// A read of stdin cannot be interrupted. If ctx ends first, this ends with the process.
	go r.read(ctx, commands)
	for ctx.Err() == nil {
		select {
		case line := <-commands:
			if line == nil {
				r.stop(io.EOF)
				break
			}
			r.handle(ctx, line)
		case <-r.quit:
			r.pending.Go(func() {
				_ = s.AwaitIdle(ctx) // it fails only if the server is stopping already
				r.stop(io.EOF)
			})
		case <-ctx.Done():
		}
	}
	r.pending.Wait()
	if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
		return cmp.Or(err, r.out.flush())
	}
	return r.out.flush()
}

func (r *RPC) stopIfFatal(err error) {
	if errors.Is(err, agent.ErrNoSandbox) || errors.Is(err, agent.ErrBudget) || errors.Is(err, agent.ErrExtensions) {
		r.stop(err)
	}
}

// read splits at \n alone: U+2028 is valid inside a JSON string.
func (r *RPC) read(ctx context.Context, commands chan<- []byte) {
	defer close(commands)
	defer r.cancelDialogs()
	scanner := bufio.NewScanner(r.in)
	scanner.Buffer(nil, maxCommand)
	// Left alone, a scanner searches a long line from its start after each read from a pipe.
	searched := 0
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	for scanner.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		var reply command
		if gjson.GetBytes(line, "type").Str == "extension_ui_response" && json.Unmarshal(line, &reply) == nil {
			r.answerDialog(reply)
			continue
		}
		select {
		case commands <- bytes.Clone(line):
		case <-ctx.Done():
			return
		}
	}
	if err := scanner.Err(); err != nil {
		r.stop(fmt.Errorf("cannot read a command (the limit is %d MiB): %w", maxCommand>>20, err))
	}
}

type response struct {
	ID      json.RawMessage `json:"id,omitempty"`
	Command string          `json:"command"`
	Success bool            `json:"success"`
	Data    any             `json:"data,omitempty"`
	Error   string          `json:"error,omitempty"`
}

func (r *RPC) respond(c command, data any, err error) {
	r.session.Delivered() // as in Pi, a command's own events come before its response
	if err != nil {
		r.out.write("response", response{ID: c.ID, Command: c.Type, Error: err.Error()})
		return
	}
	if members, ok := data.(streamed); ok {
		r.out.stream(c, members)
		return
	}
	r.out.write("response", response{ID: c.ID, Command: c.Type, Success: true, Data: data})
}

func (r *RPC) handle(ctx context.Context, line []byte) {
	var c command
	if err := json.Unmarshal(line, &c); err != nil {
		// A member of the wrong type still leaves the id and the type, for the client to match the answer by.
		c.Type = cmp.Or(c.Type, "parse")
		r.respond(c, nil, fmt.Errorf("cannot parse the command: %w", err))
		return
	}
	later := func(work func() (any, error)) {
		r.pending.Go(func() {
			data, err := work()
			r.respond(c, data, err)
			r.stopIfFatal(err)
		})
	}
	// Extensions may change what any command finds.
	if err := r.session.Extensions().Ready(ctx); err != nil {
		r.respond(c, nil, err)
		return
	}
	streaming := map[string]string{"prompt": c.StreamingBehavior, "steer": "steer", "follow_up": "followUp"}
	if how, isMessage := streaming[c.Type]; isMessage && c.checkMessage() == nil && r.intercept(ctx, &c, how) {
		return
	}
	switch c.Type {
	case "prompt":
		r.prompt(ctx, c)
	case "compact":
		<-r.session.Abort()
		later(func() (any, error) { return r.session.Compact(ctx, c.CustomInstructions) })
	case "bash":
		ctx := r.bashContext(ctx)
		later(func() (any, error) { return r.runBash(ctx, c) })
	default:
		data, err := r.execute(c)
		r.respond(c, data, err)
	}
}

func (r *RPC) prompt(ctx context.Context, c command) {
	if err := c.checkMessage(); err != nil {
		r.respond(c, nil, err)
		return
	}
	r.mu.Lock()
	r.unattended = false
	r.mu.Unlock()
	for {
		carryOut, err := r.session.Accept(ctx, c.Message, c.Images...)
		switch {
		case err == nil:
			r.respond(c, object{"disposition": "started"}, nil)
			r.pending.Go(func() {
				// A provider's failure is in the event stream.
				_, err := carryOut()
				r.stopIfFatal(err)
			})
		case !errors.Is(err, agent.ErrBusy):
			r.respond(c, nil, err)
		case c.StreamingBehavior != "steer" && c.StreamingBehavior != "followUp":
			r.respond(c, nil, fmt.Errorf("%w: set streamingBehavior to steer or followUp to queue the message", err))
		case r.session.Interject(c.StreamingBehavior == "steer", c.Message, c.Images...):
			r.respond(c, object{"disposition": "queued"}, nil)
		case r.session.Activity() == agent.Idle:
			continue // the run ended just now
		default:
			r.respond(c, nil, fmt.Errorf("%w with a compaction: send the prompt when that ends", err))
		}
		return
	}
}

// bashContext returns the context that abort_bash ends.
func (r *RPC) bashContext(ctx context.Context) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bash == nil || r.bash.Err() != nil {
		r.bash, r.abortBash = context.WithCancel(ctx)
	}
	return r.bash
}

func (r *RPC) runBash(ctx context.Context, c command) (any, error) {
	m, err := r.session.Bash(ctx, c.Command, agent.BashOptions{
		ExcludeFromContext: c.ExcludeFromContext,
		Whole:              true,
		Output: func(delta string) {
			r.out.write("bash_execution_update", struct {
				ID    json.RawMessage `json:"id,omitempty"`
				Delta string          `json:"delta"`
			}{c.ID, delta})
		},
	})
	if err != nil {
		return nil, err
	}
	return struct {
		Output         string `json:"output"`
		ExitCode       *int   `json:"exitCode,omitempty"`
		Cancelled      bool   `json:"cancelled"`
		Truncated      bool   `json:"truncated"`
		FullOutputPath string `json:"fullOutputPath,omitempty"`
	}{m.Output, m.ExitCode, m.Cancelled, m.Truncated, m.FullOutputPath}, nil
}
