package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/config"
)

func configCommand() *cli.Command {
	return &cli.Command{
		Name:  "config",
		Usage: "print the settings that some flags give",
		Description: `With no flag it prints every key with its default and its meaning. Example:

   rollout config --config atommem --set env.top_k=12 > mine.yaml`,
		Flags: command.SettingsFlags(runShortcuts),
		Action: command.WithSettings(func(_ context.Context, cmd *cli.Command, c config.Config) error {
			text, err := c.YAML()
			if err != nil {
				return err
			}
			if c.IsDefault() {
				text = config.Described()
			}
			_, err = cmd.Root().Writer.Write(text)
			return err
		}),
	}
}
