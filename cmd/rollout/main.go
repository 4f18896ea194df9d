// Command rollout builds tasks and samples groups of memory trajectories.
package main

import (
	"os"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
)

func main() { os.Exit(command.Main(root())) }

func root() *cli.Command {
	return &cli.Command{
		Name:        "rollout",
		Usage:       "build tasks, sample groups of memory trajectories, and evaluate memory systems",
		Description: "Example:\n  rollout run --tasks 'data/hotpotqa/train-*.parquet' --policy localhost:8000 --out runs/first",
		Commands: []*cli.Command{
			dataCommand(), doctorCommand(), runCommand(), evalCommand(), ablateCommand(), memforestCommand(), fluxmemCommand(),
			reportCommand(), showCommand(), workerCommand(), statusCommand(), serveCommand(), configCommand(), templatesCommand(),
		},
	}
}
