package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

func TestRequestsAreRepeatedOnlyWhenThatMayHelp(t *testing.T) {
	var replies atomic.Pointer[chan int]
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		code := <-*replies.Load()
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": %q, "code": %d}`, map[bool]string{true: "Success", false: "Failure"}[code == 200], code)
	}))
	defer server.Close()
	const token = `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}}`
	const config = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n" +
		"clusters: [{name: a, cluster: {server: %q, insecure-skip-tls-verify: true}}]\n" +
		"users: [{name: a, user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: echo, args: [%q]}}}]\n"
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "config"))
	must(t, os.WriteFile(os.Getenv("KUBECONFIG"), fmt.Appendf(nil, config, server.URL, token), 0o600))
	c, err := findCluster(t.TempDir())
	must(t, err)

	for _, codes := range [][]int{{429, 200}, {401, 200}, {401, 401}, {503, 200}, {409, 200}, {403}} {
		left := make(chan int, len(codes))
		for _, code := range codes {
			left <- code
		}
		close(left)
		replies.Store(&left)
		_, err := ensure(t.Context(), c, jobs(), "a", struct{}{})
		if len(left) > 0 || (err == nil) != (codes[len(codes)-1] == 200) {
			t.Errorf("%v: %v, with %d replies left", codes, err, len(left))
		}
	}
}
