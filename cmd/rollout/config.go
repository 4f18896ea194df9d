package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/templates"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

func configCommand() *cli.Command {
	return &cli.Command{
		Name:  "config",
		Usage: "print the settings that some flags give",
		Description: `With no flag it prints every key with its default and its meaning. Example:

   rollout config --config atommem --set env.top_k=12 > mine.yaml`,
		Flags: command.SettingsFlags(runShortcuts),
		Action: command.WithSettings(func(_ context.Context, cmd *cli.Command, c config.Config) (command.Result, error) {
			text, err := c.YAML()
			if err != nil {
				return nil, err
			}
			if c.IsDefault() {
				text = config.Described()
			}
			_, err = cmd.Root().Writer.Write(text)
			return nil, err
		}),
	}
}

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
