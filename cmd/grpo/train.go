package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
)

var trainShortcuts = slices.Concat(command.Common, command.Sampling, []command.Shortcut{
	{Flag: "eval-tasks", Key: "eval.files", Usage: "a `FILE` of held-out tasks, scored before, during and after; repeatable"},
	{Flag: "batches", Key: "train.batches", Usage: "train until policy version `N`"},
})

func trainCommand() *cli.Command {
	return &cli.Command{
		Name:      "train",
		Usage:     "train a memory policy with GRPO",
		ArgsUsage: "[MORE-TASK-FILES…]",
		Description: `It starts the trainer and, without --policy, a local server for --model.
Running the same command again resumes. Examples:

   grpo train --config cpu --model HuggingFaceTB/SmolLM2-135M-Instruct \
     --tasks train.jsonl --eval-tasks dev.jsonl --batches 2 --out runs/small
   grpo train --config atommem --policy localhost:8000 --embedder localhost:8100 \
     --tasks train.jsonl --eval-tasks dev.jsonl --batches 200 --out runs/paper`,
		Flags: append(command.SettingsFlags(trainShortcuts), command.OutFlag(), command.JSONFlag(),
			&cli.BoolFlag{Name: "dry-run", Usage: "print the batches, calls and tokens that the run will take, and do nothing"}),
		Action: runTrain,
	}
}

func runTrain(ctx context.Context, cmd *cli.Command) error {
	c, err := command.Settings(cmd, trainShortcuts)
	if err != nil {
		return err
	}
	if err := checkHeldOutArguments(cmd); err != nil {
		return err
	}
	c.Tasks.Files = append(c.Tasks.Files, cmd.Args().Slice()...)
	w, out := cmd.Root().Writer, cmd.String("out")
	if cmd.Bool("dry-run") {
		plan, err := train.DryRun(ctx, c)
		switch {
		case err != nil:
			return err
		case cmd.Bool("json"):
			return command.PrintJSON(w, plan)
		}
		return plan.Print(w)
	}
	s, err := train.Run(ctx, c, out, progress.NewDisplay(cmd.Root().ErrWriter))
	if err != nil {
		return err
	}
	if cmd.Bool("json") {
		return command.PrintJSON(w, s)
	}
	if s.EvalBefore != nil && s.EvalAfter != nil {
		fmt.Fprintf(w, "held-out reward: %.3f before, %.3f after; the best is %.3f, at version %d\n", *s.EvalBefore, *s.EvalAfter, *s.EvalBest, *s.BestVersion)
	}
	idle := ""
	if s.BatchesMoved != nil && *s.BatchesMoved < s.Batches {
		idle = fmt.Sprintf(", of which %d moved the weights", *s.BatchesMoved)
	}
	_, err = fmt.Fprintf(w, "%d batches trained%s; the weights are in %s\n", s.Batches, idle, filepath.Join(out, s.Checkpoint))
	return err
}

// checkHeldOutArguments refuses `--eval-tasks A B`, which is what a shell makes
// of a pattern. B would be trained on, as every argument with no flag is.
func checkHeldOutArguments(cmd *cli.Command) error {
	typed := cmd.Root().Args().Slice()
	for i, arg := range typed {
		flag, _, joined := strings.Cut(arg, "=")
		next := i + 2
		if joined {
			next--
		}
		if (flag == "--eval-tasks" || flag == "-eval-tasks") && next < len(typed) && slices.Contains(cmd.Args().Slice(), typed[next]) {
			return fault.Inputf("%s follows the file of --eval-tasks, but would be trained on; put --eval-tasks or --tasks before it, or quotes around a pattern", typed[next])
		}
	}
	return nil
}
