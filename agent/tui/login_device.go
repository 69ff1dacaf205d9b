package tui

import (
	"context"

	"pier/agent/auth"
	"pier/agent/tui/form"
	"pier/agent/tui/theme"
)

func (m *model) signInByDevice(device auth.Device) {
	if device.ClientID == "" {
		m.dialog = form.NewInput(m.keys, form.Input{
			Title: "Client id", Cancel: m.loginEnded,
			About: "That of an application which you or your organisation has registered with " + device.Provider + " for pier.",
			Submit: func(id string) bool {
				if device.ClientID = id; id != "" {
					m.signInByDevice(device)
				}
				return id != ""
			},
		}, "", false)
		return
	}
	wait := form.Input{Title: "Waiting for you to enter the code", Submit: func(string) bool { return false }}
	m.awaitSignIn(func() { m.loggedIn(device.Provider, "") }, wait, func(ctx context.Context) error {
		return device.Run(ctx, auth.StoreIn(m.home), func(address, code string) {
			m.config.Browse(ctx, address)
			m.mail.post(func() {
				m.note(theme.Text, "On any device, open "+address+" and enter this code, which is also on your clipboard:\n"+code)
				m.copy(code)
			})
		})
	})
}
