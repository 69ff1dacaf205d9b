package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"pier/internal/scripted"
)

// A smallDisk is a file system with one folder of a world on it.
type smallDisk struct {
	t    *testing.T
	root string
}

// worldOnSmallDisk returns a world in which the folder that choose picks is on a disk of its own.
func worldOnSmallDisk(t *testing.T, choose func(*world) *string) (*world, smallDisk) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make a mount that the engine sees")
	}
	disk := smallDisk{t, t.TempDir()}
	if err := unix.Mount("tmpfs", disk.root, "tmpfs", 0, "size=48m,mode=755"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(disk.root, unix.MNT_DETACH) }) // if it fails, so does the folder's removal
	w := newWorld(t)
	folder := choose(w)
	w.run(t, "cp", "-a", *folder, disk.root+"/folder")
	*folder = disk.root + "/folder"
	w.Env = append(w.Env, "PIER_HOME="+w.PierHome)
	return w, disk
}

// leave fills the disk but for so many pages.
func (d smallDisk) leave(pages int) {
	d.t.Helper()
	d.free()
	var stat unix.Statfs_t
	filler, err := os.Create(d.root + "/filler")
	if err := cmp.Or(err, unix.Statfs(d.root, &stat)); err != nil {
		d.t.Fatal(err)
	}
	defer filler.Close()
	for {
		if _, err := filler.Write(make([]byte, 1<<20)); err != nil {
			break
		}
	}
	size, _ := filler.Seek(0, 1)
	if err := filler.Truncate(size - int64(pages)*stat.Bsize); err != nil {
		d.t.Fatal(err)
	}
}

func (d smallDisk) free() { _ = os.Remove(d.root + "/filler") } // there may be none

// attempt runs pier with nobody to ask, and returns its exit status and all that it printed.
func (w *world) attempt(args ...string) (int, string) { return statusOf(w.command("pier", args...)) }

func statusOf(cmd *exec.Cmd) (int, string) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, _ := cmd.CombinedOutput()
	return cmd.ProcessState.ExitCode(), string(out)
}

func saysFull(text string) bool {
	return strings.Contains(strings.ToLower(text), "no space left") || strings.Contains(text, " is full")
}

// obeyLast runs the latest message as a command, and answers with its result.
func obeyLast(request scripted.Request) scripted.Step {
	last := request.Messages[len(request.Messages)-1]
	if last.Role == "tool" {
		return scripted.Text("result: " + last.Text)
	}
	return scripted.Bash(last.Text)
}

// The disk runs out at each of a run's writes in turn: the session's, the audit log's, the checkpoint's and the held file's.
func TestFullHomeLosesNothing(t *testing.T) {
	t.Parallel()
	w, disk := worldOnSmallDisk(t, func(w *world) *string { return &w.PierHome })
	original := strings.Repeat("the user's own line\n", 500)
	w.put(t, "main.c", original)
	model := w.serveModel(t, always(obeyLast)...)

	disk.leave(0)
	if status, out := w.attempt("-p", "rm main.c"); status == 0 || !saysFull(out) {
		t.Errorf("a first run on a full disk: status %d\n%s", status, out)
	}
	disk.free()
	w.pier(t, 0, "--session-id", "s", "-p", "echo held before >.envrc")

	var finished []string
	for pages, sound := 0, 0; sound < 2; pages++ {
		if pages > 60 {
			t.Fatal("no run has succeeded")
		}
		disk.leave(pages)
		word := fmt.Sprintf("turn-%d-", pages)
		status, out := w.attempt("--session", "s", "-p", fmt.Sprintf("set -e; seq %d 2000 >main.c; echo %s >>.envrc; echo %[2]sended #%s", pages, word, strings.Repeat("x", 3000)))
		switch {
		case status == 0 && strings.Contains(out, word+"ended") && !saysFull(out):
			finished, sound = append(finished, word), sound+1
		case !saysFull(out):
			t.Errorf("with %d pages free: status %d, and the cause is not named:\n%.2000s", pages, status, out)
		}
	}

	disk.free()
	w.pier(t, 0, "--session", "s", "-p", "cat .envrc").has(finished...).has("held before").lacks("fork", "damaged")
	told{t, strings.Join(model.Last().Results(), "")}.has(finished[0] + "ended")
	w.audited(t)
	w.pier(t, 0, "diff").has(finished...)
	w.pier(t, 0, "undo", "0")
	w.wantFiles(t, map[string]string{"main.c": original, ".envrc": "absent"})
}

func TestFullProjectLosesNothing(t *testing.T) {
	t.Parallel()
	w, disk := worldOnSmallDisk(t, func(w *world) *string { return &w.Project })
	long := strings.Repeat("a long line\n", 5000)
	w.put(t, "main.c", "old\n")
	w.put(t, "long.txt", long)
	w.put(t, ".vscode/tasks.json", "old\n")
	w.run(t, "git", "init", "-q")
	config := w.onHost(t, ".git/config").text
	run := w.puppet(t, nil)
	run.bash("echo short >long.txt; seq 20000 >.vscode/tasks.json")

	disk.leave(0)
	for _, result := range []told{
		run.tool("write", "path", "main.c", "content", long),
		run.tool("edit", "path", "main.c", "oldText", "old", "newText", long),
		run.tool("write", "path", "new.txt", "content", long),
		run.bash("seq 20000 >numbers"),
	} {
		if !saysFull(result.text) {
			t.Errorf("the cause is not named: %s", result.text)
		}
	}
	run.bash("git config user.name N").has("has not reached the host") // a harmless key, which pier would pass on
	run.finish("done")
	kept := map[string]string{"main.c": "old\n", "new.txt": "absent", "long.txt": "short\n", ".vscode/tasks.json": "old\n", ".git/config": config}
	w.wantFiles(t, kept)
	w.pier(t, 1, "apply", ".vscode/tasks.json").has("no space left")
	w.pier(t, 1, "undo", "0").has("long.txt", "no space left")
	w.wantFiles(t, kept)

	disk.free()
	w.pier(t, 0, "undo", "0")
	w.pier(t, 0, "apply", "--held")
	w.wantFiles(t, map[string]string{"long.txt": long, "numbers": "absent"})
	w.onHost(t, ".vscode/tasks.json").has("\n20000\n")
	told{t, w.run(t, "find", ".", "-name", "*pier*", "-o", "-name", "*.lock")}.lacks(".")
	w.audited(t)
}

func TestFullDiskLeavesAReviewWhole(t *testing.T) {
	t.Parallel()
	w, disk := worldOnSmallDisk(t, func(w *world) *string { return &w.PierHome })
	w.put(t, "main.c", strings.Repeat("a long line\n", 50_000))
	w.inSandbox(t, 0, "true")
	w.serveModel(t, always(obeyLast)...)
	disk.leave(20)
	if status, out := w.attempt("--review", "-p", "true"); status == 0 || !saysFull(out) {
		t.Errorf("with no room for the copy: status %d\n%s", status, out)
	}
	disk.free()
	w.pier(t, 0, "reviews").has("no review is open")

	run := w.puppet(t, nil, "--review")
	run.bash("echo early >early.txt")
	disk.leave(20)
	if result := run.bash("seq 200000 >numbers"); !saysFull(result.text) {
		t.Errorf("the cause is not named: %s", result.text)
	}
	disk.free()
	run.bash("wc -l <numbers").has("200000")
	run.finish("done")
	w.pier(t, 0, "apply")
	w.onHost(t, "early.txt").has("early")
	w.onHost(t, "numbers").has("\n200000\n")
}

// withReadOnly returns a command of pier's for which a folder is on a read-only mount.
func (w *world) withReadOnly(folder string, args ...string) *exec.Cmd {
	unshare := []string{"--mount", "sh", "-c", `mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec pier "$@"`, folder}
	if os.Geteuid() != 0 {
		unshare = append([]string{"--map-current-user", "--keep-caps"}, unshare...)
	}
	return w.command("unshare", append(unshare, args...)...)
}

func TestReadOnlyHome(t *testing.T) {
	eachSample(t, func(t *testing.T, s *sample) {
		s.serveModel(t, always(obeyLast)...)
		before := filesUnder(t, s.Project)
		for command, want := range map[string]string{
			"audit": "new.txt", "audit --verify": "ok", "policy show": "always.test",
			"reviews": s.review, "ps -a": "from afar", "logs": "from afar", "list": "npm:kit",
			"auth print-api-key --provider xai": "sample-key",
		} {
			if status, out := statusOf(s.withReadOnly(s.PierHome, strings.Fields(command)...)); status != 0 || !strings.Contains(out, want) {
				t.Errorf("pier %s only reads: status %d\n%s", command, status, out)
			}
		}
		for _, command := range []string{"-p rm\tmain.c", "--no-session -p rm\tmain.c", "--session work -p rm\tmain.c", "--detach rm\tmain.c", "--review -p true", "sandbox exec rm main.c",
			"diff", "undo --no-review", "apply --no-review --held", "apply", "discard", "policy approve --revoke"} {
			status, out := statusOf(s.withReadOnly(s.PierHome, strings.Split(command, " ")...))
			if status == 0 || !strings.Contains(out, "read-only file system") || !strings.Contains(out, s.PierHome) {
				t.Errorf("pier %s must name the folder and the cause: status %d\n%s", command, status, out)
			}
		}
		s.wantFiles(t, before)
		s.wantFiles(t, map[string]string{"loose.txt": "absent", "notes/todo": "absent"})

		// With PIER_HOME elsewhere, pier writes nothing in the home folder.
		if status, out := statusOf(s.withReadOnly(s.Home, "--offline", "-p", "echo works")); status != 0 || !strings.Contains(out, "result: works") {
			t.Errorf("status %d\n%s", status, out)
		}
	})
}
