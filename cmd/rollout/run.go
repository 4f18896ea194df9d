package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/config"
)

var runShortcuts = slices.Concat(command.Common, command.Sampling, []command.Shortcut{
	{Flag: "groups", Key: "rollout.groups", Usage: "sample `N` groups (default: one pass over the tasks)"},
})

func runCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "sample groups of trajectories into batch files",
		Description: `Running the same command again resumes. Example:

   rollout run --config atommem --tasks 'data/hotpotqa/train-*.parquet' --groups 32 \
     --policy localhost:8000 --embedder localhost:8100 --out runs/first`,
		Flags: command.SettingsFlags(runShortcuts, command.OutFlag(), command.JSONFlag()),
		Action: command.WithSettings(func(ctx context.Context, cmd *cli.Command, c config.Config) error {
			s, err := sample.Run(ctx, c, cmd.String("out"), command.Display(cmd))
			if err != nil {
				return err
			}
			return command.PrintLine(cmd, s, s.Text(cmd.String("out")))
		}),
	}
}
