package main

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

var trainShortcuts = slices.Concat(command.Common, command.Sampling, []command.Shortcut{
	{Flag: "eval-tasks", Key: "eval.files", Usage: "a `FILE` of held-out tasks, scored before, during and after; repeatable"},
	{Flag: "batches", Key: "train.batches", Usage: "train until policy version `N`"},
	{Flag: "stage", Key: "train.stages", Usage: "a `STAGE` that comes before --tasks, such as documents=50,until_reward=0.6 or files=easy.jsonl,until_batch=20; repeatable"},
	{Flag: "wandb", Key: "track.wandb_project", Usage: "also log to this Weights & Biases `PROJECT`"},
})

func trainCommand() *cli.Command {
	return &cli.Command{
		Name:      "train",
		Usage:     "train a memory policy with GRPO",
		ArgsUsage: "[MORE-TASK-FILES…]",
		Description: `It starts the trainer and, without --policy, servers for --model. Running the same
command again resumes. --dry-run also counts the run's calls and tokens. Examples:

   grpo train --config cpu --model HuggingFaceTB/SmolLM2-135M-Instruct \
     --tasks train.jsonl --eval-tasks dev.jsonl --batches 2 --out runs/small
   grpo train --config atommem --model Qwen/Qwen3-8B \
     --tasks train.jsonl --eval-tasks dev.jsonl --batches 200 --out runs/paper
   grpo train --config one-gpu --model Qwen/Qwen3-1.7B --dry-run --gpus 1 --gpu-memory 24`,
		Flags:  command.SettingsFlags(trainShortcuts, append([]cli.Flag{command.OutUnlessDryRun(), command.JSONFlag()}, command.DryRunFlags()...)...),
		Action: command.WithSettings(runTrain),
	}
}

func runTrain(ctx context.Context, cmd *cli.Command, c config.Config) (command.Result, error) {
	if err := checkHeldOutArguments(cmd); err != nil {
		return nil, err
	}
	c.Tasks.Files = append(c.Tasks.Files, cmd.Args().Slice()...)
	dry, elsewhere, err := command.DryRun(cmd, true)
	if err != nil {
		return nil, err
	}
	if dry {
		return train.NewPreview(ctx, c, elsewhere)
	}
	s, err := train.Run(ctx, c, cmd.String("out"), command.Display(cmd))
	if err != nil {
		return nil, err
	}
	return command.Line{Value: s, Text: s.Text(cmd.String("out"))}, nil
}

// checkHeldOutArguments refuses `--eval-tasks A B`, which is what a shell makes
// of a pattern, and `--stage eval_files=A B`. B would be trained on, as every
// argument with no flag is.
func checkHeldOutArguments(cmd *cli.Command) error {
	typed := cmd.Root().Args().Slice()
	for i, arg := range typed {
		flag, _, joined := strings.Cut(arg, "=")
		next := i + 2
		if joined {
			next--
		}
		if next >= len(typed) || !slices.Contains(cmd.Args().Slice(), typed[next]) {
			continue
		}
		switch flag {
		case "--eval-tasks", "-eval-tasks":
			return fault.Inputf("%s follows the file of --eval-tasks, but would be trained on; put --eval-tasks or --tasks before it, or quotes around a pattern", typed[next])
		case "--stage", "-stage":
			return fault.Inputf("%s follows a --stage, but would be trained on in the last stage; join it to the stage with a comma, or put --tasks before it", typed[next])
		}
	}
	return nil
}
