package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

var ablateShortcuts = slices.Concat(evalShortcuts, []command.Shortcut{
	{Flag: "train-tasks", Key: "tasks.files", Usage: "with --train, a `FILE` of tasks to train on; repeatable"},
	{Flag: "batches", Key: "train.batches", Usage: "with --train, train each variant for `N` batches"},
})

func ablateCommand() *cli.Command {
	return &cli.Command{
		Name:  "ablate",
		Usage: "measure what each operation or setting is worth",
		Description: `By default it drops each operation in turn, on the same tasks and seeds. Examples:

   rollout ablate --tasks dev.jsonl --checkpoint runs/first --out evals/drops
   rollout ablate --tasks dev.jsonl --checkpoint runs/first --out evals/sweep \
     --sweep env.chunk_tokens=2048,4096 --sweep env.top_k=3,6,12
   rollout ablate --config atommem --policy localhost:8000 --tasks dev.jsonl \
     --train --train-tasks train.jsonl --batches 200 --out evals/retrained`,
		Flags: evalFlags(ablateShortcuts,
			&cli.StringFlag{Name: "checkpoint", Usage: "a checkpoint's `DIR`, or a run's for its last checkpoint", OnlyOnce: true},
			&cli.StringSliceFlag{Name: "variant", Usage: "a `LIST` of built-in variants, such as no-update,no-delete, or one of your own as NAME:key=value; repeatable"},
			&cli.StringSliceFlag{Name: "sweep", Usage: "a variant for each value, `key=value,value…`; several sweeps are crossed"},
			&cli.BoolFlag{Name: "train", Usage: "retrain each variant, after showing the cost"},
			&cli.BoolFlag{Name: "yes", Usage: "with --train, accept the cost without being asked"}),
		Action: command.WithSettings(runAblate),
	}
}

func runAblate(ctx context.Context, cmd *cli.Command, c config.Config) error {
	for _, flag := range []string{"train-tasks", "batches"} {
		if cmd.IsSet(flag) && !cmd.Bool("train") {
			return fault.Inputf("--%s is for --train", flag)
		}
	}
	approve := func(b ablate.Bill) error {
		err := b.Print(cmd.Root().ErrWriter)
		if err != nil || cmd.Bool("yes") || command.Confirm(ctx, cmd, "Go on?") {
			return err
		}
		return cmp.Or(ctx.Err(), fault.Inputf("nothing was trained; add --yes to accept this cost"))
	}
	s, err := ablate.Run(ctx, withOracle(cmd, c), ablate.Options{
		Variants: cmd.StringSlice("variant"), Sweeps: cmd.StringSlice("sweep"), Checkpoint: cmd.String("checkpoint"),
		Given: command.Given(cmd), Train: cmd.Bool("train"), Approve: approve,
	}, cmd.String("out"), command.Display(cmd))
	if err != nil {
		return err
	}
	return printEvaluation(cmd, s)
}
