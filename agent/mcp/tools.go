package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"pier/agent/llm"
)

// What one server may offer. Each is well above what real servers do.
const (
	maxTools        = 2000
	maxPages        = 200
	maxDescription  = 8 << 10
	maxSchema       = 64 << 10
	maxInstructions = 8 << 10
	maxName         = 64 // providers' limit
)

// A Tool is one of a server's.
type Tool struct {
	Name        string // the model's for it
	Server      string
	Own         string // the server's name for it
	Description string
	Parameters  json.RawMessage
	Exposure    Exposure
	Annotations *sdk.ToolAnnotations
	// Undeclarable is set if declaring the tool would make a provider refuse every request.
	Undeclarable bool
}

// survey reads what a server offers.
func (s *Set) survey(ctx context.Context, l *link, status *Status) error {
	l.stale.Store(false)
	l.freshUntil = time.Time{}
	hello := l.session.InitializeResult()
	offers := cmp.Or(hello.Capabilities, new(sdk.ServerCapabilities))
	status.Instructions, status.Resources, status.Tools = s.clean(hello.Instructions, maxInstructions), offers.Resources != nil, nil
	var listed []*sdk.Tool
	for page, cursor := 0, ""; offers.Tools != nil && (page == 0 || cursor != ""); page++ {
		result, err := l.session.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		if err != nil {
			return err
		}
		if page == 0 && result.TTLMs > 0 {
			l.freshUntil = time.Now().Add(time.Duration(min(result.TTLMs, 1e9)) * time.Millisecond)
		}
		if listed, cursor = append(listed, result.Tools...), result.NextCursor; len(listed) > maxTools || page >= maxPages {
			return fmt.Errorf("it lists more than %d tools, or %d pages of them", maxTools, maxPages)
		}
	}
	unfit := regexp.MustCompile(`\W`)
	plainName := func(own string) string { return l.server.Namespace() + "__" + unfit.ReplaceAllString(own, "_") }
	byName, users := map[string]*sdk.Tool{}, map[string]int{}
	for _, tool := range listed {
		if tool != nil && tool.Name != "" && len(tool.Name) <= 1000 && byName[tool.Name] == nil {
			byName[tool.Name] = tool
			users[plainName(tool.Name)]++
		}
	}
	// With __ in its own name, a tool could take the name of another server's.
	foreign := func(name string) bool {
		return slices.ContainsFunc(s.all(), func(c *connection) bool {
			return len(c.server.Name) > len(l.server.Name) && strings.HasPrefix(name, c.server.Namespace()+"__")
		})
	}
	for _, own := range slices.Sorted(maps.Keys(byName)) {
		tool, name := byName[own], plainName(own)
		if users[name] > 1 || len(name) > maxName || foreign(name) {
			name = fmt.Sprintf("%.55s_%.4x", name, sha256.Sum256([]byte(l.server.Name+"\x00"+own)))
		}
		parameters, declarable := s.schema(tool.InputSchema)
		status.Tools = append(status.Tools, Tool{
			Name: name, Server: l.server.Name, Own: own, Exposure: l.server.ExposureOf(own), Annotations: tool.Annotations,
			Description: s.clean(cmp.Or(strings.TrimSpace(tool.Description), tool.Title, own), maxDescription),
			Parameters:  parameters, Undeclarable: !declarable,
		})
	}
	return nil
}

// schema returns a tool's parameters in the form that all providers take.
func (s *Set) schema(given any) (_ json.RawMessage, declarable bool) {
	object, _ := given.(map[string]any)
	object = maps.Clone(object) // the SDK keeps the original
	delete(object, "$schema")
	data, _ := json.Marshal(object) // it came from JSON
	if data = []byte(s.remote.Mask(string(data))); len(data) > maxSchema || !json.Valid(data) {
		return llm.ObjectSchema(nil), false
	}
	data = llm.ObjectSchema(data)
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	for name, property := range gjson.GetBytes(data, "properties").ForEach {
		if name.Str == "" || len(name.Str) > maxName || strings.Trim(name.Str, allowed) != "" || !property.IsObject() && !property.IsBool() {
			return data, false
		}
	}
	return data, true
}
