package mcp

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pier/agent/resource"
	"pier/internal/home"
	"pier/policy"
)

func load(t testing.TB, user, project string) Config {
	dir := t.TempDir()
	for name, text := range map[string]string{File: user, SharedFile: project} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(resource.Files{}, home.Dir(dir), filepath.Join(dir, SharedFile))
}

func TestABadEntryIsNamedAndTheRestStay(t *testing.T) {
	const user = "\ufeff{\r\n// mine\r\n\"mcpServers\": {\"my-own\": {\"command\": \"x\"}, \"off\": {\"command\": \"x\", \"enabled\": false},}}"
	for entry, want := range map[string]string{
		`"a b": {"command": "x"}`:                                                       "only letters",
		`"my_own": {"command": "x"}`:                                                    `same names as those of "my-own"`,
		`"s": {"type": "sse", "url": "https://example.com"}`:                            "SSE",
		`"s": {"type": "http", "command": "x"}`:                                         "does not fit",
		`"s": {}`:                                                                       `either "command" or "url"`,
		`"s": 1`:                                                                        "it must be an object",
		`"s": {"command": "x", "args": "y"}`:                                            "args must be a list",
		`"s": {"command": "x", "toolExposure": {"a": "shown"}}`:                         `unknown exposure "shown"`,
		`"s": {"url": "file:///etc/passwd"}`:                                            "whole http or https address",
		`"s": {"command": "x", "secretHosts": ["https://example.com/"]}`:                "is not a host",
		`"s": {"command": "x", "secretHosts": ["example.com"]}`:                         "a project cannot use",
		`"my-own": {"env": {"NODE_OPTIONS": "x"}}`:                                      "only enabled, exposure and toolExposure",
		`"s": {"command": "x", "args": [""` + strings.Repeat(`,""`, maxSettings) + `]}`: "more than 500 args",
		`"off": {"enabled": true}`:                                                      "cannot turn on",

		`"s": {"url": "https://example.com", "oauth": {"clientSecret": "!id"}}`:               "cannot run a !command",
		`"s": {"url": "https://example.com", "oauth": {"callbackUrl": "http://example.com"}}`: "callbackUrl",
	} {
		c := load(t, user, `{"mcpServers": {`+entry+`}}`)
		if len(c.Errors) != 1 || !strings.Contains(c.Errors[0].Error(), want) || len(c.Servers) != 2 || c.Servers[1].On() {
			t.Errorf("%s: %d servers, and %v; want %q", entry, len(c.Servers), c.Errors, want)
		}
	}
}

func TestExposure(t *testing.T) {
	c := load(t, `{"mcpServers": {"s": {"command": "x", "exposure": "Deferred", "toolExposure": {"get_*": "hidden", "*_all": "direct", "get_one": "codemode-deferred"}}}}`,
		`{"mcpServers": {"s": {"toolExposure": {"get_all": "direct", "put": "hidden"}}}}`)
	for tool, want := range map[string]Exposure{"": Deferred, "other": Deferred, "get_all": Hidden, "get_one": Codemode, "list_all": Direct, "put": Hidden} {
		if got := c.Servers[0].ExposureOf(tool); got != want {
			t.Errorf("%q is %s, want %s", tool, got, want)
		}
	}
}

func TestCredentialsAmongArguments(t *testing.T) {
	for given, want := range map[string]string{
		"-y|@scope/server-key|.|--port|80":                                       "",
		"--no-auth|folder|--key|./cert.pem|--auth|false":                         "",
		"https://example.com/a?page=2|--header|X-Id: ${ID}":                      "",
		"--api-key|abc|next":                                                     "--api-key|*|next",
		"--access-token=abc|-e|DB_PASSWORD=abc":                                  "--access-token=*|-e|DB_PASSWORD=*",
		"--header|Authorization: Bearer abc":                                     "--header|Authorization: *",
		"postgres://me:abc@db/x|ghp_0123456789abcdef":                            "*|*",
		"--service|9f86d081884c7d659a2feaa0c55ad015|--db|Server=db;Password=abc": "--service|*|--db|Server=*",
		"--account-id=9f86d081884c7d659a2feaa0c55ad015|--model|claude-sonnet-4-5-20250929|--tenant|0193a5f1-7c2e-7d3b-9a41-5e6f7a8b9c0d": "",
		"https://example.com/mcp?apiKey=abc": "*",
	} {
		if want == "" {
			want = given
		}
		if got := strings.Join(rewriteArguments(strings.Split(given, "|"), func(string, string) string { return "*" }), "|"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAValueThatThePolicyShowsIsNoSecret(t *testing.T) {
	const page, connection = "9f86d081884c7d659a2feaa0c55ad015", "Server=db;Password=dev"
	l := &launch{rules: &policy.Policy{Env: map[string]string{"PAGE": page, "DB": connection}}}
	got := strings.Join(rewriteArguments([]string{"--page", page, connection, "--other", page[1:]}, l.suspect), " ")
	if want := "--page " + page + " " + connection + " --other pier_placeholder_for_no_host"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestStoredSignInOpens(t *testing.T) {
	set := &Set{options: Options{Home: "testdata"}}
	server := Server{Name: "docs", Scope: resource.ScopeUser, Entry: Entry{URL: "https://mcp.example.com/mcp"}}
	if token, err := set.accessToken(t.Context(), server, ""); token != "sample-access" {
		t.Errorf("got %q, %v", token, err)
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(`{"command": "x", "env": {"A": "${B:-c}"}, "toolExposure": {"*": "direct"}}`)
	f.Add(`{"url": "https://example.com", "headers": {"A": "b"}, "oauth": {"callbackPort": 1}}`)
	f.Fuzz(func(t *testing.T, entry string) {
		var c Config
		if c.Add("s", json.RawMessage(entry)) != nil {
			return
		}
		s := c.Servers[0]
		if text := fmt.Sprint(Status{Server: s}); strings.ContainsAny(text, "\x1b\r") || s.Auth.Provider != "" || s.SecretHosts != nil {
			t.Errorf("accepted %q, shown as %q", entry, text)
		}
	})
}
