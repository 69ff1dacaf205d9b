package adapter

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
)

// An SDK has a provider's library address and authorise a request, and uses the result again until the credentials change.
// Going through the library each time would cost as much as all the rest of a short turn. It is safe for concurrent use.
type SDK struct {
	HTTP *http.Client
	// Prepare has the library post nothing with key, through sink.
	Prepare func(ctx context.Context, key string, sink *Sink) error

	last atomic.Pointer[Sink]
}

// A Sink is an HTTP client that keeps the address and headers of a request, and does not send it.
type Sink struct {
	url    string
	header http.Header

	credentials Credentials
	pairs       []string
}

var errKept = errors.New("the request was kept")

// Do implements the SDKs' HTTPClient.
func (s *Sink) Do(req *http.Request) (*http.Response, error) {
	s.url, s.header = req.URL.String(), req.Header.Clone()
	// The SDKs describe the machine in these, and pier sends no telemetry.
	maps.DeleteFunc(s.header, func(name string, _ []string) bool { return strings.HasPrefix(name, "X-Stainless-") })
	return nil, errKept
}

// Post sends body, with the headers of [Call.Header] over the library's.
func (s *SDK) Post(ctx context.Context, call *Call, body []byte, pairs ...string) (*http.Response, error) {
	kept := s.last.Load()
	if kept == nil || kept.credentials.Key != call.Key || !maps.Equal(kept.credentials.Headers, call.Headers) || !slices.Equal(kept.pairs, pairs) {
		kept = &Sink{credentials: call.Credentials, pairs: slices.Clone(pairs)}
		if err := s.Prepare(ctx, call.Key, kept); !errors.Is(err, errKept) {
			return nil, err
		}
		maps.Copy(kept.header, call.Header(pairs...))
		s.last.Store(kept)
	}
	req, err := NewRequest(ctx, kept.url, kept.header, body)
	if err != nil {
		return nil, err
	}
	return s.HTTP.Do(req)
}
