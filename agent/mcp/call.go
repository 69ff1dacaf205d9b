package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"pier/agent/llm"
	"pier/agent/tools/picture"
	"pier/runner"
)

// What one result may add to the model's context.
const (
	maxText        = 20 << 10
	maxAttachments = 10
)

// ResultSchema describes [Result.Whole].
const ResultSchema = `{"type":"object","properties":{"content":{"type":"array","items":{"type":"object"}},"structuredContent":{},"isError":{"type":"boolean"}}}`

// A Call is one use of a tool.
type Call struct {
	ID        string
	Arguments json.RawMessage
	Progress  func(text string)
}

// A Result is what came of a call.
type Result struct {
	Content []llm.Block
	Details json.RawMessage
	IsError bool
	// Whole is the server's result with nothing cut, for a script.
	Whole json.RawMessage
	Notes runner.Notes
}

// Call calls a tool, after connecting to its server if need be. A call that may have reached the server is never repeated.
func (s *Set) Call(ctx context.Context, tool Tool, call Call) (result Result, err error) {
	if tool.Server == "" {
		return s.callResourceTool(ctx, tool.Name, call)
	}
	var answer *sdk.CallToolResult
	result.Notes, err = s.request(ctx, tool.Server, tool.Name, call, func(ctx context.Context, l *link, token string) (err error) {
		c, err := s.find(tool.Server)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(c.status.Load().Tools, func(t Tool) bool { return t.Own == tool.Own && t.Exposure != Hidden }) {
			return errors.New("it no longer offers this tool")
		}
		params := &sdk.CallToolParams{Name: tool.Own, Arguments: call.Arguments}
		params.SetProgressToken(token)
		answer, err = l.session.CallTool(ctx, params)
		return err
	})
	if err != nil {
		return result, err
	}
	answer.Meta, answer.Content = nil, slices.DeleteFunc(answer.Content, func(c sdk.Content) bool { return c == nil })
	out := output{set: s, server: tool.Server}
	for _, content := range answer.Content {
		out.add(ctx, content)
	}
	hasText := slices.ContainsFunc(answer.Content, func(c sdk.Content) bool {
		text, ok := c.(*sdk.TextContent)
		return ok && text.Text != ""
	})
	if !hasText && answer.StructuredContent != nil {
		data, _ := json.Marshal(answer.StructuredContent) // it came from JSON
		out.write(string(data))
	}
	result.IsError, result.Whole = answer.IsError, s.encode(answer)
	out.finish(ctx, tool.Own, &result)
	return result, nil
}

// encode returns masked JSON, or nil if masking has spoilt it.
func (s *Set) encode(value any) json.RawMessage {
	data, _ := json.Marshal(value) // it came from JSON
	if data = []byte(s.remote.Mask(string(data))); !json.Valid(data) {
		return nil
	}
	return data
}

// request passes work on a server's session through the gate.
func (s *Set) request(ctx context.Context, server, tool string, call Call, work func(ctx context.Context, l *link, token string) error) (runner.Notes, error) {
	c, err := s.find(server)
	if err != nil {
		return nil, err
	}
	progress := func(text string) {
		if call.Progress != nil {
			call.Progress(s.clean(text, 1000))
		}
	}
	for again := true; ; again = false {
		l, err := s.connect(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("the MCP server %s is not connected: %w", server, err)
		}
		var reached atomic.Bool
		notes, err := s.gate(context.WithValue(ctx, reachedKey{}, &reached), l, runner.Call{ID: call.ID, Tool: tool, Arguments: string(call.Arguments)}, func(ctx context.Context) error {
			if limit := s.remote.Policy().Limits.Call; limit > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("it ran past limits.call (%v)", limit))
				defer cancel()
			}
			return l.timed(ctx, c.server.timeout(usualTimeout), progress, func(ctx context.Context, token string) error { return work(ctx, l, token) })
		})
		switch {
		case err == nil:
			if l.stale.Load() {
				_, _ = s.connect(ctx, c) // its status tells of a failure
			}
			return notes, nil
		case errors.Is(err, sdk.ErrSessionMissing):
			if l.end(err); again && !reached.Load() {
				continue
			}
		case serversRefusal(err):
			l.stale.Store(true) // the tool may have gone or changed without a word
		}
		var log *tail
		if l.life.Err() != nil || errors.Is(err, sdk.ErrConnectionClosed) {
			log = l.log
		}
		return nil, fmt.Errorf("the MCP server %s: %w", server, s.explain(err, notes, log))
	}
}

// output turns a server's content into the model's.
type output struct {
	set         *Set
	server      string
	text        strings.Builder
	images      []llm.Block
	attachments int
}

func (o *output) write(text string) {
	if o.text.Len() > 0 {
		o.text.WriteByte('\n')
	}
	o.text.WriteString(text)
}

func (o *output) add(ctx context.Context, content sdk.Content) {
	switch c := content.(type) {
	case *sdk.TextContent:
		o.write(c.Text)
	case *sdk.ImageContent:
		o.attach(ctx, c.MIMEType, c.Data)
	case *sdk.AudioContent:
		o.attach(ctx, c.MIMEType, c.Data)
	case *sdk.ResourceLink:
		o.write(fmt.Sprintf("[Resource %s: %s. %s reads it, from the server %s.]", c.URI, strings.TrimSpace(c.Name+" "+c.Description), ReadResource, o.server))
	case *sdk.EmbeddedResource:
		o.addResource(ctx, c.Resource)
	}
}

func (o *output) addResource(ctx context.Context, r *sdk.ResourceContents) {
	switch {
	case r == nil:
	case r.Blob == nil:
		o.write(r.Text)
	case strings.HasPrefix(r.MIMEType, "text/") && utf8.Valid(r.Blob):
		o.write(string(r.Blob))
	default:
		o.attach(ctx, r.MIMEType, r.Blob)
	}
}

// attach goes by the content and not by its label: a broken image in the history would fail every later request.
func (o *output) attach(ctx context.Context, mimeType string, data []byte) {
	if o.attachments++; o.attachments > maxAttachments {
		if o.attachments == maxAttachments+1 {
			o.write(fmt.Sprintf("[Only the first %d images and files are kept.]", maxAttachments))
		}
		return
	}
	data = []byte(o.set.remote.Mask(string(data)))
	if image, err := picture.Prepare(data, !o.set.options.KeepImageSize); err == nil {
		o.images = append(o.images, llm.Image(image.MimeType, image.Base64))
		return
	}
	mimeType, _, _ = mime.ParseMediaType(mimeType) // one that cannot be read is left out
	path, err := o.set.save(ctx, data, ".bin")
	o.write(fmt.Sprintf("[%d bytes of %.100q: %s]", len(data), mimeType, saved(path, err)))
}

func saved(path string, err error) string {
	if err != nil {
		return "they could not be saved: " + err.Error()
	}
	return "saved in " + path
}

// save puts data where the model's tools can read it.
func (s *Set) save(ctx context.Context, data []byte, ending string) (path string, err error) {
	r, err := s.options.Sandbox()
	if err != nil {
		return "", err
	}
	path = "/tmp/mcp-" + strings.ToLower(rand.Text()[:10]) + ending
	_, err = r.Call(ctx, runner.Call{Tool: "mcp output", Path: path}, func(ctx context.Context, box *runner.Box) error {
		return box.WriteFile(ctx, path, data)
	})
	return path, err
}

func (o *output) finish(ctx context.Context, tool string, result *Result) {
	details := struct {
		Server string `json:"server"`
		Tool   string `json:"tool"`
		Path   string `json:"fullOutputPath,omitempty"`
	}{Server: o.server, Tool: tool}
	text := o.set.clean(o.text.String(), maxUnasked)
	if len(text) > maxText {
		path, err := o.set.save(ctx, []byte(text), ".txt")
		if err == nil {
			details.Path = path
		}
		cut := fmt.Sprintf("\n[%d bytes are left out here. All of them are %s]\n", len(text)-maxText, saved(path, err))
		text = strings.ToValidUTF8(text[:maxText/2]+cut+text[len(text)-maxText/2:], "")
	}
	if text == "" && len(o.images) == 0 {
		text = "(The tool returned nothing.)"
	}
	if result.Details, result.Content = o.set.encode(details), o.images; text != "" {
		result.Content = append([]llm.Block{llm.Text(text)}, o.images...)
	}
}
