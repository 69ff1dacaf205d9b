package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The tools that reach the resources of all servers.
const (
	ListResources = "list_mcp_resources"
	ListTemplates = "list_mcp_resource_templates"
	ReadResource  = "read_mcp_resource"
)

// ResourceTools returns those tools if a connected server has resources. They are direct if any such server is.
func (s *Set) ResourceTools() []Tool {
	var exposure Exposure
	for _, status := range s.Status() {
		if own := status.ExposureOf(""); status.Resources && own != Hidden && exposure != Direct {
			exposure = own
		}
	}
	if exposure == "" {
		return nil
	}
	const listing = `{"type":"object","properties":{"server":{"type":"string","description":"Only this server, a page at a time"},"cursor":{"type":"string","description":"The nextCursor of the page before"}}}`
	const reading = `{"type":"object","properties":{"server":{"type":"string"},"uri":{"type":"string"}},"required":["server","uri"]}`
	tool := func(name, description, parameters string) Tool {
		return Tool{Name: name, Description: description, Parameters: json.RawMessage(parameters), Exposure: exposure, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}}
	}
	return []Tool{
		tool(ListResources, "List the resources (files, records and other data) that MCP servers offer.", listing),
		tool(ListTemplates, "List the URI templates of resources that MCP servers do not list one by one.", listing),
		tool(ReadResource, "Read a resource of an MCP server.", reading),
	}
}

// A listed is a resource or a template.
type listed struct {
	Server      string `json:"server"`
	URI         string `json:"uri,omitempty"`
	URITemplate string `json:"uriTemplate,omitempty"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mimeType,omitempty"`
}

func (s *Set) callResourceTool(ctx context.Context, name string, call Call) (result Result, err error) {
	var args struct{ Server, Cursor, URI string }
	if json.Unmarshal(call.Arguments, &args) != nil || name == ReadResource && (args.Server == "" || args.URI == "") {
		return result, errors.New("server, uri and cursor are strings, and a read needs the first two")
	}
	s.Connect(ctx, func(server Server) bool { return args.Server == "" || server.sameName(Server{Name: args.Server}) })
	var servers []string
	for _, status := range s.Status() {
		if status.Resources && status.ExposureOf("") != Hidden && (args.Server == "" || status.sameName(Server{Name: args.Server})) {
			servers = append(servers, status.Name)
		}
	}
	if len(servers) == 0 {
		return result, fmt.Errorf("no connected MCP server called %q has resources", args.Server)
	}
	out := output{set: s, server: args.Server}
	if name == ReadResource {
		var read *sdk.ReadResourceResult
		result.Notes, err = s.request(ctx, args.Server, name, call, func(ctx context.Context, l *link, _ string) (err error) {
			read, err = l.session.ReadResource(ctx, &sdk.ReadResourceParams{URI: args.URI})
			return err
		})
		if err != nil {
			return result, err
		}
		for _, contents := range read.Contents {
			out.addResource(ctx, contents)
		}
		result.Whole = s.encode(map[string]any{"server": args.Server, "uri": args.URI, "contents": read.Contents})
		out.finish(ctx, name, &result)
		return result, nil
	}

	all, cursor := []listed{}, args.Cursor
	for _, server := range servers {
		notes, err := s.request(ctx, server, name, call, func(ctx context.Context, l *link, _ string) (err error) {
			for range maxPages {
				if all, cursor, err = listPage(ctx, l, name, cursor, all); err != nil || cursor == "" || args.Server != "" {
					return err
				}
			}
			return fmt.Errorf("it has more than %d pages: name it as the server to read one at a time", maxPages)
		})
		if result.Notes = append(result.Notes, notes...); err != nil && args.Server != "" {
			return result, err
		} else if err != nil {
			result.Notes = append(result.Notes, strings.Join(strings.Fields(err.Error()), " "))
		}
		if args.Server == "" {
			cursor = ""
		}
	}
	page := map[string]any{map[string]string{ListResources: "resources", ListTemplates: "resourceTemplates"}[name]: all}
	if cursor != "" {
		page["nextCursor"] = cursor
	}
	result.Whole = s.encode(page)
	out.write(cmp.Or(string(result.Whole), "The list could not be shown."))
	out.finish(ctx, name, &result)
	return result, nil
}

func listPage(ctx context.Context, l *link, tool, cursor string, all []listed) (_ []listed, next string, _ error) {
	add := func(item listed) {
		// The pages of MCP Apps are for clients that draw them.
		if item.Server = l.server.Name; !strings.HasPrefix(item.URI+item.URITemplate, "ui://") && !strings.Contains(item.MIMEType, "profile=mcp-app") {
			all = append(all, item)
		}
	}
	if tool == ListTemplates {
		page, err := l.session.ListResourceTemplates(ctx, &sdk.ListResourceTemplatesParams{Cursor: cursor})
		if err != nil {
			return all, "", err
		}
		for _, t := range page.ResourceTemplates {
			if t != nil {
				add(listed{URITemplate: t.URITemplate, Name: t.Name, Description: t.Description, MIMEType: t.MIMEType})
			}
		}
		return all, page.NextCursor, nil
	}
	page, err := l.session.ListResources(ctx, &sdk.ListResourcesParams{Cursor: cursor})
	if err != nil {
		return all, "", err
	}
	for _, r := range page.Resources {
		if r != nil {
			add(listed{URI: r.URI, Name: r.Name, Description: r.Description, MIMEType: r.MIMEType})
		}
	}
	return all, page.NextCursor, nil
}
