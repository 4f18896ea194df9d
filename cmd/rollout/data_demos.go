package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/data"
)

var demosShortcuts = slices.Concat(
	commonExcept("policy", "model", "api", "tokenizer", "judge", "concurrency", "group-size", "groups-per-batch"),
	[]command.Shortcut{
		{Flag: "tokenizer", Key: "policy.tokenizer", Usage: "the tokenizer of the model to be trained, `DIR|HUB-ID`"},
		{Flag: "limit", Key: "tasks.limit", Usage: "take only the first `N` tasks of each file"},
	})

func dataDemosCommand() *cli.Command {
	return &cli.Command{
		Name:  "demos",
		Usage: "write demonstrations for a warm start, with no teacher model",
		Description: "A script plays each task from its evidence labels. Give it the settings that training will have.\n\n" +
			"Example:\n  rollout data demos --config cpu --tasks train.jsonl --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --out demos.jsonl",
		Flags: append(command.SettingsFlags(demosShortcuts),
			&cli.StringFlag{Name: "out", Usage: "the `FILE` to write, for memroll-trainer sft", TakesFile: true}, command.JSONFlag()),
		Action: dataAction(func(ctx context.Context, cmd *cli.Command, out string) (data.Demonstrated, error) {
			c, err := command.Settings(cmd)
			if err != nil {
				return data.Demonstrated{}, err
			}
			return data.Demos(ctx, c, out, command.Display(cmd).Logger())
		}),
	}
}
