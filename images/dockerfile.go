package images

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// BuildKit's parser takes time that grows with the square of a here-document's lines.
const (
	maxInstructions    = 500
	maxDockerfileLines = 10_000
	maxDockerfileBytes = 256 << 10
)

// A dockerfile is the instructions that lead from one image to the wanted stage.
type dockerfile struct {
	name    string
	context string
	lexer   *shell.Lex
	given   map[string]string // devcontainer.json's arguments
	globals Env               // the arguments before the first FROM
	base    string
	nodes   []*parser.Node
	ignored []string
}

type stage struct {
	name, base string
	from       *parser.Node
	nodes      []*parser.Node
}

func parseDockerfile(files Files, name, context, target string, args map[string]string) (*dockerfile, error) {
	text, err := readText(files, name)
	if err != nil {
		return nil, err
	}
	if len(text) > maxDockerfileBytes || strings.Count(text, "\n") > maxDockerfileLines {
		return nil, fmt.Errorf("%s has more than %d lines or %d KiB", name, maxDockerfileLines, maxDockerfileBytes>>10)
	}
	parsed, err := parser.Parse(strings.NewReader(text))
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
		return nil, fmt.Errorf("%s:%d: %w", name, located.Locations[0][0].Start.Line, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(parsed.AST.Children) > maxInstructions {
		return nil, fmt.Errorf("%s has more than %d instructions", name, maxInstructions)
	}
	d := &dockerfile{name: name, context: context, lexer: shell.NewLex(parsed.EscapeToken), given: args}
	stages, err := d.stages(parsed.AST.Children)
	if err != nil {
		return nil, err
	}

	// Only the wanted stage and those that it is built on matter.
	wanted, last := strings.ToLower(target), len(stages)-1
	for i := last; i >= 0; i-- {
		if s := stages[i]; s.name == wanted || wanted == "" && i == last {
			d.nodes, d.base, wanted = slices.Concat([]*parser.Node{s.from}, s.nodes, d.nodes), s.base, strings.ToLower(s.base)
		}
	}
	if d.nodes == nil {
		return nil, fmt.Errorf("%s has no FROM for the stage %.80q", name, cmp.Or(target, "to build"))
	}
	for _, node := range d.nodes {
		if err := d.admit(node); err != nil {
			return nil, d.at(node, err)
		}
	}
	return d, nil
}

func (d *dockerfile) at(node *parser.Node, err error) error {
	return fmt.Errorf("%s:%d: %w", d.name, node.StartLine, err)
}

func (d *dockerfile) stages(nodes []*parser.Node) (stages []stage, err error) {
	for _, side := range []string{"BUILD", "TARGET"} {
		d.globals = append(d.globals, side+"OS=linux", side+"ARCH="+runtime.GOARCH, side+"PLATFORM=linux/"+runtime.GOARCH)
	}
	for _, node := range nodes {
		switch words := arguments(node); {
		case keyword(node) == "FROM":
			s := stage{from: node}
			if len(words) == 3 && strings.EqualFold(words[1], "as") {
				s.name = strings.ToLower(words[2])
			} else if len(words) != 1 {
				return nil, d.at(node, errors.New("expected FROM IMAGE [AS NAME]"))
			}
			if s.base, err = d.expand(words[0], d.globals); s.base == "" {
				err = cmp.Or(err, errors.New("FROM names no image"))
			}
			stages = append(stages, s)
		case len(stages) > 0:
			stages[len(stages)-1].nodes = append(stages[len(stages)-1].nodes, node)
		case keyword(node) == "ARG":
			d.globals, err = d.declare(words, d.globals, d.globals)
		default:
			err = fmt.Errorf("%.40s comes before any FROM", keyword(node))
		}
		if err != nil {
			return nil, d.at(node, err)
		}
	}
	return stages, nil
}

// admit refuses, by name, what cannot be done as a set-up step.
func (d *dockerfile) admit(node *parser.Node) error {
	var flags []string
	switch keyword(node) {
	case "ARG", "ENV", "WORKDIR", "USER", "SHELL":
	case "FROM":
		flags = []string{"--platform"}
	case "COPY":
		flags = []string{"--chown", "--chmod", "--link"}
		if len(node.Heredocs) > 0 {
			return errors.New("pier does not run COPY from a here-document")
		}
	case "RUN":
		// A cache only saves time, so the command means the same without it.
		node.Flags = slices.DeleteFunc(node.Flags, func(flag string) bool {
			options, isMount := strings.CutPrefix(flag, "--mount=")
			return isMount && slices.Contains(strings.Split(options, ","), "type=cache") && !strings.Contains(options, "from=")
		})
	case "LABEL", "MAINTAINER":
		return nil
	case "CMD", "ENTRYPOINT", "EXPOSE", "HEALTHCHECK", "STOPSIGNAL", "VOLUME":
		d.ignored = append(d.ignored, fmt.Sprintf("%s in %s:%d", keyword(node), d.name, node.StartLine))
		return nil
	default:
		return fmt.Errorf("pier does not run the instruction %.40s", keyword(node))
	}
	for _, flag := range node.Flags {
		if name, _, _ := strings.Cut(flag, "="); !slices.Contains(flags, name) {
			return fmt.Errorf("pier does not run %s %.80s", keyword(node), flag)
		}
	}
	if node.Next == nil {
		return fmt.Errorf("%s needs an argument", keyword(node))
	}
	return nil
}

func keyword(node *parser.Node) string { return strings.ToUpper(node.Value) }

func arguments(node *parser.Node) (words []string) {
	for next := node.Next; next != nil; next = next.Next {
		words = append(words, next.Value)
	}
	return words
}

// declare adds ARG's names to args.
func (d *dockerfile) declare(words []string, args, scope Env) (Env, error) {
	if len(words) > maxVariables {
		return nil, fmt.Errorf("it declares more than %d arguments", maxVariables)
	}
	for _, word := range words {
		name, fallback, hasFallback := strings.Cut(word, "=")
		value, set := d.given[name]
		if !set && hasFallback {
			var err error
			if value, err = d.expand(fallback, scope); err != nil {
				return nil, err
			}
		} else if !set {
			if value, set = d.globals.Get(name); !set {
				continue
			}
		}
		args, scope = args.With(name+"="+value), scope.With(name+"="+value)
		if err := args.check(); err != nil {
			return nil, err
		}
	}
	return args, nil
}

func (d *dockerfile) expand(word string, env Env) (string, error) {
	// Each use of the pattern form can multiply a value's length.
	for _, piece := range strings.Split(word, "${")[1:] {
		if strings.HasPrefix(strings.TrimLeft(piece, nameCharacters), "/") {
			return "", errors.New("pier does not expand ${NAME/old/new}")
		}
	}
	scope := &allowance{env: env}
	text, _, err := d.lexer.ProcessWord(word, scope)
	return text, cmp.Or(scope.err(), err)
}

const nameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

// An allowance hands out an environment's values until they add up to too much.
type allowance struct {
	env  Env
	used int
}

func (a *allowance) Get(name string) (string, bool) {
	if a.used > maxEnvBytes {
		return "", false
	}
	value, set := a.env.Get(name)
	a.used += len(name) + len(value)
	return value, set
}

// Keys serves only BuildKit's linter.
func (*allowance) Keys() []string { return nil }

func (a *allowance) err() error {
	if a.used > maxEnvBytes {
		return errors.New("its variables expand to more than 128 KiB")
	}
	return nil
}
