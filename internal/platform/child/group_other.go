//go:build !unix

package child

import "os/exec"

// Detach does nothing where there are no process groups.
func Detach(*exec.Cmd) {}

// Kill ends the child.
func Kill(cmd *exec.Cmd) { _ = cmd.Process.Kill() }
