package checkpoint_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pier/runner/checkpoint"
	"pier/sandbox/workspace/history"
)

// cutPower leaves a file of the store as tear makes it.
func (p *project) cutPower(file string, tear func([]byte) []byte) {
	p.view.Close()
	name := filepath.Join(p.config.Checkpoints, file)
	data, err := os.ReadFile(name)
	p.must(err)
	p.must(os.WriteFile(name, tear(data), 0o600))
	p.view = p.open()
}

// Some file systems leave zeros where a page was not written, and may have written later ones.
func TestAGapInTheLogStopsARestore(t *testing.T) {
	const lines = 7 // the header, and for each prompt its step and the file before and after
	for lost := 2; lost < lines; lost++ {
		t.Run(fmt.Sprint("line ", lost), func(t *testing.T) {
			p := newProject(t, t.TempDir())
			p.save("a", "old")
			p.save("b", "old")
			p.writes("first", "a", "new")
			p.writes("second", "b", "new")
			p.cutPower("log", func(log []byte) []byte {
				all := slices.Collect(bytes.Lines(log))
				if len(all) != lines {
					t.Fatalf("the log is\n%s", log)
				}
				clear(all[lost][:len(all[lost])-1])
				return log
			})
			p.writes("third", "c", "new")
			p.must(p.undo(false))
			p.has("c", "")

			wantError(t, p.goTo(0), history.ErrTorn)
			p.has("a", "new", "b", "new")
			_ = p.with(func(c *checkpoint.Checkpoints) error { _, err := c.Go(0, true); return err })
			// A file whose old state is not known is left as it is.
			p.has("a", map[bool]string{true: "new", false: "old"}[lost == 2], "b", map[bool]string{true: "new", false: "old"}[lost == 4 || lost == 5])
		})
	}
}

func TestALogThatEndsAnywhereRestoresNothingWrong(t *testing.T) {
	for size, whole := 1, false; !whole; size += 13 {
		p := newProject(t, t.TempDir())
		p.save("a", "0")
		p.writes("first", "a", "1")
		p.writes("second", "a", "2")
		p.cutPower("log", func(log []byte) []byte {
			whole = size >= len(log)
			return log[:min(size, len(log))]
		})
		var title string
		err := p.with(func(c *checkpoint.Checkpoints) error {
			result, err := c.Undo(nil, false)
			title = result.Title
			return err
		})
		if err != nil {
			title = "none"
		}
		p.has("a", map[string]string{"none": "2", "second": "1", "first": "0"}[title])
	}
}

func TestContentThatWasLostIsSavedAgain(t *testing.T) {
	const size = 1 << 20
	for name, tear := range map[string]func([]byte) []byte{
		"cut off": func(pack []byte) []byte { return pack[:100] },
		"zeros":   func(pack []byte) []byte { return make([]byte, len(pack)) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, t.TempDir())
			p.limit = 8 * size
			p.save("a", noise(0, size))
			p.save("twin", noise(0, size))
			p.call("first", func() { p.must(p.view.Remove("a", false)) })
			p.cutPower("pack-0", tear)
			p.call("second", func() { p.must(p.view.Remove("twin", false)) })
			p.run = "pruning"
			for i := range 10 {
				p.writes("churn", "junk", noise(1+i, size))
			}
			if err := p.goTo(0); !strings.Contains(fmt.Sprint(err), "a was not restored") || !strings.Contains(err.Error(), "damaged") {
				t.Errorf("got %v", err)
			}
			p.has("a", "", "twin", noise(0, size))
		})
	}
}
