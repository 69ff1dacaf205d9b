package policy

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func commandsOf(t testing.TB) Commands {
	return newMachine(t).write("user", `commands: {ask: [git push, rm -rf, "npm run deploy*", cargo publish], deny: [terraform apply, git push --force]}`).load().Commands
}

func TestCommands(t *testing.T) {
	commands := commandsOf(t)
	for want, scripts := range map[Verdict][]string{
		Ask: {
			"git push", "make && git push origin main", "a; b | git push &", "git -C x -c a=b --no-pager push", "/usr/bin/git 'push'", `g\it "pu"sh`,
			"(cd x && git push)", "echo $(git push)", "echo `git push`", "if a; then git push; fi", "f() { git push; }", "A=b git push", "time git push",
			`sh -c 'git push'`, `bash -lc "cd $d && git push"`, `sudo -u me env A=b timeout 5 sh -c "sh -c 'git push'"`, "env -S 'git push'",
			"eval git push", "trap 'git push' EXIT", "bash <<EOF\ngit push\nEOF", "sh <<< 'git push'", "cat <<EOF\n$(git push)\nEOF",
			`find . -exec git -C {} push \;`, "ls | xargs -n1 git push", "git \\\n push", "git push\nfi (", "git push \"$remote\"",
			"rm -fr a", "rm -r -f a", "rm a -rfv", "npm run deploy:prod", "cargo +nightly publish",
			"echo " + strings.Repeat("a", maxParsed) + "; git push", strings.Repeat("eval ", 5000) + "git push",
			strings.Repeat("$(", maxParsed/3) + "git push",
		},
		Deny: {"terraform apply -auto-approve", "git push; terraform -chdir=x apply", "git push origin --force"},
		Allow: {
			"", "git status", "git stash push", "git commit -m push", "git log --grep push", "echo git push", "echo 'a && git push'", "# git push",
			"cat <<EOF\ngit push\nEOF", "digit push", "git pushed", "rm -r a", "rm --force a", "npm run build", "terraform plan", "sh deploy.sh",
		},
	} {
		for _, script := range scripts {
			if got := commands.Decide(script); got.Verdict != want {
				t.Errorf("%.60q: got %v, want %v", script, got, want)
			}
		}
	}
	equal(t, "matches", len(commands.Matches("git push && rm -rf a && git push")), 2)
	equal(t, "Runs", []bool{Runs("a | gh pr list", "gh"), Runs("echo gh", "gh")}, []bool{true, false})
}

func FuzzCommands(f *testing.F) {
	commands := commandsOf(f)
	f.Add("sudo sh -c 'a <<E\n$(b)\nE'")
	f.Add("if true; then eval \"a $b\"")
	f.Fuzz(func(t *testing.T, rest string) {
		if commands.Decide("terraform apply\n"+rest).Verdict != Deny {
			t.Errorf("%q hides the line before it", rest)
		}
	})
}

func FuzzStars(f *testing.F) {
	f.Add("a*b*b", "abab")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		oracle, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if err == nil && utf8.ValidString(text) && MatchStars(pattern, text) != oracle.MatchString(text) {
			t.Errorf("%q and %s differ on %q", pattern, oracle, text)
		}
	})
}

func TestBareWordsAreWhatTheParserFinds(t *testing.T) {
	parts := strings.Fields(`git push -f --a=b A=b * ./x : _ 1 declare export let local nameref readonly typeset time if in function coproc select
		foreach repeat end { } ! # $x ' " \ ; & | < ~ + @test é`)
	agree := func(t interface{ Fatalf(string, ...any) }, text string) {
		if got, ok := bareWords(text); ok {
			if want, ok := parsedWords(text); !ok || !slices.Equal(got, want) {
				t.Fatalf("%q gives %q, but the parser %q, %v", text, got, want, ok)
			}
		}
	}
	for _, part := range parts {
		agree(t, part+" a")
	}
	rapid.Check(t, func(t *rapid.T) {
		agree(t, strings.Join(rapid.SliceOfN(rapid.SampledFrom(append(parts, " ", " ", " ", " ", "\t", "\n")), 0, 5).Draw(t, "parts"), ""))
	})
	if _, ok := bareWords("git push --force"); !ok {
		t.Error("a plain pattern goes to the parser")
	}
}
