package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/report"
	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/platform/fault"
)

func reportCommand() *cli.Command {
	return &cli.Command{
		Name:      "report",
		Usage:     "write an HTML report of runs and evaluations, with their trajectories",
		ArgsUsage: "DIR…",
		Description: "The report is one file of under 10 MB that needs no network. Several folders are compared.\n" +
			"A run may still be going.\n\n" +
			"Examples:\n  rollout report runs/first\n  rollout report runs/first runs/second evals/tax --out compared.html\n" +
			"  rollout report runs/first --group g000012",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "out", Usage: "the `FILE` to write (default: report.html in the first folder)"},
			&cli.StringSliceFlag{Name: "group", Usage: "show this group in place of a sample; repeatable. " + groupUsage},
			promptTokenizerFlag(), command.JSONFlag(),
		},
		Action: writeReport,
	}
}

const groupUsage = "`ID` is a run's group id or place, or an evaluation's TASK/QUESTION"

func promptTokenizerFlag() cli.Flag {
	return &cli.StringFlag{Name: "tokenizer", Usage: "the run's tokenizer, `DIR|HUB-ID`, to show prompts (default: a checkpoint's, or a folder that the run names)"}
}

func writeReport(ctx context.Context, cmd *cli.Command) error {
	if !cmd.Args().Present() {
		return fault.Inputf("name the folder of a run or an evaluation, as in: rollout report runs/first")
	}
	w, err := report.Write(ctx, report.Options{
		Dirs: cmd.Args().Slice(), Out: cmd.String("out"), Groups: cmd.StringSlice("group"), Tokenizer: cmd.String("tokenizer"),
	})
	if err != nil {
		return err
	}
	for _, warning := range w.Warnings {
		fmt.Fprintln(cmd.Root().ErrWriter, "warning:", trace.Visible(warning))
	}
	return command.PrintLine(cmd, w, w.Text())
}
