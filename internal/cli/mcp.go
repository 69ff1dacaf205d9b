package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"pier/agent/mcp"
	"pier/agent/resource"
	"pier/internal/jsonc"
	"pier/runner"
	"pier/runner/approve/terminal"
)

func mcpCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "mcp", Short: "Add, check and sign in to MCP servers", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		mcpAddCommand(app),
		setupCommand(app, true, &cobra.Command{Use: "remove NAME", Short: "Remove a server, and keep its sign-in", Args: cobra.ExactArgs(1)}, setup.removeServer),
		mcpListCommand(app), mcpLoginCommand(app),
		setupCommand(app, true, &cobra.Command{Use: "logout NAME", Short: "Remove a server's sign-in", Args: cobra.ExactArgs(1)}, setup.logOutOfServer),
	)
	return cmd
}

func mcpAddCommand(app *app) *cobra.Command {
	var entry mcp.Entry
	var env, headers []string
	var bearer, exposure string
	cmd := setupCommand(app, true, &cobra.Command{
		Use: "add NAME (--url URL | -- COMMAND [ARG...])", Short: "Add or replace a server", Args: cobra.MinimumNArgs(1),
	}, func(s setup, _ context.Context, args []string) (err error) {
		if len(args) > 1 {
			entry.Command, entry.Args = args[1], args[2:]
		}
		if bearer != "" {
			headers = append(headers, "Authorization=Bearer ${"+bearer+"}")
		}
		var badEnv, badHeader, badExposure error
		entry.Env, badEnv = pairs("--env", env)
		entry.Headers, badHeader = pairs("--header", headers)
		if exposure != "" {
			badExposure = entry.Exposure.UnmarshalText([]byte(exposure))
		}
		server := mcp.Server{Name: args[0], Entry: entry, Scope: s.changing().Scope}
		if err := cmp.Or(badEnv, badHeader, badExposure, server.Check(), misplacedFlag(entry)); err != nil {
			return withExit(exitUsage, err)
		}
		for _, other := range s.mcpConfig().Servers {
			if other.Namespace() == server.Namespace() && other.Name != server.Name {
				return withExit(exitUsage, fmt.Errorf("its tools would have the same names as those of %q", other.Name))
			}
		}
		if err := s.save(mcp.File, entry, "mcpServers", server.Name); err != nil {
			return err
		}
		s.added(server.Name, mcp.File)
		s.notice("`pier mcp list` checks it")
		return nil
	})
	flags := cmd.Flags()
	flags.StringArrayVar(&env, "env", nil, "set `NAME=VALUE` for a command (repeatable)")
	flags.StringVar(&entry.Cwd, "cwd", "", "start a command in this `folder`")
	flags.StringArrayVar(&entry.SecretHosts, "secret-host", nil, "let this `host` receive a command's secrets (repeatable)")
	flags.StringVar(&entry.URL, "url", "", "the `address` of a streamable HTTP server")
	flags.StringArrayVar(&headers, "header", nil, "send `NAME=VALUE` to it (repeatable)")
	flags.StringVar(&bearer, "bearer-token-env-var", "", "send this `variable` to it as a bearer token")
	flags.StringVar(&entry.OAuth.ClientID, "oauth-client-id", "", "sign in as the registered client with this `id`")
	flags.StringVar(&entry.OAuth.ClientSecret, "oauth-client-secret", "", "that client's `secret`, as text, ${VARIABLE} or !command")
	flags.Uint16Var(&entry.OAuth.CallbackPort, "oauth-callback-port", 0, "wait for the browser on this `port`")
	flags.StringVar(&entry.OAuth.ClientName, "oauth-client-name", "", "register under this `name`")
	flags.StringVar(&entry.OAuth.ClientRegistration, "oauth-client-registration", "", "the `way` to register: auto or dcr")
	flags.StringVar(&exposure, "exposure", "", "`how` the model reaches its tools: codemode, deferred, direct or hidden")
	flags.StringVar(&entry.Description, "description", "", "tell the model in a `sentence` what it is for")
	return cmd
}

func pairs(flag string, items []string) (map[string]string, error) {
	values := map[string]string{}
	for _, item := range items {
		name, value, found := strings.Cut(item, "=")
		if !found {
			return nil, fmt.Errorf("%s takes NAME=VALUE", flag)
		}
		values[name] = value
	}
	return values, nil
}

func misplacedFlag(e mcp.Entry) error {
	if e.URL != "" && len(e.Env)+len(e.Cwd)+len(e.SecretHosts) > 0 {
		return errors.New("--env, --cwd and --secret-host are for a command, not for --url")
	}
	if e.URL == "" && (len(e.Headers) > 0 || e.OAuth != mcp.OAuth{}) {
		return errors.New("headers, tokens and sign-ins are for --url, not for a command")
	}
	return nil
}

func (s setup) mcpFiles() []string {
	return mcp.ProjectFiles(s.project.Root, filepath.Dir(s.projectDir()))
}

func (s setup) mcpConfig() mcp.Config {
	if s.noProject == nil && s.readsProject() {
		return mcp.Load(s.files, s.home, s.mcpFiles()...)
	}
	return mcp.Load(s.files, s.home)
}

func (s setup) removeServer(_ context.Context, args []string) error {
	files, removed := []string{s.home.Path(mcp.File)}, false
	if s.local {
		files = s.mcpFiles()
	}
	for _, file := range files {
		entries, err := mcp.Entries(s.files, file)
		if err != nil {
			return withExit(exitUsage, err)
		}
		if entries[args[0]] != nil {
			rel, _ := filepath.Rel(s.dir(), file) // both are absolute
			if err := s.save(rel, jsonc.Delete{}, "mcpServers", args[0]); err != nil {
				return err
			}
			s.notice(fmt.Sprintf("removed %s from %s", args[0], file))
			removed = true
		}
	}
	if !removed {
		return fmt.Errorf("there is no server called %q in %s", args[0], strings.Join(files, " or "))
	}
	return nil
}

// withServers starts a sandbox only if a stdio server is to be reached.
func (s setup) withServers(config mcp.Config, use func(*mcp.Set) error) (err error) {
	sandboxConfig := s.runnerConfig(terminal.New())
	remote, err := sandboxConfig.Remote()
	if err != nil {
		return badSetup(err)
	}
	var run *runner.Runner
	set := mcp.NewSet(mcp.Options{
		Home: s.home, Root: s.project.Root, Notice: s.notice,
		Sandbox: sync.OnceValues(func() (_ *runner.Runner, err error) {
			run, err = runner.New(sandboxConfig)
			return run, err
		}),
		ProviderKey: func(ctx context.Context, provider string) (string, error) {
			registry, err := s.openModels()
			if err != nil {
				return "", err
			}
			return mcp.KeyFrom(ctx, registry, provider)
		},
	}, remote)
	set.Configure(config.Servers)
	err = use(set)
	if set.Close(); run != nil {
		err = cmp.Or(err, run.Close())
	}
	return err
}

func mcpLoginCommand(app *app) *cobra.Command {
	var seconds uint32
	var noBrowser bool
	cmd := setupCommand(app, true, &cobra.Command{
		Use: "login NAME", Short: "Sign in to an HTTP server with a browser", Args: cobra.ExactArgs(1),
	}, func(s setup, ctx context.Context, args []string) error {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
		defer cancel()
		// Until the page is shown, the terminal may be needed for a question about a host.
		pasted := make(chan string, 1)
		show := func(address string) {
			fmt.Fprintf(s.stderr, "Sign in at:\n\n  %s\n\nIf the browser is on another machine, paste the address at which it ends here.\n", address)
			if s.awaitPaste(pasted); !noBrowser {
				s.openBrowser(ctx, address)
			}
		}
		return s.withServers(s.serversInScope(), func(set *mcp.Set) error {
			err := set.Login(ctx, args[0], show, pasted)
			if err == nil {
				s.notice("signed in to " + args[0])
			} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				err = fmt.Errorf("the sign-in to %s did not end within %d seconds (--timeout)", args[0], seconds)
			}
			return err
		})
	})
	cmd.Flags().Uint32Var(&seconds, "timeout", 300, "give up after so many `seconds`")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the sign-in address and open no browser")
	return cmd
}

// serversInScope reports the faults in the files, and with -l keeps only the project's servers.
func (s setup) serversInScope() (kept mcp.Config) {
	config := s.mcpConfig()
	for _, err := range config.Errors {
		s.notice(err.Error())
	}
	for _, server := range config.Servers {
		if !s.local || server.Scope == resource.ScopeProject {
			kept.Servers = append(kept.Servers, server)
		}
	}
	return kept
}

func (s setup) logOutOfServer(ctx context.Context, args []string) error {
	return s.withServers(s.serversInScope(), func(set *mcp.Set) error {
		found, err := set.Logout(ctx, args[0])
		if err == nil {
			s.notice(map[bool]string{true: "removed the sign-in to ", false: "there is no sign-in to "}[found] + args[0])
		}
		return err
	})
}
