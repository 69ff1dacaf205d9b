// Package packages installs Pi packages, and finds the extensions, skills, prompt templates and themes in them.
//
// A package is somebody else's code. It is fetched and built in a container, and comes back as an archive that is
// unpacked under PIER_HOME. The host runs none of it, and nothing in it can lead the host to a file outside it.
package packages

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"pier/agent/resource"
)

// An Origin is where a package comes from.
type Origin string

// The origins.
const (
	NPM   Origin = "npm"
	Git   Origin = "git"
	Local Origin = "local"
)

// A Source names a package.
type Source struct {
	Origin Origin
	// Name is an npm name, a repository's host and path, or an absolute path.
	Name string
	// Version is an npm version, range or tag, or a git ref. It may be empty.
	Version string

	repository string // what git clones
	host       string // with the port to dial
}

// Parse reads a source as `pier install` and settings.json give it. A relative path starts from base.
func Parse(text, base string) (Source, error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, ":")
	switch scheme = strings.ToLower(scheme); {
	case text == "":
		return Source{}, errors.New("a package needs a source, such as npm:NAME, git:HOST/OWNER/NAME or a path")
	case scheme == "npm":
		return parseNPM(strings.TrimSpace(rest))
	case strings.HasPrefix(rest, "//") && slices.Contains([]string{"https", "http", "ssh", "git"}, scheme):
		return parseGit(text)
	case scheme == "git" && rest != "":
		return parseGit(strings.TrimSpace(rest))
	}
	return Source{Origin: Local, Name: resource.Abs(base, text)}, nil
}

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

func parseNPM(spec string) (Source, error) {
	parts := regexp.MustCompile(`^((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@([[:print:]]+))?$`).FindStringSubmatch(spec)
	if parts == nil {
		return Source{}, fmt.Errorf("%q is not an npm package, such as npm:NAME, npm:@SCOPE/NAME or npm:NAME@1.2.3", spec)
	}
	return Source{Origin: NPM, Name: parts[1], Version: parts[2]}, nil
}

func parseGit(text string) (Source, error) {
	bad := func(why string) (Source, error) {
		return Source{}, fmt.Errorf("not a git repository, such as git:HOST/OWNER/NAME@REF: %s", why)
	}
	// In scp's form the path starts from the login's folder, so git must get that form back.
	address, scp := text, matches(`^[\w.-]+@[\w.-]+:`, text)
	short, rest, _ := strings.Cut(text, ":")
	known := map[string]string{"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}[short]
	switch {
	case scp:
		address = "ssh://" + short + "/" + rest
	case known != "":
		address = "https://" + known + "/" + rest
	case matches(`^[\w-]+/[\w.-]+([@#].*)?$`, text):
		address = "https://github.com/" + text
	case !strings.Contains(text, "://"):
		address = "https://" + text
	}
	u, err := url.Parse(address)
	if err != nil {
		return bad("its address cannot be read")
	}
	path, ref, _ := strings.Cut(strings.Trim(u.Path, "/"), "@")
	port := map[string]string{"https": "443", "http": "80", "ssh": "22", "git": "9418"}[u.Scheme]
	_, hasPassword := u.User.Password()
	switch ref = cmp.Or(ref, u.Fragment); {
	case port == "" || !matches(`^\w[\w.-]*$`, u.Hostname()):
		return bad("it has no host, or an unknown scheme")
	case hasPassword || u.User != nil && u.Scheme != "ssh":
		return bad("leave the login out, since pier uses the one that git has for the host")
	case !matches(`^[\w~+.-]+(/[\w~+.-]+)+$`, path) || slices.Contains(strings.Split(path, "/"), ".."):
		return bad("its path is not OWNER/NAME")
	case ref != "" && !matches(`^\w[\w./+@-]*$`, ref):
		return bad("its ref is not a branch, tag or commit")
	}
	s := Source{Origin: Git, Name: strings.ToLower(u.Hostname()) + "/" + strings.TrimSuffix(path, ".git"), Version: ref}
	s.host = u.Hostname() + ":" + cmp.Or(u.Port(), port)
	if s.repository = (&url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host, Path: "/" + path}).String(); scp {
		s.repository = short + ":" + path
	}
	return s, nil
}

// Same reports whether two sources name one package, in whatever version.
func (s Source) Same(other Source) bool { return s.identity() == other.identity() }

type identity struct {
	origin Origin
	name   string
}

func (s Source) identity() identity { return identity{s.Origin, s.Name} }

// Fixed reports whether fetching the package again could bring nothing new.
func (s Source) Fixed() bool {
	switch s.Origin {
	case NPM:
		return matches(`^[=v]?\d+\.\d+\.\d+([-+][\w.+-]+)?$`, s.Version)
	case Git:
		return matches(`^[0-9a-fA-F]{40,64}$`, s.Version)
	}
	return true
}

func (s Source) String() string {
	if s.Origin == Local {
		return s.Name
	}
	return strings.TrimSuffix(string(s.Origin)+":"+s.Name+"@"+s.Version, "@")
}
