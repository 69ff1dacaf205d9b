package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A base is an item of extends: a path, or a URL with its content's digest.
type base struct {
	name, sha256 string
	line         int
}

func (p *parser) extends(n *yaml.Node) {
	value := p.enter(n)
	if value == nil {
		return
	}
	b := base{line: n.Line}
	if value.Kind == yaml.MappingNode {
		p.mapping(value, fields{
			"url": func(n *yaml.Node) { b.name = p.url(n) },
			"sha256": func(n *yaml.Node) {
				b.sha256 = strings.ToLower(strings.TrimPrefix(p.text(n), "sha256:"))
				if len(b.sha256) != 2*sha256.Size || strings.Trim(b.sha256, "0123456789abcdef") != "" {
					p.fail(n, "expected the 64 hexadecimal digits that sha256sum prints")
				}
			},
		}, "url", "sha256")
	} else if b.name = p.item(value, " - "); strings.Contains(b.name, "://") {
		p.fail(n, "a URL needs its content's digest: write {url: …, sha256: …}")
	}
	switch {
	// The host would fetch what a repository names, and the sandbox can write to all but that one folder.
	case p.origin.Layer == Project && strings.Contains(b.name, "/"):
		p.fail(n, "a project's policy can extend only a file beside it, by its bare name")
	case isURL(p.file) && b.sha256 == "":
		p.fail(n, "a policy from a URL can extend only another URL")
	}
	p.bases = append(p.bases, b)
}

// parsed returns a file's entries, after those of the files that it extends. They are all of one layer.
func (m *merger) parsed(origin Rule, data []byte) (entries []*entry) {
	p := newParser(origin)
	if origin.Layer == Project {
		p.tally = &m.projectTally
	}
	m.fail(p.parse(data))
	m.Files, m.locks = append(m.Files, origin.File), append(m.locks, p.locks...)
	m.extending = append(m.extending, origin.File)
	defer func() { m.extending = m.extending[:len(m.extending)-1] }()
	for _, b := range p.bases {
		if m.err != nil {
			break
		}
		from := origin
		var err error
		if from.File, data, err = m.readBase(origin, b); err != nil {
			m.fail(&Error{origin.File, b.line, fmt.Sprintf("cannot extend %s: %v", b.name, withoutPath(err))})
		} else {
			entries = append(entries, m.parsed(from, data)...)
		}
	}
	return slices.Concat(entries, p.entries)
}

func (m *merger) readBase(origin Rule, b base) (file string, data []byte, err error) {
	switch file = b.name; {
	case origin.Layer == Project:
		file = path.Join(projectFolder, file)
	case b.sha256 == "" && !filepath.IsAbs(file):
		if file, err = filepath.Abs(filepath.Join(filepath.Dir(origin.File), file)); err != nil {
			return file, nil, err
		}
	}
	switch m.bases++; {
	case slices.Contains(m.extending, file):
		err = errors.New("it extends this file in turn")
	case m.bases > maxBases:
		err = fmt.Errorf("policies can extend at most %d files in all", maxBases)
	case origin.Layer == Project:
		data, err = m.watch(Project, file, MaxFileSize)
	case b.sha256 == "":
		data, err = m.watch(origin.Layer, file, MaxFileSize)
		m.holdInProject(file, origin.RunOnly)
	case m.sources.Fetch == nil:
		err = errors.New("nothing can be fetched here")
	default:
		if data, err = m.sources.Fetch(file, b.sha256); err == nil && fmt.Sprintf("%x", sha256.Sum256(data)) != b.sha256 {
			err = fmt.Errorf("its sha256 is %x, not the one given", sha256.Sum256(data))
		}
	}
	return file, data, err
}
