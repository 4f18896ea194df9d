package main

import (
	"cmp"
	"context"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/doctor"
	"github.com/memroll/memroll/internal/config"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "check servers, tokenizer, data and GPUs before GPU hours are spent",
		Description: `It takes the flags of the run that you plan, and writes nothing. Example:

   rollout doctor --config atommem --tasks tasks.jsonl --policy localhost:8000 --embedder localhost:8100`,
		Flags: command.SettingsFlags(runShortcuts, command.JSONFlag(), &cli.StringFlag{Name: "out", Hidden: true}),
		Action: command.WithSettings(func(ctx context.Context, cmd *cli.Command, c config.Config) error {
			report, err := doctor.Run(ctx, c)
			if err != nil {
				return err
			}
			report.Trainer(ctx, c)
			return cmp.Or(report.Err, command.Print(cmd, report))
		}),
	}
}
