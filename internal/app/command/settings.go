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
	"github.com/memroll/memroll/internal/platform/settings"
)

// Shortcut is a flag that stands for one setting. The environment variable
// MEMROLL_ plus its name in capitals does the same.
type Shortcut struct {
	Flag, Key, Usage string
	// Needs is a key=value without which the setting has no effect. The flag sets
	// that too. The variable does not, as it may be meant for another command.
	Needs string
}

// Common are the shortcuts of every command that calls models.
var Common = []Shortcut{
	{Flag: "tasks", Key: "tasks.files", Usage: "a task `FILE` or a raw benchmark file; repeat to mix several"},
	{Flag: "policy", Key: "policy.urls", Usage: "the policy's servers, `URL[,URL…]`"},
	{Flag: "model", Key: "policy.model", Usage: "the `MODEL` to start servers for, a folder or hub id; with --policy, its name there"},
	{Flag: "api", Key: "policy.api", Usage: Choices("policy.api") + "; only tokens can be trained on with GRPO"},
	{Flag: "tokenizer", Key: "policy.tokenizer", Usage: "the policy's tokenizer, `DIR|HUB-ID` (default: the served model's)"},
	{Flag: "embedder", Key: "embedder.url", Usage: "the embedding server's `URL` (default: a built-in lexical embedder)"},
	{Flag: "judge", Key: "judge.url", Usage: "the judge's `URL`; makes its verdict the reward"},
	{Flag: "concurrency", Key: "policy.concurrency", Usage: "`N` policy requests in flight"},
	{Flag: "seed", Key: "seed", Usage: "the run's seed, `N`"},
	{Flag: "drop", Key: "env.drop", Usage: "leave out a `LIST` of create, read, update, delete, scratchpad, store, memory"},
	{Flag: "group-size", Key: "rollout.group_size", Usage: "`N` trajectories of each task"},
	{Flag: "groups-per-batch", Key: "rollout.groups_per_batch", Usage: "`N` groups in each batch file"},
}

// CommonExcept returns [Common] without the named flags.
func CommonExcept(flags ...string) []Shortcut {
	return slices.DeleteFunc(slices.Clone(Common), func(s Shortcut) bool { return slices.Contains(flags, s.Flag) })
}

// Answerer is the shortcut of the commands that sample groups.
var Answerer = Shortcut{
	Flag: "answerer", Key: "systems.answerer.url", Needs: "reward.phase=read",
	Usage: "the `URL` of a fixed second model that writes the answering steps; sets reward.phase=read",
}

// Sampling are the further shortcuts of the commands that fill a run folder.
var Sampling = []Shortcut{
	Answerer,
	{Flag: "fleet", Key: "fleet.address", Usage: "hand groups to workers: `HOST:PORT` embeds a NATS server, nats://… uses a cluster"},
	{Flag: "metrics", Key: "rollout.metrics", Usage: "serve Prometheus metrics and pprof on `HOST:PORT`"},
}

// Choices returns a setting's choices as the placeholder of a flag's usage.
func Choices(key string) string {
	s, _ := new(config.Config).Settings().Find(key) // with a wrong key, no command starts
	return "`" + strings.Join(s.Choices(), "|") + "`"
}

// ShortcutFlag is a [Shortcut] among a command's flags.
type ShortcutFlag struct {
	cli.StringSliceFlag
	Key, Needs string
}

func shortcutsOf(cmd *cli.Command) (shortcuts []*ShortcutFlag) {
	for _, flag := range cmd.Flags {
		if s, ok := flag.(*ShortcutFlag); ok {
			shortcuts = append(shortcuts, s)
		}
	}
	return shortcuts
}

// variable returns the name and the value of a shortcut's environment variable. A blank value is none.
func variable(flag string) (name, value string) {
	name = "MEMROLL_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
	return name, strings.TrimSpace(os.Getenv(name))
}

// isGiven reports whether a shortcut has a value, from its flag or its variable.
func isGiven(cmd *cli.Command, flag string) bool {
	_, value := variable(flag)
	return cmd.IsSet(flag) || value != ""
}

// apply takes all of the flag's values for a list, and else the last.
func (f *ShortcutFlag) apply(c *config.Config, values []string) error {
	s, err := c.Settings().Find(f.Key)
	switch {
	case err != nil || len(values) == 0:
		return err
	case s.HasRecords():
		return s.Set(strings.Join(values, ";"))
	case s.IsList() && s.Kind() == settings.Path: // a file's name may hold a comma
		return s.SetList(values)
	case s.IsList():
		return s.Set(strings.Join(values, ","))
	}
	return s.Set(values[len(values)-1])
}

// needs returns the further setting that a flag on the command line sets, if any.
func (f *ShortcutFlag) needs(cmd *cli.Command) (key, value string, ok bool) {
	key, value, ok = strings.Cut(f.Needs, "=")
	return key, value, ok && strings.Join(cmd.StringSlice(f.Name), "") != ""
}

func (f *ShortcutFlag) applyNeeds(cmd *cli.Command, c *config.Config) error {
	key, value, ok := f.needs(cmd)
	if !ok {
		return nil
	}
	if has := c.Values(key)[key]; has != value && slices.Contains(setKeys(cmd), key) {
		return fault.Inputf("--%s needs %s, and --set makes that %s; leave one of them out", f.Name, f.Needs, has)
	}
	return c.Set(key, value)
}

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
		flags = append(flags, &ShortcutFlag{cli.StringSliceFlag{Name: s.Flag, Usage: s.Usage}, s.Key, s.Needs})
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
	if err := applySets(cmd, &c); err != nil {
		return c, err
	}
	for _, s := range shortcutsOf(cmd) {
		if err := s.apply(&c, cmd.StringSlice(s.Name)); err != nil {
			return c, fault.Inputf("--%s: %w", s.Name, err)
		}
		if err := s.applyNeeds(cmd, &c); err != nil {
			return c, err
		}
	}
	given := Given(cmd)
	if len(c.Policy.URLs) > 0 || c.Embedder.URL+c.Embedder.Model != "" || slices.Contains(given, "embedder.url") || slices.Contains(given, "embedder.model") {
		c.Launch.Embedder = ""
	}
	keepOlder(&c, cmd.String("out"), given, cmd.Root().ErrWriter)
	// launch.embedder is only a default for embedder.model, which is what gets stored.
	if c.Launch.Embedder != "" && (c.Policy.Model+c.Trainer.Model != "" || cmd.IsSet("checkpoint")) {
		c.Embedder.Model, c.Launch.Embedder = c.Launch.Embedder, ""
	}
	return c, c.Check()
}

func applySets(cmd *cli.Command, c *config.Config) error {
	for _, assignment := range cmd.StringSlice("set") {
		key, value, ok := strings.Cut(assignment, "=")
		if !ok {
			return fault.Inputf("--set %s: write it as key=value", assignment)
		}
		if err := c.Set(strings.TrimSpace(key), value); err != nil {
			return fault.Inputf("--set: %w", err)
		}
	}
	return nil
}

// OnlySets is [Settings] for a command that has only --set, and takes only these keys or sections.
func OnlySets(cmd *cli.Command, keys ...string) (config.Config, error) {
	c := config.Default()
	if err := applySets(cmd, &c); err != nil {
		return c, err
	}
	for _, key := range Given(cmd) {
		if !slices.Contains(c.Settings().In(keys...).Keys(), key) {
			return c, fault.Inputf("--set %s: %s takes only %s", key, cmd.FullName(), strings.Join(keys, ", "))
		}
	}
	return c, c.Check()
}

func setKeys(cmd *cli.Command) (keys []string) {
	for _, assignment := range cmd.StringSlice("set") {
		key, _, _ := strings.Cut(assignment, "=")
		keys = append(keys, strings.TrimSpace(key))
	}
	return keys
}

// Given returns the keys that were set by name, and not by --config.
func Given(cmd *cli.Command) []string {
	keys := setKeys(cmd)
	for _, s := range shortcutsOf(cmd) {
		if key, _, ok := s.needs(cmd); ok {
			keys = append(keys, key)
		}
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
