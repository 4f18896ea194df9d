package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/data"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
)

func dataStatsCommand() *cli.Command {
	return &cli.Command{
		Name:      "stats",
		Usage:     "check a task or benchmark file and describe its tasks",
		ArgsUsage: "FILE",
		Description: "A benchmark file is described by the tasks that would be built from it.\n\n" +
			"Example:\n  rollout data stats tasks.jsonl --tokenizer Qwen/Qwen3-8B",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "input", Aliases: []string{"tasks"}, Usage: "the `FILE`, if it is not given as an argument", TakesFile: true, OnlyOnce: true},
			&cli.StringFlag{Name: "tokenizer", Usage: "also count tokens, with the tokenizer in this `DIR` or hub id"},
		}, dataBuildFlags()...),
		Action: dataStats,
	}
}

func dataStats(ctx context.Context, cmd *cli.Command) (err error) {
	paths := cmd.Args().Slice()
	if cmd.IsSet("input") {
		paths = append(paths, cmd.String("input"))
	}
	if len(paths) != 1 {
		return fault.Inputf("name one file, folder or quoted glob; see %s --help", cmd.FullName())
	}
	var tok *tokenizer.Tokenizer
	if cmd.IsSet("tokenizer") {
		tok, err = tokenizer.Load(ctx, cmd.String("tokenizer"))
		if err != nil {
			return err
		}
	}
	stats, err := data.Describe(ctx, dataSource(cmd, paths[0]), tok, command.Display(cmd).Logger())
	if err != nil {
		return err
	}
	return command.Print(cmd, stats)
}
