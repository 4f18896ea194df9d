//go:build !unix

package child

import "os/exec"

// Detach does nothing where there are no process groups.
func Detach(*exec.Cmd) {}

// Kill ends the child.
func Kill(cmd *exec.Cmd) { _ = cmd.Process.Kill() }

// A guard needs process groups. Only the local server runs without them, and it
// watches its standard input.
type guard struct{}

func newGuard(*exec.Cmd) (*guard, error) { return &guard{}, nil }

func (*guard) interrupt(*exec.Cmd) {}

func (*guard) end() {}
