package main

import (
	"cmp"
	"context"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/doctor"
	"github.com/memroll/memroll/internal/inference/probe"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "check servers, tokenizer, data and GPUs before GPU hours are spent",
		Description: `It takes the flags of the run that you plan, and writes nothing. Example:

   rollout doctor --config atommem --tasks tasks.jsonl --policy localhost:8000 --embedder localhost:8100`,
		Flags: append(command.SettingsFlags(runShortcuts), command.JSONFlag(), &cli.StringFlag{Name: "out", Hidden: true}),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			c, err := command.Settings(cmd, runShortcuts)
			if err != nil {
				return err
			}
			report, err := doctor.Run(ctx, c)
			if err != nil {
				return err
			}
			report.Trainer(ctx, c)
			if cmd.Bool("json") {
				err = command.PrintJSON(cmd.Root().Writer, map[string]any{"ok": report.Err == nil, "checks": report.Checks})
			} else {
				err = probe.Print(cmd.Root().Writer, report.Checks)
			}
			return cmp.Or(report.Err, err)
		},
	}
}
