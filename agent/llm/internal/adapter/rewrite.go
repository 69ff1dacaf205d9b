package adapter

import (
	"bytes"
	"encoding/json"
)

// RewriteObjects returns JSON with change applied to each object in it, at any depth. JSON that lacks clue is returned as it is.
func RewriteObjects(data []byte, clue string, change func(object map[string]any)) []byte {
	if !bytes.Contains(data, []byte(clue)) {
		return data
	}
	var root any
	decoder := json.NewDecoder(bytes.NewReader(data))
	if decoder.UseNumber(); decoder.Decode(&root) != nil {
		return data
	}
	var visit func(any)
	visit = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			change(value)
			for _, member := range value {
				visit(member)
			}
		case []any:
			for _, element := range value {
				visit(element)
			}
		}
	}
	visit(root)
	data, _ = json.Marshal(root) // it came from JSON
	return data
}
