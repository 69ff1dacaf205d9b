//go:build linux

package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

// Over half of a short call is bash's own start. So while the sandbox has no process at all, the guest starts the next
// call's shell, which waits for its command. It is always alone: no process can have disturbed it, and none can see it.
//
// It waits in a start-up file. bash reads its -c argument only after that, so the guest writes the command over the argument.
// To eval the command would not be the same: the shell would outlive its last program, and die of that program's `kill 0`.

// awaitCommand is the start-up file. It says that it waits with a NUL, goes on only if the whole command has come,
// and tidies up after itself.
const awaitCommand = `unset BASH_ENV; printf '\0'; IFS= read -r -d '' -u 4 BASH_EXECUTION_STRING || exit; exec 3<&- 4<&-; SECONDS=0; : "$0"`

var startUpFile = sync.OnceValues(func() (*os.File, error) { return memoryFile(awaitCommand) })

// standIn is the argument until then. It would run only in a bash that had copied it early.
const standIn = `eval -- "$BASH_EXECUTION_STRING"`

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
		!suitsSpare(request.Command) || slices.ContainsFunc(p.env, changesStart) {
		return nil
	}
	return &p
}

// suitsSpare leaves out the commands that could tell. An EXIT trap finds the start-up file's last line in BASH_COMMAND,
// and what read makes of bytes outside ASCII depends on the locale.
func suitsSpare(command string) bool {
	return command != "" && len(command) <= maxSpareCommand && !strings.Contains(command, "BASH_COMMAND") &&
		!strings.ContainsFunc(command, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' && r != '\t' })
}

// changesStart reports whether a variable has the shell read files as it starts, or bears on awaitCommand.
func changesStart(variable string) bool {
	return slices.ContainsFunc([]string{"BASH", "LD_", "SHELLOPTS=", "POSIX", "SECONDS=", "TMOUT=", "SSH_CLIENT=", "SSH2_CLIENT=", "_="},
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
	p.pid = s.pid
	if l.noSpares = !s.waits() || p.mark.give(p.pid) != nil || !s.setArgument(command); l.noSpares {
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

// waits reports whether the shell gets to its start-up file, with nothing else to say.
func (s *spare) waits() bool {
	const patience = 5000 // ms
	_, _ = retry(func() (int, error) {
		return unix.Poll([]unix.PollFd{{Fd: int32(s.output), Events: unix.POLLIN}}, patience)
	})
	var said [2]byte
	n, _ := unix.Read(s.output, said[:])
	return n == 1 && said[0] == 0
}

// setArgument replaces the shell's last argument, if it can. gVisor does not tell where that is, and a host may forbid it.
func (s *spare) setArgument(command string) bool {
	memory, err := unix.Open(fmt.Sprintf("/proc/%d/mem", s.pid), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(memory)
	var argument [maxSpareCommand + 1]byte
	status, _ := statusOf(s.pid)
	at := int64(status.argumentsEnd) - int64(len(argument))
	if _, err := unix.Pread(memory, argument[:], at); err != nil || string(argument[:len(standIn)]) != standIn {
		return false
	}
	clear(argument[copy(argument[:], command):])
	n, _ := unix.Pwrite(memory, argument[:], at)
	return n == len(argument)
}

// wantSpare has a shell started once nothing runs.
func (l *launcher) wantSpare(shell *program) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isInit && shell != nil && l.spare == nil && !l.noSpares {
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
	startUp, err := startUpFile()
	if err != nil {
		return nil, err
	}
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
	shell.argv = []string{shell.path, "-c", "--", fmt.Sprintf("%-*s", maxSpareCommand, standIn)}
	shell.env = append(slices.Clip(shell.env), "BASH_ENV=/proc/self/fd/3")
	if s.pid, err = l.spawn(shell, []int{null, sink, sink, int(startUp.Fd()), source}, false); err != nil {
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
