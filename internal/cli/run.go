package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"pier/agent"
	"pier/agent/config"
	"pier/agent/mode"
	"pier/runner/approve/terminal"
)

// runFlags are the root command's own flags. Their names and meanings are Pi's.
type runFlags struct {
	agent.Config
	unattendedFlags

	mode                       string
	print                      bool
	theme                      string
	noTools                    bool
	approve, noApprove         bool
	resume                     bool
	listModels                 bool
	extensions, extensionFlags []string
	export, share              string
}

// addRun makes root the command that runs the agent.
func addRun(root *cobra.Command, app *app) {
	var f runFlags
	flags := root.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&f.print, "print", "p", false, "run the messages, print the last reply and exit")
	flags.StringVar(&f.mode, "mode", "text", "output `mode`: text, json or rpc")
	flags.BoolVar(&f.Sandbox.Review, "review", false, "work on a private copy; nothing reaches the checkout before pier apply")
	flags.StringVar(&f.theme, "use-theme", "", "use this `theme` in the terminal, or light/dark for one of two")

	flags.StringVar(&f.Model, "model", "", "model, as a `pattern` such as sonnet, openai/gpt-5 or sonnet:high")
	flags.StringVar(&f.Provider, "provider", "", "look for --model at this `provider` only")
	flags.StringVar(&f.APIKey, "api-key", "", "use this `key` for --model")
	flags.StringVar((*string)(&f.Thinking), "thinking", "", "thinking `level`: off, minimal, low, medium, high, xhigh or max")
	flags.StringSliceVar(&f.Models, "models", nil, "`patterns` for the models to start with and cycle through")
	flags.BoolVar(&f.listModels, "list-models", false, "list the models that have a key, or those that match the next word")

	flags.BoolVarP(&f.Storage.Continue, "continue", "c", false, "continue this folder's latest session")
	flags.BoolVarP(&f.resume, "resume", "r", false, "choose a session to continue")
	flags.StringVar(&f.Storage.Open, "session", "", "continue the session with this `path or id`")
	flags.StringVar(&f.Storage.ID, "session-id", "", "continue or start this folder's session with this `id`")
	flags.StringVar(&f.Storage.Fork, "fork", "", "continue a copy of the session with this `path or id`")
	flags.StringVar(&f.Storage.Dir, "session-dir", "", "keep sessions in this `folder`")
	flags.BoolVar(&f.Storage.InMemory, "no-session", false, "do not save the session")
	flags.StringVarP(&f.Storage.Name, "name", "n", "", "give the session a `name`")
	flags.StringVar(&f.export, "export", "", "write the session in this `file` as an HTML page, named by the next word")
	flags.StringVar(&f.share, "share", "", "ask, and then upload that page for the session in this `file` as a secret gist")

	flags.StringSliceVarP(&f.UseTools, "tools", "t", nil, "use these `tools` (read, bash, edit, write, grep, find, ls), or +add and -remove some")
	flags.StringSliceVar(&f.ExcludeTools, "exclude-tools", nil, "leave out these `tools` (also -xt)")
	flags.BoolVar(&f.noTools, "no-tools", false, "give the model no tools (also -nt)")
	flags.BoolVar(&f.NoBuiltinTools, "no-builtin-tools", false, "leave out the built-in tools (also -nbt)")

	r := &f.Resources
	flags.StringVar(&r.SystemPrompt, "system-prompt", "", "replace the system prompt with this `text or file`")
	flags.StringArrayVar(&r.AppendSystemPrompt, "append-system-prompt", nil, "add this `text or file` to the system prompt (repeatable)")
	flags.StringArrayVar(&r.Skills, "skill", nil, "load the skills at this `path` (repeatable)")
	flags.StringArrayVar(&r.Templates, "prompt-template", nil, "load the prompt templates at this `path` (repeatable)")
	flags.StringArrayVarP(&f.extensions, "extension", "e", nil, "load the extension at this `path`, or in this npm: or git: package (repeatable)")
	flags.BoolVar(&r.NoExtensions, "no-extensions", false, "do not look for extensions (also -ne)")
	flags.StringArrayVar(&f.extensionFlags, extensionFlag, nil, "")
	flags.Lookup(extensionFlag).Hidden = true
	flags.BoolVar(&r.NoSkills, "no-skills", false, "do not look for skills (also -ns)")
	flags.BoolVar(&r.NoTemplates, "no-prompt-templates", false, "do not look for prompt templates (also -np)")
	flags.BoolVar(&r.NoContextFiles, "no-context-files", false, "do not read AGENTS.md or CLAUDE.md (also -nc)")
	flags.BoolVar(&r.NoMCP, "no-mcp", false, "use no MCP server")
	flags.BoolVar(&r.Offline, "offline", false, "do not install the packages that are missing")
	flags.BoolVarP(&f.approve, "approve", "a", false, "trust the project's settings, skills, prompts and extensions for this run")
	flags.BoolVar(&f.noApprove, "no-approve", false, "ignore them for this run (also -na)")

	f.addUnattended(flags)

	// Each of these concerns something that pier does not do, so a script written for Pi gets what it asked for.
	for _, name := range []string{"no-themes", "verbose"} {
		flags.Bool(name, false, "")
		flags.Lookup(name).Hidden = true
	}
	flags.String("tui-mode", "", "")
	flags.Lookup("tui-mode").Hidden = true

	root.AddCommand(batchCommand(app, &f, flags))
	root.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case f.unknownFlags() != nil && (f.listModels || f.export+f.share != ""):
			return withExit(exitUsage, f.unknownFlags())
		case f.listModels:
			return listModels(app, strings.Join(args, " "))
		case f.export != "":
			return exportSession(app, f.export, args)
		case f.share != "":
			return shareSession(cmd.Context(), app, f.share, args)
		}
		if err := f.planUnattended(cmd.Flags()); err != nil {
			return withExit(exitUsage, err)
		}
		return f.run(cmd.Context(), app, args)
	}
}

func (f *runFlags) check(args []string) error {
	switch storage := f.Storage; {
	case !slices.Contains([]string{"text", "json", "rpc"}, f.mode):
		return fmt.Errorf("unknown mode %q (use text, json or rpc)", f.mode)
	case f.mode == "rpc" && len(args) > 0:
		return errors.New("--mode rpc takes no messages or files: send a prompt command")
	case f.approve && f.noApprove:
		return errors.New("--approve and --no-approve contradict each other")
	case f.resume && (storage.Continue || storage.Open+storage.Fork+storage.ID != ""):
		return errors.New("--resume cannot be used with --continue, --session, --session-id or --fork")
	}
	return nil
}

func (f *runFlags) config(ctx context.Context, app *app) agent.Config {
	c := f.Config
	c.Dir, c.Home, c.Stderr, c.Asker = app.cwd, string(app.home), app.stderr, terminal.New()
	c.Sandbox = agent.Sandbox{
		Engine: app.engine, Image: app.image, Runtime: app.runtime,
		Allow: app.allow, PolicyFiles: app.policyFiles, ReadOnly: app.readOnly, Review: f.Sandbox.Review,
	}
	c.Starting = ctx
	c.Resources.Offline = c.Resources.Offline || slices.Contains([]string{"1", "true", "yes"}, strings.ToLower(os.Getenv("PI_OFFLINE")))
	f.addExtensions(&c, app)
	if f.noTools && c.UseTools == nil {
		c.UseTools = []string{}
	}
	if f.approve {
		c.Resources.Trust = config.Trusted
	} else if f.noApprove {
		c.Resources.Trust = config.Distrusted
	}
	if f.resume {
		c.Storage.Choose = resumeQuestion(ctx)
	}
	return c
}

func (f *runFlags) run(ctx context.Context, app *app, args []string) (err error) {
	if err := f.check(args); err != nil {
		return withExit(exitUsage, err)
	}
	if f.detach {
		return f.runDetached(ctx, app, args)
	}
	if f.interactive(app) {
		return f.interact(ctx, app, args)
	}
	resumeCollection := postponeCollection()
	c := f.config(ctx, app)
	var rpc *mode.RPC
	var in input
	if f.mode == "rpc" {
		rpc = mode.NewRPC(app.stdin, app.stdout)
		c.Asker, c.ExtensionUI = rpc, rpc.ExtensionUI()
	} else if in, err = readInput(ctx, app, args, f.impliedTask(app)); err != nil {
		return withExit(exitUsage, errors.Join(f.unknownFlags(), err))
	}

	s, err := agent.New(c)
	if err != nil {
		return withExit(exitUsage, err)
	}
	defer func() { err = f.conclude(ctx, app, s, err) }()
	settleOnceStarted(s, resumeCollection)
	if rpc != nil {
		return rpc.Serve(ctx, s)
	}
	prompts, err := in.prompts(s)
	switch {
	case err != nil:
		return withExit(exitUsage, err)
	case f.mode == "json":
		return mode.JSON(ctx, s, prompts, app.stdout)
	}
	return mode.Print(ctx, s, prompts, app.stdout, app.notice)
}
