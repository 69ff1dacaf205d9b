package images

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// A build is the state that one instruction leaves for the next.
type build struct {
	*dockerfile
	source    buildContext
	env, args Env
	user, dir string
	shell     []string
	steps     []Step
}

// layer turns the instructions into steps, and returns the variables that they leave.
func (d *dockerfile) layer(files Files, base Base) (Layer, Env, error) {
	b := &build{
		dockerfile: d, source: buildContext{files: files, dir: d.context, dockerfile: d.name},
		env: base.Env.WithPath(), user: base.User, dir: cmp.Or(base.Dir, "/"), shell: []string{"/bin/sh", "-c"},
	}
	for _, node := range d.nodes {
		if err := b.apply(node); err != nil {
			return Layer{}, nil, d.at(node, err)
		}
	}
	return Layer{Steps: b.steps}, b.env, nil
}

func (b *build) apply(node *parser.Node) (err error) {
	words, scope := arguments(node), b.args.With(b.env...)
	step := Step{Title: fmt.Sprintf("%s (%s:%d)", summary(node.Original), b.name, node.StartLine), Env: scope, Dir: "/"}
	switch keyword(node) {
	case "ARG":
		b.args, err = b.declare(words, b.args, scope)
	case "ENV":
		// The parser gives a name, a value and a separator for each.
		for pair := range slices.Chunk(words, 3) {
			expanded, err := b.expandAll(pair[:2], scope)
			if err != nil {
				return err
			}
			b.env = b.env.With(expanded[0] + "=" + expanded[1])
			if err := b.env.check(); err != nil {
				return err
			}
		}
	case "USER":
		b.user, err = b.expand(words[0], scope)
	case "SHELL":
		if b.shell = words; !node.Attributes["json"] {
			err = errors.New("SHELL takes a JSON list")
		}
	case "WORKDIR":
		var dir string
		dir, err = b.expand(words[0], scope)
		b.dir = b.absolute(dir)
		step.Argv = script(`[ -d "$1" ] || { mkdir -p "$1" && chown "$2" "$1"; }`, b.dir, cmp.Or(b.user, "0"))
	case "RUN":
		step.Argv, step.User, step.Dir = b.command(node, words), b.user, b.dir
	case "COPY":
		step.Argv, step.Files, err = b.copy(node, words, scope)
	}
	if step.Argv != nil {
		b.steps = append(b.steps, step)
	}
	return err
}

func (b *build) expandAll(words []string, scope Env) (expanded []string, err error) {
	size := 0
	for _, word := range words {
		if word, err = b.expand(word, scope); err != nil {
			return nil, err
		}
		if size += len(word); size > maxEnvBytes {
			return nil, errors.New("it expands to more than 128 KiB")
		}
		expanded = append(expanded, word)
	}
	return expanded, nil
}

func (b *build) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(b.dir, name)
}

func (b *build) command(node *parser.Node, words []string) []string {
	if node.Attributes["json"] {
		return words
	}
	text := strings.Join(words, " ")
	if len(node.Heredocs) == 1 && parser.MustParseHeredoc(text) != nil {
		// The document is itself the script.
		if text = node.Heredocs[0].Content; node.Heredocs[0].Chomp {
			text = parser.ChompHeredocContent(text)
		}
		if strings.HasPrefix(text, "#!") {
			return script(`f=$(mktemp) && printf %s "$1" >"$f" && chmod +x "$f" && "$f" && rm "$f"`, text)
		}
	} else {
		for _, document := range node.Heredocs {
			text += "\n" + document.Content + document.Name
		}
	}
	return append(slices.Clip(b.shell), text)
}

// copyScript moves the staged files into place. A folder that is there already keeps its owner and mode.
const copyScript = `set -e; to=$1 owner=$2 mode=$3 into=$4; shift 4; cd ` + Staging + `
for name; do chmod 755 "$name"; done
[ -z "$mode" ] || find . ! -name . -exec chmod "$mode" {} +
case $owner in '') owner=0:0 ;; *:*) ;; *[!0-9]*) owner=$owner:$(id -g "$owner") ;; *) owner=$owner:$owner ;; esac
if [ -n "$into" ] || [ -d "$to" ]; then
	[ -d "$to" ] || { mkdir -p "$to"; chown "$owner" "$to"; }
	find . -type d | while IFS= read -r name; do [ -d "$to/$name" ] || { mkdir "$to/$name"; chown "$owner" "$to/$name"; }; done
	find . -type f -exec sh -ec 'to=$1 owner=$2; shift 2; for f; do chown "$owner" "$f"; mv -f "$f" "$to/$f"; done' sh "$to" "$owner" {} +
else
	mkdir -p "$(dirname "$to")"
	find . -type f -exec chown "$owner" {} \; -exec mv -f {} "$to" \;
fi
cd /; rm -rf ` + Staging

func (b *build) copy(node *parser.Node, words []string, scope Env) (argv []string, files []File, err error) {
	if len(words) < 2 {
		return nil, nil, errors.New("COPY needs a source and a destination")
	}
	flags := Env(node.Flags)
	owner, _ := flags.Get("--chown")
	mode, _ := flags.Get("--chmod")
	if words, err = b.expandAll(append(words, owner, mode), scope); err != nil {
		return nil, nil, err
	}
	n := len(words) - 3
	to, owner, mode := words[n], words[n+1], words[n+2]
	files, single, err := b.source.gather(words[:n])
	into := ""
	if !single || strings.HasSuffix(to, "/") {
		into = "folder"
	}
	args := []string{b.absolute(to), owner, mode, into}
	for _, file := range files {
		if file.Executable {
			args = append(args, "./"+file.Name)
		}
	}
	return script("mkdir -p "+Staging+"; "+copyScript, args...), files, err
}

// summary is the start of a command, on one line.
func summary(command string) string {
	runes := []rune(strings.Join(strings.Fields(command), " "))
	if len(runes) > 70 {
		return string(runes[:70]) + "…"
	}
	return string(runes)
}
