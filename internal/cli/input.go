package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"pier/agent"
	"pier/agent/mode"
	"pier/agent/resource"
	"pier/internal/bounded"
	"pier/internal/interrupt"
)

const (
	maxPiped = 32 << 20
	// patience is how long stdin may stay open before pier says why nothing is happening.
	patience = time.Second
)

// input is what the user gave for the prompts.
type input struct {
	piped    string
	files    []string
	messages []string
}

func parseInput(app *app, args []string) (in input) {
	for _, arg := range args {
		if file, ok := strings.CutPrefix(arg, "@"); ok {
			in.files = append(in.files, resource.Abs(app.cwd, file))
		} else if strings.TrimSpace(arg) != "" {
			in.messages = append(in.messages, arg)
		}
	}
	return in
}

// readInput takes implied, unless that is empty, as the task of a run that was given none.
func readInput(ctx context.Context, app *app, args []string, implied string) (in input, err error) {
	in = parseInput(app, args)
	if !isTerminal(app.stdin) {
		if in.piped, err = readPiped(ctx, app); err != nil {
			return in, err
		}
	}
	if in.piped == "" && len(in.files)+len(in.messages) == 0 {
		if implied == "" {
			return in, errors.New(`no task given: try pier -p "fix the failing test", or see pier --help`)
		}
		in.messages = []string{implied}
	}
	return in, nil
}

func readPiped(ctx context.Context, app *app) (string, error) {
	defer time.AfterFunc(patience, func() {
		app.notice("waiting for stdin to be closed, to add it to the prompt (with no input, run pier with </dev/null)")
	}).Stop()
	data, err := interrupt.Read(ctx, func() ([]byte, error) { return bounded.ReadAll(app.stdin, maxPiped) })
	if errors.Is(err, syscall.EFBIG) {
		return "", fmt.Errorf("more than %d MiB on stdin: save it in the project and ask the model to search it", maxPiped>>20)
	} else if err != nil {
		return "", fmt.Errorf("cannot read stdin: %w", err)
	}
	return strings.TrimRight(resource.Decode(data), " \t\r\n"), nil
}

// prompts puts the piped text and the files in front of the first message.
func (in input) prompts(s *agent.Session) ([]mode.Prompt, error) {
	var first mode.Prompt
	var attached strings.Builder
	for _, file := range in.files {
		text, images, err := s.Attach(file)
		if err != nil {
			return nil, err
		}
		attached.WriteString(text)
		first.Images = append(first.Images, images...)
	}
	if len(in.messages) > 0 {
		message := in.messages[0]
		if in.piped != "" || len(in.files) > 0 {
			message = s.Expand(s.TakeGoal(message)) // behind other text, "/template" would not be seen
		}
		attached.WriteString(message)
		in.messages = in.messages[1:]
	}
	first.Text = strings.Join(slices.DeleteFunc([]string{in.piped, attached.String()}, func(part string) bool { return part == "" }), "\n\n")
	prompts := []mode.Prompt{first}
	for _, message := range in.messages {
		prompts = append(prompts, mode.Prompt{Text: message})
	}
	return prompts, nil
}
