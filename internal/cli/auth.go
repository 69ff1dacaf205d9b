package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pier/agent/auth"
	"pier/agent/llm/models"
	"pier/agent/resource"
	"pier/internal/bounded"
	"pier/internal/hostcmd"
	"pier/internal/interrupt"
	"pier/internal/slack"
)

const maxKey = 64 << 10

func authCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "auth", Short: "Save, remove and check the credentials of model providers", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(loginCommand(app), logoutCommand(app), authCheckCommand(app),
		printCredentialCommand(app, "print-api-key", auth.APIKey), printCredentialCommand(app, "print-bearer-token", auth.OAuth))
	return cmd
}

// host starts the user's programs with nothing from the project that the working directory is in, if it is in one.
func (a *app) host() hostcmd.Host {
	return hostcmd.Host{Project: a.project.Root}
}

func (a *app) openModels() (*models.Registry, error) {
	return models.Open(models.Config{Home: a.home, Project: a.project.Root})
}

func (a *app) providerID(name string) (string, error) {
	registry, err := a.openModels()
	if err != nil {
		return "", err
	}
	return registry.Provider(name)
}

func loginCommand(app *app) *cobra.Command {
	var withKey, noBrowser bool
	var clientID string
	cmd := &cobra.Command{
		Use: "login PROVIDER", Short: "Sign in to a provider, or save its API key", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			provider, err := app.providerID(args[0])
			if err != nil {
				return withExit(exitUsage, err)
			}
			device, hasDevice := auth.DeviceFor(provider, os.Getenv)
			if clientID != "" && (!hasDevice || withKey) {
				return withExit(exitUsage, errors.New("--client-id is for signing in to azure or huggingface by device code"))
			}
			if device.ClientID = cmp.Or(clientID, device.ClientID); device.ClientID != "" && !withKey {
				err = device.Run(cmd.Context(), auth.StoreIn(app.home), func(address, code string) {
					fmt.Fprintf(app.stderr, "On any device, open:\n\n  %s\n\nand enter the code %s\n", address, code)
				})
			} else if signIn, ok := auth.SignInFor(provider); ok && !withKey {
				err = app.signIn(cmd.Context(), signIn, !noBrowser)
			} else {
				err = app.saveKey(cmd.Context(), provider)
			}
			if err == nil {
				app.notice(fmt.Sprintf("saved the credential for %s in %s", provider, auth.StoreIn(app.home)))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&withKey, "api-key", false, "save an API key, typed or piped in, in place of signing in")
	cmd.Flags().StringVar(&clientID, "client-id", "", "sign in by device code, as this application of yours or your organisation's")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the sign-in address and open no browser")
	return cmd
}

func (a *app) signIn(ctx context.Context, signIn auth.SignIn, browser bool) error {
	if !isTerminal(a.stdin) {
		return withExit(exitUsage, errors.New("signing in needs a terminal (to pipe in an API key, add --api-key)"))
	}
	pasted := make(chan string, 1)
	a.awaitPaste(pasted)
	then := "If the browser is on another machine, paste the address at which it ends here."
	if byCode, offered := signIn.ByCode(); offered && !browser {
		signIn, then = byCode, "Use a browser on any device, and paste the code that it shows here."
	}
	return signIn.Run(ctx, auth.StoreIn(a.home), func(address string) {
		fmt.Fprintf(a.stderr, "Sign in at:\n\n  %s\n\n%s\n", address, then)
		if browser {
			a.openBrowser(ctx, address)
		}
	}, pasted)
}

// awaitPaste passes on the next line that is typed. A read of the terminal cannot be cancelled, so it ends with the process.
func (a *app) awaitPaste(pasted chan<- string) {
	go func() {
		for lines := bufio.NewScanner(a.stdin); lines.Scan(); {
			if strings.TrimSpace(lines.Text()) != "" {
				pasted <- lines.Text()
				return
			}
		}
	}()
}

// openBrowser may fail: the address is on the screen.
func (a *app) openBrowser(ctx context.Context, address string) {
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	if cmd := a.host().Command(context.WithoutCancel(ctx), opener, address); slack.Start(cmd) == nil {
		_ = cmd.Process.Release()
	}
}

func (a *app) saveKey(ctx context.Context, provider string) error {
	key, err := a.readKey(ctx, provider)
	if err != nil {
		return err
	}
	key = strings.TrimSpace(key)
	if key == "" || strings.ContainsAny(key, "\r\n\x00") {
		return withExit(exitUsage, errors.New("a key is one line of text; nothing was saved"))
	}
	return auth.StoreIn(a.home).SetKey(ctx, provider, key)
}

func (a *app) readKey(ctx context.Context, provider string) (string, error) {
	read := func() ([]byte, error) { return bounded.ReadAll(a.stdin, maxKey) }
	fd := int(a.stdin.Fd())
	if state, err := term.GetState(fd); err == nil {
		fmt.Fprintf(a.stderr, "API key for %s (not shown): ", provider)
		read = func() ([]byte, error) { return term.ReadPassword(fd) }
		// Also after Ctrl+C, which would leave the terminal without echo.
		defer func() { _ = term.Restore(fd, state); fmt.Fprintln(a.stderr) }()
	}
	key, err := interrupt.Read(ctx, read)
	if err != nil {
		return "", fmt.Errorf("the key was not read: %w", err)
	}
	return resource.Decode(key), nil
}

func logoutCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use: "logout PROVIDER", Short: "Remove a provider's saved credential", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// A credential can outlive its provider's entry in models.json.
			provider, unknown := app.providerID(args[0])
			if unknown != nil {
				provider = args[0]
			}
			found, err := auth.StoreIn(app.home).Delete(cmd.Context(), provider)
			switch {
			case err != nil:
				return err
			case found:
				app.notice("removed the credential for " + provider)
			case unknown == nil:
				app.notice("no credential is saved for " + provider)
			default:
				return withExit(exitUsage, unknown)
			}
			return nil
		},
	}
}

// authStatus is what `pier auth check --json` prints.
type authStatus struct {
	Status      string `json:"status"`
	Provider    string `json:"provider"`
	Reason      string `json:"reason,omitempty"`
	AuthType    string `json:"authType,omitempty"`
	Credentials string `json:"credentials,omitempty"`
}

func authCheckCommand(app *app) *cobra.Command {
	var provider, model string
	var asJSON, reveal, noRefresh bool
	cmd := &cobra.Command{
		Use: "check [PROVIDER]", Short: "Print ready, not_ready or invalid, and exit with 0, 1 or 2", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				provider = args[0]
			}
			if provider == "" && model == "" {
				return withExit(exitUsage, errors.New("name a provider, or a model with --model"))
			}
			status, err := app.checkAuth(cmd.Context(), provider, model, !noRefresh)
			if !reveal {
				status.Credentials = ""
			}
			switch {
			case asJSON:
				_ = json.NewEncoder(app.stdout).Encode(status)
			case status.Credentials != "":
				fmt.Fprintln(app.stdout, status.Credentials)
			default:
				fmt.Fprintln(app.stdout, status.Status)
			}
			if status.Status == "invalid" {
				return withExit(exitUsage, err)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&provider, "provider", "", "the `provider` to check")
	flags.StringVar(&model, "model", "", "check the provider of this `model`")
	flags.BoolVar(&asJSON, "json", false, "print the result as JSON")
	flags.BoolVar(&reveal, "credentials", false, "print the key or token")
	flags.BoolVar(&noRefresh, "no-refresh", false, "do not renew an expired sign-in")
	return cmd
}

func (a *app) checkAuth(ctx context.Context, provider, model string, refresh bool) (authStatus, error) {
	invalid := func() authStatus { return authStatus{Status: "invalid", Provider: provider, Reason: "invalid_state"} }
	registry, err := a.openModels()
	if err != nil {
		return invalid(), err
	}
	if model != "" {
		choice, err := registry.Resolve(provider, model)
		if err != nil {
			return invalid(), err
		}
		provider = choice.Model.Provider
	}
	if _, err := registry.Provider(provider); err != nil {
		return authStatus{Status: "not_ready", Provider: provider, Reason: "provider_not_found"}, err
	}
	if err := registry.Ready(provider); err != nil {
		return authStatus{Status: "not_ready", Provider: provider, Reason: "credentials_not_configured"}, err
	}
	key, err := registry.Key(ctx, provider, refresh)
	if err != nil {
		return invalid(), err
	}
	return authStatus{Status: "ready", Provider: provider, AuthType: key.Type, Credentials: key.Value}, nil
}
