package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"pier/agent/extension"
	"pier/agent/llm"
	"pier/agent/mcp"
	"pier/agent/tools"
	"pier/runner"
	"pier/sandbox"
)

const extensionSource = "extension"

// adoptKeepingChecks keeps each check in force until a reload. A host that is started again may have failed to load the extension that made it.
func (x *Extensions) adoptKeepingChecks(m extension.Manifest) error {
	for _, check := range []string{"tool_call", "tool_result", "user_bash"} {
		if x.wants(check) {
			m.Events = append(m.Events, check)
		}
	}
	return x.adopt(m)
}

// adopt takes in what the extensions have registered.
func (x *Extensions) adopt(m extension.Manifest) error {
	err := m.Clean()
	old := cmp.Or(x.manifest.Swap(&m), new(extension.Manifest))
	if m.Handles("tool_result") || slices.ContainsFunc(m.Tools, func(t extension.Tool) bool { return t.Name == codemodeTool }) {
		x.s.WantStructured()
	}
	x.s.ReplaceMCP(slices.ContainsFunc(m.Commands, func(c extension.Command) bool { return c.Name == "mcp" }))
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(old.MCP)), slices.Sorted(maps.Keys(m.MCP))) {
		if !bytes.Equal(old.MCP[name], m.MCP[name]) {
			err = errors.Join(err, x.s.RegisterMCPServer(name, m.MCP[name]))
		}
	}
	if reflect.DeepEqual(old.Tools, m.Tools) && slices.Equal(old.Unlisted, m.Unlisted) {
		return err
	}
	var list []Tool
	for _, t := range m.Tools {
		// A name that providers refuse would fail every request.
		if len(t.Name) > 64 || t.Name == "" || strings.Trim(t.Name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") != "" {
			err = fmt.Errorf("the tool %.70q is left out: a name has up to 64 letters, digits, _ and -", t.Name)
			continue
		}
		list = append(list, Tool{
			Name: t.Name, Description: t.Description, Parameters: t.Parameters, Sequential: t.Sequential, Dormant: t.Dormant,
			Exposure: Exposure(strings.TrimPrefix(t.Exposure, "direct")), OutputSchema: t.OutputSchema, Namespace: t.Namespace, Annotations: t.Annotations,
			Run: func(ctx context.Context, call Call) (Result, error) { return x.runTool(ctx, t.Name, call) },
		})
	}
	x.s.toolset.unlist(m.Unlisted)
	return errors.Join(err, x.s.SetTools(extensionSource, list))
}

// runTool runs an extension's tool inside a call of the runner's, which bounds it, records it and reports what it did.
func (x *Extensions) runTool(ctx context.Context, name string, call Call) (result Result, err error) {
	host, err := x.live(ctx)
	if err != nil {
		return result, err
	}
	if name == codemodeTool {
		x.s.ConnectMCP(ctx, func(mcp.Server) bool { return true }) // a script may call any of their tools
	}
	gate := runner.Call{ID: call.ID, Tool: name}
	if name == "bash" {
		gate.Command = gjson.GetBytes(call.Arguments, "command").String()
	}
	notes, err := x.s.runner.Call(ctx, gate, func(ctx context.Context, _ *runner.Box) error {
		if limit := x.s.runner.Policy().Limits.Call; limit > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("the call was ended by limits.call (%v)", limit))
			defer cancel()
		}
		var answer struct {
			Result Result
			Thrown string
		}
		err := x.following(call.ID, func(partial Result) { call.Update(x.usable(partial)) }, func() error {
			return host.Call(ctx, "tool", event{"id": call.ID, "name": name, "args": call.Arguments, "guarded": x.wants("tool_call")}, &answer)
		})
		if result = x.usable(answer.Result); answer.Thrown != "" {
			err = errors.New(extension.Text(answer.Thrown))
		}
		return cmp.Or(context.Cause(ctx), err)
	})
	if len(notes) > 0 {
		result.note(notes.String())
	}
	return result, err
}

// following passes on a request's progress from the caller's goroutine: the bridge's reader must not wait for the session's listeners.
func (x *Extensions) following(id string, progress func(Result), request func() error) error {
	partials, done := make(chan Result, 1), make(chan error, 1)
	x.updates.Store(id, partials)
	defer x.updates.Delete(id)
	go func() { done <- request() }()
	for {
		select {
		case partial := <-partials:
			progress(partial)
		case err := <-done:
			return err
		}
	}
}

func (x *Extensions) progress(update struct {
	ID      string
	Partial Result
}) error {
	if found, ok := x.updates.Load(update.ID); ok {
		partials := found.(chan Result)
		select {
		case <-partials: // only the latest matters
		default:
		}
		partials <- update.Partial
	}
	return nil
}

// usable leaves nothing in a result that would spoil the session or a request.
func (x *Extensions) usable(result Result) Result {
	result.Content = x.usableContent(result.Content)
	for _, data := range []*json.RawMessage{&result.Details, &result.Structured} {
		if *data, _ = json.Marshal(*data); string(*data) == "null" {
			*data = nil
		}
	}
	return result
}

func (x *Extensions) usableContent(content []llm.Block) (blocks []llm.Block) {
	for _, block := range content {
		switch block.Type {
		case llm.BlockText:
			blocks = append(blocks, llm.Text(block.Text))
		case llm.BlockImage:
			blocks = append(blocks, x.s.usableImage(block))
		}
	}
	return blocks
}

// callFor runs a tool for an extension, as if the model had called it.
func (x *Extensions) callFor(ctx context.Context, parent string, tool Tool, call llm.Block, guarded bool, update func(Result)) ToolEnd {
	ctx, end := runner.Beside(ctx), ToolEnd{CallID: call.ID, Name: call.Name}
	var err error
	if guarded {
		err = x.guard(ctx, parent, &call)
	}
	if err == nil {
		began := time.Now()
		end.Result, err = tool.Run(ctx, Call{call.ID, call.Arguments, func(partial Result) { update(x.s.masked(partial)) }})
		end.DurationMs = new(time.Since(began).Milliseconds())
	}
	if end.IsError = err != nil || end.Result.IsError; err != nil {
		end.Result.note(err.Error())
	}
	if end.Result = x.s.masked(end.Result); guarded && end.DurationMs != nil {
		end = x.amend(ctx, parent, call, end)
	}
	return end
}

func (x *Extensions) callTool(ctx context.Context, call struct {
	ID, Name, Parent string
	Arguments        json.RawMessage
}) (ToolEnd, error) {
	tool, found := findTool(x.s.Tools(), call.Name)
	if !found || tool.Exposure != Codemode && tool.Exposure != Deferred && (tool.Exposure != Direct || !slices.Contains(x.s.ActiveTools(), tool.Name)) {
		return ToolEnd{Result: Text(fmt.Sprintf("there is no tool called %.70q that a tool can call", call.Name)), IsError: true}, nil
	}
	block := llm.Block{ID: extension.Line(call.ID), Name: tool.Name, Arguments: call.Arguments}
	return x.callFor(ctx, extension.Line(call.Parent), tool, block, true, func(Result) {}), nil
}

func (x *Extensions) gateway() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(extension.ModelsPattern, extension.ServeModels(x.hostModels, x.stream))
	mux.HandleFunc("POST /tools", x.serveTool)
	return mux
}

// serveTool runs a built-in tool in the sandbox, in place of Pi's of that name. A sub-agent's calls pass the session's guards too.
func (x *Extensions) serveTool(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Name, ID, Dir string
		Args          json.RawMessage
		Env           []string
		Subagent      bool
	}
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var sending sync.Mutex
	send := func(line any) {
		sending.Lock()
		defer sending.Unlock()
		_ = cmp.Or(json.NewEncoder(w).Encode(line), http.NewResponseController(w).Flush()) // a client that has gone ends the request's context
	}
	s := x.s
	s.mu.Lock()
	options := tools.Options{
		Dir: cmp.Or(call.Dir, s.runner.Dir()), Home: sandbox.HomeDir, CommandPrefix: s.settings.ShellCommandPrefix, KeepImageSize: !s.settings.Images.AutoResize,
		Env: func() []string { return append(s.commandEnv(), call.Env...) }, Structured: s.structured.Load,
	}
	s.mu.Unlock()
	all := tools.All(options)
	i := slices.IndexFunc(all, func(t tools.Tool) bool { return t.Name == call.Name })
	if i < 0 || selects(call.Name, false, s.config.ExcludeTools) {
		send(ToolEnd{Result: Text(fmt.Sprintf("this run has no tool called %.70q", call.Name)), IsError: true})
		return
	}
	block := llm.Block{ID: extension.Line(call.ID), Name: call.Name, Arguments: call.Args}
	send(x.callFor(r.Context(), "", s.gated(all[i]), block, call.Subagent, func(partial Result) { send(event{"partial": partial}) }))
}
