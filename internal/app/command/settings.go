package command

import (
	"context"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/configs"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

// SettingsFlags returns --config, --set, the shortcuts' flags, and then a command's own.
func SettingsFlags(shortcuts []Shortcut, own ...cli.Flag) []cli.Flag {
	flags := []cli.Flag{
		&cli.StringFlag{
			Name: "config", Usage: "a YAML `FILE`, or a preset: " + strings.Join(configs.Names(), ", "),
			Sources: cli.EnvVars("MEMROLL_CONFIG"), OnlyOnce: true,
		},
		&cli.StringSliceFlag{Name: "set", Usage: "change one setting, `key=value`; repeatable"},
	}
	for _, s := range shortcuts {
		flags = append(flags, &ShortcutFlag{cli.StringSliceFlag{Name: s.Flag, Usage: s.Usage}, s.Key})
	}
	return append(flags, own...)
}

// WithSettings makes the action of a command that has [SettingsFlags].
func WithSettings(action func(context.Context, *cli.Command, config.Config) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		c, err := Settings(cmd)
		if err != nil {
			return err
		}
		return action(ctx, cmd, c)
	}
}

// Settings resolves a command's settings. From weakest to strongest: the
// defaults, --config, the environment, --set, the shortcuts' flags.
func Settings(cmd *cli.Command) (config.Config, error) {
	if cmd.Args().Present() && cmd.ArgsUsage == "" {
		return config.Config{}, fault.Inputf("unexpected argument %q; each file or value needs its flag, as in --tasks A --tasks B", cmd.Args().First())
	}
	c, err := config.Load(cmd.String("config"))
	if err != nil {
		return c, err
	}
	for _, s := range shortcutsOf(cmd) {
		if name, value := variable(s.Name); value != "" {
			if err := c.Set(s.Key, value); err != nil {
				return c, fault.Inputf("%s: %w", name, err)
			}
		}
	}
	if isGiven(cmd, "judge") {
		c.Reward.Metric = "judge" // before --set, which may still choose another
	}
	for _, assignment := range cmd.StringSlice("set") {
		key, value, ok := strings.Cut(assignment, "=")
		if !ok {
			return c, fault.Inputf("--set %s: write it as key=value", assignment)
		}
		if err := c.Set(strings.TrimSpace(key), value); err != nil {
			return c, fault.Inputf("--set: %w", err)
		}
	}
	for _, s := range shortcutsOf(cmd) {
		if err := s.apply(&c, cmd.StringSlice(s.Name)); err != nil {
			return c, fault.Inputf("--%s: %w", s.Name, err)
		}
	}
	keepOlder(&c, cmd.String("out"), Given(cmd), cmd.Root().ErrWriter)
	return c, c.Check()
}

// Given returns the keys that were set by name, and not by --config.
func Given(cmd *cli.Command) (keys []string) {
	for _, assignment := range cmd.StringSlice("set") {
		key, _, _ := strings.Cut(assignment, "=")
		keys = append(keys, strings.TrimSpace(key))
	}
	for _, s := range shortcutsOf(cmd) {
		if isGiven(cmd, s.Name) {
			keys = append(keys, s.Key)
		}
	}
	return keys
}
