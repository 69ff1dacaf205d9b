package gitmeta

import (
	"slices"
	"strings"
)

// Show returns the host's config as the sandbox sees it: without credentials, and with the sandbox's paths.
// The bytes are the same if there is nothing to change. For a file that does not parse,
// the result holds none of its content and does not parse either.
func (v View) Show(host []byte) []byte {
	c, err := parseConfig(host)
	if err != nil {
		return []byte("[pier does not show this file: " + err.Error() + "\n")
	}
	var edits []edit
	for _, h := range c.headers {
		if section := stripURLs(h.section); section != h.section {
			edits = append(edits, edit{h.span, formatHeader(section)})
		}
	}
	for _, s := range c.settings {
		if shown, ok := v.shown(s.ConfigEntry); !ok {
			edits = append(edits, c.remove(s.span))
		} else if shown.Value != s.Value {
			edits = append(edits, c.rewrite(s, shown))
		}
	}
	for _, comment := range c.comments {
		// People comment out an old URL or header, and its token may still be good.
		text := string(host[comment.start:comment.end])
		name, _, assigns := strings.Cut(text, "=")
		if stripURLs(text) != text || holdsToken(text) || assigns && (secretName(strings.ToLower(name)) || strings.Contains(name, "proxy")) {
			edits = append(edits, c.remove(comment))
		}
	}
	return c.apply(edits)
}

// shown returns an entry as the sandbox sees it, or false if it does not.
func (v View) shown(e ConfigEntry) (ConfigEntry, bool) {
	e.Section, e.Value = stripURLs(e.Section), stripURLs(e.Value)
	if at := strings.LastIndexByte(e.Value, '@'); strings.HasSuffix(e.Name, "proxy") && at >= 0 {
		e.Value = e.Value[at+1:] // a proxy needs no scheme
	}
	section, _, _ := strings.Cut(e.Section, ".")
	// A helper that is more than a name is a command line, which may print a password.
	credential := section == "credential" && (e.Name == "username" || e.Name == "helper" && strings.ContainsAny(e.Value, "! \t"))
	hidden := credential || secretName(e.Name) || holdsToken(e.Value)
	e.Value = v.ToSandbox(e.Value)
	return e, !hidden
}

func containsAny(text, words string) bool {
	return slices.ContainsFunc(strings.Fields(words), func(word string) bool { return strings.Contains(text, word) })
}

func secretName(name string) bool {
	return containsAny(strings.ReplaceAll(name, "-", ""), "extraheader pass token secret apikey accesskey privatekey oauth bearer")
}

// holdsToken finds credentials in any value, such as an alias that calls curl.
func holdsToken(text string) bool {
	if containsAny(strings.ToLower(text), "authorization: password= token= token: secret= sshpass") {
		return true
	}
	for _, prefix := range strings.Fields("ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glpat- gldt- glcbt- xoxb- xoxp- ATBB ATATT") {
		for _, rest := range strings.Split(text, prefix)[1:] {
			if len(rest) >= 20 && !strings.ContainsAny(rest[:20], " /.") {
				return true
			}
		}
	}
	return false
}

// stripURLs removes the credentials from every URL in text.
func stripURLs(text string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "://")
		if out.WriteString(before); !found {
			return out.String()
		}
		end := len(rest)
		if i := strings.Index(rest, "://"); i >= 0 {
			end = i
		}
		if i := strings.IndexAny(rest[:end], " \t\r\n"); i >= 0 {
			end = i
		}
		out.WriteString("://" + stripURL(rest[:end], strings.HasSuffix(before, "ssh")))
		text = rest[end:]
	}
}

// stripURL takes what follows "://". Only SSH keeps a user name: elsewhere it is often a token.
func stripURL(url string, keepUser bool) string {
	authority, _, _ := strings.Cut(url, "/")
	if _, port, ok := strings.Cut(authority, ":"); ok && !strings.ContainsAny(authority, "@[") && strings.Trim(port, "0123456789") != "" {
		authority = url // not a port, so a password with a slash in it
	}
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		user, _, _ := strings.Cut(url[:at], ":")
		if url = url[at+1:]; keepUser {
			url = user + "@" + url
		}
	}
	if address, query, ok := strings.Cut(url, "?"); ok && containsAny(strings.ToLower(query), "token key secret pass sig auth") {
		return address
	}
	return url
}
