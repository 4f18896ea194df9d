package main

import (
	"cmp"
	"context"
	"os"

	"github.com/urfave/cli/v3"
	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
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
			&cli.StringFlag{Name: "metric", Usage: "`em|f1|judge` (default: the run's)"},
			&cli.StringFlag{Name: "advantage", Usage: "`mean|std|leave-one-out` (default: the run's)"},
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
	o := audit.ScoreOptions{Out: cmd.String("out"), JudgeModel: cmd.String("judge-model")}
	if cmd.IsSet("advantage") {
		o.Advantage = c.Reward.Advantage
	}
	if cmd.IsSet("metric") {
		o.Metric = c.Reward.Metric
	}
	if cmd.IsSet("judge") || cmd.IsSet("judge-model") {
		if o.Metric = cmp.Or(o.Metric, reward.MetricJudge); o.Metric != reward.MetricJudge {
			return fault.Inputf("--metric %s uses no judge; leave out --metric, or --judge and --judge-model", o.Metric)
		}
	}
	if c.Judge.URL = cmp.Or(cmd.String("judge"), os.Getenv("MEMROLL_JUDGE")); c.Judge.URL != "" && o.Metric == reward.MetricJudge {
		if err := connectJudge(ctx, c.Judge, &o); err != nil {
			return err
		}
	}
	scores, err := audit.Score(ctx, dir, o)
	if err != nil {
		return err
	}
	if cmd.Bool("json") {
		return command.PrintJSON(cmd.Root().Writer, scores)
	}
	return scores.Print(cmd.Root().Writer)
}

func connectJudge(ctx context.Context, c judge.Settings, o *audit.ScoreOptions) error {
	all := config.Default()
	all.Judge = c
	server, err := wire.Connect(&all, wire.RoleJudge)
	if err != nil {
		return fault.Inputf("--judge: %w", err)
	}
	model, err := server.Model(ctx, o.JudgeModel)
	if err != nil {
		return err
	}
	ask, err := server.Asker(ctx, model.ID)
	if err != nil {
		return err
	}
	slots := semaphore.NewWeighted(int64(c.Concurrency))
	o.JudgeURL, o.JudgeModel = server.URL(), model.ID
	o.Judge = judge.New(func(ctx context.Context, prompt string) (string, error) {
		if err := slots.Acquire(ctx, 1); err != nil {
			return "", err
		}
		defer slots.Release(1)
		return ask(ctx, prompt)
	})
	return nil
}
