package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/templates"
	"github.com/memroll/memroll/internal/platform/fault"
)

func templatesCommand() *cli.Command {
	return &cli.Command{
		Name:      "templates",
		Usage:     "write the built-in prompt templates to a folder, to be edited",
		ArgsUsage: "DIR",
		Description: `Example:

   rollout templates prompts && rollout run --set env.templates=prompts …`,
		Flags: []cli.Flag{&cli.BoolFlag{Name: "short", Usage: "write those of env.prompts=short, which are for small models"}},
		Action: func(_ context.Context, cmd *cli.Command) error {
			if cmd.NArg() != 1 {
				return fault.Inputf("name one folder: rollout templates DIR")
			}
			return templates.Write(cmd.Args().First(), cmd.Bool("short"), cmd.Root().Writer)
		},
	}
}
