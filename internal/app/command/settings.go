package command

import (
	"errors"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/configs"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Shortcut is a flag that stands for one setting. The environment variable
// MEMROLL_ plus its name in capitals does the same.
type Shortcut struct {
	Flag, Key, Usage string
	// Files makes the flag repeatable, with each value one whole path.
	Files bool
	// List makes the flag repeatable, with each value a list with commas.
	List bool
}

// Common are the shortcuts of every command that calls models.
var Common = []Shortcut{
	{Flag: "tasks", Key: "tasks.files", Usage: "a task `FILE` or a raw benchmark file; repeat to mix several", Files: true},
	{Flag: "policy", Key: "policy.urls", Usage: "the policy's servers, `URL[,URL…]`", List: true},
	{Flag: "model", Key: "policy.model", Usage: "the policy's `NAME` on the server (default: the one served)"},
	{Flag: "api", Key: "policy.api", Usage: "`tokens|chat`; only tokens can be trained on with GRPO"},
	{Flag: "tokenizer", Key: "policy.tokenizer", Usage: "the policy's tokenizer, `DIR|HUB-ID` (default: the served model's)"},
	{Flag: "embedder", Key: "embedder.url", Usage: "the embedding server's `URL` (default: a built-in lexical embedder)"},
	{Flag: "judge", Key: "judge.url", Usage: "the judge's `URL`; makes its verdict the reward"},
	{Flag: "concurrency", Key: "policy.concurrency", Usage: "`N` policy requests in flight"},
	{Flag: "seed", Key: "seed", Usage: "the run's seed, `N`"},
	{Flag: "drop", Key: "env.drop", Usage: "leave out a `LIST` of create, read, update, delete, scratchpad, store, memory", List: true},
	{Flag: "group-size", Key: "rollout.group_size", Usage: "`N` trajectories of each task"},
	{Flag: "groups-per-batch", Key: "rollout.groups_per_batch", Usage: "`N` groups in each batch file"},
}

// Sampling are the further shortcuts of the commands that fill a run folder.
var Sampling = []Shortcut{
	{Flag: "fleet", Key: "fleet.address", Usage: "hand groups to workers: `HOST:PORT` embeds a NATS server, nats://… uses a cluster"},
	{Flag: "metrics", Key: "rollout.metrics", Usage: "serve Prometheus metrics and pprof on `HOST:PORT`"},
}

func (s Shortcut) variable() string {
	return "MEMROLL_" + strings.ToUpper(strings.ReplaceAll(s.Flag, "-", "_"))
}

// SettingsFlags returns --config, --set and the shortcuts' flags.
func SettingsFlags(shortcuts []Shortcut) []cli.Flag {
	flags := []cli.Flag{
		&cli.StringFlag{
			Name: "config", Usage: "a YAML `FILE`, or a preset: " + strings.Join(configs.Names(), ", "),
			Sources: cli.EnvVars("MEMROLL_CONFIG"), OnlyOnce: true,
		},
		&cli.StringSliceFlag{Name: "set", Usage: "change one setting, `key=value`; repeatable"},
	}
	for _, s := range shortcuts {
		flags = append(flags, &cli.StringSliceFlag{Name: s.Flag, Usage: s.Usage})
	}
	return flags
}

// Settings resolves a command's settings. From weakest to strongest: the
// defaults, --config, the environment, --set, the shortcuts' flags.
func Settings(cmd *cli.Command, shortcuts []Shortcut) (config.Config, error) {
	if cmd.Args().Present() && cmd.ArgsUsage == "" {
		return config.Config{}, fault.Inputf("unexpected argument %q; each file or value needs its flag, as in --tasks A --tasks B", cmd.Args().First())
	}
	c, err := config.Load(cmd.String("config"))
	if err != nil {
		return c, err
	}
	for _, s := range shortcuts {
		if value := os.Getenv(s.variable()); strings.TrimSpace(value) != "" {
			if err := c.Set(s.Key, value); err != nil {
				return c, fault.Inputf("%s: %w", s.variable(), err)
			}
		}
	}
	if cmd.IsSet("judge") || strings.TrimSpace(os.Getenv("MEMROLL_JUDGE")) != "" {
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
	for _, s := range shortcuts {
		if err := s.apply(&c, cmd.StringSlice(s.Flag)); err != nil {
			return c, fault.Inputf("--%s: %w", s.Flag, err)
		}
	}
	keepOlder(&c, cmd.String("out"), Given(cmd, shortcuts), cmd.Root().ErrWriter)
	return c, c.Check()
}

// Given returns the keys that were set by name, and not by --config.
func Given(cmd *cli.Command, shortcuts []Shortcut) (keys []string) {
	for _, assignment := range cmd.StringSlice("set") {
		key, _, _ := strings.Cut(assignment, "=")
		keys = append(keys, strings.TrimSpace(key))
	}
	for _, s := range shortcuts {
		if cmd.IsSet(s.Flag) || strings.TrimSpace(os.Getenv(s.variable())) != "" {
			keys = append(keys, s.Key)
		}
	}
	return keys
}

// apply takes the values given to the flag: all of them for a list, else the last.
func (s Shortcut) apply(c *config.Config, values []string) error {
	switch {
	case len(values) == 0:
		return nil
	case s.Files:
		return c.SetList(s.Key, values)
	case s.List:
		return c.Set(s.Key, strings.Join(values, ","))
	}
	return c.Set(s.Key, values[len(values)-1])
}

// OutFlag is --out, the folder of a run.
func OutFlag() cli.Flag {
	return &cli.StringFlag{Name: "out", Usage: "the run's `DIR`; one that holds this run is resumed", Required: true, Validator: func(dir string) error {
		if strings.TrimSpace(dir) == "" {
			return errors.New("it must name a folder")
		}
		return nil
	}}
}

// JSONFlag is --json.
func JSONFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print the result as JSON"} }
