package main

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/data"
	"github.com/memroll/memroll/internal/data/download"
	"github.com/memroll/memroll/internal/inference/tokenizer"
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
		Flags: command.SettingsFlags(demosShortcuts,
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

func dataDownloadCommand() *cli.Command {
	return &cli.Command{
		Name:      "download",
		Usage:     "fetch a benchmark from its publisher",
		ArgsUsage: strings.Join(download.Names(), "|"),
		Description: "Shows the licence, and prints the files' paths. The same command resumes.\n\n" +
			"Example:\n  rollout data download hotpotqa",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "out", Usage: "the `DIR` to fill", DefaultText: "data/NAME", TakesFile: true},
			&cli.StringFlag{Name: "mirror", Usage: "take each file from `URL`/NAME/FILE instead"},
			command.JSONFlag(),
		},
		Action: dataDownload,
	}
}

func dataDownload(ctx context.Context, cmd *cli.Command) error {
	set, err := download.Find(strings.Join(cmd.Args().Slice(), " "))
	if err == nil && cmd.IsSet("mirror") {
		err = set.UseMirror(cmd.String("mirror"))
	}
	if err != nil {
		return err
	}
	paths, err := set.Get(ctx, cmd.String("out"), command.Display(cmd))
	if err != nil {
		return err
	}
	return command.PrintLine(cmd, map[string]any{"files": paths, "licence": set.Licence, "home": set.Home}, strings.Join(paths, "\n"))
}
