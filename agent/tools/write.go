package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"pier/internal/phrase"
)

type writeArguments struct {
	Path    string  `json:"path"`
	Content *string `json:"content"` // leaving it out must not empty a file
}

func (t *toolset) write() Tool {
	return Tool{
		Tool: define("write",
			"Create a file or replace all of it, making any missing folders. To change part of a file, use edit.",
			`"path":{"type":"string"},"content":{"type":"string"}`,
			"path", "content"),
		Default: true,
		Prepare: t.prepareWrite,
	}
}

func (t *toolset) prepareWrite(arguments json.RawMessage) (Call, error) {
	args, err := decode[writeArguments](arguments)
	switch {
	case err != nil:
		return Call{}, err
	case args.Path == "":
		return Call{}, missing("path")
	case args.Content == nil:
		return Call{}, missing("content")
	case strings.HasSuffix(args.Path, "/"):
		return Call{}, fmt.Errorf("%s names a folder; give the file's name too", args.Path)
	}
	path := t.resolve(args.Path)
	return Call{Path: path, Run: func(ctx context.Context, box Box, _ func(Result)) (Result, error) {
		t.changing.Lock()
		defer t.changing.Unlock()
		if err := box.WriteFile(ctx, path, []byte(*args.Content)); err != nil {
			return Result{}, err
		}
		return textResult(fmt.Sprintf("Wrote %s to %s.", phrase.Count(countLines(*args.Content), "line"), args.Path), noDetails{}), nil
	}}, nil
}
