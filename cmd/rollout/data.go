package main

import (
	"context"
	"io"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/data"
	"github.com/memroll/memroll/internal/platform/fault"
)

func dataCommand() *cli.Command {
	return &cli.Command{
		Name:        "data",
		Usage:       "download benchmarks; build, generate and describe task files; write demonstrations",
		Description: "Example:\n  rollout data build --input 'data/hotpotqa/train-*.parquet' --out tasks.jsonl\n  rollout data stats tasks.jsonl",
		Commands:    []*cli.Command{dataDownloadCommand(), dataBuildCommand(), dataStatsCommand(), dataSynthCommand(), dataDemosCommand()},
	}
}

func dataBuildCommand() *cli.Command {
	return &cli.Command{
		Name:  "build",
		Usage: "turn a benchmark file into a task file",
		Description: "Reads HotpotQA, 2WikiMultiHopQA, MuSiQue, LoCoMo, LongMemEval, PersonaMem,\n" +
			"the Parquet of AtomMem and MemAgent, and task files. ASearcher, WebWalkerQA,\n" +
			"GAIA, FlashRAG and verl question files give web tasks.\n\n" +
			"Example:\n  rollout data build --input 'data/hotpotqa/train-*.parquet' --out tasks.jsonl --docs 200 --questions 1-10",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "input", Usage: "the benchmark `FILE`, or a folder or glob of shards", TakesFile: true, OnlyOnce: true},
			dataOutFlag(),
		}, dataBuildFlags()...),
		Action: dataAction(func(ctx context.Context, cmd *cli.Command, out string) (data.Written, error) {
			return data.Build(ctx, dataSource(cmd, cmd.String("input")), out, command.Display(cmd).Logger())
		}),
	}
}

func dataOutFlag() cli.Flag {
	return &cli.StringFlag{Name: "out", Usage: "the task `FILE` to write, as JSON Lines", TakesFile: true}
}

func dataBuildFlags() []cli.Flag {
	return []cli.Flag{
		&cli.IntFlag{Name: "docs", Value: 200, Config: decimal, Usage: "`N` documents in a task"},
		&cli.StringFlag{Name: "questions", Value: "1-10", Usage: "questions in a task: a number or a `RANGE`",
			DefaultText: "1-10, and all of a conversation's"},
		&cli.IntFlag{Name: "limit", Config: decimal, Usage: "keep only the first `N` tasks", DefaultText: "all"},
		&cli.Int64Flag{Name: "seed", Value: 42, Config: decimal, Usage: "the seed `N` that groups questions and draws documents"},
		&cli.BoolFlag{Name: "web", Usage: "make a web task of each question of HotpotQA, 2WikiMultiHopQA or MuSiQue"},
		command.JSONFlag(),
	}
}

// dataSource is the input at path, as the flags of dataBuildFlags describe it.
func dataSource(cmd *cli.Command, path string) data.Source {
	return data.Source{
		Path: path, Documents: cmd.Int("docs"), Questions: cmd.String("questions"), Limit: cmd.Int("limit"),
		Seed: cmd.Int64("seed"), Web: cmd.Bool("web"), Given: cmd.IsSet,
	}
}

// dataAction prints what write has written to --out.
func dataAction[T interface{ Print(io.Writer) error }](write func(ctx context.Context, cmd *cli.Command, out string) (T, error)) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		if cmd.Args().Present() {
			return fault.Inputf("unexpected argument %q; put a glob in quotes, and see %s --help", cmd.Args().First(), cmd.FullName())
		}
		written, err := write(ctx, cmd, cmd.String("out"))
		if err != nil {
			return err
		}
		return command.Print(cmd, written)
	}
}
