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

// decimal keeps the CLI library from reading 010 as eight.
var decimal = cli.IntegerConfig{Base: 10}

// fileFlag is a required flag that names one file.
func fileFlag(name, usage string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, Required: true, OnlyOnce: true, TakesFile: true, Validator: command.MustName("file")}
}
