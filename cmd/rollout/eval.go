package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/eval"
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
		{Flag: "temperature", Key: "eval.temperature", Usage: "sample at `T`; 0 is greedy"},
		{Flag: "judge", Key: "judge.url", Usage: "the judge's `URL`; its verdict then decides what is correct"},
		{Flag: "answerer", Key: "systems.answerer.url", Usage: "the `URL` of a fixed second model that answers from each system's units"},
		{Flag: "reranker", Key: "systems.reranker.url", Usage: "the `URL` of rag's reranker (default: ranks are fused)"},
	},
	commonExcept("tasks", "judge", "group-size", "groups-per-batch"),
)

func evalFlags(shortcuts []command.Shortcut, own ...cli.Flag) []cli.Flag {
	oracle := &cli.BoolFlag{Name: "oracle", Usage: "also answer each question from the units made from its evidence"}
	return command.SettingsFlags(shortcuts, append(own, oracle, command.OutFlag(), command.JSONFlag())...)
}

func evalCommand() *cli.Command {
	return &cli.Command{
		Name:      "eval",
		Usage:     "score memory systems and checkpoints",
		ArgsUsage: "[MORE-CHECKPOINTS…]",
		Description: `Without --policy it starts a local server. Running it again in the same folder
reuses every answer whose weights and settings are the same. Examples:

   rollout eval --tasks dev.jsonl --checkpoint runs/first --out evals/first
   rollout eval --config atommem --tasks data/hotpotqa/validation-00000-of-00001.parquet \
     --docs 200,800 --system crud,rag --policy localhost:8000 --embedder localhost:8100 --out evals/tax`,
		Flags: evalFlags(evalShortcuts,
			&cli.StringSliceFlag{Name: "checkpoint", Usage: "a checkpoint's `DIR`, or a run's for all of its checkpoints; repeatable"}),
		Action: command.WithSettings(runEval),
	}
}

func runEval(ctx context.Context, cmd *cli.Command, c config.Config) error {
	if cmd.Args().Present() && !cmd.IsSet("checkpoint") {
		return fault.Inputf("unexpected argument %q; each file needs its flag, as in --tasks A --tasks B", cmd.Args().First())
	}
	p, err := eval.NewPlan(withOracle(cmd, c), append(cmd.StringSlice("checkpoint"), cmd.Args().Slice()...), command.Given(cmd))
	if err != nil {
		return err
	}
	s, err := eval.Run(ctx, p, cmd.String("out"), command.Display(cmd))
	if err != nil {
		return err
	}
	return printEvaluation(cmd, s)
}

func withOracle(cmd *cli.Command, c config.Config) config.Config {
	if cmd.IsSet("oracle") {
		c.Eval.Oracle = cmd.Bool("oracle")
	}
	return c
}

func printEvaluation(cmd *cli.Command, s eval.Summary) error {
	return command.PrintLine(cmd, s, s.Text(cmd.String("out")))
}
