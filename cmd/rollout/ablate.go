package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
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
		Action: func(ctx context.Context, cmd *cli.Command) error {
			c, given, err := evalSettings(cmd, ablateShortcuts)
			if err != nil {
				return err
			}
			for _, flag := range []string{"train-tasks", "batches"} {
				if cmd.IsSet(flag) && !cmd.Bool("train") {
					return fault.Inputf("--%s is for --train", flag)
				}
			}
			s, err := ablate.Run(ctx, c, ablate.Options{
				Variants: cmd.StringSlice("variant"), Sweeps: cmd.StringSlice("sweep"), Checkpoint: cmd.String("checkpoint"), Given: given,
				Train: cmd.Bool("train"), Approve: func(b ablate.Bill) error { return approveBill(ctx, cmd, b) },
			}, cmd.String("out"), progress.NewDisplay(cmd.Root().ErrWriter))
			if err != nil {
				return err
			}
			return printEvaluation(cmd, s)
		},
	}
}

func approveBill(ctx context.Context, cmd *cli.Command, b ablate.Bill) error {
	w := cmd.Root().ErrWriter
	if err := b.Print(w); err != nil || cmd.Bool("yes") {
		return err
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprint(w, "Go on? [y/N] ")
		replies := make(chan string, 1)
		go func() {
			reply, _ := bufio.NewReader(os.Stdin).ReadString('\n')
			replies <- strings.ToLower(strings.TrimSpace(reply))
		}()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case reply := <-replies:
			if reply == "y" || reply == "yes" {
				return nil
			}
		}
	}
	return fault.Inputf("nothing was trained; add --yes to accept this cost")
}
