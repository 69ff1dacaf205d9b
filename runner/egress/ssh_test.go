package egress

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pier/runner/approve"
	"pier/sandbox/wire"
)

// sshRig has an ssh that reads its config for real, and prints the rest instead of connecting.
func sshRig(t *testing.T, rules, config string) (*rig, func(args ...string) string) {
	real, err := exec.LookPath("ssh")
	if err != nil {
		t.Skip(err)
	}
	r, dir := newRig(t, rules), t.TempDir()
	file := filepath.Join(dir, "config")
	check(os.WriteFile(file, []byte(config), 0o600))
	script(t, dir, "ssh", fmt.Sprintf(`[ "$1" = -G ] && exec %s -F %s "$@"
%[1]s -F %[2]s -G "$@"; echo "ran in $PWD with $GIT_PROTOCOL: $*"; cat; echo warning >&2; exit 7`, real, file))
	return r, func(args ...string) string {
		var stdout, stderr bytes.Buffer
		code, err := wire.GitSSH{Args: args, Protocol: "version=2"}.Run(r.open(wire.DoorGitSSH, "", 0),
			wire.Stdio{Stdin: strings.NewReader("input"), Stdout: &stdout, Stderr: &stderr})
		return fmt.Sprintf("%s|%s|%d|%v", &stdout, &stderr, code, err)
	}
}

func TestGitOverSSH(t *testing.T) {
	r, ssh := sshRig(t, "network: {allow: ['a.test:22', 'a.test:2222', 'work:22']}",
		"Host work\n HostName git.corp.test\n Port 2200\nHost *\n ForwardAgent yes\n ForwardX11 yes\n LocalForward 1 x:1\n")
	got := ssh("-o", "SendEnv=GIT_PROTOCOL", "git@A.test", "git-upload-pack '/acme/my repo.git'")
	wantWords(t, got, "hostname "+publicAddress+"\n", "hostkeyalias a.test\n", "user git\n", "forwardagent no\n", "forwardx11 no\n", "batchmode yes\n",
		"ran in / with version=2", "-- a.test git-upload-pack '/acme/my repo.git'\ninput|warning\n|7|<nil>")
	if strings.Contains(got, "localforward") {
		t.Error("a port is forwarded")
	}
	wantWords(t, ssh("-p", "2222", "a.test", "git-receive-pack '~me/x'"), "hostkeyalias [a.test]:2222\n", "port 2222\n")
	wantWords(t, ssh("work", "git-receive-pack 'x'"), "hostname git.corp.test\n", "port 2200\n")
	wantList(t, "reached", r.nextCall().Reached, "a.test:22", "a.test:2222", "work:22")
}

func TestSSHDoesNothingButGitForNamedHosts(t *testing.T) {
	r, ssh := sshRig(t, "network: {allow: ['a.test:22', web.test, '*.wild.test:22']}", "")
	r.record("x.wild.test", "127.0.0.1")
	for _, c := range [][]string{
		{"nobody to ask", "b.test", "git-upload-pack 'x'"},
		{"nobody to ask", "web.test", "git-upload-pack 'x'"},
		{"names this port", "-p", "443", "web.test", "git-upload-pack 'x'"},
		{"resolves to 127.0.0.1", "x.wild.test", "git-upload-pack 'x'"},
		{"fetch and push", "a.test", "id"},
		{"fetch and push", "a.test", "git-lfs-authenticate 'x'"},
		{"a git command", "a.test"},
		{"path may hold", "a.test", "git-upload-pack 'x'; id; 'y'"},
		{"path may hold", "a.test", "git-upload-pack '$(id)'"},
		{"path may hold", "a.test", "git-upload-pack '--help'"},
		{"path may hold", "a.test", "git-upload-pack 'a/../../b'"},
		{"ssh option", "-o", "ProxyCommand=id", "a.test", "git-upload-pack 'x'"},
		{"ssh option", "-A", "a.test", "git-upload-pack 'x'"},
		{"host name", "-oProxyCommand=id", "git-upload-pack 'x'"},
		{"host name", "-v.wild.test", "git-upload-pack 'x'"},
		{"user name", "`id`@a.test", "git-upload-pack 'x'"},
	} {
		if got := ssh(c[1:]...); !strings.HasPrefix(got, "||0|") || !strings.Contains(got, c[0]) {
			t.Errorf("%q: got %.300s", c[1:], got)
		}
		r.wantRefusal(c[0])
	}
}

func TestYesToAConnectionDoesNotLendKeys(t *testing.T) {
	r, ssh := sshRig(t, "", "")
	r.answers(approve.Answer{Scope: approve.Run})
	raw(r.open(wire.DoorName, "a.test", 22), "")
	r.answers(approve.Answer{})
	wantWords(t, ssh("a.test", "git-upload-pack 'x'"), "the user said no")
	questions, _, _ := r.seen()
	wantWords(t, questions[len(questions)-1].Detail, "your SSH keys")
}

func TestJunkAtTheSSHDoorEndsOnlyThatConnection(t *testing.T) {
	r, ssh := sshRig(t, "network: {allow: ['a.test:22']}", "")
	raw(r.open(wire.DoorGitSSH, "", 0), "GET / HTTP/1.1\r\n\r\n")
	wantWords(t, ssh("a.test", "git-upload-pack 'x'"), "|7|<nil>")
}

func FuzzGitCall(f *testing.F) {
	f.Add("-o\x00SendEnv=GIT_PROTOCOL\x00-p\x0022\x00git@a.test\x00git-upload-pack '/x.git'")
	f.Fuzz(func(t *testing.T, args string) {
		call, err := parseGitCall(wire.GitSSH{Args: strings.Split(args, "\x00")})
		risky := func(word string) bool {
			return strings.HasPrefix(word, "-") || strings.ContainsAny(word, "'\"`$\\;&|<>(){}*?!#\r\n")
		}
		if err == nil && slices.ContainsFunc([]string{call.user, call.host, call.service, call.path}, risky) {
			t.Errorf("accepted %+v", call)
		}
	})
}
