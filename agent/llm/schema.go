package llm

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

type object = map[string]any

// ObjectSchema returns a tool's parameters in the form that every provider takes: an object with properties,
// and no alternatives at the top. It accepts at least what the given schema does. One that has that form is returned as it is.
func ObjectSchema(given json.RawMessage) json.RawMessage {
	if len(given) == 0 {
		return []byte(`{"type":"object","properties":{}}`)
	}
	refused := []string{"allOf", "anyOf", "oneOf", "$ref", "not", "enum", "const"}
	top := gjson.ParseBytes(given)
	required := top.Get("required")
	if top.Get("type").Str == "object" && top.Get("properties").IsObject() && (required.IsArray() || !required.Exists()) &&
		!slices.ContainsFunc(refused, func(keyword string) bool { return top.Get(keyword).Exists() }) {
		return given
	}
	var root object
	decoder := json.NewDecoder(bytes.NewReader(given))
	if decoder.UseNumber(); decoder.Decode(&root) != nil || root == nil {
		root = object{}
	}
	m := merger{root: root, variants: map[string][]json.RawMessage{}, followed: map[string]bool{}, seen: map[[2]string]bool{}}
	needed, properties := m.visit(root), object{}
	for name, variants := range m.variants {
		if properties[name] = variants[0]; len(variants) > 1 {
			properties[name] = object{"anyOf": variants}
		}
	}
	own, _ := root["properties"].(object)
	maps.Copy(properties, own)

	// A property may refer to a part of an alternative, which then has to stay somewhere.
	definitions, _ := root["$defs"].(object)
	var moves []string
	for _, keyword := range refused {
		if pointer := `"#/` + keyword + "/"; root[keyword] != nil && bytes.Contains(given, []byte(pointer)) {
			if definitions == nil {
				definitions = object{}
			}
			definitions["top_"+keyword], root["$defs"] = object{keyword: root[keyword]}, definitions
			moves = append(moves, pointer, `"#/$defs/top_`+keyword+"/"+keyword+"/")
		}
		delete(root, keyword)
	}
	root["type"], root["properties"] = "object", properties
	if delete(root, "required"); len(needed) > 0 {
		root["required"] = slices.Sorted(maps.Keys(needed))
	}
	data, _ := json.Marshal(root) // it came from JSON
	return []byte(strings.NewReplacer(moves...).Replace(string(data)))
}

// A merger gathers the properties of a schema's alternatives.
type merger struct {
	root     object
	variants map[string][]json.RawMessage // of each property
	seen     map[[2]string]bool           // a property's name and one of its variants
	followed map[string]bool              // references, which may form a circle
}

// visit returns the names that every value of the schema has.
func (m merger) visit(node any) map[string]bool {
	schema, _ := node.(object)
	list := func(keyword string) []any { list, _ := schema[keyword].([]any); return list }
	properties, _ := schema["properties"].(object)
	for name, property := range properties {
		data, _ := json.Marshal(property) // it came from JSON
		if key := [2]string{name, string(data)}; !m.seen[key] {
			m.seen[key], m.variants[name] = true, append(m.variants[name], data)
		}
	}
	required := map[string]bool{}
	for _, entry := range list("required") {
		if name, ok := entry.(string); ok {
			required[name] = true
		}
	}
	if reference, _ := schema["$ref"].(string); strings.HasPrefix(reference, "#/") && !m.followed[reference] {
		m.followed[reference] = true
		var target any = m.root
		for step := range strings.SplitSeq(reference[len("#/"):], "/") {
			parent, _ := target.(object)
			target = parent[step]
		}
		maps.Copy(required, m.visit(target))
	}
	for _, part := range list("allOf") {
		maps.Copy(required, m.visit(part))
	}
	for _, alternatives := range [][]any{list("anyOf"), list("oneOf")} {
		var common map[string]bool
		for _, alternative := range alternatives {
			own := m.visit(alternative)
			if common == nil {
				common = own
			}
			maps.DeleteFunc(common, func(name string, _ bool) bool { return !own[name] })
		}
		maps.Copy(required, common)
	}
	return required
}
