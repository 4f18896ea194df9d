package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/report"
	"github.com/memroll/memroll/internal/platform/fault"
)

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
