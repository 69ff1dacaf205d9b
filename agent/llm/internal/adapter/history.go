package adapter

import (
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strconv"
	"strings"

	"pier/agent/llm"
	"pier/internal/jsonw"
)

// A Turn is a reply and all that follows it before the next one. The first turn has no reply.
// No text in it is blank unless Gemini has signed it, every signature is the model's own, and Results answers the reply's calls in order.
type Turn struct {
	Reply   []llm.Block
	Results []Result
	User    [][]llm.Block // the content of each user message
	Last    bool
}

// A Result answers a tool call.
type Result struct {
	CallID, Name string
	Text         string // never blank
	Images       []llm.Block
	IsError      bool

	storedID string
	answered bool
}

// TakeImages takes the images out of the results that cannot hold them, and returns each set under a line that names its call.
// With onlyErrors, those are the failed results, in which Claude takes only text.
func (t *Turn) TakeImages(onlyErrors bool) (blocks []llm.Block) {
	for i := range t.Results {
		if result := &t.Results[i]; len(result.Images) > 0 && (result.IsError || !onlyErrors) {
			blocks = append(append(blocks, llm.Text("From the call "+result.CallID+" to "+result.Name+":")), result.Images...)
			result.Images = nil
		}
	}
	return blocks
}

// history is the start of a body: every turn but the last, which can still grow.
type history struct {
	system   string
	tools    []llm.Tool
	messages []*llm.Message // those that bytes covers, and the reply that opens the next turn
	bytes    []byte
	size     int
	callIDs  map[string]bool
}

// encode returns the body for call. If past is a prefix of it, only the turns after that are written.
func encode(past *history, dialect Dialect, call *Call) (*history, []byte) {
	h, w := past, &jsonw.Writer{}
	if h == nil || h.system != call.System || !slices.EqualFunc(h.tools, call.Tools, sameTool) ||
		len(h.messages) > len(call.Messages) || !slices.Equal(h.messages, call.Messages[:len(h.messages)]) {
		h = &history{system: call.System, tools: slices.Clone(call.Tools), size: len(call.System), callIDs: map[string]bool{}}
		w.B = make([]byte, 0, capacityFor(call))
		dialect.Open(w, call)
		h.bytes = w.B
	}
	w.B = h.bytes

	var turn Turn
	for i := max(len(h.messages)-1, 0); i < len(call.Messages); i++ {
		switch m := call.Messages[i]; m.Role {
		case llm.RoleAssistant:
			blocks := replyBlocks(m, call.Model)
			if len(blocks) > 0 && len(turn.Results)+len(turn.User) > 0 {
				h.size += turn.size()
				dialect.Turn(w, call, &turn)
				h.bytes = w.B
				h.messages = append(h.messages, call.Messages[len(h.messages):i+1]...)
				turn = Turn{}
			}
			h.addReply(&turn, blocks, m, call.Model)
		case llm.RoleToolResult:
			turn.answer(m, call.Model)
		default:
			if blocks := userBlocks(m, call.Model); len(blocks) > 0 {
				turn.User = append(turn.User, blocks)
			}
		}
	}
	turn.Last, call.inputBytes = true, h.size+turn.size()
	dialect.Turn(w, call, &turn)
	for _, result := range turn.Results {
		delete(h.callIDs, result.CallID)
	}
	for _, tool := range call.Tools {
		call.inputBytes += len(tool.Description) + len(tool.Parameters)
	}
	dialect.Close(w, call)
	h.bytes = w.B[:len(h.bytes)]
	return h, w.B
}

func sameTool(a, b llm.Tool) bool {
	return a.Name == b.Name && a.Description == b.Description && string(a.Parameters) == string(b.Parameters)
}

// capacityFor spares a resumed session the copies of a growing buffer.
func capacityFor(call *Call) int {
	size := len(call.System) + 16<<10
	for _, m := range call.Messages {
		for i := range m.Content {
			b := &m.Content[i]
			size += len(b.Text) + len(b.Data) + len(b.Arguments) + len(b.Signature) + 128
		}
	}
	return size + size/4
}

// addReply gives each call an id that the model accepts, and an error as its result until the real one is found.
func (h *history) addReply(turn *Turn, blocks []llm.Block, from *llm.Message, model *llm.Model) {
	own := madeBy(from, model)
	for _, b := range blocks {
		if b.Type == llm.BlockToolCall {
			stored := b.ID
			// The Responses API gives a call two ids, which are stored as "call|item".
			// The item's id goes back only to its own model, and only once.
			if id, item, found := strings.Cut(b.ID, "|"); found && strings.HasSuffix(string(from.API), "-responses") {
				b.ID = id
				if own && !h.callIDs[id] {
					b.Signature = item
				}
			}
			if b.ID == "" || !own && !portableID(b.ID, model) {
				b.ID = shortID(stored)
			}
			for n := len(h.callIDs); h.callIDs[b.ID]; n++ {
				b.ID = shortID(stored + strconv.Itoa(n))
			}
			h.callIDs[b.ID] = true
			turn.Results = append(turn.Results, Result{
				CallID: b.ID, Name: b.Name, storedID: stored, IsError: true, Text: "The call was interrupted and has no result.",
			})
		}
		turn.Reply = append(turn.Reply, b)
	}
}

// portableID reports whether a model accepts an id that another made. Mistral wants exactly nine letters and digits.
func portableID(id string, model *llm.Model) bool {
	return len(id) <= 40 && !strings.ContainsFunc(id, foreignToNames) && !strings.Contains(model.ID, "stral") && model.Provider != "mistral"
}

func foreignToNames(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}

func shortID(seed string) string {
	sum := sha256.Sum256([]byte(seed))
	return base32.StdEncoding.EncodeToString(sum[:])[:9]
}

// answer fills in the result of the first open call with m's id. A result with no call is left out.
func (t *Turn) answer(m *llm.Message, model *llm.Model) {
	i := slices.IndexFunc(t.Results, func(r Result) bool { return !r.answered && r.storedID == m.ToolCallID })
	if i < 0 {
		return
	}
	result := &t.Results[i]
	result.answered, result.IsError = true, m.IsError
	var texts []string
	for _, b := range visible(m.Content, model) {
		if b.Type == llm.BlockImage {
			result.Images = append(result.Images, b)
		} else {
			texts = append(texts, b.Text)
		}
	}
	switch {
	case len(texts) > 0:
		result.Text = strings.Join(texts, "\n")
	case len(result.Images) > 0:
		result.Text = "(an image)"
	default:
		result.Text = "(no output)"
	}
}

// size is the turn's length as text, counting an image as the text that costs about as many tokens.
func (t *Turn) size() int {
	size := sizeOf(t.Reply)
	for _, result := range t.Results {
		size += len(result.Text) + sizeOf(result.Images)
	}
	for _, blocks := range t.User {
		size += sizeOf(blocks)
	}
	return size
}

func sizeOf(blocks []llm.Block) (size int) {
	for i := range blocks {
		size += len(blocks[i].Text) + len(blocks[i].Arguments) + min(len(blocks[i].Data), 4800)
	}
	return size
}
