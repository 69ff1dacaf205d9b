// Package gitmeta reads git's own files as data: config, objects and the index.
//
// It never runs git, which would run whatever a repository's config names. All input is taken as hostile:
// sizes are bounded, files are opened beneath a root that the caller gives, and what is not understood is an error.
package gitmeta

import (
	"bytes"
	"fmt"
	"strings"
)

// MaxConfig is the size of the largest config that is read.
const MaxConfig = 4 << 20

// A ConfigEntry is one setting in a config file.
type ConfigEntry struct {
	// Section is the lower-case section name, then a dot and the subsection if there is one: "remote.origin".
	Section string
	Name    string // in lower case
	Value   string
	// Bare marks a name with no "=", which git takes for true.
	Bare bool
}

// Key returns the name by which git lists the entry.
func (e ConfigEntry) Key() string { return e.Section + "." + e.Name }

// form returns the key with "*" for its subsection, and the subsection.
func (e ConfigEntry) form() (form, subsection string) {
	section, subsection, ok := strings.Cut(e.Section, ".")
	if ok {
		section += ".*"
	}
	return section + "." + e.Name, subsection
}

// A span is a range of bytes in a file.
type span struct{ start, end int }

// A setting is an entry and its place, from its name to the end of its value.
type setting struct {
	ConfigEntry
	span
	header  int    // index into headers
	comment string // at the end of its line
}

type header struct {
	section string
	span
}

// A config is a parsed file that can be edited in place.
type config struct {
	data     []byte
	headers  []header
	settings []setting
	comments []span
}

// ParseConfig lists a file's entries as git reads them. It follows no includes.
// Beyond git's own errors it refuses NUL bytes and entries outside a named section.
func ParseConfig(data []byte) ([]ConfigEntry, error) {
	c, err := parseConfig(data)
	if err != nil {
		return nil, err
	}
	entries := make([]ConfigEntry, len(c.settings))
	for i, s := range c.settings {
		entries[i] = s.ConfigEntry
	}
	return entries, nil
}

// errConfigSize is the error of a config that git may read, but that is past one of pier's limits.
var errConfigSize = fmt.Errorf("the git config has more than %d MiB, %d settings, or %d bytes in a section's name", MaxConfig>>20, maxSettings, maxSection)

// SkimConfig lists every entry that git may act on, now or once a bad line is mended. It takes what [ParseConfig]
// refuses as git does, passes over what git refuses too, and fails only with [errConfigSize].
func SkimConfig(data []byte) ([]ConfigEntry, error) {
	s := configScanner{config: config{data: data, headers: []header{{}}}, skim: true}
	if len(data) > MaxConfig || !s.file() {
		return nil, errConfigSize
	}
	var entries []ConfigEntry
	for _, e := range s.settings {
		// To git, a key and a value each end at a NUL.
		e.Value, _, _ = strings.Cut(e.Value, "\x00")
		if key, _, cut := strings.Cut(e.Section, "\x00"); cut {
			dot := strings.LastIndexByte(key, '.')
			e.Section, e.Name = key[:dot], key[dot+1:]
		}
		entries = append(entries, e.ConfigEntry)
	}
	return entries, nil
}

func parseConfig(data []byte) (*config, error) {
	if len(data) > MaxConfig {
		return nil, errConfigSize
	}
	s := configScanner{config: config{data: data}}
	if nul := bytes.IndexByte(data, 0); nul >= 0 {
		s.at = nul
	} else if s.file() {
		return &s.config, nil
	}
	return nil, fmt.Errorf("line %d of the git config is not valid", bytes.Count(data[:s.at], []byte("\n"))+1)
}

type configScanner struct {
	config
	at       int
	skim     bool // see [SkimConfig]
	tooLarge bool
}

// peek reads CRLF and the end of the file as "\n".
func (s *configScanner) peek() byte {
	if s.at == len(s.data) || bytes.HasPrefix(s.data[s.at:], []byte("\r\n")) {
		return '\n'
	}
	return s.data[s.at]
}

func (s *configScanner) next() byte {
	c := s.peek()
	if s.at < len(s.data) && s.data[s.at] != c {
		s.at++
	}
	s.at = min(s.at+1, len(s.data))
	return c
}

func (s *configScanner) take(accept func(byte) bool) string {
	start := s.at
	for s.peek() != '\n' && accept(s.peek()) {
		s.at++
	}
	return string(s.data[start:s.at])
}

func isBlank(c byte) bool    { return c == ' ' || c == '\t' || c == '\r' }
func isLetter(c byte) bool   { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isNameByte(c byte) bool { return isLetter(c) || '0' <= c && c <= '9' || c == '-' }

func (s *configScanner) file() bool {
	s.at = len(s.data) - len(bytes.TrimPrefix(s.data, []byte("\ufeff")))
	for s.at < len(s.data) {
		switch c := s.peek(); {
		case c == '\n' || isBlank(c):
			s.next()
		case c == '#' || c == ';':
			s.comment()
		case c == '[' && s.header():
		case c != '[' && isLetter(c) && len(s.headers) > 0 && s.setting():
		case s.skim && !s.tooLarge:
			s.take(func(byte) bool { return true })
		default:
			return false
		}
	}
	return true
}

func (s *configScanner) comment() string {
	start := s.at
	text := s.take(func(byte) bool { return true })
	s.comments = append(s.comments, span{start, s.at})
	return text
}

// maxSection keeps a long section name, which is part of each of its keys, from multiplying a file's size.
const maxSection = 4096

func (s *configScanner) header() bool {
	start := s.at
	s.next()
	section := strings.ToLower(s.take(func(c byte) bool { return isNameByte(c) || c == '.' }))
	if !s.skim && (section == "" || section[0] == '.') {
		return false
	}
	if s.take(isBlank) != "" {
		if s.peek() != '"' {
			return false
		}
		var subsection []byte
		for s.next(); s.peek() != '"'; {
			if s.peek() == '\\' {
				s.next()
			}
			if s.peek() == '\n' {
				return false
			}
			subsection = append(subsection, s.next())
		}
		s.next()
		section += "." + string(subsection)
	}
	if s.tooLarge = len(section) > maxSection; s.tooLarge || s.peek() != ']' {
		return false
	}
	s.next()
	s.headers = append(s.headers, header{section, span{start, s.at}})
	return true
}

// maxSettings is far above what a repository with thousands of branches has.
const maxSettings = 50_000

func (s *configScanner) setting() bool {
	e := setting{header: len(s.headers) - 1, span: span{start: s.at}}
	e.Section, e.Name = s.headers[e.header].section, strings.ToLower(s.take(isNameByte))
	e.end = s.at
	s.take(func(c byte) bool { return c == ' ' || c == '\t' })
	if e.Bare = s.peek() == '\n'; !e.Bare && (s.next() != '=' || !s.value(&e)) {
		return false
	}
	s.settings = append(s.settings, e)
	s.tooLarge = len(s.settings) > maxSettings
	return !s.tooLarge
}

func (s *configScanner) value(e *setting) bool {
	var value []byte
	kept, quoted := 0, false // blanks count only if something follows them
	for e.end = s.at; s.peek() != '\n'; {
		if c := s.peek(); !quoted && (c == '#' || c == ';') {
			e.comment = s.comment()
			break
		}
		switch c := s.next(); {
		case !quoted && isBlank(c):
			if len(value) > 0 {
				value = append(value, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			value = append(value, c)
		default:
			if c = s.next(); c != '\n' {
				i := strings.IndexByte(`ntb\"`, c)
				if i < 0 {
					return false
				}
				value = append(value, "\n\t\b\\\""[i])
			}
		}
		kept, e.end = len(value), s.at
	}
	e.Value = string(value[:kept])
	return !quoted
}
