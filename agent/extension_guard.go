package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"pier/agent/extension"
	"pier/agent/llm"
	"pier/runner"
	"pier/sandbox/wire"
)

func toolEvent(kind, parent string, call llm.Block) event {
	e := event{"type": kind, "toolCallId": call.ID, "toolName": call.Name, "input": call.Arguments}
	if parent != "" {
		e["parentToolCallId"] = parent
	}
	return e
}

// errTerminate marks a blocked call after which the extension wants no further request.
var errTerminate = errors.New("")

// guardOnceLoaded is guard for the model's own calls. A run can begin just before a reload, during which no guard is known.
// An extension's calls cannot wait so, since they may be part of its start.
func (x *Extensions) guardOnceLoaded(ctx context.Context, call *llm.Block) error {
	for {
		set := x.current.Load()
		if err := x.Ready(ctx); ctx.Err() != nil {
			return errors.New(stoppedFirst)
		} else if err != nil {
			return x.refuse(*call, fmt.Errorf("not run: %w", err))
		}
		if err := x.guard(ctx, "", call); err != nil || x.current.Load() == set {
			return err
		}
	}
}

// guard lets extensions block a call or change its arguments. Without their answer, the call does not run.
// The policy comes after this, so it judges what is to run.
func (x *Extensions) guard(ctx context.Context, parent string, call *llm.Block) error {
	if !x.wants("tool_call") {
		return nil
	}
	var verdict struct {
		Block, Terminate bool
		Reason           string
		Input            json.RawMessage
	}
	host, err := x.live(ctx)
	if err == nil {
		err = host.Demand(ctx, "event", toolEvent("tool_call", parent, *call), &verdict)
	}
	switch {
	case ctx.Err() != nil:
		return errors.New(stoppedFirst)
	case err != nil:
		err = fmt.Errorf("not run: an extension guards tool calls, and did not pass this one: %w", err)
	case verdict.Block && verdict.Terminate:
		err = fmt.Errorf("%s%w", cmp.Or(extension.Text(verdict.Reason), "an extension blocked this call"), errTerminate)
	case verdict.Block:
		err = errors.New(cmp.Or(extension.Text(verdict.Reason), "an extension blocked this call"))
	case !gjson.ParseBytes(verdict.Input).IsObject():
		err = errors.New("not run: an extension left the call with no arguments")
	default:
		call.Arguments = verdict.Input
		return nil
	}
	return x.refuse(*call, err)
}

// refuse records why a call does not run, and returns that.
func (x *Extensions) refuse(call llm.Block, err error) error {
	arguments := gjson.ParseBytes(call.Arguments)
	x.s.runner.Refuse(runner.Call{ID: call.ID, Tool: call.Name, Command: arguments.Get("command").Str, Path: arguments.Get("path").Str}, err)
	return err
}

// amend lets extensions change the result of a call that has run.
func (x *Extensions) amend(ctx context.Context, parent string, call llm.Block, end ToolEnd) ToolEnd {
	if !x.wants("tool_result") {
		return end
	}
	e := toolEvent("tool_result", parent, call)
	e["content"], e["isError"] = end.Result.Content, end.IsError
	for name, data := range map[string]json.RawMessage{"details": end.Result.Details, "structuredContent": end.Result.Structured} {
		if data != nil {
			e[name] = data
		}
	}
	var changed *Result
	if !x.ask(ctx, e, &changed) && ctx.Err() == nil {
		// The handler may be there to keep something from the model.
		changed = &Result{Content: []llm.Block{llm.Text("The call ran, but its result is withheld: an extension checks results, and did not answer.")}, IsError: true}
	}
	if changed != nil {
		end.IsError, changed.IsError, changed.Terminate = changed.IsError, false, end.Result.Terminate
		end.Result = x.s.masked(x.usable(*changed))
	}
	return end
}

// userBash lets an extension run a command of the user's in its own way, and reports whether one did.
func (x *Extensions) userBash(ctx context.Context, command string, excluded bool) (ran wire.ExecResult, handled bool, err error) {
	if !x.wants("user_bash") {
		return ran, false, nil
	}
	var result *struct {
		Output   string
		ExitCode int
	}
	host, err := x.live(ctx)
	if err == nil {
		err = host.Ask(ctx, "event", event{"type": "user_bash", "command": command, "excludeFromContext": excluded, "cwd": x.s.runner.Dir()}, &result)
	}
	if result != nil {
		ran.Text, ran.ExitCode = result.Output[max(0, len(result.Output)-wire.MaxOutputBytes):], result.ExitCode
		ran.TotalBytes = int64(len(ran.Text))
	}
	return ran, result != nil || err != nil, err
}
