// Command rollout builds tasks and samples groups of memory trajectories.
package main

import (
	"os"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/command"
)

func main() {
	os.Exit(command.Main(&cli.Command{
		Name:  "rollout",
		Usage: "build tasks and sample groups of memory trajectories",
		Commands: []*cli.Command{
			dataCommand(), doctorCommand(), runCommand(), evalCommand(), ablateCommand(), memforestCommand(), fluxmemCommand(),
			workerCommand(), statusCommand(), serveCommand(), configCommand(), templatesCommand(),
		},
	}))
}
