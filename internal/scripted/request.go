package scripted

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// A Request is what a client sent, in one form for all the APIs.
type Request struct {
	API    string
	Path   string
	Header http.Header
	Body   []byte
	Time   time.Time

	Model    string
	System   string
	Tools    []string // their names
	Messages []Message
}

// A Message is the user's, the assistant's, or a tool's result.
type Message struct {
	Role     string // "user", "assistant" or "tool"
	Text     string
	Images   int
	Thinking string
	Signed   bool // the thinking came back with its signature
	Calls    []Call
	CallID   string // of a result
	IsError  bool   // only the Messages API says
}

// Get looks up a gjson path in the body.
func (r Request) Get(path string) gjson.Result { return gjson.GetBytes(r.Body, path) }

// Results returns the text of every tool result, in order.
func (r Request) Results() []string {
	var results []string
	for _, m := range r.Messages {
		if m.Role == "tool" {
			results = append(results, m.Text)
		}
	}
	return results
}

// News returns the text of the messages after the last reply.
func (r Request) News() string {
	var news []string
	for _, m := range r.Messages {
		if news = append(news, m.Text); m.Role == "assistant" {
			news = nil
		}
	}
	return strings.Join(news, "\n")
}

// signature is what the server signs thinking with. It depends on nothing else, so that it holds in a resumed session.
func (r *Request) signature(thinking string) string {
	sum := sha256.Sum256([]byte(r.API + "\x00" + r.Model + "\x00" + thinking))
	return hex.EncodeToString(sum[:12])
}

func (r *Request) parse(path string) error {
	if !utf8.Valid(r.Body) || !gjson.ValidBytes(r.Body) {
		return errors.New("the body is not JSON")
	}
	body := gjson.ParseBytes(r.Body)
	seen := map[string]bool{}
	for _, key := range body.Get("@keys").Array() {
		if seen[key.Str] {
			return fmt.Errorf("%s is given twice", key.Str)
		}
		seen[key.Str] = true
	}
	if r.Model = body.Get("model").Str; r.Model == "" || !body.Get("stream").Bool() {
		return errors.New("a request needs a model and stream: true")
	}
	var err error
	switch {
	case strings.HasSuffix(path, "/v1/chat/completions"):
		r.API = Completions
		err = cmp.Or(r.parseTools(body, "function.name", "function.parameters"), each(body.Get("messages"), r.parseChatMessage))
	case strings.HasSuffix(path, "/v1/responses"):
		r.API, r.System = Responses, body.Get("instructions").Str
		err = cmp.Or(r.parseTools(body, "name", "parameters"), each(body.Get("input"), r.parseItem))
	case strings.HasSuffix(path, "/v1/messages") && !strings.HasSuffix(path, "/v1/v1/messages"):
		r.API = Messages
		err = cmp.Or(r.parseTools(body, "name", "input_schema"), r.parseAnthropic(body))
	default:
		return fmt.Errorf("no API at %s", path)
	}
	return cmp.Or(err, r.checkHistory())
}

func each(list gjson.Result, visit func(gjson.Result) error) error {
	for i, element := range list.Array() {
		if err := visit(element); err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
	}
	return nil
}

func legalName(name string, limit int) bool {
	return name != "" && len(name) <= limit && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == ""
}

func (r *Request) parseTools(body gjson.Result, name, schema string) error {
	return each(body.Get("tools"), func(tool gjson.Result) error {
		r.Tools = append(r.Tools, tool.Get(name).Str)
		if !legalName(tool.Get(name).Str, 64) || tool.Get(schema+".type").Str != "object" {
			return fmt.Errorf("bad tool %s", tool.Raw)
		}
		for _, keyword := range []string{"anyOf", "oneOf", "allOf", "enum", "not"} {
			if tool.Get(schema + "." + keyword).Exists() {
				return fmt.Errorf("the schema of %s has %s at the top", tool.Get(name).Str, keyword)
			}
		}
		return nil
	})
}

// addContent reads a string or a list of parts, whose types are named text and image.
func (m *Message) addContent(content gjson.Result, text, image string) error {
	if !content.IsArray() {
		m.addText(content.Str)
		return nil
	}
	return each(content, func(part gjson.Result) error { return m.addPart(part, text, image) })
}

func (m *Message) addPart(part gjson.Result, text, image string) error {
	switch kind := part.Get("type").Str; kind {
	case text:
		if strings.TrimSpace(part.Get("text").Str) == "" {
			return errors.New("a text block is empty")
		}
		m.addText(part.Get("text").Str)
	case image:
		_, inURL, _ := strings.Cut(part.Get("image_url").Str+part.Get("image_url.url").Str, ";base64,")
		data, err := base64.StdEncoding.DecodeString(inURL + part.Get("source.data").Str)
		if err != nil || !strings.HasPrefix(http.DetectContentType(data), "image/") {
			return errors.New("an image is broken")
		}
		m.Images++
	default:
		return fmt.Errorf("a block of type %q does not belong here", kind)
	}
	return nil
}

func (m *Message) addText(text string) {
	if m.Text != "" && text != "" {
		m.Text += "\n"
	}
	m.Text += text
}

func (r *Request) add(role string) *Message {
	r.Messages = append(r.Messages, Message{Role: role})
	return &r.Messages[len(r.Messages)-1]
}

func (r *Request) addSystem(content gjson.Result, text string) error {
	m := Message{Text: r.System}
	err := m.addContent(content, text, "")
	r.System = m.Text
	return err
}

func (r *Request) parseChatMessage(message gjson.Result) error {
	role, content := message.Get("role").Str, message.Get("content")
	switch role {
	case "system", "developer":
		return r.addSystem(content, "text")
	case "user":
		return r.add(role).addContent(content, "text", "image_url")
	case "tool", "assistant":
		m := r.add(role)
		m.CallID, m.Thinking = message.Get("tool_call_id").Str, message.Get("reasoning_content").Str
		for _, call := range message.Get("tool_calls").Array() {
			m.Calls = append(m.Calls, Call{call.Get("id").Str, call.Get("function.name").Str, []byte(call.Get("function.arguments").Str)})
		}
		return m.addContent(content, "text", "")
	}
	return fmt.Errorf("unknown role %q", role)
}

func (r *Request) parseItem(item gjson.Result) error {
	// A reply is several items.
	reply := func() *Message {
		if n := len(r.Messages); n > 0 && r.Messages[n-1].Role == "assistant" {
			return &r.Messages[n-1]
		}
		return r.add("assistant")
	}
	kind := cmp.Or(item.Get("role").Str, item.Get("type").Str)
	prefix := map[string]string{"assistant": "msg", "reasoning": "rs_", "function_call": "fc_"}[kind]
	if id := item.Get("id"); id.Exists() && (!legalName(id.Str, 64) || !strings.HasPrefix(id.Str, prefix)) {
		return fmt.Errorf("bad item id %s", id.Raw)
	}
	switch kind {
	case "system", "developer":
		return r.addSystem(item.Get("content"), "input_text")
	case "user":
		return r.add("user").addContent(item.Get("content"), "input_text", "input_image")
	case "assistant":
		return reply().addContent(item.Get("content"), "output_text", "")
	case "reasoning":
		return r.addThinking(reply(), item.Get("summary.0.text").Str, item.Get("encrypted_content").Str)
	case "function_call":
		m := reply()
		m.Calls = append(m.Calls, Call{item.Get("call_id").Str, item.Get("name").Str, []byte(item.Get("arguments").Str)})
		return nil
	case "function_call_output":
		m := r.add("tool")
		m.CallID = item.Get("call_id").Str
		return m.addContent(item.Get("output"), "input_text", "input_image")
	}
	return fmt.Errorf("unknown item %q", kind)
}

func (r *Request) addThinking(m *Message, text, signature string) error {
	if signature != r.signature(text) {
		return errors.New("a thinking signature is not this model's")
	}
	m.Thinking, m.Signed = m.Thinking+text, true
	return nil
}

func (r *Request) parseAnthropic(body gjson.Result) error {
	limit, budget := body.Get("max_tokens").Int(), body.Get("thinking.budget_tokens")
	switch {
	case r.Header.Get("Anthropic-Version") == "":
		return errors.New("anthropic-version is missing")
	case limit < 1 || budget.Exists() && (budget.Int() < 1024 || budget.Int() >= limit):
		return errors.New("max_tokens must be above the thinking budget, and that at least 1024")
	case strings.Count(body.Raw, `"cache_control":{`) > 4:
		return errors.New("more than four cache breakpoints")
	}
	return cmp.Or(r.addSystem(body.Get("system"), "text"), each(body.Get("messages"), r.parseAnthropicMessage))
}

func (r *Request) parseAnthropicMessage(message gjson.Result) error {
	m, content := Message{Role: message.Get("role").Str}, message.Get("content")
	if m.Role != "user" && m.Role != "assistant" {
		return fmt.Errorf("unknown role %q", m.Role)
	}
	if !content.IsArray() {
		r.add(m.Role).Text = content.Str
		return nil
	}
	results := 0
	err := each(content, func(block gjson.Result) error {
		switch m.Role + " " + block.Get("type").Str {
		case "assistant thinking":
			return r.addThinking(&m, block.Get("thinking").Str, block.Get("signature").Str)
		case "assistant tool_use":
			m.Calls = append(m.Calls, Call{block.Get("id").Str, block.Get("name").Str, []byte(block.Get("input").Raw)})
			return nil
		case "user tool_result":
			if results++; m.Text != "" || m.Images > 0 {
				return errors.New("tool results must come first")
			}
			result := r.add("tool")
			result.CallID, result.IsError = block.Get("tool_use_id").Str, block.Get("is_error").Bool()
			return result.addContent(block.Get("content"), "text", "image")
		}
		return m.addPart(block, "text", "image")
	})
	if results == 0 || m.Text != "" || m.Images > 0 {
		r.Messages = append(r.Messages, m)
	}
	return err
}

// checkHistory holds the rules that the APIs share.
func (r *Request) checkHistory() error {
	if len(r.Messages) == 0 || r.Messages[len(r.Messages)-1].Role == "assistant" {
		return errors.New("the conversation must end with the user's message or a tool result")
	}
	idLimit := map[string]int{Completions: 40, Responses: 64, Messages: 64}[r.API]
	open, used := map[string]bool{}, map[string]bool{}
	for i, m := range r.Messages {
		switch {
		case m.Role == "tool" && !open[m.CallID]:
			return fmt.Errorf("message %d: result %q answers no open call", i, m.CallID)
		case m.Role == "tool":
			delete(open, m.CallID)
		case len(open) > 0:
			return fmt.Errorf("message %d: a call before it has no result", i)
		case strings.TrimSpace(m.Text) == "" && m.Images+len(m.Calls) == 0:
			return fmt.Errorf("message %d is empty", i)
		}
		for _, call := range m.Calls {
			if !legalName(call.ID, idLimit) || used[call.ID] {
				return fmt.Errorf("message %d: call id %q is malformed or repeated", i, call.ID)
			}
			if !legalName(call.Name, 64) || !gjson.ValidBytes(call.Args) || !gjson.ParseBytes(call.Args).IsObject() {
				return fmt.Errorf("message %d: call %q has a bad name or arguments", i, call.ID)
			}
			open[call.ID], used[call.ID] = true, true
		}
	}
	if len(open) > 0 {
		return errors.New("the last call has no result")
	}
	return nil
}
