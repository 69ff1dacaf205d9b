package policy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"pier/internal/home"
	"pier/internal/hostpath"
)

// Sources says where a run's policy comes from. A layer whose field is empty is left out.
type Sources struct {
	Home home.Dir
	Root string // the project's root, absolute

	// The run's flags.
	Files                  []string // --policy
	Allow                  []string // --allow
	ReadOnly               bool
	Engine, Image, Runtime string

	// Fetch returns the content of a URL that a policy extends, which should have the given SHA-256.
	Fetch func(url, sha256 string) ([]byte, error)

	// Organisation replaces [OrganisationFile]. It is for tests and for a [Table]: nothing may lead a run here.
	Organisation string
	// Getenv replaces [os.Getenv], by which the user's home folder and mirrors are found.
	Getenv func(string) string
}

// Load reads and merges all layers. A fault in any file is an [*Error].
func Load(sources Sources) (*Policy, error) { return load(sources, nil) }

func load(sources Sources, last []*entry) (*Policy, error) {
	m := newMerger(sources)
	entries := m.hostLayer(Rule{Layer: Organisation, File: cmp.Or(sources.Organisation, OrganisationFile)})
	if sources.Home != "" {
		entries = append(entries, m.hostLayer(Rule{Layer: User, File: UserFile(sources.Home)})...)
	}
	if sources.Root != "" {
		entries = append(entries, m.projectLayer()...)
	}
	if sources.Home != "" && sources.Root != "" {
		entries = append(entries, m.hostLayer(Rule{Layer: User, File: UserProjectFile(sources.Home, sources.Root)})...)
	}
	for _, file := range sources.Files {
		entries = append(entries, m.hostLayer(Rule{Layer: User, File: file, RunOnly: true})...)
	}
	if entries = slices.Concat(entries, m.flags(), last); m.err == nil {
		m.merge(entries)
	}
	if m.err != nil {
		return nil, m.err
	}
	// The first choice of --image auto is the policy's image.
	if sources.Image == "auto" && !m.Locked("sandbox") {
		m.Sandbox.Image = cmp.Or(m.Sandbox.Image, sources.Image)
	}
	return m.Policy, nil
}

// CheckFile reports the first fault in a policy file for the given layer.
func CheckFile(name string, layer Layer) error {
	data, err := readHostFile(name, MaxFileSize)
	if err != nil {
		return unreadable(name, err)
	}
	return Check(name, data, layer)
}

func unreadable(file string, err error) error {
	return &Error{File: file, Message: "cannot read the policy: " + withoutPath(err).Error()}
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// layer parses one file, which may be missing unless a flag named it.
func (m *merger) layer(origin Rule, name string) []*entry {
	data, err := m.watch(origin.Layer, name, MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) && !origin.RunOnly {
		if _, err = m.opener(origin.Layer).read(strings.TrimSuffix(name, ".yaml")+".yml", MaxFileSize, nil); err != nil {
			return nil
		}
		err = errors.New("it does not exist, but policy.yml beside it does; rename that one")
	}
	if err != nil {
		m.fail(unreadable(origin.File, err))
		return nil
	}
	return m.parsed(origin, data)
}

func (m *merger) hostLayer(origin Rule) []*entry {
	name, err := filepath.Abs(origin.File)
	m.fail(err)
	files := len(m.Files)
	entries := m.layer(origin, name)
	if len(m.Files) > files {
		m.holdInProject(name, origin.RunOnly)
	}
	return entries
}

// holdInProject keeps the sandbox from widening its policy through a trusted file that lies in the project.
func (m *merger) holdInProject(name string, runOnly bool) {
	for _, rel := range hostpath.Through(m.sources.Root, name) {
		m.paths = append(m.paths, PathRule{Hold, Rule{Pattern: LiteralPattern(rel), Layer: User, File: name, RunOnly: runOnly}})
	}
	m.trusted = append(m.trusted, name)
}

func (m *merger) projectLayer() []*entry {
	entries := m.layer(Rule{Layer: Project, File: ProjectFile}, ProjectFile)
	for _, e := range entries {
		if !e.restricts {
			m.Requests = append(m.Requests, e.rule)
		}
	}
	if len(m.Requests) == 0 {
		return entries
	}
	state := "are not approved"
	if m.sources.Home != "" {
		file := ApprovalFile(m.sources.Home, m.sources.Root)
		stored, err := m.watch(User, file, 32*MaxFileSize)
		if err == nil {
			m.Approved, err = approves(stored, m.Requests)
			state = "have changed since they were approved"
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			state = fmt.Sprintf("have an approval that cannot be read (%s: %v)", file, err)
		}
	}
	if !m.Approved {
		var sections []string
		for _, r := range m.Requests {
			sections = append(sections, r.Section)
		}
		slices.Sort(sections)
		m.notice("the requests in %s (%s) %s, so only its restrictions apply; review them with `pier policy approve`",
			ProjectFile, strings.Join(slices.Compact(sections), ", "), state)
	}
	return entries
}

// flags reads the run's flags as the last of the user's rules.
func (m *merger) flags() (entries []*entry) {
	flag := func(name, value string, read func(*parser, *yaml.Node)) {
		p := newParser(Rule{Layer: User, File: name, RunOnly: true})
		read(p, &yaml.Node{Kind: yaml.ScalarNode, Value: value})
		m.fail(p.err)
		entries = append(entries, p.entries...)
	}
	for _, host := range m.sources.Allow {
		flag("--allow", host, func(p *parser, n *yaml.Node) { p.hostRule(n, Allow) })
	}
	if m.sources.ReadOnly {
		flag("--read-only", "*", func(p *parser, n *yaml.Node) { p.pathRule(n, ReadOnly, n.Value) })
	}
	if m.sources.Engine != "" {
		flag("--engine", m.sources.Engine, (*parser).engine)
	}
	if m.sources.Image != "" && m.sources.Image != "auto" {
		flag("--image", m.sources.Image, (*parser).image)
	}
	if m.sources.Runtime != "" {
		flag("--runtime", m.sources.Runtime, (*parser).runtime)
	}
	return entries
}

func (s Sources) getenv(name string) string {
	if s.Getenv == nil {
		return os.Getenv(name)
	}
	return s.Getenv(name)
}
