package agent

import (
	"context"
	"errors"
	"strings"

	"pier/agent/extension"
)

// An event is the JSON object of one of Pi's extension events, or of another request to the bridge.
type event map[string]any

func (x *Extensions) wants(kind string) bool {
	m := x.manifest.Load()
	return m != nil && m.Handles(kind)
}

// ask gives an event to its handlers, if it has any, and reports whether they answered.
func (x *Extensions) ask(ctx context.Context, e event, result any) bool {
	if !x.wants(e["type"].(string)) {
		return false
	}
	host, err := x.live(ctx)
	return err == nil && x.askHost(ctx, host, e, result)
}

// tell is ask for an event that needs no answer, and is not worth a new host.
func (x *Extensions) tell(ctx context.Context, e event) {
	if host := x.host.Load(); host != nil {
		x.askHost(ctx, host, e, nil)
	}
}

func (x *Extensions) askHost(ctx context.Context, host *extension.Host, e event, result any) bool {
	kind := e["type"].(string)
	if !x.wants(kind) {
		return false
	}
	err := host.Ask(ctx, "event", e, result)
	if err != nil && ctx.Err() == nil && !errors.Is(err, extension.ErrEnded) {
		x.failed("", kind, err.Error())
	}
	return err == nil
}

// post is tell for a caller that cannot wait.
func (x *Extensions) post(e event) {
	if x.wants(e["type"].(string)) {
		x.notify("event", e)
	}
}

func (x *Extensions) notify(method string, params any) {
	if host := x.host.Load(); host != nil {
		host.Notify(method, params)
	}
}

func (x *Extensions) failed(path, during, text string) {
	if set := x.current.Load(); set != nil && set.staged.Load() != nil {
		path, text = set.staged.Load().Reword(path), set.staged.Load().Reword(text)
	}
	u := extension.Update{Kind: extension.Failure, Key: extension.Line(path), Text: x.s.runner.Mask(extension.Line(text)), Lines: []string{extension.Line(during)}}
	if x.show(u); x.ui == nil {
		x.s.notice(DescribeFailure(u))
	}
}

// DescribeFailure words an [extension.Failure].
func DescribeFailure(u extension.Update) string {
	return strings.TrimSpace("the extension "+u.Key) + " failed in " + u.Lines[0] + ": " + u.Text
}
