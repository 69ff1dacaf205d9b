package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"pier/agent/resource"
	"pier/internal/bounded"
	"pier/internal/hostcmd"
	"pier/internal/phrase"
	"pier/internal/plain"
)

const (
	clipboardWait = 5 * time.Second
	maxDraft      = 32 << 20
)

// clipboardPrograms returns the commands that write the desktop's clipboard and that read it, an image first.
func clipboardPrograms() (write []string, read [][]string) {
	switch {
	case runtime.GOOS == "darwin":
		const image = `$.NSFileHandle.fileHandleWithStandardOutput.writeData($.NSPasteboard.generalPasteboard.dataForType("public.png"))`
		return []string{"pbcopy"}, [][]string{{"osascript", "-l", "JavaScript", "-e", `ObjC.import("AppKit");` + image}, {"pbpaste"}}
	case os.Getenv("WAYLAND_DISPLAY") != "":
		return []string{"wl-copy"}, [][]string{{"wl-paste", "--type", "image/png"}, {"wl-paste", "--no-newline"}}
	case os.Getenv("DISPLAY") != "":
		xclip := []string{"xclip", "-selection", "clipboard"}
		return xclip, [][]string{append(xclip, "-t", "image/png", "-o"), append(xclip, "-o")}
	}
	return nil, nil
}

// copy writes to the clipboard through the terminal, which works over SSH, and through the desktop, since some terminals decline.
func (m *model) copy(text string) {
	text = plain.Text(text)
	m.display.Send(ansi.SetSystemClipboard(text))
	m.flash("Copied " + phrase.Count(strings.Count(text, "\n")+1, "line"))
	if write, _ := clipboardPrograms(); write != nil {
		m.spawn(func(ctx context.Context) func() {
			ctx, cancel := context.WithTimeout(ctx, clipboardWait)
			defer cancel()
			cmd := m.config.Host.Command(ctx, write[0], write[1:]...)
			cmd.Stdin = strings.NewReader(text)
			_ = cmd.Run() // the terminal has been asked as well
			return nil
		})
	}
}

func readClipboard(ctx context.Context, host hostcmd.Host) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, clipboardWait)
	defer cancel()
	_, readers := clipboardPrograms()
	failure := errors.New("this machine has no desktop; paste with the terminal's own key, or drop a file")
	for _, argv := range readers {
		cmd := host.Command(ctx, argv[0], argv[1:]...)
		out, err := cmd.StdoutPipe()
		if failure = cmp.Or(err, cmd.Start()); failure != nil {
			continue
		}
		data, err := bounded.ReadAll(out, maxDraft)
		if err != nil {
			cancel()
		}
		if failure = cmp.Or(err, cmd.Wait()); failure == nil && len(data) > 0 {
			return data, nil
		}
	}
	return nil, fmt.Errorf("cannot read the clipboard: %w", cmp.Or(failure, errors.New("it is empty")))
}

// editOutside opens the draft in the user's editor. That starts outside the project, whose files could configure it.
func (m *model) editOutside() {
	file, err := os.CreateTemp("", "pier-prompt-*.md")
	if m.failed(err) {
		return
	}
	draft := m.editor.Text()
	_, err = file.WriteString(m.editor.Unfold(draft))
	if m.failed(errors.Join(err, file.Close())) {
		os.Remove(file.Name())
		return
	}
	program := cmp.Or(m.prefs.ExternalEditor, os.Getenv("VISUAL"), os.Getenv("EDITOR"), "nano")
	m.lendTerminal(program, file.Name(), func(ran error) {
		defer os.Remove(file.Name())
		data, err := bounded.ReadFile(file.Name(), maxDraft)
		m.mail.post(func() {
			if ran != nil {
				err = fmt.Errorf("the editor %q ended with %w, so the draft is as it was (set EDITOR or externalEditor)", program, ran)
			}
			if !m.failed(err) {
				// If the agent has failed meanwhile, its queue has come back ahead of the draft.
				returned := strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(m.editor.Text()), strings.TrimSpace(draft)))
				if m.editor.SetText(strings.TrimRight(resource.Decode(data), "\r\n")); returned != "" {
					m.prependDraft(returned)
				}
			}
		})
	})
}
