package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"pier/policy"
	"pier/runner/approve"
)

// maxAnswers bounds the questions that one call can raise.
const maxAnswers = 256

// ErrPostponed is an Asker's answer when the user's yes cannot count before the next call.
var ErrPostponed = errors.New("the user said yes, but another run has been in this container, and its processes could use the grant. " +
	"The next call gets a container of its own: try again there")

// ErrRulesChanged is an Asker's way to say that the policy now covers the host. The attempt is decided again by
// its rules, which may allow less than a yes would.
var ErrRulesChanged = errors.New("the policy has changed")

// An attempt is something that the sandbox wants of a host, with what policy says of it.
type attempt struct {
	to       target
	action   string
	decision policy.Decision
	withKeys bool // git over SSH, which a yes to a plain connection does not cover
}

// admit returns nil if an attempt may go ahead, waiting for the user's answer if need be. It records a refusal.
func (c *client) admit(ctx context.Context, a attempt) error {
	c.journal.tried(a.to.host)
	switch verdict := a.decision.Verdict; {
	case verdict == policy.Deny:
		return c.refuse(a.to, a.action, a.decision)
	case !c.traced && (verdict == policy.Ask || a.decision.Rule.RunOnly || grantedForRun(c.config.Policy(), a.to.host)):
		return c.refuse(a.to, a.action, untraced())
	case verdict == policy.Allow:
		return nil
	}
	asked, first := c.grants.question(c.ctx, a, c.ask)
	select {
	case <-asked.done:
	case <-ctx.Done():
		return ctx.Err() // the question stays, for the program's next try
	}
	switch {
	case asked.overtaken:
		return ErrRulesChanged
	case asked.answer.Yes():
		return nil
	case first:
		return asked.refusal(a)
	}
	return c.refuse(a.to, a.action, asked.refusal(a).Decision)
}

func (p *Proxy) refuse(to target, action string, decision policy.Decision) error {
	refusal := Refusal{Host: to.host, Port: to.port, Action: action, Decision: decision}
	p.journal.tried(to.host)
	p.journal.refused(refusal)
	return refusal
}

// fail records why an allowed host could not be reached, since few programs show a proxy's reasons.
func (p *Proxy) fail(ctx context.Context, to target, err error) error {
	if refusal, ok := errors.AsType[Refusal](err); ok {
		return refusal
	}
	// The text can quote what a server sent.
	err = fmt.Errorf("%s is allowed, but the connection from the host failed: %.400s", to, p.Mask(err.Error()))
	if ctx.Err() == nil {
		p.journal.notice(err.Error())
	}
	return err
}

func untraced() policy.Decision {
	return policy.Decision{
		Reason: "several runs share this sandbox, and a program that cannot be traced to one of them gets only what all are allowed",
		Remedy: "start the program again from this run, or allow the host in a policy file",
	}
}

// grantedForRun reports whether a rule that holds for this run alone names a host or port.
func grantedForRun(current *policy.Policy, name string) bool {
	return slices.ContainsFunc(current.RunOnlyRules(), func(r policy.Rule) bool {
		return strings.HasPrefix(r.Section, "network.") && r.Section != "network.deny" && strings.Contains(r.Pattern, name)
	})
}

// ask puts an attempt to the user.
func (p *Proxy) ask(ctx context.Context, a attempt, asked *question) {
	q := approve.Question{Kind: approve.Host, Subject: a.to.String(), Why: a.decision.Reason}
	switch {
	case a.withKeys:
		q.Detail = a.action + "\nA yes lets git in the sandbox fetch from and push to this host with your SSH keys."
	case a.action != "":
		q.Detail = a.action + "\nA yes allows every method and path on this host that no rule denies."
	}
	answer, err := p.config.Ask.Ask(ctx, q)
	switch {
	case errors.Is(err, ErrPostponed):
		asked.postponed = true
	case errors.Is(err, ErrRulesChanged):
		asked.overtaken = true
		return
	case errors.Is(err, approve.ErrNobody):
		asked.why = "there is nobody to ask"
	case ctx.Err() != nil && !answer.Yes():
		asked.why = "the command ended before the user answered"
	case err != nil:
		asked.why = "the user could not be asked (" + err.Error() + ")"
	case answer.Reason != "":
		asked.why = fmt.Sprintf("the user said no: %q", answer.Reason)
	default:
		asked.why = "the user said no"
	}
	if err == nil {
		asked.answer = answer
	}
	// The program may have given up by now, and the call's result must tell of it all the same.
	if !asked.answer.Yes() {
		p.journal.refused(asked.refusal(a))
	}
}

// A question is shared by all the connections that it covers.
type question struct {
	withdraw  context.CancelFunc
	done      chan struct{}
	answer    approve.Answer
	why       string // if it is no
	postponed bool
	overtaken bool // by a change of rules
}

func (q *question) answered() bool {
	select {
	case <-q.done:
		return true
	default:
		return false
	}
}

func (q *question) refusal(a attempt) Refusal {
	if a.decision.Postponed = q.postponed; q.postponed {
		a.decision.Reason = ErrPostponed.Error()
	} else {
		a.decision.Reason = cmp.Or(a.decision.Reason, "it needs approval") + ", and " + q.why
	}
	return Refusal{Host: a.to.host, Port: a.to.port, Action: a.action, Decision: a.decision}
}

// grants holds the user's answers. A yes for the run lasts; "once" and no last until the calls in progress have ended.
type grants struct {
	mu        sync.Mutex
	questions map[grantKey]*question
}

type grantKey struct {
	rule     string
	withKeys bool
}

// question returns the question that covers an attempt, and reports whether this attempt raised it.
func (g *grants) question(ctx context.Context, a attempt, ask func(context.Context, attempt, *question)) (*question, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	key := grantKey{policy.HostRule(a.to.host, a.to.port), a.withKeys}
	if q := g.questions[key]; q != nil && (!q.answered() || !q.postponed && !q.overtaken) {
		return q, false
	}
	q := &question{done: make(chan struct{})}
	if len(g.questions) >= maxAnswers {
		q.why = "too many hosts have been asked about"
		close(q.done)
		return q, false
	}
	if g.questions == nil {
		g.questions = map[grantKey]*question{}
	}
	g.questions[key] = q
	ctx, q.withdraw = context.WithCancel(ctx)
	go func() { // settle waits for it
		defer close(q.done)
		defer q.withdraw()
		ask(ctx, a, q)
	}()
	return q, true
}

// has reports whether the user has said yes to a target.
func (g *grants) has(to target) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	q := g.questions[grantKey{rule: policy.HostRule(to.host, to.port)}]
	return q != nil && q.answered() && q.answer.Yes()
}

// settle withdraws the open questions, and forgets the answers that do not last.
func (g *grants) settle() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, q := range g.questions {
		q.withdraw()
	}
	for key, q := range g.questions {
		if <-q.done; q.answer.Scope != approve.Run && q.answer.Scope != approve.Always {
			delete(g.questions, key)
		}
	}
}
