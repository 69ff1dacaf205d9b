package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"pier/internal/phrase"
	"pier/sandbox/wire"
)

type searchArguments struct {
	Pattern    string  `json:"pattern"`
	Path       string  `json:"path"`
	Glob       string  `json:"glob"`
	IgnoreCase boolean `json:"ignoreCase"`
	Literal    boolean `json:"literal"`
	Context    number  `json:"context"`
	Limit      number  `json:"limit"`
}

type searchDetails struct {
	MatchLimitReached  int64       `json:"matchLimitReached,omitempty"`
	ResultLimitReached int64       `json:"resultLimitReached,omitempty"`
	EntryLimitReached  int64       `json:"entryLimitReached,omitempty"`
	Truncation         *truncation `json:"truncation,omitempty"`
	LinesTruncated     bool        `json:"linesTruncated,omitempty"`
}

// A searchKind is what sets grep, find and ls apart.
type searchKind struct {
	request func(searchArguments) (wire.Search, error)
	run     func(Box, context.Context, wire.Search) (wire.Listing, error)
	reached func(limit int64) searchDetails
	empty   string
}

const (
	folderProperty = `"path":{"type":"string","description":"Default: the working directory"}`
	globHelp       = `Glob such as src/**/*.{c,h}; one with no slash matches names at any depth`
)

func (t *toolset) grep() Tool {
	return Tool{
		Tool: define("grep",
			"Search a folder or a file for lines that match a regular expression. Skips binary files and what git ignores.",
			`"pattern":{"type":"string"},`+folderProperty+`,"glob":{"type":"string","description":"`+globHelp+`"},`+
				`"ignoreCase":{"type":"boolean"},"literal":{"type":"boolean","description":"The pattern is plain text"},`+
				`"context":{"type":"number","description":"Lines around each match"},"limit":{"type":"number","description":"Default: 100 matches"}`,
			"pattern"),
		ReadOnly: true,
		Prepare: t.prepareSearch(searchKind{
			request: func(args searchArguments) (wire.Search, error) {
				if args.Pattern == "" {
					return wire.Search{}, missing("pattern")
				}
				if strings.Contains(args.Pattern, "\n") {
					return wire.Search{}, errors.New("the pattern holds a line break, but grep matches one line at a time")
				}
				return wire.Search{
					Pattern: args.Pattern, Glob: args.Glob, IgnoreCase: bool(args.IgnoreCase), Literal: bool(args.Literal),
					Context: args.Context.count(0), Limit: args.Limit.count(100),
				}, nil
			},
			run:     Box.Grep,
			reached: func(limit int64) searchDetails { return searchDetails{MatchLimitReached: limit} },
			empty:   "No line matches.",
		}),
	}
}

func (t *toolset) find() Tool {
	return Tool{
		Tool: define("find",
			"List the files and folders whose paths match a glob. Skips what git ignores.",
			`"pattern":{"type":"string","description":"`+globHelp+`"},`+folderProperty+`,"limit":{"type":"number","description":"Default: 1000 paths"}`,
			"pattern"),
		ReadOnly: true,
		Prepare: t.prepareSearch(searchKind{
			request: func(args searchArguments) (wire.Search, error) {
				if args.Pattern == "" {
					return wire.Search{}, missing("pattern")
				}
				return wire.Search{Glob: args.Pattern, Limit: args.Limit.count(1000)}, nil
			},
			run:     Box.Find,
			reached: func(limit int64) searchDetails { return searchDetails{ResultLimitReached: limit} },
			empty:   "No path matches.",
		}),
	}
}

func (t *toolset) ls() Tool {
	return Tool{
		Tool: define("ls",
			"List one folder, dotfiles included. Folders end with a slash.",
			folderProperty+`,"limit":{"type":"number","description":"Default: 500 entries"}`),
		ReadOnly: true,
		Prepare: t.prepareSearch(searchKind{
			request: func(args searchArguments) (wire.Search, error) { return wire.Search{Limit: args.Limit.count(500)}, nil },
			run:     Box.List,
			reached: func(limit int64) searchDetails { return searchDetails{EntryLimitReached: limit} },
			empty:   "The folder is empty.",
		}),
	}
}

func (t *toolset) prepareSearch(kind searchKind) func(json.RawMessage) (Call, error) {
	return func(arguments json.RawMessage) (Call, error) {
		args, err := decode[searchArguments](arguments)
		if err != nil {
			return Call{}, err
		}
		request, err := kind.request(args)
		if err != nil {
			return Call{}, err
		}
		path := t.resolve(args.Path)
		return Call{Path: path, Run: func(ctx context.Context, box Box, _ func(Result)) (Result, error) {
			_, listing, err := lookUp(path, func(path string) (wire.Listing, error) {
				request.Path = path
				return kind.run(box, ctx, request)
			})
			if err != nil {
				return Result{}, err
			}
			return kind.present(listing, request.Limit), nil
		}}, nil
	}
}

func (k searchKind) present(listing wire.Listing, limit int64) Result {
	var details searchDetails
	var notes []string
	switch {
	case listing.Full:
		details.Truncation = truncated(listing.Text, countLines(listing.Text), int64(len(listing.Text)))
		notes = append(notes, fmt.Sprintf("Stopped at %s. Narrow the search to see the rest.", size(wire.MaxOutputBytes)))
	case listing.LimitReached:
		details = k.reached(limit)
		notes = append(notes, fmt.Sprintf("Stopped at %s. Raise limit, or narrow the search.", phrase.Count(limit, "result")))
	case listing.Text == "":
		notes = append(notes, k.empty)
	}
	if listing.LinesCut {
		details.LinesTruncated = true
		notes = append(notes, fmt.Sprintf("Lines are cut at %d characters; read shows more.", wire.MaxMatchChars))
	}
	if listing.Unreadable > 0 {
		notes = append(notes, fmt.Sprintf("%s could not be searched.", phrase.Count(listing.Unreadable, "path")))
	}
	return textResult(strings.TrimSuffix(listing.Text, "\n"), details, notes...)
}
