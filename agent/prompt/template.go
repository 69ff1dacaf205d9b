package prompt

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"pier/agent/resource"
)

// A Template is a prompt that "/name arguments" stands for.
type Template struct {
	Name        string
	Description string
	Path        string
	Scope       resource.Scope

	body string
}

// Templates reads the Markdown files in sources. Of two with one name, the first is kept.
func Templates(files resource.Files, sources []resource.Source, notice func(string)) []Template {
	var templates []Template
	var total resource.Total
	taken := map[string]bool{}
	for _, source := range sources {
		var paths []string
		files.Walk(source, "prompt templates", notice, func(_ int, found []string) (deeper bool) {
			paths = append(paths, found...)
			return source.Named && source.Scope != resource.ScopeRun // only a setting's folder is searched below its top
		})
		for _, path := range paths {
			name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
			if source.Skips(path) || taken[name] {
				continue
			}
			front, body, err := files.Markdown(path)
			if err != nil {
				notice(fmt.Sprintf("prompt template not loaded: %v", err))
				continue
			}
			if err := total.Add(front, body); err != nil {
				notice(fmt.Sprintf("no more prompt templates loaded, from %s on: %v", path, err))
				return templates
			}
			taken[name] = true
			templates = append(templates, Template{name, cmp.Or(front.Description, headline(body)), path, source.Scope, body})
		}
	}
	return templates
}

func headline(body string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(body), "\n")
	if letters := []rune(line); len(letters) > 60 {
		return string(letters[:60]) + "..."
	}
	return line
}

// Expand turns "/name arguments" into that template, filled in. Other text comes back as it is.
func Expand(templates []Template, text string) string {
	for _, t := range templates {
		rest, ok := strings.CutPrefix(text, "/"+t.Name)
		if ok && (rest == "" || strings.IndexFunc(rest, unicode.IsSpace) == 0) {
			return fill(t.body, splitArguments(rest))
		}
	}
	return text
}

// fill replaces placeholders in one pass, so that an argument which looks like one stays text.
func fill(body string, args []string) string {
	placeholder := regexp.MustCompile(`\$(?P<which>\d+|@|ARGUMENTS)|\$\{(?P<which>\d+|@|ARGUMENTS):-(?P<default>[^}]*)\}|\$\{@:(?P<from>\d+)(?::(?P<count>\d+))?\}`)
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // too large a number comes back as the largest
		return n
	}
	return placeholder.ReplaceAllStringFunc(body, func(match string) string {
		part := func(name string) string { return placeholder.ReplaceAllString(match, "${"+name+"}") }
		chosen := args
		switch which := part("which"); which {
		case "@", "ARGUMENTS":
		case "":
			chosen = args[min(max(number(part("from"))-1, 0), len(args)):]
			if count := part("count"); count != "" {
				chosen = chosen[:min(number(count), len(chosen))]
			}
		default:
			chosen = nil
			if n := number(which); 1 <= n && n <= len(args) {
				chosen = args[n-1 : n]
			}
		}
		return cmp.Or(strings.Join(chosen, " "), part("default"))
	})
}

// splitArguments splits at spaces. A quote groups words only where it starts an argument and is closed.
func splitArguments(text string) []string {
	word := regexp.MustCompile(`(?s)(?:"((?:\\"|[^"])*)"|'((?:\\'|[^'])*)')(\S*)|\S+`)
	var args []string
	for _, m := range word.FindAllStringSubmatchIndex(text, -1) {
		switch {
		case m[2] >= 0:
			args = append(args, strings.ReplaceAll(text[m[2]:m[3]], `\"`, `"`)+text[m[6]:m[7]])
		case m[4] >= 0:
			args = append(args, strings.ReplaceAll(text[m[4]:m[5]], `\'`, `'`)+text[m[6]:m[7]])
		default:
			args = append(args, text[m[0]:m[1]])
		}
	}
	return args
}
