// Package orgpolicy gives the organisation's policy to what has no run, and fetches the policies that others extend by URL.
package orgpolicy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/sys/atomicwriter"

	"pier/internal/bounded"
	"pier/internal/home"
	"pier/policy"
)

// Load returns the organisation's policy, with no other layer.
func Load(dir home.Dir) (*policy.Policy, error) {
	return policy.Load(policy.Sources{Fetch: Fetcher(dir)})
}

// Fetcher returns a function for [policy.Sources] that asks a server only for what it has not kept under PIER_HOME.
// The user can write there, but can put nothing else under a digest's name that would be used.
func Fetcher(dir home.Dir) func(address, digest string) ([]byte, error) {
	return func(address, digest string) ([]byte, error) {
		matches := func(data []byte) bool { return fmt.Sprintf("%x", sha256.Sum256(data)) == digest }
		kept := dir.Path("policies", digest+".yaml")
		if data, err := bounded.ReadFile(kept, policy.MaxFileSize); err == nil && matches(data) {
			return data, nil
		}
		data, err := fetch(address)
		if err == nil && matches(data) && os.MkdirAll(filepath.Dir(kept), 0o700) == nil {
			_ = atomicwriter.WriteFile(kept, data, 0o600) // or else the next start fetches it again
		}
		return data, err
	}
}

func fetch(address string) ([]byte, error) {
	response, err := (&http.Client{Timeout: 20 * time.Second}).Get(address)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered with status %d", response.StatusCode)
	}
	return bounded.ReadAll(response.Body, policy.MaxFileSize)
}
