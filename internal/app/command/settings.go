package command

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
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

// WithSettings is [Printing] for a command that has [SettingsFlags].
func WithSettings(run func(context.Context, *cli.Command, config.Config) (Result, error)) cli.ActionFunc {
	return Printing(func(ctx context.Context, cmd *cli.Command) (Result, error) {
		c, err := Settings(cmd)
		if err != nil {
			return nil, err
		}
		return run(ctx, cmd, c)
	})
}

// Settings resolves a command's settings. From weakest to strongest: the
// defaults, --config, the environment, --set, the shortcuts' flags.
func Settings(cmd *cli.Command) (config.Config, error) {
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

// keepOlder lets the command that began a folder go on with it, though a preset
// now sets something that did not exist then. Such a setting keeps its default,
// which is what happened before it existed, unless it is given by name.
func keepOlder(c *config.Config, dir string, given []string, notes io.Writer) {
	known, begun := settingsKnownTo(dir)
	if !begun {
		return
	}
	defaults := config.Default()
	for _, key := range config.Added() {
		if !slices.Contains(known, key) && !slices.Contains(given, key) && c.Take(&defaults, key) {
			fmt.Fprintf(notes, "%s is older than the setting %s, so it goes on with %[2]s=%s\n", dir, key, c.Values(key)[key])
		}
	}
}

// settingsKnownTo returns [config.Added] as it was when a run or an evaluation
// began in dir. What is wrong with a folder is for the code that opens it to say.
func settingsKnownTo(dir string) (known []string, begun bool) {
	for _, name := range []string{"run.json", "eval.json"} {
		var manifest struct {
			Known []string `json:"added_settings"`
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if dir != "" && err == nil && json.Unmarshal(text, &manifest) == nil {
			return manifest.Known, true
		}
	}
	return nil, false
}
