// Package jsonc reads JSON as people save it: with a byte order mark, CRLF, comments or trailing commas.
// Errors name the file and line.
package jsonc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"pier/internal/bounded"
)

// MaxSize is the largest file that ReadFile accepts.
const MaxSize = 16 << 20

const maxBrackets = 50_000

// ReadFile decodes the file at path into v. The error for a missing file matches fs.ErrNotExist.
func ReadFile(path string, v any) error {
	data, err := bounded.ReadFile(path, MaxSize)
	if err != nil {
		return err
	}
	return Unmarshal(path, data, v)
}

// Unmarshal decodes data, the content of the file called name, into v. An empty file leaves v as it is.
func Unmarshal(name string, data []byte, v any) error {
	data, err := Standardize(name, data)
	if err != nil {
		return err
	}
	// An UnmarshalJSON method counts its offsets from the start of the value.
	value := bytes.TrimLeft(data, " \t\r\n")
	err = json.Unmarshal(value, v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		line := 1 + bytes.Count(data[:min(len(data)-len(value)+int(mismatch.Offset), len(data))], []byte("\n"))
		field := cmp.Or(mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:], "the file")
		return fmt.Errorf("%s:%d: %s must be %s, found %s", name, line, field, describe(mismatch.Type), mismatch.Value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Standardize returns data as strict JSON with every line where it was. An empty file becomes null.
func Standardize(name string, data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if json.Valid(data) {
		return data, nil
	}
	// hujson recurses with no limit, and a project's file must not overflow the stack.
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets {
		return nil, fmt.Errorf("%s: not valid JSON, and has more than %d lists and objects", name, maxBrackets)
	}
	// The newline ends a comment on the last line.
	data = append(data, '\n')
	clean, err := hujson.Standardize(bytes.Clone(data))
	if err == nil {
		return clean, nil
	}
	if clean, err := hujson.Standardize(append(data, "null"...)); err == nil && string(bytes.TrimSpace(clean)) == "null" {
		return clean, nil
	}
	var line, column int
	if _, scanErr := fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column); scanErr != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	reason := strings.SplitN(err.Error(), ": ", 3)[2]
	if strings.HasPrefix(reason, "invalid literal") {
		// hujson quotes the value, which may be a key.
		reason = "invalid value (text needs straight double quotes, and a backslash in it must be doubled)"
	}
	return nil, fmt.Errorf("%s:%d: %s", name, line, reason)
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.Float32, reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}
