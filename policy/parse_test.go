package policy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"network:\n\n\n  alow: [a]":                           `p.yaml:4: unknown key "alow" (did you mean "allow"?)`,
		"Paths: {}":                                           `p.yaml:1: unknown key "Paths" (did you mean "paths"?)`,
		"paths: {readonly: [a]}":                              `did you mean "read_only"?`,
		"hide: [a]":                                           `valid here: budget, commands, env,`,
		"paths: {hide: [a]}\npaths: {hold: [b]}":              `p.yaml:2: the key "paths" is already on line 1`,
		"env: {}\n---\npaths: {hide: [a]}":                    `p.yaml:2: a second document`,
		"later: 1\nversion: 2":                                `p.yaml:2: this pier reads version 1`,
		"- a":                                                 "expected `key: value` pairs",
		"paths: {hide: [a/\u00a0]}":                           `"a/\u00a0" has a character that cannot be seen`,
		"```yaml":                                             "p.yaml:1: not valid YAML",
		"paths: {hide: a}":                                    "expected a list",
		"paths:\n  hide:\n    - #a":                           "p.yaml:3: a value is missing",
		"paths:\n  hide:\n    - a\n    -b":                    "not valid YAML",
		"paths:\n  hide:\n    - a\n      - b":                 "indented",
		"paths:\n  hide:\n    - *.key":                        `p.yaml:3: not valid YAML: did not find expected alphabetic or numeric character (put a value that starts with "*" in quotes)`,
		"paths:\n  hide:\n    - *_key":                        `p.yaml:3: not valid YAML: unknown anchor`,
		"paths:\n  hide:\n    - !a b":                         `starts with "!" in quotes`,
		"paths:\n  hide:\n    - ! a":                          `starts with "!" in quotes`,
		"paths:\n  hide:\n    - “a”":                          `straight quotes`,
		`paths: {hide: ["!a"]}`:                               "cannot undo a rule",
		"paths: {hide: [./a]}":                                `start with "/" for the project's root`,
		"paths: {hide: [~/.ssh]}":                             "patterns start at the project's root",
		`paths: {hide: ['a\b']}`:                              `separate folders with "/"`,
		`paths: {hide: ["*.{a,b}"]}`:                          "no {a,b} lists",
		`paths: {hide: ["a, b"]}`:                             "its own list item",
		`paths: {hide: ["a[b"]}`:                              "ends inside a [class]",
		"network:\n  allow:\n    - @npm":                      `starts with "@" in quotes`,
		`network: {allow: ["!a.example"]}`:                    "cannot undo a rule",
		"network: {deny: [https://a.example]}":                "is not a host",
		"network: {deny: [10.0.0.0/8]}":                       "is not a host",
		`network: {deny: ["a*.example"]}`:                     "whole start of a name",
		"network: {deny: [a.example b.example]}":              "is not a host name",
		`network: {deny: ["@web"]}`:                           "presets can only be allowed",
		"network: {allow: [a.example:99999]}":                 "not a port",
		"network: {allow: [{host: a, methods: []}]}":          "the list is empty",
		"network: {deny: [{host: a, methods: [PSOT]}]}":       `did you mean "POST"?`,
		"network: {allow: [{host: a, paths: [a/b]}]}":         "not a request path",
		"network: {allow: [{methods: [GET]}]}":                `the key "host" is missing`,
		"network: {otherwise: allow}":                         `unknown value "allow"`,
		"secrets: {A: {from: hunter2, hosts: [a]}}":           "holds no secret itself",
		"secrets:\n  A:\n    from: !gh auth token":            `p.yaml:3: put a value that starts with "!" in quotes`,
		"secrets: {A: {from: $A}}":                            `the key "hosts" is missing`,
		`secrets: {A: {from: $A, hosts: ["*.com"]}}`:          "too wide",
		"env: {A=B: c}":                                       "not a variable name",
		"commands: {deny: [a | b]}":                           "no pipes",
		"limits: {memory: 4}":                                 "not a size",
		"limits: {cpus: 0.000000001}":                         "not a number of CPUs",
		"limits: {cpus: .nan}":                                "not a number of CPUs",
		"limits: {call: 0s}":                                  "not a time",
		"mounts: [{host: data, at: /d}]":                      "must start with",
		"mounts: [{host: /a, at: /d/../workspace/a}]":         "outside /workspace",
		"mounts: [{host: /a, at: /d, write: maybe}]":          "true or false",
		"sandbox: {engine: dokcer}":                           `did you mean "docker"?`,
		"sandbox: {runtime: ./evil}":                          "not give its path",
		"locked: [network]":                                   "only the organisation's",
		"paths: {hide: [" + repeat(3000, `"*[a%d]*",`) + "]}": "slow every file lookup",
		"network: {allow: [&a {host: a, paths: [" + repeat(300, "/%d,") + "]}" + strings.Repeat(", *a", 900) + "]}": "too large",
	} {
		err := Check("p.yaml", []byte(text), Project)
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

func repeat(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := sample(t, "full-v1.yaml")
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	m := newMachine(t)
	want := m.write("user", clean).load().Digest()
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"markers":      "# mine\n---\n" + clean + "---\n",
		"spaces":       strings.ReplaceAll(clean, "\n", "  \n\n"),
		"letter case":  strings.NewReplacer("[GET]", "[get]", "db.example.com", "DB.Example.com.").Replace(clean),
		"alias":        strings.NewReplacer("host_ports: [", "host_ports: &p [", "ports: [5432], env", "ports: *p, env").Replace(clean),
	} {
		equal(t, name, m.write("user", text).load().Digest(), want)
	}
	for _, empty := range []string{"", "# nothing yet\n", "paths:\n  hide:\n    # - a\nnetwork:\n"} {
		equal(t, empty, m.write("user", empty).load().Digest(), Default().Digest())
	}
}

// FuzzProjectFile holds that no text makes pier panic, or grants anything without approval.
func FuzzProjectFile(f *testing.F) {
	f.Add(sample(f, "full-v1.yaml"))
	f.Add("paths: &a {hide: [*a, '**/[[:alpha:]]?']}\ncommands: {ask: ['a -b \"c\"']}")
	f.Fuzz(func(t *testing.T, text string) {
		p := newParser(Rule{Layer: Project, File: ProjectFile})
		if p.parse([]byte(text)) != nil {
			return
		}
		m := newMerger(Sources{})
		if m.merge(p.entries); m.err != nil {
			t.Fatal(m.err)
		}
		checkNoWider(t, Default(), m.Policy)
	})
}
