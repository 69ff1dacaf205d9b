// Package yamlsize refuses a YAML document that would be slow to decode.
//
// The library compares each key of a mapping with every other, and a few aliases can stand for a vast tree.
package yamlsize

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// maxKeys is the size of the largest mapping.
const maxKeys = 1000

// Check returns an error if a mapping is too large, or if the document has more than limit bytes with its aliases written out.
func Check(root *yaml.Node, limit int) error {
	sizes := map[*yaml.Node]int{} // of the anchors, each of which comes before its aliases
	var measure func(*yaml.Node) (int, error)
	measure = func(n *yaml.Node) (int, error) {
		if n.Kind == yaml.MappingNode && len(n.Content) > 2*maxKeys {
			return 0, fmt.Errorf("line %d: more than %d keys", n.Line, maxKeys)
		}
		size := 1 + len(n.Value) + sizes[n.Alias]
		for _, child := range n.Content {
			inner, err := measure(child)
			if err != nil {
				return 0, err
			}
			if size += inner; size > limit {
				return 0, fmt.Errorf("line %d: more than %d MiB, with the aliases written out", child.Line, limit>>20)
			}
		}
		if n.Anchor != "" {
			sizes[n] = size
		}
		return size, nil
	}
	_, err := measure(root)
	return err
}
