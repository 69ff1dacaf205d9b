// Package gemini speaks Google's generateContent API, at the Gemini API and on Vertex AI.
//
// It does not use Google's SDK, which takes no encoded body and converts the whole history again for each request.
package gemini

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

type generate struct {
	adapter.Config
	modern bool // Gemini 3 or later
	compat struct {
		ThinkingConfig     string
		RequiresToolCallID bool
	}
	emptyReplies atomic.Int32 // in a row
	// locate returns the URL of the model's collection, and pairs of headers that authorise the call.
	locate func(context.Context, *adapter.Call) (string, []string, error)
}

// New returns a client for the Gemini API.
func New(config adapter.Config) (llm.Client, error) {
	return newClient(config, func(_ context.Context, call *adapter.Call) (string, []string, error) {
		return strings.TrimRight(config.Model.BaseURL, "/") + "/models/", []string{"X-Goog-Api-Key", call.Key}, nil
	})
}

func newClient(config adapter.Config, locate func(context.Context, *adapter.Call) (string, []string, error)) (llm.Client, error) {
	d := &generate{Config: config, locate: locate}
	d.modern = regexp.MustCompile(`gemini-([3-9]|[a-z-]+-latest)`).MatchString(config.Model.ID)
	d.compat.RequiresToolCallID = d.modern
	if d.modern || strings.Contains(config.Model.ID, "gemma-4") {
		d.compat.ThinkingConfig = "level"
	}
	return adapter.New(config, d), config.Compat(&d.compat)
}

func (d *generate) Open(w *jsonw.Writer, call *adapter.Call) {
	w.Object("")
	if len(call.Tools) > 0 {
		w.Array("tools")
		w.Object("")
		w.Array("functionDeclarations")
		for _, tool := range call.Tools {
			w.Object("")
			tool.Parameters = adapter.RewriteObjects(tool.Parameters, `"const"`, constAsEnum)
			adapter.WriteTool(w, tool, "parametersJsonSchema")
			w.End()
		}
		w.EndArray()
		w.End()
		w.EndArray()
	}
	if !adapter.Blank(call.System) {
		d.writeContent(w, "systemInstruction", "user", []llm.Block{llm.Text(call.System)})
	}
	w.Array("contents")
}

// constAsEnum says the same in the keyword that Gemini heeds, which takes only strings and numbers.
func constAsEnum(schema map[string]any) {
	switch value := schema["const"]; value.(type) {
	case string, json.Number:
		schema["enum"] = []any{value}
		delete(schema, "const")
	}
}

func (d *generate) Turn(w *jsonw.Writer, _ *adapter.Call, turn *adapter.Turn) {
	// Gemini 3 refuses a reply whose first call is unsigned. Google documents this value for calls that another model made.
	first := slices.IndexFunc(turn.Reply, func(b llm.Block) bool { return b.Type == llm.BlockToolCall })
	if d.modern && first >= 0 {
		turn.Reply[first].Signature = cmp.Or(turn.Reply[first].Signature, "skip_thought_signature_validator")
	}
	d.writeContent(w, "", "model", turn.Reply)
	var images []llm.Block
	if !d.modern {
		images = turn.TakeImages(false)
	}
	if len(turn.Results) > 0 {
		w.Object("")
		w.String("role", "user")
		w.Array("parts")
		for _, result := range turn.Results {
			d.writeResult(w, result)
		}
		w.EndArray()
		w.End()
	}
	d.writeContent(w, "", "user", images)
	d.writeContent(w, "", "user", slices.Concat(turn.User...))
}

func (d *generate) writeResult(w *jsonw.Writer, result adapter.Result) {
	w.Object("")
	w.Object("functionResponse")
	w.String("name", result.Name)
	if d.compat.RequiresToolCallID {
		w.String("id", result.CallID)
	}
	w.Object("response")
	if result.IsError {
		w.String("error", result.Text)
	} else {
		w.String("output", result.Text)
	}
	w.End()
	if len(result.Images) > 0 {
		d.writeParts(w, result.Images)
	}
	w.End()
	w.End()
}

func (d *generate) writeContent(w *jsonw.Writer, name, role string, blocks []llm.Block) {
	if len(blocks) > 0 {
		w.Object(name)
		w.String("role", role)
		d.writeParts(w, blocks)
		w.End()
	}
}

func (d *generate) writeParts(w *jsonw.Writer, blocks []llm.Block) {
	w.Array("parts")
	for _, b := range blocks {
		w.Object("")
		switch b.Type {
		case llm.BlockImage:
			w.Object("inlineData")
			w.String("mimeType", b.MimeType)
			w.String("data", b.Data)
			w.End()
		case llm.BlockToolCall:
			w.Object("functionCall")
			w.String("name", b.Name)
			if d.compat.RequiresToolCallID {
				w.String("id", b.ID)
			}
			w.Raw("args", b.Arguments)
			w.End()
		case llm.BlockThinking:
			w.Bool("thought", true)
			w.String("text", b.Text)
		default:
			w.String("text", b.Text)
		}
		w.Optional("thoughtSignature", b.Signature)
		w.End()
	}
	w.EndArray()
}

func (d *generate) Close(w *jsonw.Writer, call *adapter.Call) {
	w.EndArray()
	w.Object("generationConfig")
	w.Int("maxOutputTokens", int64(call.OutputLimit()))
	if d.Model.Reasoning {
		w.Object("thinkingConfig")
		w.Bool("includeThoughts", call.Thinks())
		switch {
		case !call.Thinks():
			w.Int("thinkingBudget", 0)
		case d.compat.ThinkingConfig == "level":
			w.String("thinkingLevel", strings.ToUpper(call.Effort()))
		case strings.Contains(d.Model.ID, "flash-lite"): // each model has a least budget
			w.Int("thinkingBudget", int64(max(call.ThinkingBudget(), 512)))
		default:
			w.Int("thinkingBudget", int64(max(call.ThinkingBudget(), 128)))
		}
		w.End()
	}
	w.End()
	w.End()
}

func (d *generate) Post(ctx context.Context, call *adapter.Call, body []byte) (*http.Response, error) {
	collection, headers, err := d.locate(ctx, call)
	if err != nil {
		return nil, err
	}
	address := collection + url.PathEscape(strings.TrimPrefix(d.Model.ID, "models/")) + ":streamGenerateContent?alt=sse"
	req, err := adapter.NewRequest(ctx, address, call.Header(headers...), body)
	if err != nil {
		return nil, err
	}
	return d.HTTP.Do(req)
}
