package detached

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"pier/internal/home"
)

func TestStoredSample(t *testing.T) {
	run, err := Find("testdata", "3fa1", "")
	if err != nil || run.State != "budget" || run.Task != "fix the tests" || run.Dir != "/home/user/shop/cart" || run.Report.Turns != 40 {
		t.Errorf("%+v, %v", run, err)
	}
}

func add(t *testing.T, dir home.Dir, id, project string, age int, running bool) Run {
	t.Helper()
	run := Run{ID: id, Project: project, Session: "session-" + id, Started: time.Unix(int64(1e9-age), 0)}
	lock, err := run.create(dir)
	if err == nil {
		err = run.publish()
	}
	if err != nil {
		t.Fatal(err)
	}
	if t.Cleanup(func() { lock.Close() }); !running {
		lock.Close()
	}
	return run
}

func TestFind(t *testing.T) {
	dir := home.Dir(t.TempDir())
	add(t, dir, "a1", "/a", 1, false)
	add(t, dir, "a2", "/a", 2, true)
	add(t, dir, "b2", "/b", 1, false)
	add(t, dir, "b1", "/b", 2, false) // the clock has been set back
	add(t, dir, "c1", "/c", 1, true)
	add(t, dir, "c2", "/c", 2, true)
	for _, c := range [][3]string{
		{"", "/a", "a2"}, {"", "/b", "b1"}, {"b2", "/a", "b2"}, {"session-c2", "", "c2"},
		{"", "/c", "say which run: 2 fit"}, {"", "/d", "say which run: 3 fit"}, {"b", "/a", "say which"}, {"../runs/a1", "", "no run has"},
	} {
		run, err := Find(dir, c[0], c[1])
		if run.ID != c[2] && (err == nil || !strings.HasPrefix(err.Error(), c[2])) {
			t.Errorf("%q in %s: %q, %v; want %s", c[0], c[1], run.ID, err, c[2])
		}
	}
}

func TestOnlyOldRunsThatHaveEndedArePruned(t *testing.T) {
	dir := home.Dir(t.TempDir())
	add(t, dir, "oldest", "/a", 1000, true)
	for i := range keptRuns + 3 {
		add(t, dir, fmt.Sprint(i), "/a", 900-i, false)
	}
	runs, err := List(dir)
	if err != nil || len(runs) != keptRuns+2 || runs[len(runs)-1].ID != "oldest" || runs[len(runs)-2].ID != "2" {
		t.Errorf("%d runs, %v", len(runs), err)
	}
}

func TestSocketUnderALongHome(t *testing.T) {
	run := add(t, home.Dir(t.TempDir()+strings.Repeat("/a-long-name", 12)), "a", "/a", 1, true)
	listener, err := run.listen()
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var server *net.UnixConn
	client, err := run.call(request{Stop: true})
	if err == nil {
		defer client.Close()
		server, err = listener.AcceptUnix()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if got, _, err := receive(server); err != nil || !got.Stop {
		t.Errorf("%+v, %v", got, err)
	}
}
