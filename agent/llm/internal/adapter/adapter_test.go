package adapter

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tidwall/gjson"
)

func TestFailureKinds(t *testing.T) {
	const overflow, retry, final = "overflow", "retry", "final"
	for _, c := range []struct {
		want   string
		status int
		body   string
	}{
		{overflow, 400, "prompt is too long: 213462 tokens > 200000 maximum"},
		{overflow, 400, "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"},
		{overflow, 413, ""},
		{overflow, 400, "Input is too long for requested model."},
		{overflow, 0, "Your input exceeds the context window of this model"},
		{overflow, 400, `{"error":{"code":"context_length_exceeded","message":"no"}}`},
		{overflow, 400, "This model's maximum context length is 8192 tokens. However, you requested 9000"},
		{overflow, 400, "litellm.ContextWindowExceededError: no"},
		{overflow, 400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)"},
		{overflow, 400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens"},
		{overflow, 400, "Please reduce the length of the messages or completion"},
		{overflow, 400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."},
		{overflow, 400, "prompt token count of 200000 exceeds the limit of 128000"},
		{overflow, 500, "the request exceeds the available context size, try increasing it"},
		{overflow, 400, "The number of tokens to keep from the initial prompt is greater than the context length"},
		{overflow, 400, "invalid params, context window exceeds limit"},
		{overflow, 400, "Your request exceeded model token limit: 262144"},
		{overflow, 400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length"},
		{overflow, 400, "Range of input length should be [1, 98304]"},
		{overflow, 400, "The decoder prompt (length 5000) is longer than the maximum model length of 4096"},
		{overflow, 400, `{"error":{"message":"Provider returned error","metadata":{"raw":"Prompt too long"}}}`},
		{overflow, 400, "Unable to submit request because the input token count is 131335 but model only supports up to 131072."},
		{overflow, 400, "too many images and documents: 21 + 0 > 20"},
		{overflow, 400, "Too much media: 0 document pages + 101 images > 100"},
		{overflow, 0, "model_context_window_exceeded"},
		{retry, 429, "Request too large for gpt on tokens per min (TPM): Limit 30000"},
		{retry, 0, "throttlingException: Too many tokens, please wait before trying again."},
		{retry, 0, `{"code":"server_error","message":"no"}`},
		{retry, 0, `{"error":{"code":502,"message":"no"}}`},
		{retry, 0, "Connection closed."},
		{retry, 0, `{"error":{"code":"server_busy"}}`},
		{retry, 0, "ResourceExhausted: all workers are taken"},
		{retry, 0, "The provider ended the response before it was complete."},
		{retry, 0, "Provider returned an empty response"},
		{retry, 0, "origin answered 524"},
		{final, 0, `{"code":"invalid_prompt","message":"flagged, request 15021"}`},
		{final, 429, `{"error":{"type":"FreeUsageLimitError"}}`},
		{final, 429, `{"error":{"code":"1308","message":"x"}}`},
		{final, 429, "Monthly usage limit reached"},
		{retry, 503, "<html>"},
		{retry, 408, ""},
		{final, 429, `{"error":{"code":"insufficient_quota"}}`},
		{final, 401, "rate limit your attempts"},
		{final, 400, "max_tokens is too large: 9999999"},
		{final, 404, "model not found"},
	} {
		e := Failure(c.status, c.body)
		if e.Overflow != (c.want == overflow) || e.Retryable != (c.want == retry) {
			t.Errorf("%d %s: got %+v, want %s", c.status, c.body, *e, c.want)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{"5": 5 * time.Second, "0.5": time.Second / 2, "-1": 0, "soon": 0, "NaN": 0, "1e99": 1e9 * time.Second} {
		if got := retryAfter(http.Header{"Retry-After": {value}}); got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
	if got := retryAfter(http.Header{"Retry-After": {time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)}}); got < 50*time.Minute || got > time.Hour {
		t.Errorf("a date in an hour: got %s", got)
	}
	if e := Failure(429, `{"error":{"type":"usage_limit_reached","resets_in_seconds":7200}}`); !e.UsageLimit || e.Retryable || e.RetryAfter != 2*time.Hour {
		t.Errorf("a usage limit: %+v", e)
	}
	if got := Failure(429, `{"error":{"details":[{"reason":"x"},{"retryDelay":"37s"}]}}`).RetryAfter; got != 37*time.Second {
		t.Errorf("Google's retryDelay: got %s", got)
	}
}

func events(stream string, slowly bool) (got string, err error) {
	reader := iotest.DataErrReader(strings.NewReader(stream))
	if slowly {
		reader = iotest.OneByteReader(strings.NewReader(stream))
	}
	err = ReadEvents(reader, func(event gjson.Result) error {
		got += strconv.Itoa(int(event.Get("n").Int()))
		return nil
	})
	return got, err
}

func TestReadEvents(t *testing.T) {
	const stream = "\uFEFF: ping\n\nevent: a\r\ndata: {\"n\":1}\r\n\r\n:\n\ndata:{\"n\":\n: ping\ndata: 2}\nid: 7\n\ndata:\n\ndata: {\"n\":3}"
	for _, slowly := range []bool{false, true} {
		if got, err := events(stream, slowly); got != "123" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if _, err := events("data: {\"n\":\n\ndata: {}\n\n", false); err == nil {
		t.Error("a broken event was passed over")
	}
	if _, err := events("data: "+strings.Repeat("x", MaxEvent), false); err == nil || !strings.Contains(err.Error(), "larger than 64 MiB") {
		t.Errorf("an endless line: got %v", err)
	}
}

func FuzzReadEvents(f *testing.F) {
	f.Add("data: {\"n\":1}\r\n\r\n: x\ndata: [DONE]\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		whole, wholeErr := events(stream, false)
		if slow, slowErr := events(stream, true); whole != slow || (wholeErr == nil) != (slowErr == nil) {
			t.Errorf("the events depend on the size of reads: %q (%v) and %q (%v)", whole, wholeErr, slow, slowErr)
		}
	})
}
