//go:build unix

package child

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Detach gives the child a process group of its own, so that Ctrl-C reaches
// only us, and the child's end is not mistaken for a crash.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// Kill ends a child that was detached, and the processes that it started.
func Kill(cmd *exec.Cmd) {
	_ = syscall.Kill(-cmp.Or(cmd.SysProcAttr.Pgid, cmd.Process.Pid), syscall.SIGKILL)
}

// A guard is a shell that leads a child's process group, and ends all of it once
// its own standard input closes. The kernel closes that pipe however we die.
// It is no copy of this program, which a user may kill by name.
type guard struct {
	shell *exec.Cmd
}

// The second between the signals lets a server remove its shared memory.
const guardScript = `trap '' HUP INT TERM; read -r line; kill -s TERM 0; sleep 1; kill -s KILL 0`

// newGuard starts a guard, whose group cmd joins as it starts. So the child is never unguarded.
func newGuard(cmd *exec.Cmd) (g *guard, err error) {
	g = &guard{shell: exec.Command("/bin/sh", "-c", guardScript, "memroll-guard")}
	Detach(g.shell)
	_, err = g.shell.StdinPipe() // the command holds it open
	if err != nil {
		return nil, err
	}
	if err := g.shell.Start(); err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.shell.Process.Pid}
	return g, nil
}

// interrupt asks a guarded child to end, and to take its own children along.
func (g *guard) interrupt(cmd *exec.Cmd) {
	if g != nil {
		_ = cmd.Process.Signal(syscall.SIGTERM)
	}
}

// end kills the group, and gives the kernel a while to take back its GPU memory.
func (g *guard) end() {
	if g == nil {
		return
	}
	Kill(g.shell)
	_ = g.shell.Wait() // which closes the pipe
	for limit := time.Now().Add(10 * time.Second); isDying(g.shell.Process.Pid) && time.Now().Before(limit); {
		time.Sleep(20 * time.Millisecond)
	}
}

// isDying reports whether a killed group has a process that still holds memory.
// One that only waits to be reaped holds none, and in a container may wait for ever.
func isDying(group int) bool {
	if syscall.Kill(-group, 0) != nil {
		return false
	}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	return slices.ContainsFunc(paths, func(path string) bool {
		const state, processGroup, threads = 0, 2, 17 // among the fields after the name
		stat, _ := os.ReadFile(path)
		f := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		return len(f) > threads && f[processGroup] == strconv.Itoa(group) && (f[state] != "Z" || f[threads] > "1")
	})
}
