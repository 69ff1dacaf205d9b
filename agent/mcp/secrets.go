package mcp

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

func credentialName(name string) bool {
	return regexp.MustCompile(`(?i)(key|token|secret|password|passwd|passphrase|credentials?|cookie|authorization|(^|[_-])(pat|pass|pwd|auth|dsn|headers?))(_?\d+)?$`).MatchString(name)
}

// credentialValue knows the usual forms of keys, and an address with a password or a key in it.
func credentialValue(value string) bool {
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		_, hasPassword := u.User.Password()
		return hasPassword || slices.ContainsFunc(slices.Collect(maps.Keys(u.Query())), credentialName)
	}
	return regexp.MustCompile(`(?i:\b(password|pwd|accountkey|sharedaccesskey)=[^;\s])|\b(Bearer |Basic [\w+/]{8}|sk[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|eyJ|ntn_|sbp_|hf_)[\w.-]{12,}|PRIVATE KEY-----`).MatchString(value)
}

// randomValue knows a key of no known form, unless its name says that it identifies something.
func randomValue(name, value string) bool {
	return regexp.MustCompile(`^[\w+=.-]+$`).MatchString(value) && holdsRandomText(value) &&
		!regexp.MustCompile(`(?i)(ids?|sha\d*|hash|digest|commit|ref|rev|revision|version|name|account|project|address)$`).MatchString(name)
}

// holdsRandomText reports whether text has a long run of mixed letters and digits. A UUID's runs are shorter.
func holdsRandomText(text string) bool {
	return slices.ContainsFunc(regexp.MustCompile(`[[:alnum:]]{20,}`).FindAllString(text, -1), func(run string) bool {
		return strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter)
	})
}

func isSwitch(value string) bool {
	return slices.Contains([]string{"", "0", "1", "true", "false", "yes", "no", "on", "off", "none"}, strings.ToLower(value))
}

func isPath(value string) bool {
	return regexp.MustCompile(`^(~|\.{0,2})/.*\.\w+$`).MatchString(value)
}

// rewriteArguments passes the credentials among a command's arguments through replace.
func rewriteArguments(args []string, replace func(name, value string) string) (rewritten []string) {
	flag := ""
	for _, arg := range args {
		lead, name, value := "", flag, arg
		if parts := regexp.MustCompile(`^(?s)([\w-]+)(=|: ?)(.*)$`).FindStringSubmatch(arg); parts != nil && !strings.HasPrefix(parts[3], "//") {
			lead, name, value = parts[1]+parts[2], parts[1], parts[3]
		}
		flag = ""
		switch {
		case lead == "" && strings.HasPrefix(arg, "-"):
			flag = arg
		case strings.Contains(value, "${"): // the program expands it, from env
		case credentialName(name) && !strings.Contains(name, "no-") && !strings.Contains(name, "header") && !isSwitch(value) && !isPath(value),
			credentialValue(value), name != "" && randomValue(name, value):
			value = replace(strings.TrimSpace("argument "+name), value)
		}
		rewritten = append(rewritten, lead+value)
	}
	return rewritten
}
