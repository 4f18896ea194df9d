package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/platform/fault"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "check a run folder; exit 1 if anything is wrong",
		ArgsUsage: "DIR",
		Description: "Reads every batch, recomputes its rewards, advantages and metrics, and checks that each place\n" +
			"is in one batch or on record. It changes nothing, and can run beside the run.\n\n" +
			"Example:\n  grpo verify runs/hotpot",
		Flags:  []cli.Flag{command.JSONFlag()},
		Action: verify,
	}
}

func verify(ctx context.Context, cmd *cli.Command) error {
	dir, err := runFolderArgument(cmd)
	if err != nil {
		return err
	}
	v, err := audit.Verify(ctx, dir)
	if err != nil {
		return err
	}
	err = command.Print(cmd, v)
	if !v.OK {
		return fmt.Errorf("%s failed the check: %s", dir, v.Problems[0])
	}
	return err
}

// runFolderArgument returns the one positional argument of verify, score and export.
func runFolderArgument(cmd *cli.Command) (string, error) {
	if cmd.NArg() != 1 || cmd.Args().First() == "" {
		return "", fault.Inputf("give one run folder, as in `%s runs/hotpot`; see %[1]s --help", cmd.FullName())
	}
	return cmd.Args().First(), nil
}
