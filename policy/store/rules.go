package store

import (
	"bytes"
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"

	"pier/internal/home"
	"pier/policy"
)

// Allow adds hosts or presets to network.allow in the user's rules for the project at root.
func Allow(dir home.Dir, root string, hosts ...string) error {
	return edit(policy.UserProjectFile(dir, root), func(top *yaml.Node) {
		addMissing(child(child(top, "network", yaml.MappingNode), "allow", yaml.SequenceNode), hosts...)
	})
}

// Expose adds a pattern to paths.expose in the user's rules for the project at root.
func Expose(dir home.Dir, root, pattern string) error {
	return edit(policy.UserProjectFile(dir, root), func(top *yaml.Node) {
		addMissing(child(child(top, "paths", yaml.MappingNode), "expose", yaml.SequenceNode), pattern)
	})
}

// AddSetup appends a command to sandbox.setup in the user's rules for the project at root.
func AddSetup(dir home.Dir, root, command string) error {
	return edit(policy.UserProjectFile(dir, root), func(top *yaml.Node) {
		addMissing(child(child(top, "sandbox", yaml.MappingNode), "setup", yaml.SequenceNode), command)
	})
}

func addMissing(list *yaml.Node, values ...string) {
	for _, value := range values {
		if !slices.ContainsFunc(list.Content, func(n *yaml.Node) bool { return n.Value == value }) {
			list.Content = append(list.Content, text(value))
		}
	}
}

// edit changes a policy file and keeps its comments. A file that is not valid, before or after, is left as it is.
func edit(name string, change func(top *yaml.Node)) error {
	return update(name, func(old []byte) ([]byte, error) {
		if err := policy.Check(name, old, policy.User); err != nil {
			return nil, err
		}
		var doc yaml.Node
		if err := yaml.Unmarshal(old, &doc); err != nil {
			return nil, err
		}
		var out bytes.Buffer
		if len(doc.Content) == 0 || doc.Content[0].Kind != yaml.MappingNode {
			// The parser keeps no comments of a file that has nothing else.
			if out.Write(old); len(old) > 0 && !bytes.HasSuffix(old, []byte("\n")) {
				out.WriteByte('\n')
			}
			version := []*yaml.Node{text("version"), {Kind: yaml.ScalarNode, Value: "1"}}
			doc = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode, Content: version}}}
		}
		doc = *unshared(&doc)
		change(doc.Content[0])
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		if err := cmp.Or(encoder.Encode(&doc), encoder.Close()); err != nil {
			return nil, err
		}
		return out.Bytes(), policy.Check(name, out.Bytes(), policy.User)
	})
}

// unshared spells out aliases, so that a change reaches one place only.
func unshared(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		value := unshared(n.Alias)
		value.HeadComment, value.LineComment, value.FootComment = n.HeadComment, n.LineComment, n.FootComment
		return value
	}
	value := *n
	value.Anchor, value.Content = "", nil
	for _, child := range n.Content {
		value.Content = append(value.Content, unshared(child))
	}
	return &value
}

func text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// child returns the mapping or list under a key, and makes it if it is missing or empty.
func child(parent *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	for i := 0; i+1 < len(parent.Content); i += 2 {
		if parent.Content[i].Value != key {
			continue
		}
		value := parent.Content[i+1]
		value.Kind, value.Tag, value.Value = kind, "", ""
		return value
	}
	value := &yaml.Node{Kind: kind}
	parent.Content = append(parent.Content, text(key), value)
	return value
}
