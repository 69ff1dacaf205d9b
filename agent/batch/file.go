package batch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"pier/agent/budget"
	"pier/agent/resource"
	"pier/internal/bounded"
	"pier/internal/plain"
	"pier/internal/yamlsize"
)

// Limits on a file of tasks.
const (
	maxFileSize = 32 << 20
	maxTasks    = 10_000
	maxExpanded = 1 << 30 // with its aliases written out, as when all tasks share one long prompt
)

// A Task is one prompt, to be worked on in a sandbox and a copy of its own.
type Task struct {
	Name   string // of its folder of results
	Prompt string
	// Repository is a URL or the absolute path of a folder; "" is the batch's project.
	Repository string
	// Ref is a branch, tag or commit. With none, a folder is taken as it stands.
	Ref    string
	Model  string
	Until  string
	Limits budget.Limits
}

// Load reads a file of tasks. A relative repository starts from the file's folder.
func Load(name string) ([]Task, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := bounded.ReadAll(file, maxFileSize) // it may be a pipe
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	dir, err := filepath.Abs(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	tasks, err := parse(data, dir)
	if at, ok := errors.AsType[lineError](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", name, at.line, at.error)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return tasks, nil
}

type lineError struct {
	error
	line int
}

func faultAt(n *yaml.Node, format string, args ...any) error {
	return lineError{fmt.Errorf(format, args...), n.Line}
}

func parse(data []byte, dir string) (tasks []Task, err error) {
	var root, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&root); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := decoder.Decode(&second); err == nil && second.Content[0].Tag != "!!null" {
		return nil, faultAt(&second, `a second document starts here; remove the "---"`)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := yamlsize.Check(&root, maxExpanded); err != nil {
		return nil, err
	}
	var list yaml.Node
	if len(root.Content) > 0 {
		err = eachKey(root.Content[0], func(key string, value *yaml.Node) error {
			if list = *value; key != "tasks" {
				return fmt.Errorf(`unknown key %q (the file has only "tasks")`, key)
			}
			return nil
		})
	}
	switch {
	case err != nil:
		return nil, err
	case list.Kind != yaml.SequenceNode || len(list.Content) == 0:
		return nil, errors.New(`it needs "tasks:", and under that a list of {name, prompt}`)
	case len(list.Content) > maxTasks:
		return nil, fmt.Errorf("it has more than %d tasks", maxTasks)
	}
	names, marks := map[string]bool{}, exclamationMarks(resource.Decode(data))
	for _, item := range list.Content {
		var task Task
		if err := eachKey(item, func(key string, value *yaml.Node) error { return cmp.Or(untagged(value, marks), task.set(key, value)) }); err != nil {
			return nil, err
		}
		if task.Repository, err = locate(task.Repository, dir); err == nil {
			err = task.check(names)
		}
		if err != nil {
			return nil, lineError{err, item.Line}
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

// eachKey goes through a mapping, with what it takes in by "<<".
func eachKey(n *yaml.Node, visit func(key string, value *yaml.Node) error) error {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Kind != yaml.MappingNode {
		return faultAt(n, "expected keys with values here")
	}
	var values map[string]yaml.Node
	if err := n.Decode(&values); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := new(values[key])
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		if err := visit(key, value); err != nil {
			return lineError{err, value.Line}
		}
	}
	return nil
}

// untagged refuses "! grep TODO", which YAML reads as "grep TODO" with a tag of which it leaves no trace.
func untagged(n *yaml.Node, marks map[place]bool) error {
	if n.Style&yaml.TaggedStyle != 0 || marks[place{n.Line, n.Column}] {
		return errors.New(`put a value that starts with "!" in quotes`)
	}
	return nil
}

type place struct{ line, column int }

// exclamationMarks finds those that stand alone, and counts lines and columns as the YAML library does.
func exclamationMarks(text string) map[place]bool {
	marks, at := map[place]bool{}, place{1, 1}
	text = strings.ReplaceAll(text, "\r\n", "\n") + " "
	for i, r := range text {
		if r == '!' && text[i+1] <= ' ' {
			marks[at] = true
		}
		if at.column++; strings.ContainsRune("\n\r\u0085\u2028\u2029", r) {
			at = place{at.line + 1, 1}
		}
	}
	return marks
}

func (t *Task) set(key string, n *yaml.Node) (err error) {
	texts := map[string]*string{"name": &t.Name, "prompt": &t.Prompt, "repository": &t.Repository, "ref": &t.Ref, "model": &t.Model, "until": &t.Until}
	positive, example := false, "20"
	switch limits := &t.Limits; key {
	case "max_cost":
		limits.Cost, err = strconv.ParseFloat(n.Value, 64)
		positive, example = limits.Cost > 0, "2.50, in US dollars"
	case "max_tokens":
		limits.Tokens, err = strconv.Atoi(n.Value)
		positive = limits.Tokens > 0
	case "max_turns":
		limits.Turns, err = strconv.Atoi(n.Value)
		positive = limits.Turns > 0
	case "max_time":
		limits.Time, err = time.ParseDuration(n.Value)
		positive, example = limits.Time > 0, "90s, 20m or 2h"
	default:
		return setText(texts[key], key, n)
	}
	if err != nil || !positive {
		return fmt.Errorf("%s must be above zero, such as %s; found %q", key, example, n.Value)
	}
	return nil
}

func setText(field *string, key string, n *yaml.Node) error {
	switch {
	case field == nil:
		return fmt.Errorf("unknown key %q (a task has name, prompt, repository, ref, model, until, max_cost, max_tokens, max_turns and max_time)", key)
	case n.Kind != yaml.ScalarNode || n.Tag == "!!null" || strings.TrimSpace(n.Value) == "":
		return fmt.Errorf("%s needs a text", key)
	}
	// As it was written: a ref such as 1.10 is no number.
	*field = n.Value
	return nil
}

// check adds the task's name to those that are taken.
func (t Task) check(taken map[string]bool) error {
	folded := strings.ToLower(t.Name) // as a file system may
	switch {
	case t.Name == "" || strings.TrimSpace(t.Prompt) == "":
		return errors.New("a task needs a name and a prompt")
	case len(t.Name) > 100 || t.Name[0] == '.' || strings.ContainsAny(t.Name, `/\`) || plain.Line(t.Name) != t.Name:
		return fmt.Errorf("%q cannot name a folder: use up to 100 bytes, with no slash and no dot at the start", t.Name)
	case taken[folded]:
		return fmt.Errorf("there is already a task named %q", t.Name)
	case strings.HasPrefix(t.Ref, "-") || strings.ContainsAny(t.Ref, " \t\n:"):
		return fmt.Errorf("%q is not a branch, tag or commit", t.Ref)
	}
	taken[folded] = true
	return t.Limits.Check()
}
