package sandboxtest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pier/policy"
	"pier/sandbox"
)

// Posix runs go-fuse's file system tests in the workspace.
func (s Suite) Posix(t *testing.T) {
	p := s.NewProject(t, nil)
	binary, err := Build("pier/sandbox/sandboxtest/posix", "CGO_ENABLED=0", "GOOS=linux")
	must(t, err)
	must(t, os.WriteFile(p.Path("posix"), binary, 0o755))
	// The filter has no extended attributes. FcntlFlockLocksFile wants a process to block on its own lock, which Linux never has.
	box, skip := p.Open(t), "XAttr|FcntlFlockLocksFile"
	if box.Copied() {
		skip += "|OpenSymlinkRace" // it takes the sandbox's own /etc/passwd for the host's if that is on the workspace's disk
	}
	if s.ownKernel() {
		skip += "|NlinkZero|FstatDeleted|FallocateKeepSize" // gVisor fails these on any volume
	}
	if output := box.Sh(t, `./posix -test.v -test.skip '`+skip+`'`); strings.Count(output, "--- PASS") < 20 {
		t.Errorf("too few tests ran:\n%s", output)
	}
}

// LikeAPlainFolder makes the same random changes in the workspace and in /tmp. Ordinary, held,
// hidden and private names are mixed, since from inside all of them are to behave alike.
func (s Suite) LikeAPlainFolder(t *testing.T) {
	p := s.NewProject(t, nil)
	p.Rule(t, policy.Hold, "held")
	p.Write(t, "ops.py", randomOperations)
	box := p.Open(t)
	for seed := range uint64(24) {
		names := []string{"a", "b", "c"}
		if seed%3 > 0 {
			names = []string{"a", "b", "held", "node_modules", ".env.x"}
		}
		random := rand.New(rand.NewPCG(seed, 1))
		path := func() string {
			parts := make([]string, 1+random.IntN(5)/2)
			for i := range parts {
				parts[i] = names[random.IntN(len(names))]
			}
			return strings.Join(parts, "/")
		}
		verbs := strings.Fields("write write append truncate mkdir mkdir mkdir unlink rmdir rename rename symlink chmod orphan")
		if seed%3 == 0 {
			verbs = append(verbs, "link") // a file under a rule has just the one name
		}
		box.Sh(t, `: >/tmp/done`)
		for round := range 4 {
			var ops []string
			for range 60 {
				ops = append(ops, verbs[random.IntN(len(verbs))], path(), path())
			}
			run := fmt.Sprintf("python3 /workspace/ops.py %%s/%d %s", seed, strings.Join(ops, " "))
			output := box.Sh(t, fmt.Sprintf(run+" >/tmp/want; "+run+" >/tmp/got; grep None /tmp/want >>/tmp/done; echo >>/tmp/done; diff /tmp/want /tmp/got || cat /tmp/done", "/tmp/plain", "/workspace"))
			if output != "" {
				t.Fatalf("seed %d, round %d:\n%s", seed, round, output)
			}
		}
		if seed%3 == 0 {
			p.WantHost(t, fmt.Sprintf("cd %d; find . -printf '%%p %%y %%l\\n' | sort", seed), box.Sh(t, fmt.Sprintf("cd /tmp/plain/%d; find . -printf '%%p %%y %%l\\n' | sort", seed)))
		}
	}
}

const randomOperations = `
import os, stat, sys
os.makedirs(sys.argv[1], exist_ok=True)
os.chdir(sys.argv[1])
def write(path, text, mode):
    with open(path, mode) as f: f.write(text)
def orphan(path, text):
    with open(path, "r+") as f:
        f.write("x" * (len(text) % 2)); f.flush(); os.unlink(path); f.write(text); f.flush(); f.seek(0)
        return f.read(), os.fstat(f.fileno()).st_size
verbs = dict(write=lambda p, q: write(p, q, "w"), append=lambda p, q: write(p, q, "a"), truncate=lambda p, q: os.truncate(p, len(q)),
    mkdir=lambda p, q: os.mkdir(p), unlink=lambda p, q: os.unlink(p), rmdir=lambda p, q: os.rmdir(p), rename=os.rename, orphan=orphan,
    symlink=lambda p, q: os.symlink(q, p), link=lambda p, q: os.link(p, q, follow_symlinks=False),
    chmod=lambda p, q: os.chmod(p, 0o755 if os.path.isdir(p) or len(q) % 2 else 0o644))
args = iter(sys.argv[2:])
for verb, p, q in zip(args, args, args):
    try: print(verb, p, q, verbs[verb](p, q))
    except OSError as error: print(verb, p, q, error.strerror)
def show(top):
    for name in sorted(os.listdir(top)):
        path = top + "/" + name
        s = os.lstat(path)
        if stat.S_ISLNK(s.st_mode): print(path, "->", os.readlink(path))
        elif stat.S_ISDIR(s.st_mode): print(path + "/"); show(path)
        else: print(path, oct(s.st_mode), s.st_size, s.st_nlink, repr(open(path).read()))
show(".")
`

// SeesHostChanges checks that each call sees what the user saved before it, however much is cached.
func (s Suite) SeesHostChanges(t *testing.T) { s.seesHostChanges(t, s.Engine) }

// SeesHostChangesUnwatched is the same where no watch tells of them, as with an engine in a VM.
func (s Suite) SeesHostChangesUnwatched(t *testing.T) { s.seesHostChanges(t, inVM{s.Engine}) }

func (s Suite) seesHostChanges(t *testing.T, engine sandbox.Engine) {
	p := s.NewProject(t, map[string]string{"d/f": "0"})
	p.Engine = engine
	box := p.Open(t)
	const look = `cat d/new d/sub/f 2>/dev/null || true; find . -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs cat`
	for _, change := range []string{
		`:`, `printf 1 >d/f`, `printf 2 >d/f`, `printf 3 >t; mv t d/f`, `printf 4 >>d/f`, `printf 5 >d/new`, `chmod 755 d/f`, `printf 6 >t; mv t d/f`,
		`mkdir d/sub; printf 7 >d/sub/f`, `printf 8 >d/sub/f`, `mv d e`, `printf 9 >e/sub/f`, `mv e d`, `rm -r d/sub; mkdir d/sub; printf a >d/sub/f`,
		`printf b >d/sub/f`, `rm d/new; ln -s f d/new`, `ln -sf sub/f d/new`, `rm -r d/sub; printf c >d/sub`, `ln d/f twin`, `printf d >twin`,
		`mkdir one two; printf f >one/x; ln one/x two/y`, `mv one three`, `mv two four`,
		`mkdir many; cd many; seq 9000 | xargs touch; cd ..; rm -r many; printf e >d/sub`,
	} {
		p.Host(t, change)
		if got, want := box.Sh(t, look), p.Host(t, look); got != want {
			t.Fatalf("after %s the sandbox sees\n%s\nand the host\n%s", change, got, want)
		}
	}
	// The same size, and maybe the same time, as what the sandbox has just written.
	for n := range 20 {
		box.Sh(t, `printf x >d/sub; cat d/sub`)
		p.Write(t, "d/sub", fmt.Sprint(n%10))
		box.Want(t, `cat d/sub`, fmt.Sprint(n%10))
	}
}

// Watchers checks that a program which watches files hears of the user's edits.
func (s Suite) Watchers(t *testing.T) {
	p := s.NewProject(t, map[string]string{"src/app.js": "old"})
	box := p.Open(t)
	box.Sh(t, `node -e 'const fs = require("fs"), note = how => () => fs.appendFileSync("heard", how + ":" + fs.readFileSync("src/app.js") + "\n")
		fs.watch("src", note("folder")); fs.watch("src/app.js", note("file")); fs.writeFileSync("heard", "")' &
		while [ ! -e heard ]; do sleep 0.01; done`)
	// The rename comes last: on a copy, as on a plain folder, it ends a watch on the file itself.
	for _, step := range [][2]string{{"one", `printf one >src/app.js`}, {"two", `printf two >t; mv t src/app.js`}} {
		text, save := step[0], step[1]
		p.Host(t, save)
		Eventually(t, "the watchers hear of "+save, func() bool {
			heard := strings.Fields(p.Read(t, "heard"))
			return slices.Contains(heard, "folder:"+text) && slices.Contains(heard, "file:"+text)
		})
	}
}

// Reports checks the list of changed files, and that no change gives a file powers.
func (s Suite) Reports(t *testing.T) {
	p := s.NewProject(t, map[string]string{"edited": "a", "deleted": "", "read": ""})
	box := p.Open(t)
	result := box.Try(t, `sed -i s/a/b/ edited; rm deleted; cat read; touch new temp; rm temp; chmod 6755 new; mknod device c 1 3`)
	if got := strings.Join(result.Report.Changed, " "); got != "deleted edited new" {
		t.Errorf("changed: %s", got)
	}
	p.WantHost(t, `stat -c %a new; ls | xargs`, "755\nedited new read")
}

// Builds does ordinary work that leans on the file system.
func (s Suite) Builds(t *testing.T) {
	p := s.NewProject(t, map[string]string{
		"Makefile": "app: app.c\n\tcc -o app app.c\n", "app.c": "#include <stdio.h>\nint main(void) { puts(\"one\"); }\n",
		"go/go.mod": "module m\ngo 1.21\n", "go/m.go": "package m\nimport \"m/sub\"\nconst N = sub.N\n", "go/sub/sub.go": "package sub\nconst N = 1\n",
	})
	box := p.Open(t)
	box.Want(t, `make -s; ./app; make -q`, "one")
	p.Host(t, `sed -i s/one/two/ app.c; touch -d '+2 seconds' app.c`)
	box.Want(t, `make -s 2>/dev/null; ./app`, "two")
	box.Want(t, `sqlite3 db 'pragma journal_mode=wal; create table t(n)' >/dev/null
		for n in 1 2 3 4; do (for i in $(seq 10); do sqlite3 -cmd '.timeout 60000' db "insert into t values($n)"; done) & done; wait
		sqlite3 db 'select sum(n) from t; pragma integrity_check'`, "100\nok")
	// These packages import nothing, as the standard library would take a minute to compile.
	box.Want(t, `cd go; go build -v . 2>&1; go build -v . 2>&1`, "m/sub\nm")
	p.Write(t, "go/sub/sub.go", "package sub\nconst M = 1\n")
	box.Fails(t, `cd go; go build .`, "undefined: sub.N")
}
