package policy

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxParsed bounds the shell text that is parsed for one script, nested scripts included.
	maxParsed = 128 << 10
	// maxWords bounds the words of a command that are examined.
	maxWords = 256
	// unknownWord stands for text that only the running shell knows.
	unknownWord = "\x00"

	shells = " sh bash dash ash zsh ksh su "
	// These run a command that is among their arguments.
	wrappers = " env sudo doas time nice ionice nohup timeout xargs command builtin exec setsid stdbuf flock chroot unshare" +
		" strace watch find parallel busybox npx bunx pnpx pnpm yarn uv uvx poetry pipenv bundle mise direnv dotenv "
)

func listed(list, program string) bool { return strings.Contains(list, " "+path.Base(program)+" ") }

// eachCommand reports the words of every command that a script may run.
func eachCommand(script string, visit func(words []string)) {
	(&scriptReader{visit: visit, budget: maxParsed}).script(script)
}

type scriptReader struct {
	visit  func(words []string)
	budget int
}

func (r *scriptReader) script(text string) {
	if r.budget < 0 {
		return
	}
	var file *syntax.File
	if r.budget -= len(text); r.budget >= 0 {
		file = parseShell(text)
	}
	if file == nil {
		r.guess(text)
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if stmt, ok := node.(*syntax.Stmt); ok {
			r.statement(stmt)
		}
		return true
	})
	if r.budget < 0 {
		r.guess(text)
	}
}

func parseShell(text string) *syntax.File {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	return file
}

// guess takes any word for the start of a command. A shell runs the lines before a syntax error, so those must not slip by.
func (r *scriptReader) guess(text string) {
	words := strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(" \t\r\n;&|()`'\"\\", c) })
	for i := range words {
		r.visit(words[i:min(len(words), i+maxWords)])
	}
}

func (r *scriptReader) statement(stmt *syntax.Stmt) {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 {
		return
	}
	words := wordsOf(call.Args[:min(len(call.Args), maxWords)])
	starts := 1
	if listed(wrappers, words[0]) {
		// Each wrapper has options of its own, so the command may start at any later word.
		starts = len(words)
	}
	for i := range starts {
		r.command(words[i:], stmt.Redirs)
	}
}

func (r *scriptReader) command(words []string, redirects []*syntax.Redirect) {
	r.visit(words)
	switch program := path.Base(words[0]); {
	case program == "eval":
		r.nested(strings.Join(words[1:], " "))
	case program == "trap" || program == "watch" || program == "env" && slices.Contains(words, "-S"):
		for _, word := range words[1:] {
			r.nested(word)
		}
	case listed(shells, program) || program == "flock":
		if i := slices.IndexFunc(words, func(w string) bool { return hasOption([]string{w}, "-c") }); i >= 0 {
			for _, word := range words[i+1:] {
				r.nested(word)
			}
		}
		for _, redirect := range redirects {
			if redirect.Hdoc != nil {
				r.nested(partsText(redirect.Hdoc.Parts, "$`\\"))
			} else if redirect.Op == syntax.WordHdoc {
				r.nested(partsText(redirect.Word.Parts, ""))
			}
		}
	}
}

func (r *scriptReader) nested(text string) { r.script(strings.ReplaceAll(text, unknownWord, "${x}")) }

func wordsOf(args []*syntax.Word) []string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = partsText(arg.Parts, "")
	}
	return words
}

// partsText removes quotes. A backslash escapes the characters in escapable, or all if that is empty.
func partsText(parts []syntax.WordPart, escapable string) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			for i := 0; i < len(part.Value); i++ {
				if part.Value[i] == '\\' && i+1 < len(part.Value) && (escapable == "" || strings.IndexByte(escapable, part.Value[i+1]) >= 0) {
					i++
				}
				text.WriteByte(part.Value[i])
			}
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(partsText(part.Parts, "$`\\\""))
		default:
			text.WriteString(unknownWord)
		}
	}
	return text.String()
}

// simpleCommand returns the words of text, if that is one command made of plain words.
func simpleCommand(text string) ([]string, bool) {
	if words, ok := bareWords(text); ok {
		return words, true
	}
	return parsedWords(text)
}

// bareWords spares the parser, which takes kilobytes for each text, those that have no syntax in them.
func bareWords(text string) ([]string, bool) {
	// The parser takes these for syntax too.
	const declarations = " declare export let local nameref readonly typeset "
	words := strings.Fields(text)
	bare := func(c rune) bool {
		return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.ContainsRune(" -_./:=*", c)
	}
	return words, len(words) > 0 && strings.TrimLeftFunc(text, bare) == "" &&
		!strings.Contains(words[0], "=") && !syntax.IsKeyword(words[0]) && !listed(declarations, words[0])
}

func parsedWords(text string) ([]string, bool) {
	file := parseShell(text)
	if file == nil || len(file.Stmts) != 1 {
		return nil, false
	}
	stmt := file.Stmts[0]
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns)+len(stmt.Redirs) > 0 || stmt.Negated || stmt.Background {
		return nil, false
	}
	words := wordsOf(call.Args)
	return words, words[0] != "" && !strings.Contains(strings.Join(words, ""), unknownWord)
}
