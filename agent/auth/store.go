package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"pier/internal/bounded"
	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/internal/jsonc"
)

// The kinds of Credential.
const (
	APIKey = "api_key"
	OAuth  = "oauth"
)

// A Credential is one provider's entry in auth.json.
type Credential struct {
	Type string `json:"type"`

	Key string            `json:"key,omitempty"` // text, $VAR or !command
	Env map[string]string `json:"env,omitempty"`

	Access   string  `json:"access,omitempty"`
	Refresh  string  `json:"refresh,omitempty"`
	Expires  float64 `json:"expires,omitempty"` // Unix milliseconds
	ClientID string  `json:"clientId,omitempty"`
	TokenURL string  `json:"tokenUrl,omitempty"` // of a sign-in by device code
}

// Expired reports whether a sign-in must be refreshed before it is used.
func (c Credential) Expired() bool {
	return c.Type == OAuth && float64(time.Now().UnixMilli()) >= c.Expires
}

// A Store is the path of an auth.json. Any number of processes may use it at once.
type Store string

// StoreIn returns the store of the providers' credentials.
func StoreIn(pier home.Dir) Store { return Store(pier.Path("auth.json")) }

// Load returns every credential, by provider.
func (s Store) Load() (map[string]Credential, error) { return load[Credential](s) }

func load[T any](s Store) (map[string]T, error) {
	var entries map[string]T
	if err := jsonc.ReadFile(string(s), &entries); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if entries == nil {
		entries = map[string]T{}
	}
	return entries, nil
}

// Set saves a provider's credential.
func (s Store) Set(ctx context.Context, provider string, credential Credential) error {
	return s.update(ctx, provider, func(*Credential) (*Credential, error) { return &credential, nil })
}

// SetKey saves an API key in place of a provider's credential, whose env stays.
func (s Store) SetKey(ctx context.Context, provider, key string) error {
	saved, err := s.Load()
	if err != nil {
		return err
	}
	return s.Set(ctx, provider, Credential{Type: APIKey, Key: key, Env: saved[provider].Env})
}

// Delete removes a provider's credential, and reports whether there was one.
func (s Store) Delete(ctx context.Context, provider string) (found bool, err error) {
	err = s.update(ctx, provider, func(old *Credential) (*Credential, error) {
		found = old != nil
		return nil, nil
	})
	return found, err
}

// Fresh returns a provider's sign-in, renewed if it has expired. A refresh token works once,
// so one process renews it under the lock and the others find the result.
func (s Store) Fresh(ctx context.Context, provider string, renew func(context.Context, Credential) (Credential, error)) (fresh Credential, err error) {
	err = s.update(ctx, provider, func(old *Credential) (*Credential, error) {
		if old == nil || old.Type != OAuth {
			return nil, errors.New("it was removed")
		}
		if fresh = *old; !old.Expired() {
			return old, nil
		}
		// A Ctrl+C between the provider's answer and the write would lose the only token that still works.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		var err error
		fresh, err = renew(ctx, *old)
		return &fresh, err
	})
	return fresh, err
}

// update replaces one entry under the lock, unless change returns its argument. The rest of the file stays as it is.
func (s Store) update(ctx context.Context, provider string, change func(old *Credential) (*Credential, error)) error {
	path := string(s)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	// A link to /dev/null must not have that locked or made private.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is %w", s, bounded.ErrNotRegular)
	}
	// Not auth.json.lock, which Pi makes as a folder.
	unlock, err := hostfile.Lock(ctx, path+".flock", nil)
	if err != nil {
		return fmt.Errorf("locking %s: %w", path, err)
	}
	defer unlock()

	entries, err := load[json.RawMessage](s)
	if err != nil {
		return err
	}
	var old *Credential
	if entry := entries[provider]; entry != nil {
		if err := json.Unmarshal(entry, &old); err != nil {
			return fmt.Errorf("%s: %s: %w", path, provider, err)
		}
	}
	next, err := change(old)
	if err != nil || next == old {
		return err
	}
	if err := os.Chmod(path, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if next == nil {
		return jsonc.Save(path, jsonc.Delete{}, provider)
	}
	return jsonc.Save(path, next, provider)
}
