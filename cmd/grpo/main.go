// Command grpo trains a memory policy, and checks, re-scores and exports run folders.
package main

import (
	"os"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
)

func main() { os.Exit(command.Main(root())) }

func root() *cli.Command {
	return &cli.Command{
		Name:        "grpo",
		Usage:       "train a memory policy; check, re-score and export run folders",
		Description: "Example:\n  grpo train --tasks train.jsonl --eval-tasks dev.jsonl --policy localhost:8000 --batches 100 --out runs/first",
		Commands:    []*cli.Command{trainCommand(), scoreCommand(), verifyCommand(), exportCommand()},
	}
}
