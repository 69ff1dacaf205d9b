package resource

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"pier/internal/bounded"
)

// Front is the YAML at the top of a skill or a prompt template.
type Front struct {
	Name                   string `yaml:"name"`
	Description            string `yaml:"description"`
	DisableModelInvocation Flag   `yaml:"disable-model-invocation"`
}

// A Flag is a YAML boolean, which people also write in quotes.
type Flag bool

// UnmarshalYAML implements [yaml.Unmarshaler].
func (f *Flag) UnmarshalYAML(node *yaml.Node) error {
	node.Style, node.Tag = 0, ""
	return node.Decode((*bool)(f))
}

// maxFront is far above a description's 1,024 characters. The time to decode YAML grows with the square of its keys.
const maxFront = 32 << 10

// Markdown returns the front matter of a file, if it has any, and the text after it.
func (f Files) Markdown(path string) (front Front, body string, err error) {
	text, err := f.Text(path)
	if err != nil {
		return front, "", err
	}
	opened, at := false, 0
	for line := range strings.Lines(text) {
		switch trimmed := strings.TrimRight(line, " \t\n"); {
		case trimmed == "---" && opened && at > maxFront:
			return front, "", fmt.Errorf("%s: its front matter is %w", path, bounded.TooLargeError(maxFront))
		case trimmed == "---" && opened:
			// The opening fence stays in, so that YAML's line numbers are the file's.
			if err := yaml.Unmarshal([]byte(text[:at-1]), &front); err != nil {
				cause := regexp.MustCompile(`^yaml:(?s:.*?)line (\d+):`).ReplaceAllString(err.Error(), "$1:")
				return front, "", fmt.Errorf("%s:%s", path, cause)
			}
			front.Description = strings.TrimSpace(front.Description)
			return front, strings.TrimSpace(text[at+len(line):]), nil
		case trimmed == "---":
			opened = true
		case trimmed != "" && !opened:
			return front, text, nil
		}
		at += len(line)
	}
	return front, text, nil
}

// maxTotal is how much text all skills together may have, and likewise all templates.
const maxTotal = 128 << 20

// A Total adds up the text of one kind of resource.
type Total int

// Add fails once there is too much.
func (t *Total) Add(front Front, body string) error {
	if *t += Total(len(front.Description) + len(body)); *t > maxTotal {
		return fmt.Errorf("together they are %w", bounded.TooLargeError(maxTotal))
	}
	return nil
}
