package adapter

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
)

// ErrDone tells ReadEvents that the reply is complete.
var ErrDone = errors.New("done")

// ReadEvents calls handle with the JSON of each server-sent event, up to [DONE], ErrDone or the end of the stream.
func ReadEvents(stream io.Reader, handle func(event gjson.Result) error) error {
	lines := bufio.NewScanner(stream)
	lines.Buffer(make([]byte, 4<<10), MaxEvent)
	lines.Split(splitLines())
	var data strings.Builder
	var stray []byte
	sawEvent := false
	for more := true; more; {
		more = lines.Scan()
		line := lines.Bytes()
		if !sawEvent {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			if sawEvent = true; data.Len() > 0 {
				data.WriteByte('\n')
			}
			if data.Write(value); data.Len() > MaxEvent {
				return tooMuch("an event", MaxEvent)
			}
			continue
		}
		if len(line) > 0 {
			if len(stray) < maxErrorBody && !isField(line) {
				stray = append(append(stray, line[:min(len(line), maxErrorBody)]...), '\n')
			}
			continue
		}
		text := strings.TrimSpace(data.String())
		data.Reset()
		switch {
		case text == "[DONE]":
			return nil
		case text == "":
		case llm.ValidJSON(text):
			if err := handle(gjson.Parse(text)); errors.Is(err, ErrDone) {
				return nil
			} else if err != nil {
				return err
			}
		case more:
			return &llm.Error{Message: "the provider sent an event that is not JSON, or nests too deeply: " + clip(text), Retryable: true}
		}
	}
	switch {
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return tooMuch("an event", MaxEvent)
	case lines.Err() != nil:
		return lines.Err()
	case gjson.GetBytes(stray, "error").Exists(): // Google also ends a stream this way
		return Failure(0, string(stray))
	case !sawEvent && len(stray) > 0:
		return &llm.Error{Message: "the server did not answer with an event stream (check baseUrl and api): " + clip(string(stray))}
	}
	return nil
}

// isField reports whether line is a comment or a field other than data, or as much of one as a cut stream left.
func isField(line []byte) bool {
	name, _, _ := bytes.Cut(line, []byte(":"))
	for _, field := range []string{"event", "id", "retry", "data"} {
		if bytes.HasPrefix([]byte(field), name) {
			return true
		}
	}
	return false
}

// Elements yields the elements of an array, and nothing for any other value. gjson's Array would take 40 times the memory of [0,0,0…].
func Elements(array gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if array.IsArray() {
			array.ForEach(func(_, element gjson.Result) bool { return yield(element) })
		}
	}
}

// splitLines is bufio.ScanLines without its search of a long line from the start after every read.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && searched > 0 && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		advance, line, err := bufio.ScanLines(data, atEOF)
		if searched = 0; advance == 0 {
			searched = len(data)
		}
		return advance, line, err
	}
}
