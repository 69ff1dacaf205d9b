//go:build linux

package tools

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
)

func TestBash(t *testing.T) {
	b := newBench(t, nil)
	b.want("bash", `{"command":"echo out; echo err >&2; cat; pwd"}`, "out\nerr\n"+b.dir+"\n")
	b.want("bash", `{"command":"true"}`, "[No output.]")
	b.want("bash", `{"command":"printf 'a\\033[2Jb\\033]0;title\\ac\\033]52;c;eA==\\ad\\r\\n\\374'"}`, "abcd\n\ufffd")
	b.wantError("bash", `{"command":"echo no; exit 3"}`, "no\n\n[Exit code 3.]")
	b.wantError("bash", `{"command":"kill -TERM $$"}`, "[Exit code 143.]")
	b.wantError("bash", `{"command":"--version"}`, "not found")
	if result := b.run("bash", `{"command":"sleep 600","timeout":0.005}`); !result.IsError ||
		!strings.Contains(result.Content[0].Text, "timed out after") || strings.Contains(result.Content[0].Text, "after 0s") {
		t.Errorf("a short timeout gives %+v", result)
	}

	b.tools = All(Options{Dir: b.dir, CommandPrefix: "a=1 # comment", Env: func() []string { return []string{"B=2"} }})
	b.want("bash", `{"command":"echo $a$B"}`, "12\n")
	b.tools = All(Options{Dir: b.dir + "/gone"})
	b.wantError("bash", `{"command":"true"}`, "cannot enter the working directory "+b.dir+"/gone, which is gone")
	b.want("write", `{"path":"file","content":""}`, "Wrote 0 lines to file.")
	b.want("bash", `{"command":"ls"}`, "file\n")
}

func TestBashTruncation(t *testing.T) {
	b := newBench(t, nil)
	b.want("bash", `{"command":"seq 2000"}`, numbered(1, 2000))
	for _, c := range []struct{ command, shown, by, note string }{
		{"seq 2001", numbered(2, 2001), "lines", "This is the last 2000 of 2001 lines. All of it is in "},
		{"yes $(printf %0999d 0) | head -60", strings.Repeat(strings.Repeat("0", 999)+"\n", 51), "bytes", "This is the last 51 of 60 lines. All of it is in "},
		{"yes 世 | head -100000 | tr -d '\\\\n'; echo", strings.Repeat("世", 17066) + "\n", "bytes", "This is the last 50 KB of 293 KB. All of it is in "},
		{"yes | head -c 20971520", strings.Repeat("y\n", 2000), "lines", "This is the last 2000 of 10485760 lines. The first 8.0 MB of 20.0 MB is in "},
	} {
		result := b.run("bash", `{"command":"{ `+c.command+`; } | tee whole"}`)
		details := detailsOf[bashDetails](b, result)
		if got, want := result.Content[0].Text, c.shown+"\n["+c.note+details.FullOutputPath+"]"; got != want || details.Truncation.TruncatedBy != c.by {
			t.Errorf("%s, cut by %s:\n got %s\nwant %s", c.command, details.Truncation.TruncatedBy, brief(got), brief(want))
		}
		b.shell("head -c 8388608 whole | cmp - " + details.FullOutputPath)
	}

	t.Setenv("TMPDIR", os.DevNull)
	if got := b.run("bash", `{"command":"seq 2001"}`).Content[0].Text; !strings.Contains(got, "2001\n\n[This is the last 2000 of 2001 lines. The rest could not be saved: ") {
		t.Errorf("with nowhere for a log: %s", brief(got))
	}
}

func TestInterruptedBashKeepsItsOutput(t *testing.T) {
	b := newBench(t, nil)
	call, err := b.prepare("bash", `{"command":"printf '\\033[1mso far'; sleep 600"}`)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var update string
	result, err := call.Run(ctx, b.box, func(r Result) {
		update = r.Content[0].Text
		cancel()
	})
	if !errors.Is(err, context.Canceled) || err.Error() != "the command was interrupted" || !result.IsError || update != "so far" || result.Content[0].Text != "so far" {
		t.Errorf("update %q, result %+v, error %v", update, result, err)
	}
	b.want("bash", `{"command":"echo next"}`, "next\n")
}
