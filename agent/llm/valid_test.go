package llm

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzValidJSON(f *testing.F) {
	for _, seed := range []string{
		``, `"`, `"\`, `"\u12`, `""""`, `{"a":[1,true,null,"]"]}`, `{"a" "b"}`, `[1,]`, `1"a"`, `tr"a"ue`, " \"é\xff\" ",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, want := ValidJSON(text), json.Valid([]byte(text)); got != want && len(text) <= MaxDepth {
			t.Errorf("ValidJSON(%q) = %v", text, got)
		}
	})
}

func TestEveryByteAndEscapeIsJudgedAtEveryPlaceInAString(t *testing.T) {
	for c := range 256 {
		for _, form := range []string{"%", `\%`, `\u00a%`, "é%é", `\\%`, "%\""} {
			for before := range 17 {
				for _, after := range []string{"", "12345678"} {
					text := `"` + strings.Repeat("x", before) + strings.Replace(form, "%", string([]byte{byte(c)}), 1) + after + `"`
					if got := ValidJSON(text); got != json.Valid([]byte(text)) {
						t.Fatalf("ValidJSON(%q) = %v", text, got)
					}
				}
			}
		}
	}
}

func TestOnlyBracketsOutsideStringsCountAsDepth(t *testing.T) {
	nested := func(depth int, inner string) string {
		return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
	}
	if !ValidJSON(nested(MaxDepth, `"\"[{"`)) || ValidJSON(nested(MaxDepth+1, "")) || ValidJSON(nested(10_000_000, "")) {
		t.Errorf("the limit is not at a depth of %d", MaxDepth)
	}
}
