package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

var evalShortcuts = slices.Concat(
	[]command.Shortcut{
		{Flag: "tasks", Key: "eval.files", Usage: "a task `FILE` or a raw benchmark file; repeat for several datasets"},
		{Flag: "system", Key: "eval.systems", Usage: "a `LIST` of memory systems, such as crud,rag (default: crud)"},
		{Flag: "docs", Key: "eval.documents", Usage: "build tasks at each of a `LIST` of sizes, such as 200,800"},
		{Flag: "limit", Key: "eval.limit", Usage: "take only the first `N` tasks of each file"},
		{Flag: "repeats", Key: "eval.repeats", Usage: "play each task `N` times, which gives pass@k"},
		{Flag: "seeds", Key: "eval.seeds", Usage: "play, and with ablate --train also train, under `N` seeds, and give the mean and the spread"},
		{Flag: "temperature", Key: "eval.temperature", Usage: "sample at `T`; 0 is greedy"},
		{Flag: "judge", Key: "judge.url", Usage: "the judge's `URL`; its verdict then decides what is correct"},
		{Flag: "answerer", Key: "systems.answerer.url", Usage: "the `URL` of a fixed second model that answers from each system's units"},
		{Flag: "reranker", Key: "systems.reranker.url", Usage: "the `URL` of rag's reranker (default: ranks are fused)"},
	},
	command.CommonExcept("tasks", "judge", "group-size", "groups-per-batch"),
)

func evalFlags(shortcuts []command.Shortcut, own ...cli.Flag) []cli.Flag {
	oracle := &cli.BoolFlag{Name: "oracle", Usage: "also answer each question from the units made from its evidence"}
	asSeeds := &cli.BoolFlag{Name: "as-seeds", Usage: "take the runs of several --checkpoint as seeds, and give the mean and the spread"}
	out := &cli.StringFlag{
		Name: "out", Usage: "the results' `DIR`, whose answers are reused", DefaultText: "a new temporary folder", Validator: command.MustName("folder"),
	}
	return command.SettingsFlags(shortcuts, slices.Concat(command.DryRunFlags(), own, []cli.Flag{asSeeds, oracle, out, command.JSONFlag()})...)
}

// evaluateIn calls run with the folder for the results. One that the user did not
// name is kept too, unless it stays empty, so that --out can go on from it.
func evaluateIn(cmd *cli.Command, run func(dir string) (eval.Summary, error)) (_ command.Result, err error) {
	dir := cmd.String("out")
	if dir == "" {
		dir, err = os.MkdirTemp("", "rollout-"+cmd.Name+"-")
		if err != nil {
			return nil, fault.Inputf("%w; name a folder for the results with --out", err)
		}
		defer os.Remove(dir)
		fmt.Fprintf(cmd.Root().ErrWriter, "the results go to a temporary folder; to reuse them, add --out %s\n", dir)
	}
	s, err := run(dir)
	if err != nil {
		return nil, err
	}
	return command.Line{Value: s, Text: s.Text(dir)}, nil
}

func evalCommand() *cli.Command {
	return &cli.Command{
		Name:      "eval",
		Usage:     "score memory systems and checkpoints",
		ArgsUsage: "[MORE-CHECKPOINTS…]",
		Description: `Without --policy it starts its own servers. Running it again in the same folder
reuses every answer whose weights and settings are the same. Examples:

   rollout eval --tasks dev.jsonl --checkpoint runs/first --out evals/first
   rollout eval --config atommem --tasks data/hotpotqa/validation-00000-of-00001.parquet \
     --docs 200,800 --system crud,rag --policy localhost:8000 --embedder localhost:8100 --out evals/tax`,
		Flags: evalFlags(evalShortcuts,
			&cli.StringSliceFlag{Name: "checkpoint", Usage: "a checkpoint's `DIR`, or a run's for all of its checkpoints; repeatable"}),
		Action: command.WithSettings(runEval),
	}
}

func runEval(ctx context.Context, cmd *cli.Command, c config.Config) (command.Result, error) {
	checkpoints, err := checkpointPaths(cmd)
	if err != nil {
		return nil, err
	}
	newPlan := eval.NewPlan
	if cmd.Bool("as-seeds") {
		newPlan = eval.NewPlanOfSeeds
	}
	p, err := newPlan(withOracle(cmd, c), checkpoints, command.Given(cmd))
	if err != nil {
		return nil, err
	}
	dry, elsewhere, err := command.DryRun(cmd, false)
	if err != nil {
		return nil, err
	}
	if dry {
		return eval.Preview(ctx, p, elsewhere)
	}
	return evaluateIn(cmd, func(dir string) (eval.Summary, error) {
		return eval.Run(ctx, p, dir, command.Display(cmd))
	})
}

// checkpointPaths takes in what a shell's pattern leaves after --checkpoint.
func checkpointPaths(cmd *cli.Command) ([]string, error) {
	if cmd.Args().Present() && !cmd.IsSet("checkpoint") {
		return nil, command.Unexpected(cmd.Args().First())
	}
	paths := append(cmd.StringSlice("checkpoint"), cmd.Args().Slice()...)
	if cmd.Bool("as-seeds") && len(paths) < 2 {
		return nil, fault.Inputf("--as-seeds needs a --checkpoint for each of at least two runs; --seeds N samples one model under several seeds")
	}
	return paths, nil
}

func withOracle(cmd *cli.Command, c config.Config) config.Config {
	if cmd.IsSet("oracle") {
		c.Eval.Oracle = cmd.Bool("oracle")
	}
	return c
}

var ablateShortcuts = slices.Concat(evalShortcuts, []command.Shortcut{
	{Flag: "train-tasks", Key: "tasks.files", Usage: "with --train, a `FILE` of tasks to train on; repeatable"},
	{Flag: "batches", Key: "train.batches", Usage: "with --train, train each variant for `N` batches"},
})

func ablateCommand() *cli.Command {
	return &cli.Command{
		Name:      "ablate",
		Usage:     "measure what each operation or setting is worth",
		ArgsUsage: "[MORE-CHECKPOINTS…]",
		Description: `By default it drops each operation in turn, on the same tasks and seeds. Examples:

   rollout ablate --tasks dev.jsonl --checkpoint runs/first --out evals/drops
   rollout ablate --tasks dev.jsonl --checkpoint runs/first --out evals/sweep \
     --sweep env.chunk_tokens=2048,4096 --sweep env.top_k=3,6,12
   rollout ablate --config atommem --policy localhost:8000 --tasks dev.jsonl \
     --train --train-tasks train.jsonl --batches 200 --out evals/retrained`,
		Flags: evalFlags(ablateShortcuts,
			&cli.StringSliceFlag{Name: "checkpoint", Usage: "a checkpoint's `DIR`, or a run's for its last checkpoint; repeatable with --as-seeds"},
			&cli.StringSliceFlag{Name: "variant", Usage: "a `LIST` of built-in variants, such as no-update,no-delete, or one of your own as NAME:key=value; repeatable"},
			&cli.StringSliceFlag{Name: "sweep", Usage: "a variant for each value, `key=value,value…`; several sweeps are crossed"},
			&cli.BoolFlag{Name: "train", Usage: "retrain each variant, after showing the cost"},
			&cli.BoolFlag{Name: "yes", Usage: "with --train, accept the cost without being asked"}),
		Action: command.WithSettings(runAblate),
	}
}

func runAblate(ctx context.Context, cmd *cli.Command, c config.Config) (command.Result, error) {
	for _, flag := range []string{"train-tasks", "batches"} {
		if cmd.IsSet(flag) && !cmd.Bool("train") {
			return nil, fault.Inputf("--%s is for --train", flag)
		}
	}
	dry, elsewhere, err := command.DryRun(cmd, false)
	if err != nil {
		return nil, err
	}
	if cmd.Bool("train") && !dry && !cmd.IsSet("out") {
		return nil, fault.Inputf("--train needs a folder to keep its runs in; add --out DIR")
	}
	approve := func(b ablate.Bill) error {
		err := b.Print(cmd.Root().ErrWriter)
		if err != nil || cmd.Bool("yes") || command.Confirm(ctx, cmd, "Go on?") {
			return err
		}
		return cmp.Or(ctx.Err(), fault.Inputf("nothing was trained; add --yes to accept this cost"))
	}
	o := ablate.Options{Variants: cmd.StringSlice("variant"), Sweeps: cmd.StringSlice("sweep"), Given: command.Given(cmd), Train: cmd.Bool("train"), Approve: approve}
	checkpoints, err := checkpointPaths(cmd)
	switch {
	case err != nil:
		return nil, err
	case cmd.Bool("as-seeds"):
		o.SeedRuns = checkpoints
	case len(checkpoints) > 1:
		return nil, fault.Inputf("an ablation takes one --checkpoint; add --as-seeds if these runs are seeds of one setting")
	case len(checkpoints) == 1:
		o.Checkpoint = checkpoints[0]
	}
	if dry {
		return ablate.Preview(ctx, withOracle(cmd, c), o, elsewhere)
	}
	return evaluateIn(cmd, func(dir string) (eval.Summary, error) {
		return ablate.Run(ctx, withOracle(cmd, c), o, dir, command.Display(cmd))
	})
}
