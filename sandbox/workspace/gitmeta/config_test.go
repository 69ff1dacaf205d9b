package gitmeta

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func awkwardConfigs() []string {
	return []string{
		"", "\ufeff[a]\r\nb = c\r\n", "[a]b=c", "[a]b", "[a]b # c", "[A.B]\nC=d", "[a.B \"C\\\"\\x\"]d=e", "[a \"\"]b=",
		"[a] [b] c = \" d \" e ; f\n", "[a]b = c\\\n  d\n", "[a]b = c \\", "[a]b = c # d\\\ne = f", "[a]b=\\q", "[a]b=\"c\n\"",
		"[a]\n#c\r[b]\nd=e", "[a]b\r=c", "[a \"b\" ]c=d", "[a\n\"b\"]c=d", "[a]1=b", "[a]b=\"\" c", "[a]b=c \"\"", "[a]b=\v\f",
		"\xef\xbb[a]b=c", "[a]b=\\n\\t\\b\\\\\\\"", "[a]b_c=d", "[]a=b", "[a]b=c\r", "[a]b=\xff",
	}
}

// configText draws text from the pieces that git's grammar cares about.
func configText() *rapid.Generator[string] {
	pieces := []string{"\n", "\n", "\r\n", "\nk = ", "\nK-2=", "\n[s]", "\n[S \"t\"]", "\n[a.B]", "[", "]", "\"", "\"x y\"", "\\", "\\\n", "\\n", " ", "\t", "\r", "#", ";", "=", "v", "."}
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 10), func(p []string) string { return "[s]\nk=" + strings.Join(p, "") })
}

func TestConfigAgreesWithGit(t *testing.T) {
	f := newFolder(t)
	texts := awkwardConfigs()
	for seed := range 400 {
		texts = append(texts, configText().Example(seed))
	}
	for _, text := range texts {
		want, gitErr := f.listedByGit(text)
		entries, err := ParseConfig([]byte(text))
		if (err == nil) != (gitErr == nil) {
			t.Errorf("%q: got error %v, and git %v", text, err, gitErr)
		} else if got := listed(entries); err == nil && got != want {
			t.Errorf("%q: got %q, and git %q", text, got, want)
		}
	}
}

func (f folder) listedByGit(text string) (string, error) {
	f.write("config", text)
	list, err := f.command("git", "config", "-f", "config", "--list", "-z").Output()
	return sameBlanks(string(list)), err
}

func listed(entries []ConfigEntry) string {
	var list strings.Builder
	for _, e := range entries {
		if list.WriteString(e.Key()); !e.Bare {
			list.WriteString("\n" + e.Value)
		}
		list.WriteByte(0)
	}
	return sameBlanks(list.String())
}

// Git 2.45 stopped turning the tabs and CRs inside a value into spaces.
func sameBlanks(text string) string { return strings.NewReplacer("\t", " ", "\r", " ").Replace(text) }

// Whatever pier accepts, git reads in the same way, and whatever git reads, a skim finds.
func FuzzConfigAgainstGit(f *testing.F) {
	for _, text := range awkwardConfigs() {
		f.Add(text)
	}
	place := newFolder(f)
	f.Fuzz(func(t *testing.T, text string) {
		want, gitErr := folder{t, place.dir, place.env}.listedByGit(text)
		if entries, err := ParseConfig([]byte(text)); err == nil && (gitErr != nil || listed(entries) != want) {
			t.Fatalf("got %q, and git %q, %v", listed(entries), want, gitErr)
		}
		skimmed, err := SkimConfig([]byte(text))
		// Git lists a key outside any section with no dot before it, and acts on none.
		undotted := strings.NewReplacer("\x00.", "\x00")
		if got := listed(skimmed); err == nil && gitErr == nil && undotted.Replace("\x00"+got) != undotted.Replace("\x00"+want) {
			t.Fatalf("skimmed %q, and git %q", got, want)
		}
	})
}

func TestSkimFindsTheHooksThatGitDoes(t *testing.T) {
	f := newFolder(t)
	for _, text := range []string{
		"stray = 1\n[core]hooksPath = right", "# \x00\n[core]hooksPath = right", "[core]hooksPath = right\x00wrong",
		"[core \"hookspath\x00\"]other = right", "[ \"a\"][core]hooksPath = right\n[.a]hooksPath = wrong",
	} {
		f.write(".gitconfig", text)
		named, err := Planted([]byte(text))
		equal(t, text, err, nil)
		equal(t, text, []string{strings.Join(named.HooksPaths, " "), strings.Join(f.settings("p").HooksPaths, " ")}, []string{"right", "right"})
		equal(t, text, strings.TrimSpace(f.sh("git config -f .gitconfig core.hooksPath")), "right")
	}
	for _, text := range []string{strings.Repeat("\n", MaxConfig+1), "[a]" + strings.Repeat("b\n", maxSettings+1), "[include]path = .gitconfig"} {
		if f.write(".gitconfig", text); f.settings("p").Err == nil {
			t.Errorf("%.20q gave no error", text)
		}
	}
}

func TestConfigFailsClosed(t *testing.T) {
	for _, text := range []string{"a = b", "[a]b = c\x00d", `[ "a"]b = c`, strings.Repeat("\n", MaxConfig+1)} {
		if _, err := ParseConfig([]byte(text)); err == nil {
			t.Errorf("%.20q was accepted", text)
		}
	}
	shown := View{}.Show([]byte("[remote \"a\"]\nurl = https://u:hunter2@example.com\n["))
	if _, err := ParseConfig(shown); err == nil || bytes.Contains(shown, []byte("hunter2")) {
		t.Errorf("a broken config was shown as %q", shown)
	}
}

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		"[remote \"o\"]\r\n\tURL = https://me:hunter2@example.com/a.git # mine\r\n": "[remote \"o\"]\r\n\tURL = https://example.com/a.git # mine\r\n",
		"[r]url=https://hunter2@example.com/@a/b":                                   "[r]url = https://example.com/@a/b",
		"[r]url=https://me:hun/t@er2@example.com/a":                                 "[r]url = https://example.com/a",
		"[r]url=\"https://me:hun\"\\\nter2@example.com/a\n":                         "[r]url = https://example.com/a\n",
		"[r]url=ssh://git:hunter2@example.com:22/a":                                 "[r]url = ssh://git@example.com:22/a",
		"[r]url=https://example.com/a?private_token=hunter2":                        "[r]url = https://example.com/a",
		"[url \"https://x:hunter2@example.com/\"]\ninsteadOf = ex:\n":               "[url \"https://example.com/\"]\ninsteadOf = ex:\n",
		"[http \"https://example.com/\"]\n\textraHeader = X: hunter2\n\ta = b\n":    "[http \"https://example.com/\"]\n\ta = b\n",
		"[http]proxy = me:hunter2@example.com:3128":                                 "[http]proxy = example.com:3128",
		"[credential]\nhelper = \"!f() { echo hunter2; }; f\"\nhelper = cache\n":    "[credential]\nhelper = cache\n",
		"[sendemail]\nsmtpPass = hunter2\n[github]\ntoken = hunter2\n":              "[sendemail]\n[github]\n",
		"[alias]\nx = !curl -H 'Authorization: Bearer hunter2'\n":                   "[alias]\n",
		"[a]\n# url = https://hunter2@example.com\n; extraheader = hunter2\n# hi\n": "[a]\n# hi\n",
	} {
		equal(t, text, string(View{}.Show([]byte(text))), want)
	}
	const clean = "\ufeff# note\r\n[remote \"o\"]\n  url=git@example.com:a/b\n  url = ssh://git@example.com/a\n url = https://example.com:8443/@a/b\n[branch \"token\"]\nmerge=refs/heads/pass\n"
	equal(t, "nothing to remove", string(View{}.Show([]byte(clean))), clean)
}

func TestPlanted(t *testing.T) {
	got, err := Planted([]byte(`[core]
		hooksPath = :(optional).husky/_
		fsmonitor = true
		worktree = ../../../lib
	[include] path = ../shared.cfg
	[includeIf "onbranch:x"] path = ~/x
	[filter "nb"] clean = "python3 '$(git rev-parse --show-toplevel)/tools/clean.py' --fast %f"
	[diff "x"] textconv = ./show | jq .
	[user] name = a.b`))
	equal(t, "error", err, nil)
	equal(t, "targets", got, Targets{[]string{".husky/_"}, []string{"../shared.cfg", "~/x"}, []string{"tools/clean.py", "show"}, "../../../lib"})
}

// checkMerge holds for any texts: with approval the host comes to say what the sandbox wrote,
// and without it only harmless keys differ.
func checkMerge(t interface{ Fatalf(string, ...any) }, host, now []byte) {
	hostEntries, hostErr := ParseConfig(host)
	want, nowErr := ParseConfig(now)
	shown := View{}.Show(host)
	if _, err := ParseConfig(shown); (err == nil) != (hostErr == nil) {
		t.Fatalf("%q is shown as %q", host, shown)
	}
	all, err := View{}.MergeAll(host, shown, now)
	if (err == nil) != (hostErr == nil && nowErr == nil) {
		t.Fatalf("%q and %q: %v", host, now, err)
	}
	if err != nil || !bytes.Equal(shown, host) {
		return
	}
	got, _ := ParseConfig(all)
	gotKeys, wantKeys := byKey(got), byKey(want)
	for _, e := range slices.Concat(got, want) {
		if k := (key{e.Section, e.Name}); !slices.Equal(gotKeys[k], wantKeys[k]) {
			t.Fatalf("%q merged with %q gives %q", host, now, all)
		}
	}
	some, held, _ := View{}.Merge(host, shown, now)
	got, _ = ParseConfig(some)
	gotKeys, hostKeys := byKey(got), byKey(hostEntries)
	for _, e := range slices.Concat(got, want, hostEntries) {
		k, expected := key{e.Section, e.Name}, wantKeys
		if slices.Contains(held, stripURLs(e.Section)+"."+e.Name) {
			expected = hostKeys
		}
		if !slices.Equal(gotKeys[k], expected[k]) {
			t.Fatalf("%q merged with %q gives %q and holds %q", host, now, some, held)
		}
	}
}

func TestMergeOfAnyText(t *testing.T) {
	for seed := range 5000 {
		checkMerge(t, []byte(configText().Example(seed)), []byte(configText().Example(-seed)))
	}
}

func FuzzConfig(f *testing.F) {
	texts := awkwardConfigs()
	for i, text := range texts {
		f.Add([]byte(text), []byte(texts[(i+1)%len(texts)]))
	}
	f.Add([]byte("[remote \"a\"]url=https://a:b@c/\n[user]name=a"), []byte("[user]name=b\nemail=c\n[branch \"a\"]remote=a"))
	f.Add([]byte("[A]B=\r"), []byte("[A]B"))
	f.Fuzz(func(t *testing.T, host, now []byte) {
		checkMerge(t, host, now)
		_, _ = Planted(host)
		if want, err := ParseConfig(host); err == nil {
			if got, _ := SkimConfig(host); !slices.Equal(got, want) {
				t.Fatalf("%q is skimmed as %v", host, got)
			}
		}
	})
}
