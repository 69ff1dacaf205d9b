package docker_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"pier/sandbox/docker"
)

func TestListTakesOnlyWhatHasEveryLabel(t *testing.T) {
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"json":    `[{"Names": ["/paused"], "State": "paused", "Labels": {"home": "h", "root": "a"}}]`,
			"volumes": `{"Volumes": [{"Name": "own", "Labels": {"home": "h", "root": "a"}}, {"Name": "other", "Labels": {"home": "h", "root": "b"}}]}`,
		}[path.Base(r.URL.Path)])
	}))
	defer daemon.Close()
	engine, err := docker.At(strings.Replace(daemon.URL, "http", "tcp", 1))
	if err != nil {
		t.Fatal(err)
	}
	found, err := engine.List(t.Context(), map[string]string{"home": "h", "root": "a"})
	if err != nil || len(found) != 2 || !found[0].Running || found[1].Name != "own" {
		t.Errorf("%+v, %v", found, err)
	}
}
