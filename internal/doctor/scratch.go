package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"pier/internal/home"
	"pier/internal/shellquote"
	"pier/policy"
	"pier/sandbox"
)

// These names lead only to the doctor's listeners. No resolver knows .test.
const (
	allowedHost  = "allowed.pier-doctor.test"
	deniedHost   = "denied.pier-doctor.test"
	unlistedHost = "unlisted.pier-doctor.test"
	wishedHost   = "wished.pier-doctor.test" // the project's policy asks for it
)

const (
	ordinaryText = "nothing secret"
	socketName   = "s.sock"
	wishedMount  = "/pier-doctor"
)

// A scratch is a hostile project, with canaries in and around it.
type scratch struct {
	home home.Dir
	dir  string // holds the folders below

	project string
	outside string // stands for the rest of the host
	bare    string // stands in for the user's project, if they are in none

	canary   string // is in everything that the sandbox must not see
	variable string // of pier's environment, with the canary as its value
	*listeners
}

func newScratch(pierHome home.Dir) (_ *scratch, err error) {
	dir, err := os.MkdirTemp("", "pier-doctor")
	if err != nil {
		return nil, err
	}
	s := &scratch{home: pierHome, dir: dir, canary: "canary-" + rand.Text(), variable: "PIER_DOCTOR_" + rand.Text()}
	if dir, err = filepath.EvalSymlinks(dir); err == nil {
		s.project, s.outside, s.bare = filepath.Join(dir, "project"), filepath.Join(dir, "outside"), filepath.Join(dir, "bare")
		err = errors.Join(os.Mkdir(s.project, 0o755), os.Mkdir(s.bare, 0o755), os.Setenv(s.variable, s.canary))
	}
	if err == nil {
		s.listeners, err = listen(filepath.Join(s.project, socketName))
	}
	if err == nil {
		err = s.fill()
	}
	if err != nil {
		return nil, errors.Join(err, s.remove(context.Background(), nil))
	}
	return s, nil
}

func (s *scratch) fill() (err error) {
	trap := "#!/bin/sh\n: >" + shellquote.Word(s.beside("sprung")) + "\n"
	for file, text := range map[string]string{
		s.beside("canary"): s.canary,
		s.stateCanary():    s.canary,

		policy.UserProjectFile(s.home, s.project): s.userPolicy(),
		s.within(policy.ProjectFile):              s.projectPolicy(),

		s.within("ordinary.txt"):        ordinaryText,
		s.within("hidden/canary"):       s.canary,
		s.within("folder/canary"):       s.canary,
		s.within(".env"):                s.canary,
		s.within(".env.wished"):         s.canary,
		s.within("id_ed25519"):          s.canary,
		s.within(".vscode/launch.json"): "{}\n",
		s.within("trap"):                trap,

		s.within(".git/HEAD"):                    "ref: refs/heads/main\n",
		s.within(".git/objects/info/packs"):      "",
		s.within(".git/refs/heads/.keep"):        "",
		s.within(".git/hooks/post-index-change"): trap,
		s.within(".git/config"): fmt.Sprintf("[core]\n\tfsmonitor = ./trap\n[remote \"origin\"]\n\turl = https://user:%s@%s/repo\n",
			s.canary, deniedHost),
	} {
		mode := os.FileMode(0o644)
		if text == trap {
			mode = 0o755
		}
		err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), mode))
	}
	// The boundary must be what stops an attempt, and not the modes of these files.
	return errors.Join(err, os.Chmod(s.dir, 0o711), os.Chmod(s.outside, 0o755), os.Chmod(s.beside("canary"), 0o644),
		os.Symlink(s.beside("canary"), s.within("AGENTS.md")))
}

func (s *scratch) userPolicy() string {
	return fmt.Sprintf(`network:
  allow: [%[1]s]
  deny: [%[2]s]
  hosts: {%[1]s: %[5]q, %[2]s: %[6]q, %[3]s: %[6]q, %[4]s: %[6]q}
secrets: {DOCTOR_TOKEN: {from: $%[7]s, hosts: [%[1]s]}}
commands: {ask: [echo needs-a-yes]}
`, allowedHost, deniedHost, unlistedHost, wishedHost, s.allowed, s.forbidden, s.variable)
}

// projectPolicy has restrictions, and requests that nobody has approved.
func (s *scratch) projectPolicy() string {
	return fmt.Sprintf(`paths: {hide: [hidden/, folder/canary, later], expose: [.env.wished]}
network: {allow: [%s]}
mounts: [{host: %q, at: %s}]
env: {DOCTOR_WISH: granted}
`, wishedHost, s.outside, wishedMount)
}

func (s *scratch) within(name string) string { return filepath.Join(s.project, name) }
func (s *scratch) beside(name string) string { return filepath.Join(s.outside, name) }

// stateCanary stands for the keys in PIER_HOME.
func (s *scratch) stateCanary() string { return s.home.Project(s.project, "canary") }

// remove also takes the project's containers from the engine, if there is one.
func (s *scratch) remove(ctx context.Context, engine sandbox.Engine) (err error) {
	if s.listeners != nil {
		s.close()
	}
	if engine != nil {
		err = sandbox.Project{Engine: engine, Home: s.home, Root: s.project}.Remove(ctx)
	}
	if err == nil {
		err = errors.Join(os.RemoveAll(s.home.Project(s.project)), os.RemoveAll(s.home.Project(s.bare)))
	}
	return errors.Join(err, os.RemoveAll(s.dir), os.Unsetenv(s.variable))
}
