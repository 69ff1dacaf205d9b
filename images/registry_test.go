package images

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

// redirecting stands in for the network. It sends /v2/a/… on to the storage at plain.example.com.
type redirecting struct{}

func (redirecting) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: r}
	if strings.HasPrefix(r.URL.Path, "/v2/a/") {
		reply.StatusCode, reply.Header["Location"] = http.StatusTemporaryRedirect, []string{"http://plain.example.com/stored"}
	}
	return reply, nil
}

func TestPlainHTTPCarriesNoLoginOffTheMachine(t *testing.T) {
	client := http.Client{Transport: &transport{next: redirecting{}}}
	for address, allowed := range map[string]bool{
		"https://example.org/v2/": true, "http://localhost:5000/v2/": true, "http://127.0.0.1/v2/": true, "http://[::1]:5000/v2/": true,
		"http://example.org/v2/": false, "http://localhost.example.org/v2/": false, "http://example.org/v2/b/blobs/sha256:0": false,
		"https://example.org/v2/a/blobs/sha256:0": true, "https://example.org/v2/a/manifests/1": false,
		"https://plain.example.com/v2/a/blobs/sha256:0": false, // the login follows a redirect to the same host
	} {
		request := httptest.NewRequest(http.MethodGet, address, nil)
		request.RequestURI = ""
		request.SetBasicAuth("me", "canary")
		reply, err := client.Do(request)
		if err == nil {
			reply.Body.Close()
		}
		if (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestASilentRegistryIsGivenUp(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		<-t.Context().Done()
	}))
	t.Cleanup(server.Close)
	reply, err := (&http.Client{Transport: newTransport(500 * time.Millisecond)}).Get(server.URL + "/v2/a/blobs/sha256:0")
	if err == nil {
		defer reply.Body.Close()
		_, err = io.ReadAll(reply.Body)
	}
	if !os.IsTimeout(err) && !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
