package session

import (
	"bufio"
	"cmp"
	"os"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/internal/bounded"
)

// An Outline is what a list of sessions shows of one.
type Outline struct {
	Name    string
	Prompts []string
}

// Title returns the session's name, or else its first prompt.
func (o Outline) Title() string { return cmp.Or(o.Name, cmp.Or(o.Prompts...)) }

// Title returns that of the session's [Outline].
func (i Info) Title() (string, error) {
	outline, err := i.Outline(true)
	return outline.Title(), err
}

// Outline reads the whole session, or else only as far as its first prompt. It parses just the lines that it needs.
func (i Info) Outline(whole bool) (o Outline, _ error) {
	f, err := openFile("", i.Path, os.O_RDONLY)
	if err != nil {
		return o, err
	}
	defer f.Close()
	size, err := bounded.Size(f, MaxSize)
	if err != nil {
		return o, err
	}
	lines := bufio.NewScanner(f)
	if lines.Buffer(nil, MaxSize); whole {
		lines.Buffer(make([]byte, min(size+1, readSize)), MaxSize)
	}
	for (whole || o.Prompts == nil) && lines.Scan() {
		if gjson.GetBytes(lines.Bytes(), "type").Str != string(KindInfo) && gjson.GetBytes(lines.Bytes(), "message.role").Str != string(llm.RoleUser) {
			continue
		}
		switch e, err := parseEntry(lines.Text()); {
		case err != nil:
		case e.Kind == KindInfo:
			o.Name = strings.TrimSpace(e.Get("name").Str)
		case e.Message != nil:
			o.Prompts = append(o.Prompts, e.Message.Text())
		}
	}
	return o, lines.Err()
}
