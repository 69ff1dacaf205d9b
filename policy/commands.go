package policy

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"pier/policy/internal/grams"
)

// Commands guards against accidents in shell commands. It is no part of the boundary: a script or a variable gets past it.
// The zero value allows everything.
type Commands struct {
	rules    []*commandRule // the strictest first
	programs grams.Index[*programRules]
}

// programRules finds the rules that have one pattern for the program, by their arguments.
type programRules struct {
	pattern string
	ids     grams.Index[int]
}

const maxCommandEffort = 256 << 20

func newCommands(rules []*commandRule) Commands {
	slices.SortFunc(rules, func(a, b *commandRule) int {
		return cmp.Or(cmp.Compare(a.verdict, b.verdict), compareRules(&a.rule, &b.rule))
	})
	c, byProgram := Commands{rules: rules}, map[string]*programRules{}
	var literals []string
	for id, r := range rules {
		program := byProgram[r.program]
		if program == nil {
			program = &programRules{pattern: r.program}
			byProgram[r.program] = program
			c.programs.Add(program, strings.Split(r.program, "*")...)
		}
		// Short options can be grouped in any way, so their text is no guide.
		literals = literals[:0]
		for _, word := range slices.Concat(r.operands, r.options) {
			if !isOptionGroup(word) {
				literals = slices.AppendSeq(literals, strings.SplitSeq(word, "*"))
			}
		}
		program.ids.Add(id, literals...)
	}
	return c
}

// A commandRule is an entry of commands.ask or commands.deny.
type commandRule struct {
	rule     Rule
	verdict  Verdict
	program  string
	operands []string
	options  []string
}

func parseCommandPattern(text string) (commandRule, error) {
	words, ok := simpleCommand(text)
	if !ok {
		return commandRule{}, errors.New("a command pattern is a program and some of its arguments, with no pipes, variables or redirections")
	}
	if strings.HasPrefix(words[0], "!") {
		return commandRule{}, errNegation
	}
	r := commandRule{program: path.Base(words[0])}
	for _, word := range words[1:] {
		if isOption(word) {
			r.options = append(r.options, word)
		} else {
			r.operands = append(r.operands, word)
		}
	}
	return r, nil
}

func isOption(word string) bool { return len(word) > 1 && word[0] == '-' }

// Decide finds the strictest rule that matches any command in a shell script.
func (c Commands) Decide(script string) Decision {
	if all := c.Matches(script); len(all) > 0 {
		return all[0]
	}
	return Decision{Verdict: Allow}
}

// Matches returns a decision for each rule that matches, the strictest first. A yes to one is no yes to the others.
func (c Commands) Matches(script string) []Decision {
	if len(c.rules) == 0 {
		return nil
	}
	matched, left := map[int]bool{}, effort(maxCommandEffort)
	eachCommand(script, func(words []string) {
		if left >= 0 {
			c.match(words, matched, &left)
		}
	})
	if left < 0 {
		return []Decision{{Reason: "too many rules would have to be compared with a command of this length", Remedy: "give commands fewer rules with wildcards"}}
	}
	var decisions []Decision
	for _, id := range slices.Sorted(maps.Keys(matched)) {
		decisions = append(decisions, Decision{Verdict: c.rules[id].verdict, Rule: c.rules[id].rule})
	}
	return decisions
}

// match notes the rules that match one command.
func (c Commands) match(words []string, matched map[int]bool, left *effort) {
	name, args := path.Base(words[0]), words[1:]
	for program := range c.programs.Candidates([]byte(name)) {
		if !left.spend(0, len(name)) || !MatchStars(program.pattern, name) {
			continue
		}
		text := strings.Join(args, " ")
		if !left.spend(0, len(text)) {
			return
		}
		for id := range program.ids.Candidates([]byte(text)) {
			if r := c.rules[id]; left.spend(len(r.operands)+len(r.options), len(text)) && !matched[id] && r.takes(args) {
				matched[id] = true
			}
		}
	}
}

// Runs reports whether a script has a command that starts as one of these does, such as "git push".
func Runs(script string, commands ...string) (runs bool) {
	eachCommand(script, func(words []string) {
		for _, command := range commands {
			program, operands, _ := strings.Cut(command, " ")
			runs = runs || path.Base(words[0]) == program && leadsWith(words[1:], strings.Fields(operands))
		}
	})
	return runs
}

func (r *commandRule) takes(args []string) bool {
	return leadsWith(args, r.operands) && !slices.ContainsFunc(r.options, func(option string) bool { return !hasOption(args, option) })
}

// leadsWith reports whether the first operands in args match. A word after an option may be that option's value,
// so "push" is found in "git -C dir push", but not in "git stash push".
func leadsWith(args, operands []string) bool {
	// possible[n] says that the words so far can be read as the first n operands.
	possible := make([]bool, len(operands)+1)
	possible[0] = true
	mayBeValue := false
	for _, arg := range args {
		if possible[len(operands)] || !slices.Contains(possible, true) {
			break
		}
		if isOption(arg) || strings.HasPrefix(arg, "+") && possible[0] { // as in "cargo +nightly publish"
			mayBeValue = isOption(arg) && !strings.Contains(arg, "=")
			continue
		}
		for n := len(operands); n >= 0; n-- {
			possible[n] = possible[n] && mayBeValue || n > 0 && possible[n-1] && MatchStars(operands[n-1], arg)
		}
		mayBeValue = false
	}
	return possible[len(operands)]
}

// hasOption finds an option anywhere in args. Single letters may be grouped in any way: "-rf" is in "-f -R -r".
func hasOption(args []string, option string) bool {
	var letters strings.Builder
	for _, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); MatchStars(option, arg) || MatchStars(option, name) {
			return true
		}
		if isOptionGroup(arg) {
			letters.WriteString(arg[1:])
		}
	}
	return isOptionGroup(option) && strings.Trim(option[1:], letters.String()) == ""
}

// isOptionGroup takes a long word after one dash for a name, such as -auto-approve, and not for a group of letters.
func isOptionGroup(word string) bool { return isOption(word) && word[1] != '-' && len(word) <= 7 }
