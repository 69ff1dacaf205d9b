package tui

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"pier/agent/auth"
	"pier/agent/llm/models"
	"pier/agent/tui/form"
	"pier/agent/tui/picker"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
)

// welcome leads a user who has no model to a first one.
func (m *model) welcome() {
	m.transcript.Add(&transcript.Header{Version: m.config.Version, Hints: "A coding agent whose tools run in a container. Your keys stay outside it.\n\n" +
		"To begin, choose who provides your model. If you come from Pi, `pier import` brings your keys and settings."})
	m.login("")
}

// loginEnded goes back to where a login began. With no session, there is nowhere else to be.
func (m *model) loginEnded() {
	if m.session == nil {
		m.login("")
	}
}

func (m *model) login(provider string) {
	registry, err := models.Open(models.Config{Home: m.home, Project: m.config.Host.Project})
	if err == nil && provider != "" {
		provider, err = registry.Provider(provider)
	}
	if m.failed(err) {
		if m.session == nil {
			m.quit(StartError{err})
		}
		return
	}
	if provider != "" {
		m.loginTo(provider, registry)
		return
	}
	var items []picker.Item
	for _, id := range registry.Providers() {
		item := picker.Item{Value: id, Lead: tick(false), Label: id, Detail: "API key"}
		if _, ok := auth.SignInFor(id); ok {
			item.Detail = "browser sign-in or API key"
		} else if _, ok := auth.DeviceFor(id, os.Getenv); ok {
			item.Detail = "API key or device code"
		}
		if registry.Local(id) {
			item.Detail = "a server on this machine"
		} else if registry.Ready(id) == nil {
			item.Lead = tick(true)
		}
		items = append(items, item)
	}
	m.pick(picker.Config{
		Title: "Provider", Items: func() []picker.Item { return items },
		Pick: func(item picker.Item) { m.loginTo(item.Value, registry) },
		Cancel: func() {
			if m.session == nil {
				m.quit(StartError{errors.New("no model to use: run pier again, or `pier auth login PROVIDER`")})
			}
		},
	})
}

func (m *model) loginTo(provider string, registry *models.Registry) {
	signIn, hasSignIn := auth.SignInFor(provider)
	device, hasDevice := auth.DeviceFor(provider, os.Getenv)
	ways := []picker.Item{{Value: "browser", Label: "Sign in with a browser"}, {Value: "key", Label: "Paste an API key"}}
	if hasDevice {
		ways = []picker.Item{ways[1], {Value: "device", Label: "Sign in with a device code", Detail: "needs an application of your own"}}
	}
	switch {
	case registry.Local(provider):
		m.askText("Which of "+provider+"'s models?", "", func(id string) { m.loggedIn(provider, provider+"/"+id) }, m.loginEnded)
	case hasSignIn || hasDevice:
		m.pick(picker.Config{
			Title: provider, Cancel: m.loginEnded, Items: func() []picker.Item { return ways },
			Pick: func(item picker.Item) {
				switch item.Value {
				case "key":
					m.askKey(provider)
				case "device":
					m.signInByDevice(device)
				default:
					m.signIn(signIn)
				}
			},
		})
	default:
		m.askKey(provider)
	}
}

func (m *model) askKey(provider string) {
	store := auth.StoreIn(m.home)
	m.dialog = form.NewInput(m.keys, form.Input{
		Title: "API key for " + provider, About: "It is saved in " + shortPath(string(store)) + ", and never enters the sandbox.", Cancel: m.loginEnded,
		Submit: func(key string) bool {
			if key == "" {
				return false
			}
			if m.failed(store.SetKey(m.ctx, provider, key)) {
				return false
			}
			m.loggedIn(provider, "")
			return true
		},
	}, "", true)
}

func (m *model) signIn(signIn auth.SignIn) {
	m.awaitBrowser(func(ctx context.Context, show func(string), pasted <-chan string) error {
		return signIn.Run(ctx, auth.StoreIn(m.home), show, pasted)
	}, func() { m.loggedIn(signIn.Provider, "") })
}

// awaitBrowser runs a sign-in, with a dialog that can cancel it or take the address at which the browser ends.
func (m *model) awaitBrowser(signIn func(ctx context.Context, show func(string), pasted <-chan string) error, succeeded func()) {
	pasted := make(chan string, 1)
	wait := form.Input{
		Title: "Waiting for the browser", About: "If it is on another machine, paste here the address at which it ends.",
		Submit: func(address string) bool {
			if address != "" && len(pasted) == 0 {
				pasted <- address
			}
			return false
		},
	}
	m.awaitSignIn(succeeded, wait, func(ctx context.Context) error {
		return signIn(ctx, func(address string) {
			m.config.Browse(ctx, address)
			m.mail.post(func() {
				m.note(theme.Text, "Sign in at this address, which is also on your clipboard:\n"+address)
				m.copy(address)
			})
		}, pasted)
	})
}

// awaitSignIn shows a dialog, from which the user can cancel, until a sign-in has ended.
func (m *model) awaitSignIn(succeeded func(), wait form.Input, run func(context.Context) error) {
	ctx, cancel := context.WithCancel(m.ctx)
	wait.Cancel = cancel
	waiting := form.NewInput(m.keys, wait, "", false)
	m.dialog = waiting
	m.spawn(func(context.Context) func() {
		defer cancel()
		err := run(ctx)
		cancelled := ctx.Err() != nil
		return func() {
			if m.dialog == waiting {
				m.dialog = nil
			}
			if cancelled || m.failed(err) {
				m.loginEnded()
			} else {
				succeeded()
			}
		}
	})
}

// loggedIn goes on to a provider's model: the one named, if any.
func (m *model) loggedIn(provider, named string) {
	if m.session != nil {
		if err := m.session.Reload(); !m.failed(err) && named != "" {
			m.chooseModel(named)
		} else if err == nil {
			m.note(theme.Success, "Logged in to "+provider+". /model lists its models.")
		}
		return
	}
	m.config.Agent.Model = named
	switch err := m.open(); {
	case err != nil && m.session != nil:
		m.quit(StartError{err})
	case m.failed(err):
		m.loginEnded()
	default:
		if named != "" {
			m.saveDefaultModel() // nothing else would find it next time
		}
		m.note(theme.Success, "Ready, with "+m.session.Model().String()+"; /model chooses another. Ask something, such as: what does this project do?")
	}
}

func (m *model) logout(provider string) {
	saved, err := auth.StoreIn(m.home).Load()
	if m.failed(err) {
		return
	}
	remove := func(provider string) {
		if _, err := auth.StoreIn(m.home).Delete(m.ctx, provider); !m.failed(err) {
			m.note(theme.Muted, "Removed the saved credential for "+provider+".")
			m.failed(m.session.Reload())
		}
	}
	var items []picker.Item
	for _, id := range slices.Sorted(maps.Keys(saved)) {
		if strings.EqualFold(id, provider) {
			remove(id)
			return
		}
		items = append(items, picker.Item{Value: id, Label: id})
	}
	if len(items) == 0 {
		m.note(theme.Muted, "No credential is saved. A key from the environment or models.json is not pier's to remove.")
		return
	}
	m.choose("Log out of", items, remove)
}
