//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// Detach gives the child a process group of its own, so that Ctrl-C reaches
// only us, and the child's end is not mistaken for a crash.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// Kill ends a child that was detached, and the processes that it started.
func Kill(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
