// Command grpo trains a memory policy, and checks, re-scores and exports run folders.
package main

import (
	"os"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/command"
)

func main() {
	os.Exit(command.Main(&cli.Command{
		Name:     "grpo",
		Usage:    "train a memory policy; check, re-score and export run folders",
		Commands: []*cli.Command{trainCommand(), scoreCommand(), verifyCommand(), exportCommand()},
	}))
}
