package tui

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"pier/agent/llm"
	"pier/agent/mode"
	"pier/agent/resource"
	"pier/agent/tools/picture"
	"pier/agent/tui/theme"
	"pier/internal/bounded"
	"pier/internal/shellquote"
	"pier/sandbox"
)

const maxDropped = 20

// attachments are what the labels in a draft stand for. They are kept, since history and undo bring labels back.
type attachments struct {
	attached []attachment
	awaited  int // files on their way into the sandbox; messages wait for them
}

type attachment struct {
	label string
	path  string     // on the host, of a file outside the project
	image *llm.Block // or else this
}

// paste takes what was pasted or dropped. A terminal reports a drop as a paste of the files' paths.
func (m *model) paste(text string) {
	if m.menu = nil; len(text) > maxDraft {
		m.failed(fmt.Errorf("the paste is %w: save it in the project and ask the model to search it", bounded.TooLargeError(maxDraft)))
		return
	}
	paths := droppedPaths(text)
	if paths == nil || strings.HasPrefix(m.editor.Text(), "/") {
		m.editor.Paste(text)
		return
	}
	for _, path := range paths {
		inside, inProject := m.sandboxPath(path)
		info, err := os.Stat(path)
		switch {
		case inProject && !isImageName(path):
			m.editor.Insert(quotePath(inside))
		case err != nil || !info.Mode().IsRegular():
			m.editor.Insert(quotePath(path))
		case isImageName(path) && !strings.HasPrefix(m.editor.Text(), "!") && m.attachImage(path):
		case inProject:
			m.editor.Insert(quotePath(inside))
		default:
			m.attached = append(m.attached, attachment{label: m.editor.Chip("file", filepath.Base(path)), path: path})
		}
		if len(paths) > 1 {
			m.editor.Insert(" ")
		}
	}
}

func isImageName(path string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp"}, strings.ToLower(filepath.Ext(path)))
}

func (m *model) attachImage(path string) bool {
	_, images, err := m.session.Attach(path)
	if m.failed(err) || len(images) == 0 {
		return false
	}
	m.addImage(filepath.Base(path), images[0])
	return true
}

func (m *model) addImage(name string, image llm.Block) {
	m.attached = append(m.attached, attachment{label: m.editor.Chip("image", name), image: &image})
	if model := m.session.Model(); !model.SeesImages() {
		m.flash(model.ID + " cannot see images")
	}
}

func (m *model) pasteClipboard() {
	m.spawn(func(ctx context.Context) func() {
		data, err := readClipboard(ctx, m.config.Host)
		if err != nil || !picture.Recognises(data) {
			return func() {
				if !m.failed(err) {
					m.paste(string(data))
				}
			}
		}
		image, err := picture.Prepare(data, true)
		return func() {
			if !m.failed(err) {
				m.addImage("clipboard", llm.Image(image.MimeType, image.Base64))
			}
		}
	})
}

// droppedPaths returns the files that text names, if it is nothing but absolute paths that exist.
func droppedPaths(text string) []string {
	text = strings.TrimSpace(text)
	if len(text) > maxDropped<<10 {
		return nil
	}
	for _, words := range [][]string{{text}, shellWords(text)} {
		for i, word := range words {
			if address, err := url.Parse(word); err == nil && address.Scheme == "file" {
				words[i] = address.Path
			}
		}
		if len(words) > 0 && len(words) <= maxDropped && !slices.ContainsFunc(words, func(path string) bool {
			_, err := os.Lstat(path)
			return !filepath.IsAbs(path) || err != nil
		}) {
			return words
		}
	}
	return nil
}

// shellWords undoes the quotes and backslashes that terminals put in the paths of a drop.
func shellWords(text string) (words []string) {
	var word strings.Builder
	var quote rune
	escaped := false
	for _, r := range text + " " {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			escaped = true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			quote = r
		case quote != 0 || !strings.ContainsRune(" \t\r\n", r):
			word.WriteRune(r)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	if quote != 0 {
		return nil
	}
	return words
}

// quotePath makes a path one word, for a reader and for the shell.
func quotePath(path string) string {
	if !strings.ContainsFunc(path, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\"'`\\$&;|<>(){}*?!#", r) }) {
		return path
	}
	return shellquote.Word(path)
}

// sandboxPath returns the sandbox's name for a host path that leads into the project.
func (m *model) sandboxPath(path string) (string, bool) {
	rel, inside := resource.Files{Root: m.runner.Project().Root}.InProject(path)
	return filepath.Join(sandbox.Workspace, rel), inside
}

// compose turns a draft into a message. Only what the user can see in it names a file: a folded paste does not.
func (m *model) compose(draft string) (prompt mode.Prompt) {
	var text strings.Builder
	for rest := draft; rest != ""; {
		end := strings.IndexFunc(rest, unicode.IsSpace)
		if end < 0 {
			end = len(rest)
		}
		text.WriteString(m.resolveMention(rest[:end]) + rest[end:min(end+1, len(rest))])
		rest = rest[min(end+1, len(rest)):]
	}
	for _, a := range m.attached {
		if a.image != nil && strings.Contains(draft, a.label) {
			prompt.Images = append(prompt.Images, *a.image)
		}
	}
	prompt.Text = m.inSandboxTerms(m.editor.Unfold(m.withFilePaths(text.String())))
	return prompt
}

// resolveMention copies in the file of a word such as @~/notes.txt or @/tmp/log.
func (m *model) resolveMention(word string) string {
	name := strings.TrimRight(word, ".,;:!?)")
	if !strings.HasPrefix(name, "@/") && !strings.HasPrefix(name, "@~/") && !strings.HasPrefix(name, "@../") {
		return word
	}
	project := m.runner.Project()
	path := resource.Abs(filepath.Join(project.Root, project.Sub), name[1:])
	if inside, ok := m.sandboxPath(path); ok {
		return inside + word[len(name):]
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return word
	}
	return m.copyIn(path) + word[len(name):]
}

// withFilePaths copies in the dropped files that text has labels for, and puts their new paths in.
func (m *model) withFilePaths(text string) string {
	for _, a := range m.attached {
		if a.path != "" && strings.Contains(text, a.label) {
			text = strings.ReplaceAll(text, a.label, m.copyIn(a.path))
		}
	}
	return text
}

// copyIn starts to copy a file from outside the project, and returns where it will be.
func (m *model) copyIn(path string) string {
	inside := m.session.PlaceFor(path)
	m.awaited++
	m.spawn(func(ctx context.Context) func() {
		err := m.session.CopyIn(ctx, path)
		return func() {
			if m.awaited--; m.failed(err) {
				m.takeBack()
			} else {
				m.note(theme.Muted, "Copied "+shortPath(path)+" into the sandbox, read-only.")
			}
			m.flush()
		}
	})
	return quotePath(inside)
}

// inSandboxTerms rewrites host paths into the project, as in a pasted stack trace.
func (m *model) inSandboxTerms(text string) string {
	root := m.runner.Project().Root
	inName := func(c byte) bool {
		return c >= 0x80 || c == '_' || c == '-' || c == '.' || unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c))
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, root)
		if out.WriteString(before); !found {
			return out.String()
		}
		if (before == "" || !inName(before[len(before)-1])) && strings.HasPrefix(after, "/") {
			out.WriteString(sandbox.Workspace)
		} else {
			out.WriteString(root)
		}
		text = after
	}
}
