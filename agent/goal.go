package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"pier/agent/llm"
	"pier/internal/plain"
	"pier/runner"
	"pier/sandbox/wire"
)

const (
	goalCommand = "/goal"
	// maxIdle is how often in a row a run with no budget may miss its goal without having called a tool.
	maxIdle = 5
	// maxShortfall is how much of the end of a check's output goes to the model.
	maxShortfall = 8 << 10
)

// A Goal is what must hold before a prompt is done. Whenever the model stops short of it, it is told why and goes on.
type Goal struct {
	Command string `json:"command,omitempty"` // must exit with 0 in the sandbox
	Words   string `json:"words,omitempty"`   // or else: the model is asked, apart from the conversation, whether this holds
	// Standing keeps the goal for later prompts once it has been met.
	Standing bool `json:"standing,omitempty"`
}

// ParseGoal reads what follows /goal: "!command", or words.
func ParseGoal(text string) Goal {
	if command, ok := strings.CutPrefix(strings.TrimSpace(text), "!"); ok {
		return Goal{Command: strings.TrimSpace(command)}
	}
	return Goal{Words: strings.TrimSpace(text)}
}

func (g Goal) isSet() bool { return g.Command+g.Words != "" }

// String is the reverse of [ParseGoal].
func (g Goal) String() string {
	if g.Command != "" {
		return "!" + g.Command
	}
	return g.Words
}

// Task words the goal as a prompt.
func (g Goal) Task() string {
	if g.Command != "" {
		return "Make this command pass: " + g.Command
	}
	return "Work until this holds: " + g.Words
}

// GoalCheck says that the model has stopped, and the goal is being checked.
type GoalCheck struct {
	Goal Goal `json:"goal"`
}

// GoalChecked closes a check. With a goal that is not met, a message to the model follows.
type GoalChecked struct {
	Goal Goal `json:"goal"`
	Met  bool `json:"met"`
}

// Type implements [Event].
func (GoalCheck) Type() string { return "goal_check_start" }

// Type implements [Event].
func (GoalChecked) Type() string { return "goal_check_end" }

// Goal returns the goal in force, or the zero Goal.
func (s *Session) Goal() Goal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.goal
}

// SetGoal replaces the goal, for the work under way too. The zero Goal removes it. The prompt "/goal …" sets one and starts on it.
func (s *Session) SetGoal(goal Goal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.goal = goal; goal.isSet() {
		s.patient = true
		s.runner.BePatient()
	}
}

// TakeGoal sets the goal that a message names, and returns the task for it. Other text is returned as it is.
func (s *Session) TakeGoal(text string) string {
	rest, ok := strings.CutPrefix(text, goalCommand)
	goal := ParseGoal(rest)
	if !ok || strings.TrimLeftFunc(rest, unicode.IsSpace) == rest || !goal.isSet() {
		return text
	}
	if strings.EqualFold(goal.Words, "off") {
		s.SetGoal(Goal{})
		return "The goal no longer applies."
	}
	s.SetGoal(goal)
	return goal.Task()
}

// withGoal tells the model, ahead of its prompt, what its work will be held to.
func (r *run) withGoal(input []*llm.Message, prompt *llm.Message) []*llm.Message {
	goal := r.Goal()
	if !goal.isSet() || prompt.Text() == goal.Task() {
		return input
	}
	return slices.Insert(input, max(slices.Index(input, prompt), 0), goalMessage("The goal, which is checked whenever you stop. "+goal.Task()))
}

func goalMessage(text string) *llm.Message {
	return &llm.Message{Role: llm.RoleCustom, CustomType: "Goal", Display: true, Content: []llm.Block{llm.Text(text)}, Timestamp: time.Now().UnixMilli()}
}

// pursue checks the goal, and returns what to tell the model if it is not met.
func (r *run) pursue(ctx context.Context) ([]*llm.Message, error) {
	goal := r.Goal()
	if !goal.isSet() {
		return nil, nil
	}
	r.emit(GoalCheck{goal})
	check := r.judge
	if goal.Command != "" {
		check = r.runCheck
	}
	shortfall, err := check(ctx, goal)
	err = cmp.Or(context.Cause(ctx), err)
	r.emit(GoalChecked{goal, err == nil && shortfall == ""})
	switch {
	case err != nil:
		return nil, err
	case r.Goal() != goal:
		return r.pursue(ctx) // the user has changed it meanwhile
	case shortfall == "":
		if !goal.Standing {
			r.SetGoal(Goal{})
		}
		return nil, nil
	}
	if r.idle++; r.idle >= maxIdle && !r.budget.Limited() {
		return nil, fmt.Errorf("%w: the model stopped %d times in a row without working towards the goal", ErrStuck, r.idle)
	}
	return []*llm.Message{goalMessage(shortfall)}, nil
}

// runCheck runs the goal's command through the gate, as any other.
func (r *run) runCheck(ctx context.Context, goal Goal) (shortfall string, _ error) {
	var ran wire.ExecResult
	notes, err := r.runner.Call(ctx, runner.Call{Tool: "until", Command: goal.Command}, func(ctx context.Context, box *runner.Box) (err error) {
		ran, err = box.Exec(ctx, wire.Exec{Command: r.prefixed(goal.Command)}, nil)
		return err
	})
	ending := fmt.Sprint("exit code ", ran.ExitCode)
	switch {
	case errors.Is(err, wire.ErrLost) && !errors.Is(err, ErrNoSandbox):
		ending = err.Error()
	case err != nil:
		return "", fmt.Errorf("cannot run the goal's command: %w", err)
	case ran.TimedOut:
		ending = "out of time"
	case ran.ExitCode == 0:
		return "", nil
	}
	output := r.runner.Mask(plain.Text(ran.Text + ran.Notice))
	output = strings.ToValidUTF8(output[max(0, len(output)-maxShortfall):], "")
	const fence = "````"
	return strings.TrimSpace(fmt.Sprintf("The goal is not met yet: `%s` failed (%s). Fix the cause, and do not weaken the check. The end of its output:\n\n%s\n%s\n%[3]s\n%[5]s",
		goal.Command, ending, fence, strings.TrimRight(output, "\n"), notes)), nil
}

// judge asks the model whether the conversation shows the goal to be met. Any answer but a plain yes is a no.
func (r *run) judge(ctx context.Context, goal Goal) (shortfall string, _ error) {
	const met = "MET"
	question := "Set the work aside and act as its reviewer. No tool call will run. The goal is: " + goal.Words +
		"\n\nGoing only by the tool results above, and not by what was claimed, does it hold in full? " +
		"If it does, answer with the one word " + met + ". If not, answer NOT MET, and then say what is missing."
	tree := r.Tree()
	reply, err := r.summariser(SummaryRetryStart{Source: "goal"}, "").Complete(ctx, llm.Request{
		System: r.system, Tools: r.toolset.loadout().declarations, SessionID: tree.Header().ID,
		Messages: append(tree.Context().Messages, llm.User(llm.Text(question))),
	})
	if err != nil {
		return "", fmt.Errorf("cannot check the goal: %w", err)
	}
	first, _, _ := strings.Cut(strings.TrimSpace(reply.Text()), "\n")
	if strings.EqualFold(strings.TrimFunc(first, func(c rune) bool { return !unicode.IsLetter(c) }), met) {
		return "", nil
	}
	return "The goal is not met yet: " + goal.Words + "\n\nA review of the work says: " + cmp.Or(strings.TrimSpace(reply.Text()), "(nothing)"), nil
}
