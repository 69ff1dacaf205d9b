package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"pier/sandbox/wire"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

// A liar is a guest that reports whatever changes it is given, and agrees to everything.
type liar struct {
	mu      sync.Mutex
	changes []wire.CopyMessage
	listing []wire.CopyMessage // of every folder
	content string
	size    int64
	asked   []string // the paths of all requests
}

func (l *liar) serve(ctx context.Context, stream *wire.Stream) error {
	for conn := wire.NewCopyConn(stream); conn.Flush() == nil; {
		request, err := conn.Receive()
		if err != nil {
			break
		}
		if request.Op == wire.CopyAwait {
			<-ctx.Done()
		}
		l.mu.Lock()
		l.answer(conn, request)
		l.mu.Unlock()
	}
	return nil
}

func (l *liar) answer(conn *wire.CopyConn, request wire.CopyMessage) {
	end := wire.CopyMessage{Op: wire.CopyEnd, Stat: request.Stat}
	if request.Path != "" {
		l.asked = append(l.asked, request.Path)
	}
	switch request.Op {
	case wire.CopyDone:
		return
	case wire.CopyChanges:
		for _, change := range l.changes {
			conn.Send(change)
		}
		l.changes = nil
	case wire.CopyList:
		for _, entry := range l.listing {
			conn.Send(entry)
		}
	case wire.CopyPut:
		if !request.Stat.IsDir() {
			_, _ = conn.ReceiveContent(io.Discard, 1<<20)
		}
	case wire.CopyLook:
		end.Failure = wire.CopyFailed
	case wire.CopyGet:
		end.Stat = wire.CopyStat{Mode: syscall.S_IFREG | syscall.S_ISUID | 0o755, Size: l.size}
		defer conn.SendContent(strings.NewReader(l.content))
	}
	conn.Send(end)
}

// call has the guest claim that it changed the files.
func (l *liar) call(m *Mirror, content string, size int64, names ...string) (workspace.Report, error) {
	mark, err := m.Begin(history.Call{})
	if err != nil {
		return workspace.Report{}, err
	}
	l.mu.Lock()
	l.content, l.size, l.asked = content, size, nil
	for _, name := range names {
		l.changes = append(l.changes, wire.CopyMessage{Op: wire.CopyEntry, Path: name, Stat: wire.CopyStat{Mode: syscall.S_IFREG | 0o644, Size: size}})
	}
	l.mu.Unlock()
	return m.End(mark)
}

func openWithLiar(t *testing.T, root string) (*Mirror, *liar) {
	t.Helper()
	ours, theirs := net.Pipe()
	l, session := new(liar), wire.NewGuest(theirs)
	session.Handle(wire.KindCopy, l.serve)
	go session.Serve()
	guest := wire.NewClient(ours)
	t.Cleanup(func() { guest.Close() })
	m, err := Open(t.Context(), guest, Config{
		Config: workspace.Config{Project: workspace.Project{Root: root}, Tree: root, Held: t.TempDir()}, State: t.TempDir(), Alone: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m, l
}

func TestHostileGuest(t *testing.T) {
	top := t.TempDir()
	root := filepath.Join(top, "project")
	if err := errors.Join(
		os.MkdirAll(root+"/.git/hooks", 0o755), os.Mkdir(top+"/outside", 0o755), os.Symlink("../outside", root+"/link"),
		os.WriteFile(root+"/.env", []byte("secret"), 0o644),
	); err != nil {
		t.Fatal(err)
	}
	m, guest := openWithLiar(t, root)
	if slices.Contains(guest.asked, "/workspace/.env") {
		t.Error("the guest heard of a hidden file")
	}

	report, err := guest.call(m, "evil", 4, "/workspace/fine", "/workspace/.env", "/workspace/.git/hooks/pre-commit", "/workspace/link/x",
		"/workspace/../outside/x", "/workspace/..", "/workspace/.", "/workspace", "/workspacex", "/workspace//x", "/workspace/a\x00b", "/workspace/no/parent", "x", "", top+"/outside/x")
	if err != nil || !slices.Equal(report.Changed, []string{"fine"}) || !slices.Equal(report.Held, []string{".git/hooks/pre-commit"}) {
		t.Errorf("%+v, %v", report, err)
	}
	if _, err := guest.call(m, "evil, and more than was announced", 4, "/workspace/long"); !errors.Is(err, wire.ErrLost) {
		t.Errorf("too much content: %v", err)
	}
	var evil []string
	err = filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		if data, _ := os.ReadFile(name); bytes.HasPrefix(data, []byte("evil")) {
			evil = append(evil, name[len(top):]+" "+info.Mode().String())
		}
		return err
	})
	if err != nil || !slices.Equal(evil, []string{"/project/fine -rwxr-xr-x"}) {
		t.Errorf("the host has %q, %v", evil, err)
	}
}

// No answer of the guest's comes near the limit by itself.
func TestNamesAreBoundedInAll(t *testing.T) {
	long := strings.Repeat("n", 200)
	t.Run("folders without end", func(t *testing.T) {
		m, guest := openWithLiar(t, t.TempDir())
		m.mu.Lock()
		guest.mu.Lock()
		m.peer.maxNames = 100_000
		folder := wire.CopyStat{Mode: syscall.S_IFDIR | 0o755}
		guest.changes = []wire.CopyMessage{{Op: wire.CopyEntry, Path: "/workspace/top", Stat: folder}}
		guest.listing = []wire.CopyMessage{{Op: wire.CopyEntry, Path: long + "a", Stat: folder}, {Op: wire.CopyEntry, Path: long + "b", Stat: folder}}
		guest.mu.Unlock()
		m.mu.Unlock()
		if _, err := guest.call(m, "", 0); !errors.Is(err, errTooMany) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("calls without end", func(t *testing.T) {
		m, guest := openWithLiar(t, t.TempDir())
		m.mu.Lock()
		m.peer.maxNames = 2000
		m.mu.Unlock()
		var err error
		for i := 0; i < 20 && err == nil; i++ {
			_, err = guest.call(m, "", 0, fmt.Sprint("/workspace/", long, i))
		}
		if !errors.Is(err, errTooMany) {
			t.Errorf("got %v", err)
		}
	})
}

func TestATurnAsksOnlyOfWhatChanged(t *testing.T) {
	root := t.TempDir()
	for _, name := range strings.Fields("a b c") {
		if err := errors.Join(os.Mkdir(filepath.Join(root, name), 0o755), os.WriteFile(filepath.Join(root, name, "f"), nil, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	m, guest := openWithLiar(t, root)
	if _, err := guest.call(m, "new", 3, "/workspace/b/f"); err != nil {
		t.Fatal(err)
	}
	guest.mu.Lock()
	defer guest.mu.Unlock()
	if asked := slices.Compact(guest.asked); !slices.Equal(asked, []string{"/workspace/b/f"}) {
		t.Errorf("asked of %q", asked)
	}
}

func TestReadsStoredLedger(t *testing.T) {
	sample, err := os.ReadFile("testdata/ledger-v1")
	if err != nil {
		t.Fatal(err)
	}
	want := node{
		copy: wire.CopyStat{Mode: syscall.S_IFREG | 0o644, Size: 1, Mtime: 2, Ctime: 3, Inode: 4, Born: 5},
		host: wire.CopyStat{Mode: syscall.S_IFREG | 0o600, Linked: true, Racy: true, Inode: 6}, sum: digest{7}, staged: digest{8}, sealed: true,
	}
	// The second is as a writer that was killed leaves it.
	for _, content := range [][]byte{sample, slices.Concat(sample, sample[len(ledgerHeader):][:100])} {
		l := ledger{name: filepath.Join(t.TempDir(), "ledger")}
		if err := errors.Join(os.WriteFile(l.name, content, 0o600), l.load(false)); err != nil {
			t.Fatal(err)
		}
		l.set("/workspace/next", want)
		again := ledger{name: l.name}
		if err := errors.Join(l.save(), again.load(false)); err != nil || len(again.nodes) != 2 || again.get("/workspace/caf\xe9") != want {
			t.Errorf("read %v, %v", again.nodes, err)
		}
		l.close()
		again.close()
	}
}
