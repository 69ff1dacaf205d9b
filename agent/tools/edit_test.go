//go:build linux

package tools

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
)

func TestEdit(t *testing.T) {
	b := newBench(t, nil)
	for name, c := range map[string]struct{ before, oldText, newText, after string }{
		"CRLF":                {"p\r\nq\r\n", "p\nq", "p\nx\nq", "p\r\nx\r\nq\r\n"},
		"CRLF and a mark":     {"\ufeffp\r\nq\r\n", "p\nq", "r\ns", "\ufeffr\r\ns\r\n"},
		"a copied mark":       {"\ufeffp\n", "\ufeffp", "\ufeffr", "\ufeffr\n"},
		"copied CRLF":         {"p\r\nq\r\n", "p\r\nq", "r\r\ns", "r\r\ns\r\n"},
		"CRLF in an LF file":  {"p\nq\n", "p\r\nq", "r\r\ns", "r\ns\n"},
		"CR alone":            {"p\rq\r", "p\nq", "r\ns", "r\rs\r"},
		"mixed line ends":     {"a\nb\r\nc\n", "b", "b\nB", "a\nb\r\nB\r\nc\n"},
		"an unended line":     {"a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		"not UTF-8":           {"n=1\n#\xfc\n", "n=1", "n=2", "n=2\n#\xfc\n"},
		"loose and not UTF-8": {"\xfc“a”\xfc", `"a"`, "b", "\xfcb\xfc"},
		"curly quotes":        {"x=“1” m²\n", `x="1"`, `x="2"`, "x=\"2\" m²\n"},
		"an exact twin":       {"x=“1”\nx=\"1\"\n", `x="1"`, `x="2"`, "x=“1”\nx=\"2\"\n"},
		"trailing spaces":     {"z \r\na \t\r\nb  \r\n", "a\nb", "c", "z \r\nc  \r\n"},
		"invented spaces":     {"a\nb\n", "a  \nb", "c", "c\n"},
		"dashes and accents":  {"ﬁn cafe\u0301\u00a0— ½", "café -", "x", "ﬁn x ½"},
		"no substitution":     {"a", "a", "$& $1 \\1", "$& $1 \\1"},
	} {
		b.put(name, c.before)
		arguments, _ := json.Marshal(map[string]string{"path": name, "oldText": c.oldText, "newText": c.newText})
		b.want("edit", string(arguments), "Made 1 edit to "+name+".")
		b.wantFile(name, c.after)
	}
}

func TestRefusedEditsChangeNothing(t *testing.T) {
	const content = "one\ntwo\ntwo\naaa\n“q” ”q”\nﬁt\n#\xfc\n"
	b := newBench(t, map[string]string{"f": content})
	for oldText, want := range map[string]string{
		`two`:     "edits[1].oldText occurs more than once, first on lines 2 and 3",
		`aa`:      "more than once",
		`\"q\"`:   "more than once",
		`three`:   "edits[1].oldText is not in the file",
		`it`:      "is not in the file", // half of a ligature
		`tw `:     "is not in the file",
		`#\ufffd`: "stands for bytes that are not UTF-8",
		`ne\ntwo`: "edits[0] and edits[1] overlap",
	} {
		b.wantError("edit", `{"path":"f","edits":[{"oldText":"one","newText":"1"},{"oldText":"`+oldText+`","newText":"x"}]}`, want)
	}
	b.wantError("edit", `{"path":"f","oldText":"one","newText":"one"}`, "the same as the old")
	b.wantFile("f", content)
}

func TestEditArgumentForms(t *testing.T) {
	b := newBench(t, nil)
	for _, form := range []string{
		`"edits":[{"oldText":"a","newText":"b"}]`,
		`"edits":"[{\"oldText\":\"a\",\"newText\":\"b\"}]"`,
		`"edits":" {\"oldText\":\"a\",\"newText\":\"b\"}"`,
		`"edits":{"oldText":"a","newText":"b"}`,
		`"oldText":"a","newText":"b"`,
		`"edits":null,"oldText":"a","newText":"b"`,
		`"edits":[{"oldText":"a","newText":"b"}],"oldText":"","newText":""`,
	} {
		b.put("f", "a")
		b.want("edit", `{"path":"f",`+form+`}`, "Made 1 edit to f.")
		b.wantFile("f", "b")
	}
	// Each is matched against the file as it was, so two can swap.
	b.put("f", "a b")
	b.want("edit", `{"path":"f","edits":[{"oldText":"b","newText":"a"}],"oldText":"a","newText":"b"}`, "Made 2 edits to f.")
	b.wantFile("f", "b a")
}

func TestConcurrentEditsAllApply(t *testing.T) {
	b := newBench(t, map[string]string{"f": numbered(10, 29)})
	var calls sync.WaitGroup
	for n := 10; n <= 29; n++ {
		calls.Go(func() {
			b.want("edit", fmt.Sprintf(`{"path":"f","oldText":"%d","newText":"x"}`, n), "Made 1 edit to f.")
		})
	}
	calls.Wait()
	b.wantFile("f", strings.Repeat("x\n", 20))
}

func TestEditDetails(t *testing.T) {
	b := newBench(t, map[string]string{"f": numbered(1, 30), "minified": strings.Repeat("x", 1<<20) + "y"})
	result := b.want("edit", `{"path":"f","edits":[{"oldText":"6\n7\n8\n","newText":"6\nseven\n7.5\n8\n"},{"oldText":"28\n","newText":""}]}`, "Made 2 edits to f.")
	want := editDetails{
		Diff: "    ...\n  3 3\n  4 4\n  5 5\n  6 6\n- 7 7\n+ 7 seven\n+ 8 7.5\n  8 8\n  9 9\n 10 10\n 11 11\n" +
			"    ...\n 24 24\n 25 25\n 26 26\n 27 27\n-28 28\n 29 29\n 30 30",
		Patch: "--- f\n+++ f\n@@ -3,9 +3,10 @@\n 3\n 4\n 5\n 6\n-7\n+seven\n+7.5\n 8\n 9\n 10\n 11\n" +
			"@@ -24,7 +25,6 @@\n 24\n 25\n 26\n 27\n-28\n 29\n 30\n",
		FirstChangedLine: 7,
	}
	if got := detailsOf[editDetails](b, result); got != want {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
	if result := b.want("edit", `{"path":"minified","oldText":"y","newText":"z"}`, "Made 1 edit to minified."); len(result.Details) > maxDiffBytes+100 {
		t.Errorf("%d bytes of details", len(result.Details))
	}
}

func TestEditLimits(t *testing.T) {
	long := strings.Repeat("x", maxLooseBytes)
	b := newBench(t, map[string]string{"lines": "a" + strings.Repeat("\r\n", maxEditedLines+1), "long": "“a”" + long})
	one := `{"oldText":"a","newText":"b"}`
	b.wantError("edit", `{"path":"long","edits":[`+strings.Repeat(one+",", maxEdits)+one+`]}`, "at most 1000 edits, and this has 1001")
	b.wantError("edit", `{"path":"lines","edits":[`+one+`]}`, "over the limit of 2000000 lines")
	b.wantError("edit", `{"path":"long","oldText":"\"a\"","newText":"b"}`, "is not in the file")
	b.want("edit", `{"path":"long","oldText":"“a”","newText":"b"}`, "Made 1 edit to long.")
	b.wantFile("long", "b"+long)
}
