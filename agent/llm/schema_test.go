package llm

import (
	"testing"

	"github.com/tidwall/gjson"
)

func objectSchemas() map[string]string {
	const plain = `{"type":"object", "properties":{"b":{"anyOf":[]},"a":true}}`
	return map[string]string{
		plain:                               plain,
		`{"type":"object","required":null}`: `{"properties":{},"type":"object"}`,
		`[]`:                                `{"properties":{},"type":"object"}`,

		`{"oneOf":[{"properties":{"do":{"const":"get"},"id":{}},"required":["do","id"]},{"properties":{"do":{"const":"list"},"id":{}},"required":["do"]}]}`: `` +
			`{"properties":{"do":{"anyOf":[{"const":"get"},{"const":"list"}]},"id":{}},"required":["do"],"type":"object"}`,

		`{"type":"object","properties":{"a":{"maximum":12345678901234567891}},"anyOf":[{"required":["a"]},{"properties":{"a":{"const":1}}}]}`: `` +
			`{"properties":{"a":{"maximum":12345678901234567891}},"type":"object"}`,

		`{"allOf":[{"$ref":"#/$defs/A"},{"properties":{"b":{}},"required":["b"]}],"$defs":{"A":{"$ref":"#/$defs/A","properties":{"a":{}},"required":["a"]}}}`: `` +
			`{"$defs":{"A":{"$ref":"#/$defs/A","properties":{"a":{}},"required":["a"]}},"properties":{"a":{},"b":{}},"required":["a","b"],"type":"object"}`,

		`{"anyOf":[{"properties":{"a":{"type":"string"},"b":{"$ref":"#/anyOf/0/properties/a"}}}]}`: `` +
			`{"$defs":{"top_anyOf":{"anyOf":[{"properties":{"a":{"type":"string"},"b":{"$ref":"#/$defs/top_anyOf/anyOf/0/properties/a"}}}]}},` +
			`"properties":{"a":{"type":"string"},"b":{"$ref":"#/$defs/top_anyOf/anyOf/0/properties/a"}},"type":"object"}`,
	}
}

func TestObjectSchema(t *testing.T) {
	for given, want := range objectSchemas() {
		if got := ObjectSchema([]byte(given)); string(got) != want {
			t.Errorf("%s\nbecame %s\n  want %s", given, got, want)
		}
	}
}

func FuzzObjectSchema(f *testing.F) {
	for given := range objectSchemas() {
		f.Add(given)
	}
	f.Fuzz(func(t *testing.T, given string) {
		if !ValidJSON(given) {
			return
		}
		got := ObjectSchema([]byte(given))
		top := gjson.ParseBytes(got)
		if !gjson.ValidBytes(got) || top.Get("type").Str != "object" || top.Get("anyOf").Exists() || string(ObjectSchema(got)) != string(got) {
			t.Errorf("%s became %s", given, got)
		}
	})
}
