package adapter

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/internal/phrase"
)

const maxErrorBody = 64 << 10

// What servers say, in lower case. These are compiled only when a request has failed.
const (
	saysOverflow = `context[ _](length|window|size)[ _]?(is |was |has been )?exceed|contextwindowexceeded|maximum context (length|size)` +
		`|(exceed|longer than|greater than|larger than|overflow|too (large|long) for).{0,60}(context|input length|token limit|max_model_len|model length)` +
		`|(prompt|input|request|message|conversation)s? (is |are |was )?too (long|large)|request_too_large|prompt exceeds|maximum prompt length` +
		`|token count.{0,40}exceeds|reduce the length of|configured context size|range of input length|too many (input )?tokens` +
		`|token limit exceeded|body exceeds \d+ bytes|context length of only|but model only supports up to` +
		`|too many images and documents|too much media` // a compaction drops these too
	saysBusy   = `rate[ _-]?limit|too many requests|throttl|overloaded|please wait|resource[ _]?exhausted|per min|slow_down|busy|high demand|at capacity`
	saysUsedUp = `usage[ _]?limit[ _]?(reached|exceeded|error)|"code": ?"?1308\b|"quotaid": ?"[\w-]*perday` // Z.ai's number, and Google's quota
	// A 429 that a short wait does not cure.
	saysUnpaid    = `insufficient[ _](quota|balance|credit)|credit balance|billing_hard_limit|out of budget|` + saysUsedUp
	saysTransient = `server[ _]?error|api_error|internal|unavailable|time[d ]*out|again|retry|later|upstream|provider returned|modelstreamerror` +
		`|connection|network|socket|interrupted|terminated|cut short|before (it was )?complet|while generating|\b(50[0234]|52[0459])\b`
)

// Failure describes a provider's error from its HTTP status, which is 0 inside a stream, and its body or event.
func Failure(status int, body string) *llm.Error {
	says := func(pattern string) bool {
		return regexp.MustCompile(pattern).MatchString(strings.ToLower(body[:min(len(body), maxErrorBody)]))
	}
	e := &llm.Error{Status: status, Message: cmp.Or(clip(messageIn(body)), http.StatusText(status))}
	if status == 0 {
		status = int(gjson.Get(body, "error.code").Int())
	}
	busy := status == http.StatusTooManyRequests || says(saysBusy)
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden || says(saysUnpaid):
	case status == http.StatusRequestEntityTooLarge, !busy && says(saysOverflow):
		e.Overflow = true
	case status < http.StatusBadRequest:
		e.Retryable = busy || says(saysTransient)
	default:
		// Bedrock answers 424 when the model behind it fails.
		e.Retryable = busy || status == http.StatusRequestTimeout || status == http.StatusConflict || status == http.StatusFailedDependency ||
			status >= http.StatusInternalServerError && status != http.StatusNotImplemented
	}
	// Google names the wait in the body.
	e.RetryAfter, _ = time.ParseDuration(gjson.Get(body, "error.details.#.retryDelay|0").Str)
	if e.UsageLimit = says(saysUsedUp); e.UsageLimit {
		// So does ChatGPT, in one of two ways.
		wait := gjson.Get(body, "error.resets_in_seconds").Int()
		if at := gjson.Get(body, "error.resets_at").Int(); wait == 0 && at > 0 {
			wait = at - time.Now().Unix()
		}
		e.RetryAfter = max(e.RetryAfter, time.Duration(min(wait, 1e9))*time.Second)
	}
	return e
}

func messageIn(body string) string {
	if !llm.ValidJSON(body) {
		return body
	}
	for _, path := range []string{"error.message", "0.error.message", "message", "Message", "error_description", "error", "detail"} {
		if message := gjson.Get(body, path).Str; message != "" {
			// OpenRouter's own message says only that its upstream failed.
			return strings.TrimSpace(message + " " + gjson.Get(body, "error.metadata.raw").Str)
		}
	}
	return body
}

func clip(text string) string {
	return strings.ToValidUTF8(phrase.Clip(strings.TrimSpace(text), 2000), "")
}

func refusal(res *http.Response, provider string) *llm.Error {
	if res.StatusCode < http.StatusBadRequest {
		return &llm.Error{Status: res.StatusCode, Message: "the server redirects to " + clip(res.Header.Get("Location")) +
			", and pier does not follow with your key: set baseUrl to that address if you trust it"}
	}
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBody)) // the status counts even if the body breaks off
	e := Failure(res.StatusCode, string(body))
	e.RetryAfter = max(e.RetryAfter, retryAfter(res.Header))
	// Both SDKs let the server have the last word.
	if retry, err := strconv.ParseBool(res.Header.Get("X-Should-Retry")); err == nil && !e.UsageLimit {
		e.Retryable = retry
	}
	e.Overflow = e.Overflow || provider == "cerebras" && res.StatusCode == http.StatusBadRequest && len(body) == 0
	return e
}

func retryAfter(header http.Header) time.Duration {
	var wait time.Duration
	for name, unit := range map[string]time.Duration{"Retry-After": time.Second, "Retry-After-Ms": time.Millisecond} {
		if n, err := strconv.ParseFloat(header.Get(name), 64); err == nil && n > 0 {
			wait = max(wait, time.Duration(min(n, 1e9)*float64(unit)))
		}
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		wait = max(wait, time.Until(at))
	}
	return wait
}

// asFailure marks the failures of a connection that another try may cure.
func asFailure(err error) *llm.Error {
	if failure, ok := errors.AsType[*llm.Error](err); ok {
		return failure
	}
	request, inRequest := errors.AsType[*url.Error](err)
	if inRequest { // the message is stored, and a base URL's query can hold a key
		request.URL, _, _ = strings.Cut(request.URL, "?")
	}
	_, onNetwork := errors.AsType[net.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	// net/http does not export its HTTP/2 errors.
	inStream := errors.Is(err, io.ErrUnexpectedEOF) || strings.Contains(err.Error(), "stream error") || strings.Contains(err.Error(), "http2:")
	misconfigured := untrusted || errors.Is(err, http.ErrSchemeMismatch) || strings.Contains(err.Error(), "invalid header field")
	return &llm.Error{Message: err.Error(), Retryable: (inRequest || onNetwork || inStream) && !misconfigured, Err: err}
}
