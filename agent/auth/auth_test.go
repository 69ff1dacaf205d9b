package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
)

func storeWith(t *testing.T, text string) Store {
	path := filepath.Join(t.TempDir(), "auth.json")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return Store(path)
}

func contents(s Store) string {
	data, _ := os.ReadFile(string(s))
	return string(data)
}

func TestWritesKeepOtherEntriesAndArePrivate(t *testing.T) {
	target := storeWith(t, "\uFEFF"+`{"other": {"type": "oauth", "accountId": "kept"} /* mine */, "gone": {"type": "api_key"},}`)
	link := Store(filepath.Join(t.TempDir(), "auth.json"))
	if err := os.Symlink(string(target), string(link)); err != nil {
		t.Fatal(err)
	}
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if err := link.Set(t.Context(), fmt.Sprint("p", i), Credential{Type: APIKey, Key: "k"}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	for _, want := range []bool{true, false} {
		if found, err := link.Delete(t.Context(), "gone"); found != want || err != nil {
			t.Errorf("Delete = %v, %v, want %v", found, err, want)
		}
	}
	saved, err := target.Load()
	info, _ := os.Stat(string(target))
	if err != nil || len(saved) != 9 || !strings.Contains(contents(target), `"kept"} /* mine */`) || info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v, error %v, file %s", info.Mode(), err, contents(target))
	}
}

func TestBrokenFileIsNotOverwritten(t *testing.T) {
	const broken = "{\n\"a\": {\"key\": sk-secret-1}}"
	store := storeWith(t, broken)
	err := store.Set(t.Context(), "b", Credential{Type: APIKey, Key: "k"})
	if err == nil || !strings.Contains(err.Error(), "auth.json:2:") || strings.Contains(err.Error(), "secret") || contents(store) != broken {
		t.Errorf("error %v, file %s", err, contents(store))
	}
}

func TestNothingIsWrittenBesideASpecialFile(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "auth.json")
	if err := errors.Join(syscall.Mkfifo(dir+"/special", 0o644), os.Symlink(dir+"/special", link)); err != nil {
		t.Fatal(err)
	}
	err := Store(link).SetKey(t.Context(), "a", "k")
	if entries, _ := os.ReadDir(dir); err == nil || err.Error() != link+" is not a regular file" || len(entries) != 1 {
		t.Errorf("error %v, and the folder has %v", err, entries)
	}
}

// provider plays both providers' sign-in servers. A refresh token works once.
func provider(t *testing.T, name string) (SignIn, *atomic.Int32) {
	var challenge, refresh atomic.Value
	var issued atomic.Int32
	refresh.Store("refresh-0")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			challenge.Store(r.FormValue("code_challenge"))
			back := url.Values{"code": {"the-code"}, "state": {r.FormValue("state")}, "client_id": {"issued-to-" + r.FormValue("agent_name_hint")}}
			http.Redirect(w, r, r.FormValue("redirect_uri")+r.FormValue("callback_url")+"?"+back.Encode(), http.StatusFound)
			return
		}
		form := map[string]string{"code": r.FormValue("code"), "code_verifier": r.FormValue("code_verifier")}
		_ = json.NewDecoder(r.Body).Decode(&form)
		proved := form["code"] == "the-code" && oauth2.S256ChallengeFromVerifier(form["code_verifier"]) == challenge.Load()
		if !proved && r.FormValue("refresh_token") != refresh.Load() || name == "openai" && r.FormValue("client_id") != "issued-to-pier" {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
		n := issued.Add(1)
		refresh.Store(fmt.Sprint("refresh-", n))
		fmt.Fprintf(w, `{"key":"access-%d","access_token":"access-%[1]d","refresh_token":"refresh-%[1]d","expires_in":3600,"scope":"openid %s"}`, n, planScope)
	}))
	t.Cleanup(server.Close)
	signIn, _ := SignInFor(name)
	signIn.Server, signIn.Callback = server.URL, "127.0.0.1:0"
	return signIn, &issued
}

func TestSignIn(t *testing.T) {
	for _, name := range []string{"openai", "openrouter"} {
		for _, remote := range []bool{false, true} {
			signIn, _ := provider(t, name)
			store, pasted := Store(filepath.Join(t.TempDir(), "new", "auth.json")), make(chan string, 1)
			get := func(address string) (status int, location string) {
				res, err := signIn.HTTP.Get(address)
				if err != nil {
					t.Fatal(err)
				}
				defer res.Body.Close()
				return res.StatusCode, res.Header.Get("Location")
			}
			err := signIn.Run(t.Context(), store, func(address string) {
				_, back := get(address)
				origin, _ := url.Parse(back)
				if status, _ := get("http://" + origin.Host + "/auth/callback?code=another&state=guess"); status != http.StatusBadRequest {
					t.Errorf("a callback that is not this sign-in's got %d", status)
				}
				if remote {
					pasted <- " " + back + "\r"
				} else {
					get(back)
				}
			}, pasted)
			if saved, _ := store.Load(); err != nil || saved[name].Access != "access-1" || saved[name].Expired() {
				t.Errorf("%s, remote %v: error %v, file %s", name, remote, err, contents(store))
			}
		}
	}
}

func TestSignInByCode(t *testing.T) {
	for code, want := range map[string]string{" the-code\r": "access-1", "a-typo": ""} {
		signIn, _ := provider(t, "openrouter")
		signIn, _ = signIn.ByCode()
		store, pasted := Store(filepath.Join(t.TempDir(), "auth.json")), make(chan string, 1)
		err := signIn.Run(t.Context(), store, func(address string) {
			res, err := signIn.HTTP.Get(address)
			if err != nil || strings.Contains(address, "callback_url") {
				t.Fatalf("%s: %v", address, err)
			}
			res.Body.Close()
			pasted <- code
		}, pasted)
		if saved, _ := store.Load(); saved["openrouter"].Access != want || (err == nil) != (want != "") {
			t.Errorf("%q: error %v, file %s", code, err, contents(store))
		}
	}
}

func TestRefreshHappensOnce(t *testing.T) {
	signIn, issued := provider(t, "openai")
	const expired = `{"openai": {"type": "oauth", "access": "old", "refresh": "refresh-0", "expires": 1, "clientId": "issued-to-pier"}}`
	store := storeWith(t, expired)
	// Each call opens the lock anew, as another process would.
	var users sync.WaitGroup
	for range 8 {
		users.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			fresh, err := store.Fresh(ctx, "openai", func(ctx context.Context, old Credential) (Credential, error) {
				cancel()
				return signIn.Renew(ctx, old)
			})
			if err != nil || fresh.Access != "access-1" {
				t.Errorf("got %q, %v", fresh.Access, err)
			}
		})
	}
	users.Wait()
	if issued.Load() != 1 || gjson.Get(contents(store), "openai.refresh").Str != "refresh-1" {
		t.Errorf("%d refreshes, file %s", issued.Load(), contents(store))
	}

	stale := storeWith(t, expired)
	if _, err := stale.Fresh(t.Context(), "openai", signIn.Renew); err == nil || !strings.Contains(err.Error(), "invalid_grant") || contents(stale) != expired {
		t.Errorf("a used token: error %v, file %s", err, contents(stale))
	}
}
