package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
)

// onRunFolder makes the action of a command whose one argument is a run folder.
func onRunFolder(run func(ctx context.Context, cmd *cli.Command, dir string) (command.Result, error)) cli.ActionFunc {
	return command.Printing(func(ctx context.Context, cmd *cli.Command) (command.Result, error) {
		if cmd.NArg() != 1 || cmd.Args().First() == "" {
			return nil, fault.Inputf("give one run folder, as in `%s runs/hotpot`; see %[1]s --help", cmd.FullName())
		}
		return run(ctx, cmd, cmd.Args().First())
	})
}

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "check a run folder; exit 1 if anything is wrong",
		ArgsUsage: "DIR",
		Description: "Reads every batch, recomputes its rewards, advantages and metrics, and checks that each place\n" +
			"is in one batch or on record. It changes nothing, and can run beside the run.\n\n" +
			"Example:\n  grpo verify runs/hotpot",
		Flags:  []cli.Flag{command.JSONFlag()},
		Action: onRunFolder(verify),
	}
}

func verify(ctx context.Context, cmd *cli.Command, dir string) (command.Result, error) {
	v, err := audit.Verify(ctx, dir)
	if err != nil {
		return nil, err
	}
	if !v.OK {
		_ = command.Print(cmd, v) // the failed check is the error to report
		return nil, fmt.Errorf("%s failed the check: %s", dir, v.Problems[0])
	}
	return v, nil
}

func scoreCommand() *cli.Command {
	return &cli.Command{
		Name:      "score",
		Usage:     "score a run's stored groups again, and compare",
		ArgsUsage: "DIR",
		Description: "Scores the stored answers against the tasks stored with them. DIR is never changed; --out writes\n" +
			"a new run folder that a trainer can use. A function is run only if --set names it.\n\n" +
			"Example:\n  grpo score runs/hotpot --metric f1 --out runs/hotpot-f1",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "metric", Usage: command.Choices("reward.metric") + " (default: the run's)"},
			&cli.StringFlag{Name: "advantage", Usage: command.Choices("reward.advantage") + " (default: the run's)"},
			&cli.StringSliceFlag{Name: "set", Usage: "change a setting under reward, hooks or judge, `key=value`; repeatable"},
			&cli.StringFlag{Name: "tokenizer", Usage: "the run's tokenizer, `DIR|HUB-ID`, if it is needed and not found"},
			&cli.StringFlag{Name: "judge", Usage: "the judge's `URL`; makes its verdict the reward"},
			&cli.StringFlag{Name: "judge-model", Usage: "the judge's `NAME` on the server (default: the one served)"},
			&cli.StringFlag{Name: "concurrency", Usage: "`N` judge requests in flight"},
			&cli.StringFlag{Name: "out", Usage: "write the re-scored run to a new `DIR`"},
			command.JSONFlag(),
		},
		Action: onRunFolder(score),
	}
}

// scoreSettings returns the settings that the command line gives, and the keys of --set.
func scoreSettings(cmd *cli.Command) (c config.Config, given []string, _ error) {
	c = config.Default()
	c.Reward.Metric, c.Reward.Advantage = "", "" // which stands for the run's
	c.Judge.URL = os.Getenv("MEMROLL_JUDGE")
	for _, assignment := range cmd.StringSlice("set") {
		key, value, ok := strings.Cut(assignment, "=")
		key = strings.TrimSpace(key)
		section, _, _ := strings.Cut(key, ".")
		if !ok || section != "reward" && section != "hooks" && section != "judge" {
			return c, nil, fault.Inputf("--set %s: write it as key=value, with a key under reward, hooks or judge", key)
		}
		if err := c.Set(key, value); err != nil {
			return c, nil, fault.Inputf("--set: %w", err)
		}
		given = append(given, key)
	}
	for _, s := range [][2]string{
		{"metric", "reward.metric"}, {"advantage", "reward.advantage"},
		{"judge", "judge.url"}, {"judge-model", "judge.model"}, {"concurrency", "judge.concurrency"},
	} {
		if !cmd.IsSet(s[0]) {
			continue
		}
		if err := c.Set(s[1], cmd.String(s[0])); err != nil {
			return c, nil, fault.Inputf("--%s: %w", s[0], err)
		}
	}
	return c, given, nil
}

func score(ctx context.Context, cmd *cli.Command, dir string) (command.Result, error) {
	c, given, err := scoreSettings(cmd)
	if err != nil {
		return nil, err
	}
	o := audit.ScoreOptions{Metric: c.Reward.Metric, Advantage: c.Reward.Advantage, Config: &c, Given: given, Out: cmd.String("out")}
	if cmd.IsSet("judge") || cmd.IsSet("judge-model") {
		o.Metric = cmp.Or(o.Metric, reward.MetricJudge)
		if o.Metric != reward.MetricJudge {
			return nil, fault.Inputf("--metric %s uses no judge; leave out --metric, or --judge and --judge-model", o.Metric)
		}
	}
	if source := cmd.String("tokenizer"); source != "" {
		o.Tokenizer, err = tokenizer.Load(ctx, source)
		if err != nil {
			return nil, err
		}
	}
	return audit.ScoreWithJudge(ctx, dir, o)
}

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:      "export",
		Usage:     "write a run's steps as JSON Lines, Parquet or SFT data",
		ArgsUsage: "DIR",
		Description: "jsonl and parquet have a row for each step, with every column of the batch files. sft has the\n" +
			"prompts and completions of successful trajectories, for `memroll-trainer sft`.\n\n" +
			"Example:\n  grpo export runs/teacher --format sft --out demos.jsonl",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", Usage: "`jsonl|parquet|sft` (default: parquet for a .parquet file, else jsonl)"},
			&cli.StringFlag{Name: "out", Usage: "the `FILE` to write"},
			&cli.FloatFlag{Name: "min-reward", Usage: "keep trajectories with a reward of `X` or more", DefaultText: "1 for sft, else all"},
			&cli.StringFlag{Name: "tokenizer", Usage: "the run's tokenizer, `DIR|HUB-ID`, to add each prompt as text"},
			command.JSONFlag(),
		},
		Action: onRunFolder(export),
	}
}

func export(ctx context.Context, cmd *cli.Command, dir string) (_ command.Result, err error) {
	o := audit.ExportOptions{Format: cmd.String("format"), Out: cmd.String("out")}
	if o.Out == "" || o.Out == "-" {
		return nil, fault.Inputf("give the file to write with --out FILE")
	}
	if math.IsNaN(cmd.Float("min-reward")) {
		return nil, fault.Inputf("--min-reward must be a number, such as 0.5")
	}
	if cmd.IsSet("min-reward") {
		o.MinReward = new(cmd.Float("min-reward"))
	}
	if source := cmd.String("tokenizer"); source != "" {
		o.Tokenizer, err = tokenizer.Load(ctx, source)
		if err != nil {
			return nil, err
		}
	}
	exported, err := audit.Export(ctx, dir, o)
	if err != nil {
		return nil, err
	}
	return command.Line{Value: exported, Text: exported.Summary()}, nil
}
