//go:build !linux

package slack

// Loosen does nothing: only Linux has the setting.
func Loosen() {}

// Tighten does nothing either.
func Tighten() (undo func()) { return func() {} }
