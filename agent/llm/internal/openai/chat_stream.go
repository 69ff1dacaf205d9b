package openai

import (
	"cmp"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

// chunkStream follows the chunks of one completion.
type chunkStream struct {
	*adapter.Reply
	byID     map[string]int // the block of each call
	byIndex  map[int64]int
	lastCall int
	// A completion has one text and one reasoning, whose deltas may alternate.
	text, thinking int
	details        []*detail
	opaque         string // Copilot's sealed reasoning
	tier           string
	usage          gjson.Result // of this chunk
	stopped        error        // the usage, which is billed, comes after it
}

// A detail is one entry of reasoning_details, whose text may come in many chunks.
type detail struct {
	first     gjson.Result
	text      strings.Builder
	signature string
}

func (d *chat) Decode(stream io.Reader, reply *adapter.Reply) error {
	s := &chunkStream{Reply: reply, byID: map[string]int{}, byIndex: map[int64]int{}, lastCall: adapter.None, text: adapter.None, thinking: adapter.None}
	if err := adapter.ReadEvents(stream, s.handle); err != nil || s.stopped != nil {
		return cmp.Or(s.stopped, err)
	}
	s.keepOpaque()
	s.keepDetails()
	if s.StopReason == llm.StopPending && !d.compat.SupportsFinishReason && (s.lastCall == adapter.None || s.whole(s.lastCall)) {
		s.StopReason = llm.StopDone
	}
	return nil
}

func (s *chunkStream) handle(chunk gjson.Result) (err error) {
	chunk.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "id":
			s.ResponseID = cmp.Or(s.ResponseID, value.Str)
		case "model":
			s.SetModel(value.Str)
		case "service_tier":
			s.tier = cmp.Or(value.Str, s.tier)
		case "usage":
			s.noteUsage(value)
		case "choices":
			err = cmp.Or(err, s.choice(value.Get("0")))
		case "error":
			if value.Type != gjson.Null {
				err = adapter.Failure(0, chunk.Raw)
			}
		}
		return true
	})
	setUsage(s.Reply, s.usage, "prompt_tokens", "completion_tokens", s.tier)
	if s.usage = (gjson.Result{}); err != nil {
		s.stopped = err // it says more than a finish reason
	}
	return err
}

func (s *chunkStream) choice(choice gjson.Result) (err error) {
	var native string
	choice.ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == "delta":
			s.delta(value)
		case key.Str == "usage":
			s.noteUsage(value)
		case key.Str == "finish_reason" && value.Str != "":
			s.stopped = cmp.Or(s.stopped, s.Stop(value.Str))
		case key.Str == "error" && value.IsObject():
			err = adapter.Failure(0, choice.Raw)
		case key.Str == "native_finish_reason":
			native = value.Str
		}
		return true
	})
	// OpenRouter calls it a stop when Gemini breaks off after its reasoning.
	if strings.EqualFold(native, "malformed_response") && s.text == adapter.None && s.lastCall == adapter.None {
		s.stopped = cmp.Or(s.stopped, s.Stop(native))
	}
	return err
}

func (s *chunkStream) delta(delta gjson.Result) {
	var content, calls gjson.Result
	var field, reasoning string
	delta.ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == "content", key.Str == "refusal" && value.Str != "":
			content = value
		case key.Str == "tool_calls":
			calls = value
		case key.Str == "reasoning_details":
			s.addDetails(value)
		case key.Str == "reasoning_opaque" && value.Str != "":
			s.opaque = s.Keep(value.Str)
		// Some servers send the same reasoning under two names.
		case isReasoningField(key.Str) && reasoning == "":
			field, reasoning = key.Str, value.Str
		}
		return true
	})
	s.addThinking(field, reasoning)
	s.addText(content.Str)
	for part := range adapter.Elements(content) { // Mistral's
		s.addThinking("", join(part.Get("thinking"), ""))
		s.addText(part.Get("text").Str)
	}
	for call := range adapter.Elements(calls) {
		s.toolCall(call)
	}
}

func (s *chunkStream) addText(text string) {
	if text == "" {
		return
	}
	if s.text == adapter.None {
		s.text = s.Open(llm.Block{Type: llm.BlockText})
	}
	s.Append(s.text, text)
}

func (s *chunkStream) addThinking(field, text string) {
	if text != "" {
		s.Append(s.thinkingBlock(field), text)
	}
}

func (s *chunkStream) thinkingBlock(field string) int {
	if s.thinking == adapter.None {
		s.thinking = s.Open(llm.Block{Type: llm.BlockThinking, Signature: field})
	}
	return s.thinking
}

// toolCall finds the call that a delta belongs to. Servers repeat, skip and leave out indexes, so an id decides where there is one.
func (s *chunkStream) toolCall(delta gjson.Result) {
	id, index, name := delta.Get("id").Str, delta.Get("index"), delta.Get("function.name").Str
	arguments := delta.Get("function.arguments").String()
	i, known := s.byIndex[index.Int()]
	switch {
	case id != "" && known && s.Content[i].ID == id:
	case id != "":
		// One id for several calls is told apart by a new index with a name.
		newIndex := index.Exists() && !known
		i, known = s.byID[id]
		known = known && (!newIndex || name == "" || !s.whole(i))
	case !index.Exists() || !known && name == "":
		i, known = s.lastCall, s.lastCall != adapter.None
	}
	if !known || name != "" && strings.HasPrefix(arguments, "{") && s.whole(i) {
		i = s.Open(llm.Block{Type: llm.BlockToolCall, ID: id, Name: name})
		s.byID[s.Content[i].ID] = i
	}
	if s.lastCall = i; len(s.byIndex) <= adapter.MaxBlocks {
		s.byIndex[index.Int()] = i
	}
	b := &s.Content[i]
	b.Name = cmp.Or(b.Name, s.Keep(name))
	b.Signature = cmp.Or(b.Signature, s.Keep(delta.Get("extra_content.google.thought_signature").Str))
	s.Append(i, arguments)
}

// whole reports whether a call's arguments are complete.
func (s *chunkStream) whole(call int) bool {
	arguments := strings.TrimSpace(s.Streamed(call))
	return strings.HasSuffix(arguments, "}") && llm.ValidJSON(arguments)
}

func (s *chunkStream) noteUsage(usage gjson.Result) {
	if usage.IsObject() {
		s.usage = usage
	}
}

func textField(entry gjson.Result) string {
	return map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[entry.Get("type").Str]
}

func (s *chunkStream) addDetails(entries gjson.Result) {
	for entry := range adapter.Elements(entries) {
		if !entry.IsObject() || len(s.details) > adapter.MaxBlocks {
			continue
		}
		field, last := textField(entry), len(s.details)-1
		if field == "" || last < 0 || textField(s.details[last].first) != field || s.details[last].first.Get("index").Int() != entry.Get("index").Int() {
			s.details = append(s.details, &detail{first: gjson.Parse(s.Keep(entry.Raw))})
		}
		d := s.details[len(s.details)-1]
		d.text.WriteString(s.Keep(entry.Get(field).Str))
		d.signature = cmp.Or(d.signature, s.Keep(entry.Get("signature").Str))
	}
}

// keepOpaque stores reasoning_opaque in the signature of the reply's thinking, with the name of the field that had the text.
func (s *chunkStream) keepOpaque() {
	if s.opaque == "" {
		return
	}
	i, w := s.thinkingBlock(""), jsonw.Writer{}
	w.Object("")
	w.Optional("field", s.Content[i].Signature)
	w.String("reasoning_opaque", s.opaque)
	w.End()
	s.Content[i].Signature = string(w.B)
}

// keepDetails stores reasoning_details as the signature of the reply's thinking, to be sent back whole.
func (s *chunkStream) keepDetails() {
	if len(s.details) == 0 {
		return
	}
	var w jsonw.Writer
	w.Array("")
	for _, d := range s.details {
		field := textField(d.first)
		w.Object("")
		d.first.ForEach(func(key, value gjson.Result) bool {
			if key.Str != field && key.Str != "signature" {
				w.Member(key.Str, value.Raw)
			}
			return true
		})
		if field != "" {
			w.String(field, d.text.String())
		}
		w.Optional("signature", d.signature)
		w.End()
	}
	w.EndArray()
	i := s.thinkingBlock("")
	s.Content[i].Signature = string(w.B)
}
