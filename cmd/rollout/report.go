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
			"Runs that differ only in their seed are drawn as one setting, with the mean and the spread. A run may still be going.\n\n" +
			"Examples:\n  rollout report runs/first\n  rollout report runs/first runs/second evals/tax --out compared.html\n" +
			"  rollout report runs/first --group g000012",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "out", Usage: "the `FILE` to write (default: report.html in the first folder)"},
			&cli.StringSliceFlag{Name: "group", Usage: "show this group in place of a sample; repeatable. " + groupUsage},
			&cli.BoolFlag{Name: "as-seeds", Usage: "take runs for seeds of one setting even if each has its own tasks and starting model"},
			promptTokenizerFlag(), command.JSONFlag(),
		},
		Action: command.Printing(writeReport),
	}
}

const groupUsage = "`ID` is a run's group id or place, or an evaluation's TASK/QUESTION"

func promptTokenizerFlag() cli.Flag {
	return &cli.StringFlag{Name: "tokenizer", Usage: "the run's tokenizer, `DIR|HUB-ID`, to show prompts (default: a checkpoint's, or a folder that the run names)"}
}

func writeReport(ctx context.Context, cmd *cli.Command) (command.Result, error) {
	if !cmd.Args().Present() {
		return nil, fault.Inputf("name the folder of a run or an evaluation, as in: rollout report runs/first")
	}
	w, err := report.Write(ctx, report.Options{
		Dirs: cmd.Args().Slice(), Out: cmd.String("out"), Groups: cmd.StringSlice("group"), Tokenizer: cmd.String("tokenizer"), AsSeeds: cmd.Bool("as-seeds"),
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range w.Warnings {
		fmt.Fprintln(cmd.Root().ErrWriter, "warning:", trace.Visible(warning))
	}
	return command.Line{Value: w, Text: w.Text()}, nil
}

func showCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "print one trajectory of a run or an evaluation",
		ArgsUsage: "DIR",
		Description: "With no flags it prints the best member of a group of the last batch.\n\n" +
			"Examples:\n  rollout show runs/first --group g000012 --member 3\n  rollout show evals/tax --group conv-26/q7 --member rag",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "group", Usage: groupUsage, OnlyOnce: true},
			&cli.StringFlag{Name: "member", Usage: "a member's number from 0, an evaluation's row, best or worst: `WHICH`", Value: "best", OnlyOnce: true},
			&cli.BoolFlag{Name: "prompts", Usage: "print each step's whole prompt"},
			promptTokenizerFlag(),
		},
		Action: show,
	}
}

func show(ctx context.Context, cmd *cli.Command) error {
	if cmd.NArg() != 1 {
		return fault.Inputf("name one folder of a run or an evaluation, as in: rollout show runs/first --group 12")
	}
	g, err := report.Find(ctx, cmd.Args().First(), cmd.String("group"), cmd.String("tokenizer"))
	if err != nil {
		return err
	}
	member, err := g.FindMember(cmd.String("member"))
	if err != nil {
		return err
	}
	return g.Print(cmd.Root().Writer, member, cmd.Bool("prompts"))
}
