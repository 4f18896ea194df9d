package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/data"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/download"
	"github.com/memroll/memroll/internal/data/synth"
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
		Action: command.Printing(func(ctx context.Context, cmd *cli.Command) (command.Result, error) {
			return data.Build(ctx, dataSource(cmd, cmd.String("input")), cmd.String("out"), command.Display(cmd).Logger())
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
		Action: command.Printing(dataStats),
	}
}

func dataStats(ctx context.Context, cmd *cli.Command) (_ command.Result, err error) {
	paths := cmd.Args().Slice()
	if cmd.IsSet("input") {
		paths = append(paths, cmd.String("input"))
	}
	if len(paths) != 1 {
		return nil, fault.Inputf("name one file, folder or quoted glob; see %s --help", cmd.FullName())
	}
	var tok *tokenizer.Tokenizer
	if cmd.IsSet("tokenizer") {
		tok, err = tokenizer.Load(ctx, cmd.String("tokenizer"))
		if err != nil {
			return nil, err
		}
	}
	return data.Describe(ctx, dataSource(cmd, paths[0]), tok, command.Display(cmd).Logger())
}

var demosShortcuts = slices.Concat(
	command.CommonExcept("policy", "model", "api", "tokenizer", "judge", "concurrency", "group-size", "groups-per-batch"),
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
		Action: command.WithSettings(func(ctx context.Context, cmd *cli.Command, c config.Config) (command.Result, error) {
			return data.Demos(ctx, c, cmd.String("out"), command.Display(cmd).Logger())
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
		Action: command.Printing(dataDownload),
	}
}

func dataDownload(ctx context.Context, cmd *cli.Command) (command.Result, error) {
	set, err := download.Find(strings.Join(cmd.Args().Slice(), " "))
	if err == nil && cmd.IsSet("mirror") {
		err = set.UseMirror(cmd.String("mirror"))
	}
	if err != nil {
		return nil, err
	}
	paths, err := set.Get(ctx, cmd.String("out"), command.Display(cmd))
	if err != nil {
		return nil, err
	}
	return command.Line{Value: map[string]any{"files": paths, "licence": set.Licence, "home": set.Home}, Text: strings.Join(paths, "\n")}, nil
}

func dataSynthCommand() *cli.Command {
	d, _ := synth.Preset("default")
	tiny, _ := synth.Preset("tiny")
	defaults := func(usual, inTiny any) string { return fmt.Sprintf("%v; tiny: %v", usual, inTiny) }
	// o is the chosen preset, and then each flag that is given changes it.
	var o synth.Options
	count := func(name string, option *int, usual any, inTiny int, usage string) cli.Flag {
		return &cli.IntFlag{Name: name, Usage: usage, Config: decimal, DefaultText: defaults(usual, inTiny), Action: assign(option)}
	}
	share := func(name string, option *float64, usual, inTiny float64, usage string) cli.Flag {
		return &cli.FloatFlag{Name: name, Usage: usage, DefaultText: defaults(usual, inTiny), Action: assign(option)}
	}
	return &cli.Command{
		Name:  "synth",
		Usage: "generate fact-tracking tasks",
		Description: "Each document states, supersedes or retracts one fact. Questions ask about the present and the past.\n" +
			"The preset changes lists 3 people of 8. Then one moves and another is withdrawn, and each is asked about.\n" +
			"The preset forget tells 24 details of 8 people, and asks in varied words to have 3 forgotten.\n\n" +
			"Example:\n  rollout data synth --facts 400 --filler 1000 --out train.jsonl\n" +
			"  rollout data synth --facts 400 --filler 1000 --split eval --tasks 200 --out eval.jsonl",
		Flags: []cli.Flag{
			dataOutFlag(),
			&cli.StringFlag{Name: "preset", Value: "default", Usage: "the `NAME` of the other flags' defaults: default, tiny, changes or forget"},
			&cli.IntFlag{Name: "tasks", Aliases: []string{"limit"}, Value: d.Tasks, Config: decimal, Usage: "write `N` tasks"},
			&cli.StringFlag{Name: "split", Value: d.Split, Usage: "the `NAME` train or eval; the two never share a task"},
			&cli.Int64Flag{Name: "seed", Value: d.Seed, Config: decimal, Usage: "the seed `N`"},
			count("facts", &o.Facts, d.Facts, tiny.Facts, "`N` documents with a fact in a task"),
			count("filler", &o.Filler, d.Filler, tiny.Filler, "`N` more documents with no fact"),
			count("names", &o.Names, "as many as facts, at least 64", tiny.Names, "draw people from `N` names"),
			count("relations", &o.Relations, d.Relations, tiny.Relations, "use the first `N` of: home, work, language, pet"),
			count("values", &o.Values, d.Values, tiny.Values, "draw from `N` values for each relation"),
			share("superseded", &o.Superseded, d.Superseded, tiny.Superseded, "the `SHARE` of facts that a later one replaces"),
			share("retracted", &o.Retracted, d.Retracted, tiny.Retracted, "the `SHARE` of facts that are later withdrawn"),
			count("questions", &o.Questions, d.Questions, tiny.Questions, "`N` questions in a task"),
			share("past", &o.Past, d.Past, tiny.Past, "the `SHARE` of questions about what a changed fact used to be"),
			share("changed", &o.Changed, d.Changed, tiny.Changed, "the `SHARE` of questions about what a changed fact is now"),
			&cli.IntFlag{Name: "events", Usage: "in the preset changes, `N` of its two events", Config: decimal, DefaultText: "2", Action: assign(&o.Events)},
			&cli.BoolFlag{Name: "plain", Usage: "write lower case without punctuation", DefaultText: defaults(d.Plain, tiny.Plain), Action: assign(&o.Plain)},
			command.JSONFlag(),
		},
		Before: func(ctx context.Context, cmd *cli.Command) (_ context.Context, err error) {
			o, err = synth.Preset(cmd.String("preset"))
			return ctx, err
		},
		Action: command.Printing(func(ctx context.Context, cmd *cli.Command) (command.Result, error) {
			o.Tasks, o.Split, o.Seed = cmd.Int("tasks"), cmd.String("split"), cmd.Int64("seed")
			fitted, err := o.FitTo(cmd.IsSet)
			if err != nil {
				return nil, err
			}
			return data.Synth(ctx, fitted, cmd.String("out"))
		}),
	}
}

// assign stores a flag's value only if the flag is given.
func assign[T any](option *T) func(context.Context, *cli.Command, T) error {
	return func(_ context.Context, _ *cli.Command, value T) error {
		*option = value
		return nil
	}
}
