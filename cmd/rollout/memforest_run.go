package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/memory/memforest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

var forestShortcuts = commonExcept("tasks", "judge", "drop", "group-size", "groups-per-batch")

// forestRun is one subcommand of rollout memforest, with what it has opened.
type forestRun struct {
	*cli.Command
	config config.Config
	log    *slog.Logger

	forest     *memforest.Forest
	closeParts func()
	registry   *systems.Registry
	models     *systems.Forester
}

func forestFlag() cli.Flag { return fileFlag("forest", "the forest's `FILE`") }

// forestCommand gives c its action, and the flags of a command that calls models.
func forestCommand(c *cli.Command, action func(context.Context, *forestRun) error) *cli.Command {
	c.Flags = slices.Concat([]cli.Flag{forestFlag()}, c.Flags, command.SettingsFlags(forestShortcuts), []cli.Flag{command.JSONFlag()})
	c.Action = func(ctx context.Context, cmd *cli.Command) (err error) {
		r := &forestRun{Command: cmd, log: progress.NewDisplay(cmd.Root().ErrWriter).Logger()}
		if r.config, err = command.Settings(cmd, forestShortcuts); err != nil {
			return err
		}
		if err = action(ctx, r); r.registry != nil {
			r.registry.Close()
			r.closeParts()
		}
		if r.forest != nil {
			err = errors.Join(err, r.forest.Close())
		}
		return err
	}
	return c
}

func (r *forestRun) path() string { return r.String("forest") }

func (r *forestRun) open(ctx context.Context, open func(context.Context, string, memforest.Settings) (*memforest.Forest, error)) (err error) {
	r.forest, err = open(ctx, r.path(), r.config.Systems.MemForest)
	return err
}

func (r *forestRun) connect(ctx context.Context) (err error) {
	// Nothing is trained or scored here, so no warning about that applies.
	c := r.config
	c.Sampling.Temperature, c.Reward.Metric, c.Judge.URL, c.Systems.Answerer.URL = 1, reward.MetricEM, "", ""
	var policy wire.Policy
	var embedder embed.Model
	o := wire.Remote(&c, r.log)
	r.closeParts, err = wire.Open(ctx, &c, o, wire.Want{Policy: &policy, Embedder: &embedder})
	if err != nil {
		return err
	}
	r.registry = systems.NewRegistry(c, policy, embedder, wire.Tools{}, o)
	mode := memforest.ByModel
	if r.Bool("emb") {
		mode = memforest.ByEmbedding
	}
	c.Sampling.Temperature = c.Eval.Temperature
	if r.models, err = r.registry.Forester(ctx, c, mode); err == nil {
		r.models.Progress = func(stage string) { r.log.Info(stage) }
	}
	return err
}

func (r *forestRun) openAndConnect(ctx context.Context) error {
	if err := r.open(ctx, memforest.Open); err != nil {
		return err
	}
	return r.connect(ctx)
}

// forestChange is the result of a command that changes a forest.
type forestChange struct {
	Added     *int              `json:"turns_added,omitempty"`
	Forgotten *int              `json:"turns_forgotten,omitempty"`
	Skipped   int               `json:"forgotten_turns_skipped,omitempty"`
	Renamed   map[string]string `json:"sessions_renamed,omitempty"`
	Usage     memsys.Usage      `json:"usage"`
	Forest    memforest.Counts  `json:"forest"`
}

// finish settles the forest if there are models, and prints the result.
func (r *forestRun) finish(ctx context.Context, c forestChange) (err error) {
	if r.models != nil {
		if c.Usage, err = r.forest.Process(ctx, r.models.Models); err != nil {
			return err
		}
	}
	r.warnUnparsed(c.Usage)
	if c.Forest = r.forest.Counts(); r.Bool("json") {
		return command.PrintJSON(r.Root().Writer, c)
	}
	var lines []string
	if c.Added != nil {
		lines = append(lines, fmt.Sprintf("turns added: %d", *c.Added))
	}
	if c.Skipped > 0 {
		lines = append(lines, fmt.Sprintf("turns skipped because they were forgotten: %d", c.Skipped))
	}
	if c.Forgotten != nil {
		lines = append(lines, fmt.Sprintf("turns forgotten: %d", *c.Forgotten))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Renamed)) {
		lines = append(lines, fmt.Sprintf("the other forest's session %q is now %q", name, c.Renamed[name]))
	}
	return r.print(append(lines, "this took "+describeUsage(c.Usage), describeForest(r.path(), c.Forest))...)
}

func (r *forestRun) warnUnparsed(u memsys.Usage) {
	if u.Unparsed > 0 {
		r.log.Warn(fmt.Sprintf("%d requests got no usable reply, also when asked again; a cell without facts is still searched as text", u.Unparsed))
	}
}

func (r *forestRun) print(lines ...string) error {
	_, err := fmt.Fprintln(r.Root().Writer, strings.Join(lines, "\n"))
	return err
}
