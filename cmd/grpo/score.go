package main

import (
	"cmp"
	"context"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
)

func scoreCommand() *cli.Command {
	return &cli.Command{
		Name:      "score",
		Usage:     "score a run's stored groups again, and compare",
		ArgsUsage: "DIR",
		Description: "Scores the stored answers against the tasks stored with them. DIR is never changed; --out writes\n" +
			"a new run folder that a trainer can use.\n\n" +
			"Example:\n  grpo score runs/hotpot --metric f1 --out runs/hotpot-f1",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "metric", Usage: command.Choices("reward.metric") + " (default: the run's)"},
			&cli.StringFlag{Name: "advantage", Usage: command.Choices("reward.advantage") + " (default: the run's)"},
			&cli.StringFlag{Name: "judge", Usage: "the judge's `URL`; makes its verdict the reward"},
			&cli.StringFlag{Name: "judge-model", Usage: "the judge's `NAME` on the server (default: the one served)"},
			&cli.StringFlag{Name: "concurrency", Usage: "`N` judge requests in flight"},
			&cli.StringFlag{Name: "out", Usage: "write the re-scored run to a new `DIR`"},
			command.JSONFlag(),
		},
		Action: score,
	}
}

func score(ctx context.Context, cmd *cli.Command) error {
	dir, err := runFolderArgument(cmd)
	if err != nil {
		return err
	}
	c := config.Default()
	for _, s := range [][2]string{{"metric", "reward.metric"}, {"advantage", "reward.advantage"}, {"concurrency", "judge.concurrency"}} {
		if cmd.IsSet(s[0]) {
			if err := c.Set(s[1], cmd.String(s[0])); err != nil {
				return fault.Inputf("--%s: %w", s[0], err)
			}
		}
	}
	o := audit.ScoreOptions{Out: cmd.String("out")}
	if cmd.IsSet("advantage") {
		o.Advantage = c.Reward.Advantage
	}
	if cmd.IsSet("metric") {
		o.Metric = c.Reward.Metric
	}
	if cmd.IsSet("judge") || cmd.IsSet("judge-model") {
		o.Metric = cmp.Or(o.Metric, reward.MetricJudge)
		if o.Metric != reward.MetricJudge {
			return fault.Inputf("--metric %s uses no judge; leave out --metric, or --judge and --judge-model", o.Metric)
		}
	}
	c.Judge.URL, c.Judge.Model = cmp.Or(cmd.String("judge"), os.Getenv("MEMROLL_JUDGE")), cmd.String("judge-model")
	scores, err := audit.ScoreWithJudge(ctx, c, dir, o)
	if err != nil {
		return err
	}
	return command.Print(cmd, scores)
}
