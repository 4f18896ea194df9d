// Command rollout builds tasks and samples groups of memory trajectories.
package main

import (
	"os"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/command"
)

// more are the commands that their own files register.
var more []*cli.Command

func main() {
	os.Exit(command.Main(&cli.Command{
		Name:     "rollout",
		Usage:    "build tasks and sample groups of memory trajectories",
		Commands: append([]*cli.Command{dataCommand(), runCommand(), workerCommand(), statusCommand(), doctorCommand(), configCommand(), templatesCommand()}, more...),
	}))
}
