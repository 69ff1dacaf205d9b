package anthropic

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/anthropics/anthropic-sdk-go/config"

	"pier/agent/llm/internal/adapter"
	"pier/internal/bounded"
)

// FederationBeta goes with each request that a [Federation]'s token authorises.
const FederationBeta = config.OAuthAPIBetaHeader

// Federates reports whether the environment sets up workload identity federation.
func Federates(getenv func(string) string) bool {
	return getenv("ANTHROPIC_FEDERATION_RULE_ID") != "" && getenv("ANTHROPIC_ORGANIZATION_ID") != "" && getenv("ANTHROPIC_IDENTITY_TOKEN_FILE") != ""
}

// A Federation trades a workload's identity token for short-lived access tokens. It is safe for concurrent use.
type Federation struct {
	mu      sync.Mutex
	token   string
	renewal time.Time
}

// Token reads the identity token's file again for each trade, since the platform rotates it.
func (f *Federation) Token(ctx context.Context, client *http.Client, baseURL string, getenv func(string) string) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Now().Before(f.renewal) {
		return f.token, nil
	}
	assertion, err := bounded.ReadFile(getenv("ANTHROPIC_IDENTITY_TOKEN_FILE"), adapter.MaxCredential)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	granted, err := config.ExchangeFederationAssertion(ctx, config.FederationExchangeParams{
		Assertion: strings.TrimSpace(string(assertion)), BaseURL: origin(baseURL), HTTPClient: client, UserAgent: "pier",
		FederationRuleID: getenv("ANTHROPIC_FEDERATION_RULE_ID"), OrganizationID: getenv("ANTHROPIC_ORGANIZATION_ID"),
		ServiceAccountID: getenv("ANTHROPIC_SERVICE_ACCOUNT_ID"), WorkspaceID: getenv("ANTHROPIC_WORKSPACE_ID"),
	})
	if refused, ok := errors.AsType[*config.FederationExchangeError](err); ok {
		return "", adapter.Failure(refused.StatusCode, refused.Error())
	} else if err != nil {
		return "", err
	}
	if f.token = granted.AccessToken; granted.ExpiresAt != nil {
		f.renewal = granted.ExpiresAt.Add(-2 * time.Minute).Round(0) // by the wall clock, which runs while the machine sleeps
	}
	return f.token, nil
}

// origin drops the version that the SDK adds.
func origin(baseURL string) string { return strings.TrimSuffix(strings.TrimRight(baseURL, "/"), "/v1") }
