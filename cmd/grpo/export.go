package main

import (
	"context"
	"math"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:      "export",
		Usage:     "write a run's steps as JSON Lines, Parquet or SFT data",
		ArgsUsage: "DIR",
		Description: "jsonl and parquet have a row for each step, with every column of the batch files. sft has the\n" +
			"prompts and completions of successful trajectories, for `memroll-trainer sft`.\n\n" +
			"Example:\n  grpo export runs/teacher --format sft --out demos.jsonl",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", Usage: "`jsonl|parquet|sft` (default: parquet for a .parquet file, else jsonl)"},
			&cli.StringFlag{Name: "out", Usage: "the `FILE` to write"},
			&cli.FloatFlag{Name: "min-reward", Usage: "keep trajectories with a reward of `X` or more; 0 keeps all", DefaultText: "1 for sft, else all"},
			&cli.StringFlag{Name: "tokenizer", Usage: "the run's tokenizer, `DIR|HUB-ID`, to add each prompt as text"},
			command.JSONFlag(),
		},
		Action: export,
	}
}

func export(ctx context.Context, cmd *cli.Command) error {
	dir, err := runFolderArgument(cmd)
	if err != nil {
		return err
	}
	o := audit.ExportOptions{Format: cmd.String("format"), Out: cmd.String("out")}
	if o.Out == "" || o.Out == "-" {
		return fault.Inputf("give the file to write with --out FILE")
	}
	if math.IsNaN(cmd.Float("min-reward")) {
		return fault.Inputf("--min-reward must be a number, such as 0.5")
	}
	if cmd.IsSet("min-reward") {
		o.MinReward = new(cmd.Float("min-reward"))
	}
	if source := cmd.String("tokenizer"); source != "" {
		o.Tokenizer, err = tokenizer.Load(ctx, source)
		if err != nil {
			return err
		}
	}
	exported, err := audit.Export(ctx, dir, o)
	if err != nil {
		return err
	}
	return command.PrintLine(cmd, exported, exported.Summary())
}
