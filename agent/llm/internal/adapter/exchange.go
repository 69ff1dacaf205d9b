package adapter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/internal/bounded"
)

// maxAnswer bounds a reply that does not stream.
const maxAnswer = 16 << 20

// Exchange posts JSON to a path below the model's address, with the key as a bearer token, and returns the JSON that comes back.
func (c Config) Exchange(ctx context.Context, path string, body []byte, headers ...string) (gjson.Result, error) {
	credentials, err := c.Authorize(ctx)
	if err != nil {
		return gjson.Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.IdleTimeout)
	defer cancel()
	call := &Call{Credentials: credentials}
	if call.Key != "" {
		headers = append(headers, "Authorization", "Bearer "+call.Key)
	}
	req, err := NewRequest(ctx, strings.TrimRight(c.Model.BaseURL, "/")+"/"+path, call.Header(headers...), body)
	if err != nil {
		return gjson.Result{}, err
	}
	res, err := c.HTTP.Do(req)
	if err != nil {
		return gjson.Result{}, asFailure(err)
	}
	defer res.Body.Close()
	if res.StatusCode >= http.StatusMultipleChoices {
		failure := refusal(res, c.Model.Provider)
		failure.Message = call.redact(failure.Message)
		return gjson.Result{}, failure
	}
	data, err := bounded.ReadAll(res.Body, maxAnswer)
	if err != nil {
		return gjson.Result{}, asFailure(fmt.Errorf("the provider's answer: %w", err))
	}
	if !llm.ValidJSON(string(data)) {
		return gjson.Result{}, errors.New("the provider's answer is not JSON")
	}
	return gjson.ParseBytes(data), nil
}

// GatewayUsage reads token counts that have the names of [llm.Usage].
func GatewayUsage(reported gjson.Result) llm.Usage {
	count := func(name string) int { return max(int(reported.Get(name).Int()), 0) }
	return llm.Usage{
		Input: count("input"), Output: count("output"), CacheRead: count("cacheRead"), CacheWrite: count("cacheWrite"),
		CacheWrite1h: count("cacheWrite1h"), Reasoning: count("reasoning"),
	}
}

// TakeCharge puts what a gateway says that it charged, which depends on where it sent the request, in place of the list price.
func TakeCharge(u *llm.Usage, provider string, reported gjson.Result) {
	const most = 1e6 // 1e999 is JSON too, and no sum with it could be stored
	switch cost := reported.Get("cost"); {
	case cost.Get("total").Num > 0:
		part := func(name string) float64 { return min(max(cost.Get(name).Num, 0), most) }
		u.Cost = llm.Cost{Input: part("input"), Output: part("output"), CacheRead: part("cacheRead"), CacheWrite: part("cacheWrite"), Total: part("total")}
	case cost.Num > 0 && provider == "openrouter" && !reported.Get("is_byok").Bool():
		u.Cost.Total, u.Cost.Extra = min(cost.Num, most), `"totalFromProvider":true`
	}
}
