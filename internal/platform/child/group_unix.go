//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// detach gives the child a process group of its own, so that Ctrl-C reaches
// only us, and the child's end is not mistaken for a crash.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func kill(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
