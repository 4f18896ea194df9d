package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/platform/progress"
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
		Flags: append(command.SettingsFlags(runShortcuts), command.OutFlag(), command.JSONFlag()),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			c, err := command.Settings(cmd, runShortcuts)
			if err != nil {
				return err
			}
			out := cmd.String("out")
			s, err := sample.Run(ctx, c, out, progress.NewDisplay(cmd.Root().ErrWriter))
			if err != nil {
				return err
			}
			if cmd.Bool("json") {
				return command.PrintJSON(cmd.Root().Writer, s)
			}
			_, err = fmt.Fprintf(cmd.Root().Writer, "%s: %d groups (%d trajectories, %d steps) in %d batches\nmean reward %.4f over %d questions; %d groups with no signal; %d tasks set aside\n",
				out, s.Groups, s.Trajectories, s.Steps, s.Batches, s.Reward, s.Questions, s.NoSignalGroups, s.SetAsideFailed)
			return err
		},
	}
}
