package command

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/settings"
)

// Shortcut is a flag that stands for one setting. The environment variable
// MEMROLL_ plus its name in capitals does the same.
type Shortcut struct{ Flag, Key, Usage string }

// Common are the shortcuts of every command that calls models.
var Common = []Shortcut{
	{Flag: "tasks", Key: "tasks.files", Usage: "a task `FILE` or a raw benchmark file; repeat to mix several"},
	{Flag: "policy", Key: "policy.urls", Usage: "the policy's servers, `URL[,URL…]`"},
	{Flag: "model", Key: "policy.model", Usage: "the policy's `NAME` on the server (default: the one served)"},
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

// Sampling are the further shortcuts of the commands that fill a run folder.
var Sampling = []Shortcut{
	{Flag: "fleet", Key: "fleet.address", Usage: "hand groups to workers: `HOST:PORT` embeds a NATS server, nats://… uses a cluster"},
	{Flag: "metrics", Key: "rollout.metrics", Usage: "serve Prometheus metrics and pprof on `HOST:PORT`"},
}

var allSettings = new(config.Config).Settings()

// Choices returns a setting's choices as the placeholder of a flag's usage.
func Choices(key string) string {
	s, _ := allSettings.Find(key) // with a wrong key, no command starts
	return "`" + strings.Join(s.Choices(), "|") + "`"
}

// ShortcutFlag is a [Shortcut] among a command's flags.
type ShortcutFlag struct {
	cli.StringSliceFlag
	Key string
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
	case s.IsList() && s.Kind() == settings.Path: // a file's name may hold a comma
		return s.SetList(values)
	case s.IsList():
		return s.Set(strings.Join(values, ","))
	}
	return s.Set(values[len(values)-1])
}
