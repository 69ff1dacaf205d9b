package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"pier/internal/phrase"
)

type editArguments struct {
	Path  string   `json:"path"`
	Edits editList `json:"edits"`
	sentEdit
}

// A sentEdit has pointers because leaving out newText must not delete anything.
type sentEdit struct {
	OldText *string `json:"oldText"`
	NewText *string `json:"newText"`
}

// An editList is a list that models also send as one object, or as JSON inside a string.
type editList []sentEdit

func (l *editList) UnmarshalJSON(data []byte) error {
	var quoted string
	if data[0] == '"' && json.Unmarshal(data, &quoted) == nil {
		data = bytes.TrimSpace([]byte(quoted))
	}
	if bytes.HasPrefix(data, []byte("{")) {
		data = []byte("[" + string(data) + "]")
	}
	if err := json.Unmarshal(data, (*[]sentEdit)(l)); err != nil {
		return errors.New(`"edits" must be a list of objects, each with the strings oldText and newText`)
	}
	return nil
}

func (t *toolset) edit() Tool {
	return Tool{
		Tool: define("edit",
			"Replace text in a file. Each oldText must occur exactly once in the file as it was before this call, "+
				"and must not overlap another. Keep it short. Put all of a file's changes in one call; if one fails, none is made.",
			`"path":{"type":"string"},"edits":{"type":"array","items":{"type":"object","properties":`+
				`{"oldText":{"type":"string"},"newText":{"type":"string"}},"required":["oldText","newText"]}}`,
			"path", "edits"),
		Default: true,
		Prepare: t.prepareEdit,
	}
}

func (t *toolset) prepareEdit(arguments json.RawMessage) (Call, error) {
	args, err := decode[editArguments](arguments)
	if err != nil {
		return Call{}, err
	}
	if args.Path == "" {
		return Call{}, missing("path")
	}
	edits, err := args.list()
	if err != nil {
		return Call{}, err
	}
	path := t.resolve(args.Path)
	return Call{Path: path, Run: func(ctx context.Context, box Box, _ func(Result)) (Result, error) {
		t.changing.Lock()
		defer t.changing.Unlock()
		path, content, err := lookUp(path, func(path string) ([]byte, error) { return box.ReadFile(ctx, path) })
		if err != nil {
			return Result{}, err
		}
		plan, err := planEdits(string(content), edits)
		if err != nil {
			return Result{}, fmt.Errorf("%s was not changed: %w", args.Path, err)
		}
		if err := box.WriteFile(ctx, path, plan.apply()); err != nil {
			return Result{}, err
		}
		text := fmt.Sprintf("Made %s to %s.", phrase.Count(len(edits), "edit"), args.Path)
		return textResult(text, describeEdits(args.Path, plan.lines.text, plan.replacements)), nil
	}}, nil
}

// list joins the list of edits and the older form, which has one edit beside the path.
func (a editArguments) list() ([]edit, error) {
	sent := a.Edits
	// Some models fill the older form with empty strings.
	if a.OldText != nil && (*a.OldText != "" || len(sent) == 0) {
		sent = append(sent, a.sentEdit)
	}
	if len(sent) == 0 {
		return nil, missing("edits")
	}
	edits := make([]edit, len(sent))
	for i, e := range sent {
		switch {
		case e.OldText == nil || *e.OldText == "":
			return nil, fmt.Errorf("edits[%d].oldText is missing or empty; to create a file, use write", i)
		case e.NewText == nil:
			return nil, missing(fmt.Sprintf("edits[%d].newText", i))
		}
		edits[i] = edit{*e.OldText, *e.NewText}
	}
	return edits, nil
}
