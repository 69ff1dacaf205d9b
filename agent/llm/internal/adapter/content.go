package adapter

import (
	"cmp"
	"fmt"
	"strings"

	"pier/agent/llm"
)

func madeBy(m *llm.Message, model *llm.Model) bool {
	return m.Provider == model.Provider && m.API == model.API && m.Model == model.ID
}

// Blank reports whether text has nothing but white space, which several APIs refuse.
func Blank(text string) bool { return strings.TrimSpace(text) == "" }

// replyBlocks returns what model can be sent of a stored reply. Another model's signatures mean nothing to it,
// so that model's reasoning goes as plain text.
func replyBlocks(m *llm.Message, model *llm.Model) []llm.Block {
	if m.Failed() {
		return nil
	}
	own := madeBy(m, model)
	blocks := make([]llm.Block, 0, len(m.Content))
	for _, b := range m.Content {
		if !own {
			b.Signature = ""
		}
		switch b.Type {
		case llm.BlockToolCall:
			if len(b.Arguments) == 0 || b.Arguments[0] != '{' {
				b.Arguments = []byte("{}")
			}
			b.Name = legalName(b.Name)
		case llm.BlockThinking:
			if b.Signature == "" && (b.Redacted || Blank(b.Text)) {
				continue
			}
			if !own {
				b.Type = llm.BlockText
			}
		case llm.BlockText:
			// Gemini can sign an empty text, and loses its train of thought unless that comes back.
			if Blank(b.Text) && (b.Signature == "" || model.API != llm.GoogleGemini && model.API != llm.GoogleVertex) {
				continue
			}
		default:
			continue
		}
		blocks = append(blocks, b)
	}
	// Most APIs refuse reasoning that led to nothing, as in a reply cut off by the output limit.
	// Chat Completions gives no order to reasoning and answer, so there it may stand last.
	end := len(blocks)
	for end > 0 && blocks[end-1].Type == llm.BlockThinking {
		end--
	}
	if end == 0 || model.API != llm.OpenAICompletions {
		return blocks[:end]
	}
	return blocks
}

// legalName keeps a tool name that a model made up from having every later request refused.
func legalName(name string) string {
	name = strings.Map(func(r rune) rune {
		if foreignToNames(r) {
			return '_'
		}
		return r
	}, name)
	return cmp.Or(name[:min(len(name), 64)], "unnamed")
}

// userBlocks returns the content with which a message goes to the model as the user's, if it does.
func userBlocks(m *llm.Message, model *llm.Model) []llm.Block {
	switch m.Role {
	case llm.RoleUser, llm.RoleCustom:
		return visible(m.Content, model)
	case llm.RoleCompactionSummary:
		return []llm.Block{llm.Text("Earlier messages were replaced by this summary:\n\n<summary>\n" + m.Summary + "\n</summary>")}
	case llm.RoleBranchSummary:
		return []llm.Block{llm.Text("We tried another line of work and came back from it. In summary:\n\n<summary>\n" + m.Summary + "\n</summary>")}
	case llm.RoleBashExecution:
		if !m.ExcludeFromContext {
			return []llm.Block{llm.Text(describeCommand(m))}
		}
	}
	return nil
}

func describeCommand(m *llm.Message) string {
	text := fmt.Sprintf("I ran this command:\n```\n$ %s\n%s\n```", m.Command, strings.TrimRight(m.Output, "\n"))
	switch {
	case m.Cancelled:
		text += "\nI cancelled it."
	case m.ExitCode != nil && *m.ExitCode != 0:
		text += fmt.Sprintf("\nIts exit code was %d.", *m.ExitCode)
	}
	if m.Truncated && m.FullOutputPath != "" {
		text += "\nThe whole output is in " + m.FullOutputPath
	}
	return text
}

// visible returns the text and images in content that model can take.
func visible(content []llm.Block, model *llm.Model) []llm.Block {
	blocks := make([]llm.Block, 0, len(content))
	for _, b := range content {
		switch {
		case b.Type == llm.BlockImage && !model.SeesImages():
			blocks = append(blocks, llm.Text("(an image was left out: this model cannot see images)"))
		case b.Type == llm.BlockImage && b.Data != "", b.Type == llm.BlockText && !Blank(b.Text):
			b.Signature = ""
			blocks = append(blocks, b)
		}
	}
	return blocks
}
