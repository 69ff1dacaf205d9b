//go:build linux

package tools

import (
	"strings"
	"testing"
)

func searchBench(t *testing.T) *bench {
	return newBench(t, map[string]string{
		".git/config": "needle", ".git/info/exclude": "local\n", "local": "needle",
		".gitignore": "\ufeff*.log\r\n!keep.log\r\n/build/\r\n", "a.log": "needle", "keep.log": "needle", "build/x.c": "needle",
		".hidden": "Needle\r\n", "blob": "needle\x00", "Readme.md": "a.c\nabc\n",
		"src/.gitignore": "gen.c\n", "src/gen.c": "needle", "src/b.log": "needle", "src/main.c": "needle", "src/build/y.h": "needle",
		"vendor/.git": "gitdir: elsewhere", "vendor/own.log": "needle",
	})
}

func TestGrep(t *testing.T) {
	b := searchBench(t)
	b.shell("mkfifo fifo; ln -s . loop")
	b.want("grep", `{"pattern":"needle"}`, "keep.log:1: needle\nsrc/build/y.h:1: needle\nsrc/main.c:1: needle\nvendor/own.log:1: needle")
	b.want("grep", `{"pattern":"needle","path":"src"}`, "build/y.h:1: needle\nmain.c:1: needle")
	b.want("grep", `{"pattern":"needle","path":"build"}`, "x.c:1: needle")
	b.want("grep", `{"pattern":"needle","path":"src/gen.c"}`, "gen.c:1: needle")
	b.want("grep", `{"pattern":"needle","glob":"*.{c,h}"}`, "src/build/y.h:1: needle\nsrc/main.c:1: needle")
	b.want("grep", `{"pattern":"needle","glob":"./src/*.c"}`, "src/main.c:1: needle")
	b.want("grep", `{"pattern":"needle","glob":"!{src,vendor}"}`, "keep.log:1: needle")
	b.want("grep", `{"pattern":"^nEEDLE$","ignoreCase":"true","glob":".h*"}`, ".hidden:1: Needle")
	b.want("grep", `{"pattern":"a.c"}`, "Readme.md:1: a.c\nReadme.md:2: abc")
	b.want("grep", `{"pattern":"a.c","literal":true}`, "Readme.md:1: a.c")
	b.want("grep", `{"pattern":"absent"}`, "[No line matches.]")
	b.wantError("grep", `{"pattern":"x","path":"absent"}`, "no such file")
	b.wantError("grep", `{"pattern":"x","path":"fifo"}`, "a named pipe")
	b.wantError("grep", `{"pattern":"x","path":"blob"}`, "a binary file")
}

func TestGrepLimits(t *testing.T) {
	b := newBench(t, map[string]string{"f": numbered(1, 20_000), "long": strings.Repeat("é", 100_000) + "needle"})
	b.want("grep", `{"pattern":"^(5|7|20)$","context":1}`, "f-4- 4\nf:5: 5\nf-6- 6\nf:7: 7\nf-8- 8\nf-19- 19\nf:20: 20\nf-21- 21")
	b.want("grep", `{"pattern":"^[12]$","limit":2}`, "f:1: 1\nf:2: 2")
	result := b.want("grep", `{"pattern":"^[123]$","limit":1,"context":1}`, "f:1: 1\nf-2- 2\n\n[Stopped at 1 result. Raise limit, or narrow the search.]")
	if string(result.Details) != `{"matchLimitReached":1}` {
		t.Errorf("details: %s", result.Details)
	}
	b.want("grep", `{"pattern":"needle"}`, "long:1: "+strings.Repeat("é", 500)+"…\n\n[Lines are cut at 500 characters; read shows more.]")
	if got := b.run("grep", `{"pattern":".","limit":1e9}`).Content[0].Text; len(got) > 51_300 || !strings.Contains(got, "[Stopped at 50 KB.") {
		t.Errorf("%d bytes: %s", len(got), brief(got))
	}
}

func TestFind(t *testing.T) {
	b := searchBench(t)
	b.want("find", `{"pattern":"*.{c,h,log}"}`, "keep.log\nsrc/build/y.h\nsrc/main.c\nvendor/own.log")
	b.want("find", `{"pattern":"src/**"}`, "src/.gitignore\nsrc/build/\nsrc/build/y.h\nsrc/main.c")
	b.want("find", `{"pattern":"**/build/*"}`, "src/build/y.h")
	b.want("find", `{"pattern":"`+b.dir+`/src/*.c"}`, "src/main.c")
	b.want("find", `{"pattern":"readme*"}`, "Readme.md")
	b.want("find", `{"pattern":"./readme*"}`, "Readme.md")
	b.want("find", `{"pattern":"./main.c"}`, "src/main.c")
	b.want("find", `{"pattern":"README*"}`, "[No path matches.]")
	b.want("find", `{"pattern":"*","path":"src","limit":1}`, ".gitignore\n\n[Stopped at 1 result. Raise limit, or narrow the search.]")
	b.wantError("find", `{"pattern":"`+strings.Repeat("{a,b}", 40)+`"}`, "more than 1024 alternatives")
	b.wantError("find", `{"pattern":"`+strings.Repeat("{a}", 1<<20)+`"}`, "over the limit of 16 KB")
}

func TestLs(t *testing.T) {
	b := newBench(t, map[string]string{"B": "", "a/x": "", ".dot": "", "c\nforged": ""})
	b.shell("ln -s a link; ln -s nowhere z; mkdir a/empty")
	b.want("ls", `{}`, ".dot\na/\nB\nc\\nforged\nlink/\nz")
	b.want("ls", `{"path":"a/empty"}`, "[The folder is empty.]")
	b.want("ls", `{"limit":2}`, ".dot\na/\n\n[Stopped at 2 results. Raise limit, or narrow the search.]")
	b.wantError("ls", `{"path":"B"}`, "not a directory")
}
