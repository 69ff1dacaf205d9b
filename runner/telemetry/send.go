package telemetry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// A Collector is where OTLP over HTTP is served.
type Collector struct {
	Endpoint string
	Headers  map[string]string // in which the host's variables are expanded
}

type sender struct {
	collector func() Collector
	answered  func()
	// rejection tells of the last entries that the collector will never take.
	rejection error
}

// unavailable is a failure after which the same request may succeed.
type unavailable struct {
	error
	after time.Duration
}

// post returns nil once the entries need not be sent again. Those that the collector rejects are written to a file.
func (s *sender) post(ctx context.Context, signal signal, entries []Entry, rejected string) error {
	request := signal.encode(entries)
	if request == nil {
		return nil
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	status, header, reply, err := s.exchange(ctx, signal.name, body)
	if err != nil {
		return &unavailable{error: err}
	}
	partial := gjson.GetBytes(reply, "partialSuccess")
	said := fmt.Errorf("the collector answered %d for %s: %.200q", status, signal.name, cmp.Or(partial.Get("errorMessage").Str, gjson.GetBytes(reply, "message").Str))
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return &unavailable{said, retryAfter(header.Get("Retry-After"))}
	case http.StatusOK, http.StatusAccepted, http.StatusNoContent:
		// A sign-in page or a hotel's portal says 200 to anything.
		if len(reply) > 0 && reply[0] == '<' {
			return &unavailable{error: errors.New("a web page answered in the collector's place")}
		}
		if s.answered(); partial.Get(signal.rejected).Int() == 0 {
			return nil
		}
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
	default:
		return said
	}
	s.rejection = fmt.Errorf("audit records were rejected, and are kept in %s: %w", rejected, said)
	return os.WriteFile(rejected, body, 0o600)
}

// retryAfter reads seconds or a date. With neither it returns zero, and the wait doubles.
func retryAfter(value string) time.Duration {
	seconds, _ := strconv.ParseUint(value, 10, 16)
	wait := time.Duration(seconds) * time.Second
	if date, err := http.ParseTime(value); err == nil {
		wait = time.Until(date)
	}
	return min(wait, time.Hour) // a clock that is wrong must not stop the records for days
}

func (s *sender) exchange(ctx context.Context, signal string, body []byte) (status int, header http.Header, reply []byte, err error) {
	collector := s.collector()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, collector.Endpoint+"/v1/"+signal, bytes.NewReader(body))
	if err != nil {
		return 0, nil, nil, err
	}
	request.Header.Set("User-Agent", "pier")
	for name, value := range collector.Headers {
		request.Header.Set(name, os.ExpandEnv(value))
	}
	request.Header.Set("Content-Type", "application/json")
	// A redirect would take the headers elsewhere, or turn the request into a GET that succeeds.
	client := http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(io.LimitReader(response.Body, 64<<10))
	return response.StatusCode, response.Header, bytes.TrimSpace(reply), err
}
