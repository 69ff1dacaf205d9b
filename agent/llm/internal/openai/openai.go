// Package openai speaks OpenAI's Responses and Chat Completions APIs, the second also as other servers vary it.
package openai

import (
	"context"
	"net/url"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/internal/jsonw"
)

// Config says how to reach one model.
type Config struct {
	adapter.Config
	// Deployment is Azure's name for the model. With one, the key is sent as Azure wants it.
	Deployment string
}

func (c Config) modelName() string {
	if c.Deployment != "" {
		return c.Deployment
	}
	return c.Model.ID
}

// at reports whether the model is served from the domain or a name under it.
func (c Config) at(domains ...string) bool {
	base, err := url.Parse(c.Model.BaseURL)
	for _, domain := range domains {
		if err == nil && strings.HasSuffix("."+strings.ToLower(base.Hostname()), "."+domain) {
			return true
		}
	}
	return false
}

// endpoint returns the way to a path below the model's address.
func (c Config) endpoint(path string) *adapter.SDK {
	base, query, _ := strings.Cut(c.Model.BaseURL, "?")
	if query != "" {
		path += "?" + query
	}
	return &adapter.SDK{HTTP: c.HTTP, Prepare: func(ctx context.Context, key string, sink *adapter.Sink) error {
		credential := option.WithAPIKey(key)
		if c.Deployment != "" && key != "" {
			credential = option.WithHeader("Api-Key", key)
		}
		// Not sdk.NewClient, which would add OPENAI_API_KEY and its like to a request for another provider.
		client := sdk.Client{Options: []option.RequestOption{option.WithBaseURL(base), option.WithHTTPClient(sink), option.WithMaxRetries(0), credential}}
		return client.Post(ctx, path, nil, nil)
	}}
}

// affinity returns the headers that route a session's requests to one cache.
func affinity(format, sessionHeader, key string) []string {
	switch format {
	case "openrouter":
		return []string{"X-Session-Id", key}
	case "openai-nosession":
		return []string{"X-Client-Request-Id", key}
	default:
		return []string{"X-Client-Request-Id", key, sessionHeader, key}
	}
}

// setUsage reads the counts of either API, which differ in their names for input and output.
func setUsage(reply *adapter.Reply, usage gjson.Result, input, output, tier string) {
	if !usage.IsObject() {
		return
	}
	var u llm.Usage
	var total int
	for name, value := range usage.ForEach {
		switch base, isDetails := strings.CutSuffix(name.Str, "_details"); {
		case isDetails && base == input:
			u.CacheRead, u.CacheWrite = max(u.CacheRead, int(value.Get("cached_tokens").Int())), int(value.Get("cache_write_tokens").Int())
		case isDetails && base == output:
			u.Reasoning = int(value.Get("reasoning_tokens").Int())
		case base == input:
			u.Input = int(value.Int())
		case base == output:
			u.Output = int(value.Int())
		case base == "total_tokens":
			total = int(value.Int())
		case base == "prompt_cache_hit_tokens", base == "cached_tokens": // DeepSeek's and Kimi's
			u.CacheRead = max(u.CacheRead, int(value.Int()))
		}
	}
	if u.Reasoning > 0 && total == u.Input+u.Output+u.Reasoning { // a server that counts reasoning apart from the output
		u.Output += u.Reasoning
	}
	u.Input -= u.CacheRead + u.CacheWrite
	reply.SetUsage(u)
	cost, factor := &reply.Usage.Cost, tierFactor(tier, reply.Provider, reply.Model)
	for _, part := range []*float64{&cost.Input, &cost.Output, &cost.CacheRead, &cost.CacheWrite, &cost.Total} {
		*part *= factor
	}
	adapter.TakeCharge(&reply.Usage, reply.Provider, usage)
}

// tierFactor is the price of the service tier that answered, against the list price. A project's settings can choose one too.
func tierFactor(tier, provider, model string) float64 {
	switch priority := tier == "priority" || tier == "fast"; {
	case tier == "flex" && provider == "openai": // elsewhere the word need not mean a discount
		return 0.5
	case priority && strings.Contains(model, "gpt-5.5"):
		return 2.5
	case priority:
		return 2
	case tier == "ultrafast":
		return 6
	}
	return 1
}

func writeDataURL(w *jsonw.Writer, name string, image llm.Block) {
	w.String(name, "data:"+image.MimeType+";base64,"+image.Data)
}

func writeFunction(w *jsonw.Writer, tool llm.Tool, strictField bool) {
	adapter.WriteTool(w, tool, "parameters")
	if strictField {
		w.Bool("strict", false)
	}
}
