//go:build linux

package guest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

// Over half of a short call is bash's own start. So while the sandbox has no process at all, the guest starts the next
// call's shell, which waits for its command. It is always alone: no process can have disturbed it, and none can see it.

// awaitCommand runs nothing unless the whole command has come, with its NUL.
const awaitCommand = `IFS= read -r -d '' -u 3 BASH_EXECUTION_STRING || exit; exec 3<&-; SECONDS=0; eval -- "$BASH_EXECUTION_STRING"`

// maxSpareCommand is where reading a command, a byte at a time, begins to undo the gain. A pipe takes that much in one piece.
const maxSpareCommand = 1000

// A spare is a shell that waits for a command.
type spare struct {
	program
	pid             int
	command, output int // the guest's ends of its pipes
}

// spareFor returns the shell that would run a request just as p does, or nil.
func spareFor(request wire.Exec, p program) *program {
	// Any folder but the mount's root could be replaced while the shell waits in it.
	if len(request.Argv) > 0 || filepath.Base(p.path) != "bash" || p.dir != workspace.ProjectMount ||
		!suitsEval(request.Command) || slices.ContainsFunc(p.env, changesStart) {
		return nil
	}
	p.argv = []string{p.path, "-c", awaitCommand}
	return &p
}

// suitsEval leaves out the commands that could tell. Under eval `set -x` prints deeper, setsid leads no group and so does not
// detach, and a job in the background is not listed by its command. What read makes of other bytes depends on the locale.
func suitsEval(command string) bool {
	return command != "" && len(command) <= maxSpareCommand && !strings.Contains(command, "set") &&
		strings.Count(command, "&") == 2*strings.Count(command, "&&")+strings.Count(command, ">&") &&
		!strings.ContainsFunc(command, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' && r != '\t' })
}

// changesStart reports whether a variable has the shell read files as it starts, or bears on awaitCommand.
func changesStart(variable string) bool {
	return slices.ContainsFunc([]string{"BASH", "LD_", "SHELLOPTS=", "POSIXLY_CORRECT=", "SECONDS=", "TMOUT=", "SSH_CLIENT=", "SSH2_CLIENT="},
		func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

// useSpare gives a command to the waiting shell, if that is the one asked for, and returns the pipe that has its output.
// With a nil process, nothing has run.
func (l *launcher) useSpare(run runID, shell *program, command string) (_ *process, source int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.spare
	if s == nil || shell == nil || s.path != shell.path || !slices.Equal(s.env, shell.env) {
		return nil, 0
	}
	p := l.newProcess(run)
	if p.pid = s.pid; p.mark.give(p.pid) != nil {
		return nil, 0
	}
	if _, err := unix.Write(s.command, append([]byte(command), 0)); err != nil {
		return nil, 0 // it has been killed
	}
	unix.Close(s.command)
	l.spare, l.running[p.pid] = nil, p
	l.wakeReaper()
	return p, s.output
}

// wantSpare has a shell started once nothing runs.
func (l *launcher) wantSpare(shell *program) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isInit && shell != nil && l.spare == nil {
		l.wanted = shell
		l.wakeReaper()
	}
}

// startSpare is for the reaper, when it has found no child.
func (l *launcher) startSpare() {
	l.mu.Lock()
	defer l.mu.Unlock()
	shell := l.wanted
	if shell == nil || len(l.running) > 0 {
		return
	}
	l.wanted = nil
	// The reaper must not wait for the spare: that would hold the only processor, and could free its pid.
	select {
	case <-l.started:
	default:
	}
	l.spare, _ = l.spawnSpare(*shell) // without one, the next call starts its own shell
}

func (l *launcher) spawnSpare(shell program) (*spare, error) {
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(null)
	output, sink, err := pipe(readEnd)
	if err != nil {
		return nil, err
	}
	defer unix.Close(sink)
	command, source, err := pipe(writeEnd)
	if err != nil {
		unix.Close(output)
		return nil, err
	}
	defer unix.Close(source)
	// The mark is no run's. With none, a call that is just being ended would take the shell for an orphan of its own.
	defer newMark(0, 0).wear()()
	s := &spare{program: shell, command: command, output: output}
	if s.pid, err = l.spawn(shell, []int{null, sink, sink, source}, false); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *spare) close() {
	unix.Close(s.command)
	unix.Close(s.output)
}

// dismissSpare ends the waiting shell, and calls off one that is wanted. The caller has the lock.
func (l *launcher) dismissSpare() {
	s := l.spare
	if l.wanted, l.spare = nil, nil; s == nil {
		return
	}
	// Neither can fail for a child that has not been reaped.
	_ = unix.Kill(s.pid, unix.SIGKILL)
	_, _ = retry(func() (int, error) { return unix.Wait4(s.pid, nil, 0, nil) })
	s.close()
}

func (l *launcher) isSpare(pid int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.spare != nil && l.spare.pid == pid
}
