package tools

import (
	"context"
	"encoding/json"
	"fmt"

	"pier/agent/llm"
	"pier/agent/tools/picture"
	"pier/internal/phrase"
	"pier/sandbox/wire"
)

type readArguments struct {
	Path   string `json:"path"`
	Offset number `json:"offset"`
	Limit  number `json:"limit"`
}

type readDetails struct {
	Truncation *truncation `json:"truncation,omitempty"`
}

func (t *toolset) read() Tool {
	return Tool{
		Tool: define("read",
			"Read a text file, up to 2000 lines or 50KB at a time, or view an image (PNG, JPEG, GIF, WebP, BMP).",
			`"path":{"type":"string"},"offset":{"type":"number","description":"First line, counting from 1"},`+
				`"limit":{"type":"number","description":"Number of lines"}`,
			"path"),
		Default: true, ReadOnly: true,
		Prepare: t.prepareRead,
	}
}

func (t *toolset) prepareRead(arguments json.RawMessage) (Call, error) {
	args, err := decode[readArguments](arguments)
	if err != nil {
		return Call{}, err
	}
	if args.Path == "" {
		return Call{}, missing("path")
	}
	path := t.resolve(args.Path)
	return Call{Path: path, Run: func(ctx context.Context, box Box, _ func(Result)) (Result, error) {
		request := wire.Lines{Skip: args.Offset.count(1) - 1, Limit: args.Limit.count(0)}
		_, excerpt, err := lookUp(path, func(path string) (wire.Excerpt, error) {
			request.Path = path
			return box.ReadLines(ctx, request)
		})
		var result Result
		switch {
		case err != nil:
		case excerpt.Binary:
			result, err = t.readBinary(ctx, box, request.Path, excerpt)
		default:
			result, err = presentText(request, excerpt)
		}
		if err == nil && t.structured() {
			result.Structured = structuredFile(result.Content)
		}
		return result, err
	}}, nil
}

func presentText(request wire.Lines, excerpt wire.Excerpt) (Result, error) {
	first, shown := request.Skip+1, countLines(excerpt.Text)
	switch {
	case shown == 0 && request.Skip > 0:
		return Result{}, fmt.Errorf("offset %d is past the end of %s, which has %s", first, request.Path, phrase.Count(excerpt.FileLines, "line"))
	case shown == 0:
		return textResult("", noDetails{}, "The file is empty."), nil
	case !excerpt.More:
		return textResult(excerpt.Text, noDetails{}), nil
	}

	var details readDetails
	if shown != request.Limit || excerpt.MidLine {
		details.Truncation = truncated(excerpt.Text, excerpt.FileLines-request.Skip, excerpt.FileBytes-excerpt.SkippedBytes)
		details.Truncation.FirstLineExceedsLimit = excerpt.MidLine
	}
	if excerpt.MidLine {
		note := fmt.Sprintf("Line %d is cut at %s. For more of it, run tail -c +%d on the file in bash and pipe that to head -c %d.",
			first, size(wire.MaxOutputBytes), excerpt.SkippedBytes+int64(len(excerpt.Text))+1, wire.MaxOutputBytes)
		if excerpt.FileLines > first {
			note += fmt.Sprintf(" For the next line, use offset=%d.", first+1)
		}
		return textResult(excerpt.Text, details, note), nil
	}
	total := fmt.Sprint(excerpt.FileLines)
	if excerpt.Uncounted {
		total = "a file of " + size(excerpt.FileBytes)
	}
	note := fmt.Sprintf("Lines %d-%d of %s. Continue with offset=%d.", first, first+shown-1, total, first+shown)
	return textResult(excerpt.Text, details, note), nil
}

func (t *toolset) readBinary(ctx context.Context, box Box, path string, start wire.Excerpt) (Result, error) {
	if !picture.Recognises([]byte(start.Text)) {
		return Result{}, fmt.Errorf("%s is a binary file of %s, not UTF-8 text or a known kind of image; "+
			"use bash to inspect or convert it (od, strings, iconv)", path, size(start.FileBytes))
	}
	data, err := box.ReadFile(ctx, path)
	if err != nil {
		return Result{}, err
	}
	image, err := picture.Prepare(data, !t.KeepImageSize)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w; use bash to inspect or convert it", path, err)
	}
	return Result{Content: []llm.Block{llm.Text(path + ": " + image.Description), llm.Image(image.MimeType, image.Base64)}}, nil
}
