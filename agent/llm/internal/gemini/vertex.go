package gemini

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/bounded"
)

type vertex struct {
	adapter.Config
	getenv func(string) string

	mu    sync.Mutex
	token *oauth2.Token
	quota string // the project that a user's own sign-in bills
}

// Vertex returns a client for Vertex AI. Without an API key it uses Application Default Credentials.
func Vertex(config adapter.Config, getenv func(string) string) (llm.Client, error) {
	return newClient(config, (&vertex{Config: config, getenv: getenv}).locate)
}

func (v *vertex) locate(ctx context.Context, call *adapter.Call) (string, []string, error) {
	const collection = "/publishers/google/models/"
	if call.Key != "" {
		return v.root("global") + collection, []string{"X-Goog-Api-Key", call.Key}, nil
	}
	project := cmp.Or(v.getenv("GOOGLE_CLOUD_PROJECT"), v.getenv("GCLOUD_PROJECT"))
	location := cmp.Or(v.getenv("GOOGLE_CLOUD_LOCATION"), "global")
	if project == "" || !adapter.IsRegion(location) {
		return "", nil, errors.New("set GOOGLE_CLOUD_PROJECT, and GOOGLE_CLOUD_LOCATION to a region such as us-central1")
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.token.Valid() {
		if err := v.signIn(ctx); err != nil {
			return "", nil, fmt.Errorf("no Google Cloud credentials: %w", err)
		}
	}
	return v.root(location) + "/projects/" + url.PathEscape(project) + "/locations/" + location + collection,
		[]string{"Authorization", "Bearer " + v.token.AccessToken, "X-Goog-User-Project", v.quota}, nil
}

func (v *vertex) root(location string) string {
	base := strings.TrimRight(v.Model.BaseURL, "/")
	switch {
	case strings.HasSuffix(base, "/v1") || strings.HasSuffix(base, "/v1beta1"):
		return base
	case base != "":
		return base + "/v1"
	case location == "global":
		return "https://aiplatform.googleapis.com/v1"
	case location == "us" || location == "eu":
		return "https://aiplatform." + location + ".rep.googleapis.com/v1"
	}
	return "https://" + location + "-aiplatform.googleapis.com/v1"
}

func (v *vertex) signIn(ctx context.Context) error {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: v.HTTP.Transport, CheckRedirect: v.HTTP.CheckRedirect, Timeout: 30 * time.Second})
	credentials, err := v.find(ctx)
	if err != nil {
		return err
	}
	// The library would run it in the working directory, which is the project.
	if gjson.GetBytes(credentials.JSON, "credential_source.executable").Exists() {
		return errors.New("pier does not run a credential file's executable")
	}
	v.quota = gjson.GetBytes(credentials.JSON, "quota_project_id").Str
	v.token, err = credentials.TokenSource.Token()
	return err
}

func (v *vertex) find(ctx context.Context) (*google.Credentials, error) {
	const scope = "https://www.googleapis.com/auth/cloud-platform"
	// The library reads only the process's environment, and this may come from auth.json.
	path := v.getenv("GOOGLE_APPLICATION_CREDENTIALS")
	if path == "" {
		return google.FindDefaultCredentials(ctx, scope)
	}
	data, err := bounded.ReadFile(path, adapter.MaxCredential)
	if err != nil {
		return nil, err
	}
	return google.CredentialsFromJSONWithType(ctx, data, google.CredentialsType(gjson.GetBytes(data, "type").Str), scope)
}
