package mode

import (
	"fmt"
	"io"
	"strings"

	"pier/agent"
	"pier/agent/llm"
	"pier/internal/plain"
)

// WriteLine writes a struct as JSON mode does, with kind as its type unless that is empty.
func WriteLine(w io.Writer, kind string, record any) error {
	out := newLines(w)
	out.write(kind, record)
	return out.flush()
}

// Journal returns a listener that writes JSON mode's events, less those whose content a later one repeats.
func Journal(w io.Writer) func(agent.Event) {
	out := newLines(w)
	return func(event agent.Event) {
		switch event.(type) {
		case agent.MessageStart, agent.MessageUpdate, agent.ToolUpdate, agent.ToolEnd, agent.TurnEnd, agent.AgentEnd:
		default:
			out.event(event)
			_ = out.flush() // a log that cannot be written must not end the run
		}
	}
}

// Narrator returns a listener that tells a whole run in plain lines, for a log.
func Narrator(w io.Writer) func(agent.Event) {
	return func(event agent.Event) {
		if end, ok := event.(agent.MessageEnd); ok && end.Message.Role == llm.RoleUser {
			Say(w, "Prompt", end.Message.Text())
		}
		Narrate(w, event)
	}
}

// Narrate tells in plain lines what the agent has said and done.
func Narrate(w io.Writer, event agent.Event) {
	if text := trouble(event); text != "" {
		fmt.Fprintln(w, "pier:", plain.Line(text))
	}
	end, ok := event.(agent.MessageEnd)
	if !ok {
		return
	}
	switch message := end.Message; message.Role {
	case llm.RoleAssistant:
		Say(w, "Reply", message.Text())
		for _, call := range message.ToolCalls() {
			Say(w, "Call", fmt.Sprintf("%s %.300s", call.Name, call.Arguments))
		}
	case llm.RoleToolResult:
		lines := strings.Split(strings.TrimSpace(message.Text()), "\n")
		Say(w, "Result", strings.Join(lines[max(0, len(lines)-6):], "\n"))
	case llm.RoleCustom:
		if message.Display {
			Say(w, "Note", message.Text())
		}
	}
}

// Say puts a gutter before text that is not pier's own, so that none can pass for a question.
func Say(w io.Writer, label, text string) {
	if text = strings.TrimSpace(plain.Text(text)); text != "" {
		fmt.Fprintf(w, "%s:\n  | %s\n", label, strings.ReplaceAll(text, "\n", "\n  | "))
	}
}

// trouble words an event that tells of a failure which the run gets over, and is "" for any other.
func trouble(event agent.Event) string {
	switch e := event.(type) {
	case agent.RetryStart:
		return e.Error + "; " + e.String()
	case agent.SummaryRetryScheduled:
		return trouble(agent.RetryStart(e))
	case agent.CompactionEnd:
		// After an overflow, the run's own error says it.
		if e.Reason != agent.Overflow {
			return e.Error
		}
	}
	return ""
}
